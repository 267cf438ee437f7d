"""Throughput and write lease time of 1, 2, 4 and 8 workers on a backlog, and metrics overhead."""

import signal
import threading
import time

from benchmarks.common import load_corpus, start_servers
from streamdedup import Detector
from tests.metrics_client import fetch_endpoint, get_metric_values
from tests.services.common import reserve_port, wait_until
from tests.topics import encode_json

PARTITION_COUNT, ROUNDS = 8, 5


def drain_backlog(pipeline, workers, records):
    """Return the seconds to process `records`. `workers` are suspended until all are produced."""
    for worker in workers:
        worker.process.send_signal(signal.SIGSTOP)
    pipeline.produce_records(
        (encode_json(record), None, None, index % PARTITION_COUNT)
        for index, record in enumerate(records)
    )
    start = time.perf_counter()
    for worker in workers:
        worker.process.send_signal(signal.SIGCONT)
    pipeline.wait_for_commits(3600)
    return time.perf_counter() - start


def measure_workers(pipeline, worker_count, records):
    ports = [reserve_port() for _ in range(worker_count)]
    workers = [pipeline.start_worker(metrics_port=port, session_timeout=300) for port in ports]

    def has_assigned_partitions(port):
        return (
            fetch_endpoint(port, "/readyz")
            and len(get_metric_values(port, "lag_records")) == PARTITION_COUNT // worker_count
        )

    def sum_metric(name, label):
        return sum(get_metric_values(port, name)[label] for port in ports)

    wait_until(lambda: all(map(has_assigned_partitions, ports)), 600, "the group to rebalance")
    seconds = drain_backlog(pipeline, workers, records)
    finish_times = [
        wait_until(lambda port=port: get_metric_values(port, "last_commit_timestamp_seconds"))[None]
        for port in ports
    ]
    lease_seconds = sum_metric("turn_seconds_total", "holding")
    stages = ("parse", "analyse", "decide", "encode", "commit")
    busy_seconds = sum(sum_metric("stage_seconds_total", stage) for stage in stages)
    print(
        f"{worker_count:>7}{len(records) / seconds:>13,.0f}{lease_seconds / busy_seconds:>15.1%}"
        f"{len(records) / lease_seconds:>17,.0f}"
        f"{1 - (max(finish_times) - min(finish_times)) / seconds:>20.0%}",
        flush=True,
    )


def measure_lease_throughput(settings, records):
    """Return documents per second of write lease time, with no Kafka traffic competing for CPU."""
    state_settings = {name: settings[name] for name in ("state", "namespace")}
    with Detector(threads=1, **state_settings) as detector:
        detector.add(records)
        return (
            len(records) / detector._engine._follower.backend.lease_hold_stopwatch.elapsed_seconds
        )


def time_worker(pipeline, records, has_metrics):
    """Return one worker's seconds for `records`. If `has_metrics`, scrape it every second."""
    port, stop_event = reserve_port(), threading.Event()

    def scrape_metrics():
        while has_metrics and not stop_event.wait(1):
            fetch_endpoint(port, "/metrics")

    worker = pipeline.start_worker(metrics_port=port if has_metrics else None, session_timeout=300)
    pipeline.produce_records([{"text": "Its commit shows that the worker has joined."}])
    pipeline.wait_for_commits()
    threading.Thread(target=scrape_metrics, daemon=True).start()
    seconds = drain_backlog(pipeline, [worker], records)
    stop_event.set()
    return seconds


def main():
    records = load_corpus(__doc__, synthetic_count=200_000)
    with start_servers() as create_pipeline:
        timings = {False: [], True: []}
        for has_metrics in (False, True) * ROUNDS:  # which also warms the broker up
            with create_pipeline(PARTITION_COUNT) as pipeline:
                timings[has_metrics].append(time_worker(pipeline, records[:50_000], has_metrics))
        overhead = min(timings[True]) / min(timings[False]) - 1
        print(f"Metrics cost {overhead:+.1%}, best of {ROUNDS}.")
        with create_pipeline() as pipeline:
            rate = measure_lease_throughput(pipeline.settings, records)
            print(f"With no Kafka, the write lease allows {rate:,.0f}/s.")
        # The workers have equal backlogs, so a starved one would finish long after the others.
        print("workers  documents/s  lease / batch  lease limit, /s  first to finish at")
        for worker_count in (1, 2, 4, 8):
            with create_pipeline(PARTITION_COUNT) as pipeline:
                measure_workers(pipeline, worker_count, records)


if __name__ == "__main__":
    main()
