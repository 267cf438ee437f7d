"""Starts the threads that export a worker's statistics."""

import contextlib
from collections.abc import Iterator

from streamdedup.monitoring.summaries import log_summaries
from streamdedup.monitoring.worker_stats import WorkerStats
from streamdedup.settings import Settings


@contextlib.contextmanager
def monitor_worker(settings: Settings) -> Iterator[WorkerStats]:
    """Yield a `WorkerStats`, with the metrics server and summary log running if enabled."""
    stats = WorkerStats(measures_state=bool(settings.metrics_port))
    with contextlib.ExitStack() as stack:
        if settings.metrics_port:
            from streamdedup.monitoring.endpoints import serve_endpoints  # slow to import

            stack.enter_context(
                serve_endpoints(stats, settings.metrics_host, settings.metrics_port)
            )
        if settings.summary_interval:
            stack.enter_context(log_summaries(stats, settings.summary_interval))
        yield stats
