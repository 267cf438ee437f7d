"""Corpus loading, timing and server setup that the benchmarks share."""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path

from xopen import xopen

from tests import corpus, services
from tests.topics import Pipeline


def load_corpus(description, synthetic_count=20_000):
    """Return the records of the corpus named on the command line, or synthetic records."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", nargs="?", help="JSON Lines with id, text and optional title")
    path = parser.parse_args().corpus
    if path is None:
        print(f"No corpus given: using {synthetic_count:,} synthetic documents.")
        return corpus.generate_documents(synthetic_count, duplicate_rate=0.03)
    return read_records(path)


def read_records(path):
    with xopen(path, "rb") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def time_implementations(implementations, rounds=5):
    """Return `(seconds, result)` of the fastest run of each callable, by name.

    The runs are interleaved, so that noise affects all implementations equally.
    """
    best_runs = {}
    for _ in range(rounds):
        for name, run in implementations.items():
            start = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - start
            if name not in best_runs or seconds < best_runs[name][0]:
                best_runs[name] = seconds, result
    return best_runs


def read_process_memory(pid, field="VmRSS"):
    """Return a process's resident bytes, or their peak if `field` is VmHWM. Linux only."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


@contextlib.contextmanager
def start_servers():
    """Start Kafka and Redis, and yield a context manager factory for pipelines that use them."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        with (
            services.create_kafka_server(directory / "kafka") as kafka_server,
            services.create_redis_server(directory / "redis") as redis_server,
        ):

            @contextlib.contextmanager
            def create_pipeline(partitions=1):
                with Pipeline(kafka_server.address, redis_server.url, directory) as pipeline:
                    pipeline.settings["unique_topic"] = None
                    pipeline.create_topic("input", partitions)
                    yield pipeline

            yield create_pipeline
