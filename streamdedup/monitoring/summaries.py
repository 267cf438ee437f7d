"""Periodically logs one line with a worker's counts since the previous line."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from msgspec.structs import asdict

from streamdedup.monitoring.events import build_event_fields
from streamdedup.monitoring.worker_stats import WorkerStats
from streamdedup.state.format import STATUSES

_RECORD_OUTCOMES = (*STATUSES, "rejected")

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def log_summaries(stats: WorkerStats, interval_seconds: float) -> Iterator[None]:
    """Log a summary every `interval_seconds`, on a thread that runs while the worker blocks."""
    stop_event = threading.Event()

    def run_summary_loop() -> None:
        previous_counts, previous_time = asdict(stats.summary), time.monotonic()
        while not stop_event.wait(interval_seconds):
            counts, now = asdict(stats.summary), time.monotonic()
            _log_summary(
                {name: counts[name] - previous_counts[name] for name in counts},
                now - previous_time,
                stats,
            )
            previous_counts, previous_time = counts, now

    thread = threading.Thread(target=run_summary_loop, name="summaries", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _log_summary(counts: dict[str, int], elapsed_seconds: float, stats: WorkerStats) -> None:
    record_count = sum(counts[outcome] for outcome in _RECORD_OUTCOMES)
    lag = sum(stats.lag.values())
    unready_reason = stats.get_readiness_failure()
    parts = [f"{record_count / elapsed_seconds:,.1f} records/s"]
    parts += [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    parts += [f"lag {lag:,}", *filter(None, [unready_reason])]
    if unstarted_count := stats.unstarted_partition_count:
        parts.append(f"partitions not started: {unstarted_count:,}")
    fields = build_event_fields(
        "summary", seconds=round(elapsed_seconds, 3), lag=lag, ready=not unready_reason, **counts
    )
    _log.info("Last %g s: %s.", round(elapsed_seconds, 1), ", ".join(parts), extra=fields)
