"""Topic-to-topic throughput and Redis memory of one worker, against the baseline worker."""

import sys
import time

import redis

from benchmarks.common import load_corpus, start_servers
from tests.services.common import wait_until
from tests.topics import CLI_COMMAND


def measure_redis_bytes(url):
    """Return the memory that Redis has allocated, excluding client and AOF buffers."""
    with redis.Redis.from_url(url) as client:
        wait_until(lambda: not client.info("persistence")["aof_rewrite_in_progress"])
        memory = client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"]


def measure_worker(pipeline, records, command, **settings):
    """Return documents per second and Redis bytes per document.

    Timing starts when the worker is ready to join its group, and ends at its last commit.
    """
    pipeline.create_topic("keywords")
    pipeline.create_topic("duplicates")
    pipeline.produce_records(records)
    initial_bytes = measure_redis_bytes(pipeline.settings["state"])
    worker = pipeline.start_worker(command=command, **settings)
    worker.wait_for_log_message("Reading")
    start = time.perf_counter()
    pipeline.wait_for_commits(3600)
    seconds = time.perf_counter() - start
    worker.process.terminate()
    worker.process.wait()
    assert len(pipeline.read_messages("keywords")) == len(records)
    stored_bytes = measure_redis_bytes(pipeline.settings["state"]) - initial_bytes
    return len(records) / seconds, stored_bytes / len(records)


def main():
    records = load_corpus(__doc__)
    runs = [
        ("baseline worker", (sys.executable, "-m", "benchmarks.baseline_worker"), {}),
        *[("streamdedup", CLI_COMMAND, {})] * 3,
        *[
            (f"streamdedup, batches of {size}", CLI_COMMAND, {"batch_size": size})
            for size in (500, 50)
        ],
    ]
    print(f"{'':<32}{'documents/s':>12}{'ratio':>8}{'Redis B/document':>18}")
    baseline_rate = None
    with start_servers() as create_pipeline:
        for name, command, settings in runs:
            with create_pipeline() as pipeline:
                rate, size_bytes = measure_worker(pipeline, records, command, **settings)
            baseline_rate = baseline_rate or rate
            print(
                f"{name:<32}{rate:>12,.0f}{rate / baseline_rate:>8.1f}{size_bytes:>18,.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
