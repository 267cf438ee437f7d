"""Times startup on a Redis state with many terms, during concurrent adds, expiry and forgets.

Redis's SLOWLOG gives the longest command. The exit status is 1 if that is over 100 ms.
"""

import argparse
import contextlib
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import redis

from streamdedup import Detector
from streamdedup.engine.warmup import warm_up_kernels
from tests import services
from tests.services.replicated import Cluster

TERMS_PER_DOCUMENT, DOCUMENTS_PER_BATCH = 100, 500
FORGET_INTERVAL_SECONDS = 2
SLOWLOG_THRESHOLD_MS, COMMAND_LIMIT_MS = 5, 100


def generate_batch(first_id):
    """Return documents that share no term."""
    suffixes = [f"t{index}x" for index in range(TERMS_PER_DOCUMENT)]
    return [
        {"id": document_id, "text": " ".join(f"q{document_id}{suffix}" for suffix in suffixes)}
        for document_id in range(first_id, first_id + DOCUMENTS_PER_BATCH)
    ]


def write_until_stopped(url, window_size, document_count, stop_event):
    with Detector(state=url, window=window_size) as detector:
        next_forget_time = 0
        while not stop_event.is_set():
            detector.add(generate_batch(document_count.value))
            document_count.value += DOCUMENTS_PER_BATCH
            if document_count.value >= window_size and time.monotonic() > next_forget_time:
                detector.forget([document_count.value - 1])
                next_forget_time = time.monotonic() + FORGET_INTERVAL_SECONDS


def report_slowlog(clients, phase):
    """Print and return the longest command's milliseconds, and reset the SLOWLOG."""
    entries = [entry for client in clients for entry in client.slowlog_get(-1)]
    longest_ms = max((entry["duration"] / 1000 for entry in entries), default=SLOWLOG_THRESHOLD_MS)
    print(f"Longest command {phase}: {'' if entries else 'under '}{longest_ms:.0f} ms", flush=True)
    for client in clients:
        client.slowlog_reset()
    return longest_ms


def measure_startup(url, document_count):
    count_before, start_time = document_count.value, time.perf_counter()
    detector = Detector(state=url)
    elapsed_seconds = time.perf_counter() - start_time
    added_count, follower = document_count.value - count_before, detector._engine._follower
    counts = follower.counters.get_counts(follower.counters.get_terms())
    assert (
        counts.sum() == (counts == 1).sum() == TERMS_PER_DOCUMENT * follower.head.counted_documents
    )
    print(
        f"Started with {counts.sum():,} terms in {elapsed_seconds:.1f} s, "
        f"while the writer added {added_count:,} documents"
    )


def run_benchmark(url, clients, term_count):
    for client in clients:
        client.config_set("slowlog-log-slower-than", SLOWLOG_THRESHOLD_MS * 1000)
        client.config_set("slowlog-max-len", 1_000_000)
    context, window_size = multiprocessing.get_context("spawn"), term_count // TERMS_PER_DOCUMENT
    document_count, stop_event = context.Value("q"), context.Event()
    arguments = url, window_size, document_count, stop_event
    writer = context.Process(target=write_until_stopped, args=arguments, daemon=True)
    writer.start()
    while writer.is_alive() and document_count.value < window_size + 2 * DOCUMENTS_PER_BATCH:
        time.sleep(0.1)
    longest_ms = report_slowlog(clients, "while the state was filled")
    measure_startup(url, document_count)
    stop_event.set()
    writer.join()
    assert writer.exitcode == 0
    return max(longest_ms, report_slowlog(clients, "during startup"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--terms", type=int, default=5_000_000)
    parser.add_argument("--cluster", action="store_true", help="use a cluster of three shards")
    arguments = parser.parse_args()
    warm_up_kernels()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        deployment = (
            Cluster(directory, 0) if arguments.cluster else services.create_redis_server(directory)
        )
        stack.enter_context(deployment)
        nodes = deployment.nodes if arguments.cluster else [deployment]
        clients = [redis.Redis.from_url(node.url) for node in nodes]
        longest_ms = run_benchmark(deployment.url, clients, arguments.terms)
    sys.exit(longest_ms > COMMAND_LIMIT_MS)


if __name__ == "__main__":
    main()
