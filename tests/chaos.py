"""A seeded fault-injection test of three workers, with duplicates spread over six partitions.

python -m tests.chaos [--documents N] [--faults N] [--seed N] [--cluster]
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from streamdedup import Detector
from tests import corpus, services
from tests.fault_injection import PARTITION_COUNT, ClusterFaultInjector, SingleServerFaultInjector
from tests.services.common import wait_until
from tests.services.replicated import Cluster
from tests.support import build_output_streams, read_stored_counts
from tests.topics import Pipeline, encode_json


class ChaosReport(NamedTuple):
    faults: Counter
    statistics: dict
    problems: dict[str, int]


def generate_records(count, seed):
    """Return `count` records. Every tenth is followed by a duplicate, for the next partition."""
    records = corpus.generate_documents(count, seed, length=60)
    for index in range(1, count, 10):
        records[index]["text"] = records[index - 1]["text"]
    return records


def choose_faults(injector_class, count, rng):
    """Return shuffled fault names: each fault once, plus weighted samples to reach `count`."""
    fault_names, weights = zip(*injector_class.FAULT_WEIGHTS, strict=True)
    faults = [*fault_names, *rng.choices(fault_names, weights, k=count - len(fault_names))]
    return rng.sample(faults, len(faults))


def run_fault_test(
    injector_class,
    kafka,
    redis_deployment,
    directory,
    document_count,
    faults,
    seed,
    report_progress=lambda _: None,
):
    """Produce one chunk of records per name in `faults`, inject it, and check the output."""
    rng, records = random.Random(seed), generate_records(document_count, seed)
    messages = [
        (encode_json(record), str(record["id"]).encode(), None, index % PARTITION_COUNT)
        for index, record in enumerate(records)
    ]
    chunk_size = -(-document_count // (len(faults) + 1))
    with Pipeline(kafka.address, redis_deployment.url, directory) as pipeline:
        pipeline.create_topic("input", PARTITION_COUNT)
        pipeline.create_topic("keywords", 2)
        pipeline.create_topic("unique", configs={"cleanup.policy": "compact"})
        with closing(injector_class(pipeline, kafka, redis_deployment, rng)) as injector:
            for index, fault_name in enumerate(faults):
                # Inject each fault while the workers are processing a new chunk.
                previous_head = injector.read_head()
                pipeline.produce_records(messages[index * chunk_size : (index + 1) * chunk_size])
                injector.resume_workers()
                wait_until(
                    lambda previous=previous_head: injector.read_head() != previous,
                    description="a worker to append",
                )
                time.sleep(rng.uniform(0, 0.1))
                report_progress(f"{index + 1}/{len(faults)} {fault_name}")
                getattr(injector, fault_name)()
            pipeline.produce_records(messages[len(faults) * chunk_size :])
            injector.resume_workers()
            pipeline.wait_for_commits(300)
            for worker in injector.workers:
                worker.stop_process()
            problems = count_inconsistencies(
                pipeline,
                records,
                directory,
                injector.expected_rejection_count,
                injector.expected_failure_count,
            )
            return ChaosReport(Counter(faults), injector.get_statistics(), problems)


def count_inconsistencies(
    pipeline, records, directory, expected_rejection_count=0, expected_failure_count=0
):
    """Compare the topics and counters with a `Detector` that adds `records` in `seq` order.

    Returns the nonzero error counts by category.
    """
    keywords, alerts = (
        sorted(pipeline.read_json_messages(role), key=lambda line: line["seq"])
        for role in ("keywords", "duplicates")
    )
    records_by_id, result_counts = (
        {record["id"]: record for record in records},
        Counter(line["id"] for line in keywords),
    )
    reference_settings = {"state": directory / "reference.db"}
    with Detector(**reference_settings) as detector:
        results = detector.add([records_by_id[line["id"]] for line in keywords])
    expected_keywords, expected_alerts = build_output_streams(results)
    counters, expected_counters = (
        read_stored_counts(pipeline.settings),
        read_stored_counts(reference_settings),
    )
    forwarded_counts = Counter(line["id"] for line in pipeline.read_json_messages("unique"))
    kept_counts = Counter(result.id for result in results if result.kept)
    exit_statuses = [worker.process.poll() for worker in pipeline.workers]
    problems = Counter(
        lost=len(records_by_id.keys() - result_counts.keys()),
        duplicated=result_counts.total() - len(result_counts),
        wrong_statuses_or_keywords=_count_differences(keywords, expected_keywords),
        wrong_alerts=_count_differences(alerts, expected_alerts),
        wrong_forwards=(forwarded_counts - kept_counts).total()
        + (kept_counts - forwarded_counts).total(),
        wrong_counters=len(counters.items() ^ expected_counters.items()),
        wrong_rejections=abs(len(pipeline.read_messages("rejected")) - expected_rejection_count),
        wrong_failures=abs(exit_statuses.count(1) - expected_failure_count),
        tracebacks=sum("Traceback" in worker.read_log() for worker in pipeline.workers),
    )
    return dict(+problems)


def _count_differences(actual, expected):
    return sum(a != b for a, b in zip_longest(actual, expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("documents", 200_000), ("faults", 100), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--cluster", action="store_true", help="three shards with a replica each")
    options = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Logs and data are in {directory}, which is retained if the test fails.")
    if options.cluster:
        injector_class, redis_deployment = (
            ClusterFaultInjector,
            Cluster(directory / "cluster", replicas=1),
        )
    else:
        injector_class, redis_deployment = (
            SingleServerFaultInjector,
            services.create_redis_server(directory / "redis", "--appendfsync", "always"),
        )
    faults = choose_faults(injector_class, options.faults, random.Random(options.seed))
    with services.create_kafka_server(directory / "kafka") as kafka, redis_deployment:
        report_progress = partial(print, flush=True)
        report = run_fault_test(
            injector_class,
            kafka,
            redis_deployment,
            directory,
            options.documents,
            faults,
            options.seed,
            report_progress,
        )
    if not report.problems:
        shutil.rmtree(directory)
    print(f"{options.documents:,} documents; faults: {dict(report.faults)}")
    print(f"{report.statistics}\nProblems: {report.problems or 'none'}")
    sys.exit(bool(report.problems))


if __name__ == "__main__":
    main()
