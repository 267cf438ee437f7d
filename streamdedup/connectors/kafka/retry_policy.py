"""Retries operations during an outage, and logs its start and end."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from streamdedup.core.errors import UnavailableError
from streamdedup.monitoring.events import build_event_fields
from streamdedup.monitoring.worker_stats import Dependency, WorkerStats

T = TypeVar("T")

_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS, _WARNING_INTERVAL_SECONDS = 0.05, 2.0, 30.0
_DISPLAY_NAMES = {"kafka": "Kafka", "state": "The state"}

_log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The worker received a stop request during a backoff."""


class RetryPolicy:
    def __init__(
        self, dependency: Dependency, stop_event: threading.Event, stats: WorkerStats
    ) -> None:
        self._dependency, self._stop_event, self._stats = dependency, stop_event, stats
        self._retrying = Retrying(
            retry=retry_if_exception_type(UnavailableError),
            wait=wait_exponential(multiplier=_MIN_BACKOFF_SECONDS, max=_MAX_BACKOFF_SECONDS),
            before_sleep=self._record_failure,
            sleep=self._wait_unless_stopped,
        )
        self._failed_call: RetryCallState | None = None
        self._last_warning_time: float | None = None

    def retry_operation(self, operation: Callable[[], T]) -> T:
        """Retry `operation` with exponential backoff while it raises `UnavailableError`.

        Raises `StoppedError` if `stop_event` is set during a backoff.
        """
        result = self._retrying(operation)
        self.record_recovery()
        return result

    def record_recovery(self) -> None:
        """End the outage and reset the backoff. A long-running operation may call this itself."""
        if self._last_warning_time is not None and not self._stop_event.is_set():
            _log.info(
                "%s is available again.",
                _DISPLAY_NAMES[self._dependency],
                extra=self._build_log_fields("recovered"),
            )
        if self._failed_call:
            self._failed_call.attempt_number = 1
        self._last_warning_time = self._failed_call = None
        self._stats.unavailable_dependencies.discard(self._dependency)

    def _record_failure(self, call: RetryCallState) -> None:
        self._failed_call, now = call, time.monotonic()
        self._stats.record_outage(self._dependency)
        last_time = self._last_warning_time
        if last_time is None or now - last_time > _WARNING_INTERVAL_SECONDS:
            self._last_warning_time = now
            _log.warning(
                "Waiting to retry, with no data lost: %s",
                call.outcome and call.outcome.exception(),
                extra=self._build_log_fields("waiting"),
            )

    def _wait_unless_stopped(self, backoff_seconds: float) -> None:
        if self._stop_event.wait(backoff_seconds):
            raise StoppedError

    def _build_log_fields(self, event_name: str) -> dict[str, object]:
        return build_event_fields(event_name, on=self._dependency)
