"""The backoff of a worker's retries."""

import threading

import pytest

from streamdedup.connectors.kafka.retry_policy import RetryPolicy, StoppedError
from streamdedup.core.errors import StateError, UnavailableError
from streamdedup.monitoring.worker_stats import WorkerStats


class RecordingEvent(threading.Event):
    """Records the timeout of each `wait`, and returns immediately."""

    def __init__(self):
        super().__init__()
        self.timeouts = []

    def wait(self, timeout):
        self.timeouts.append(timeout)
        return self.is_set()


def test_backoff_doubles_to_maximum_and_resets_on_recovery():
    stop_event, stats = RecordingEvent(), WorkerStats()
    policy = RetryPolicy("kafka", stop_event, stats)

    def run_session():
        failure_count = len(stop_event.timeouts)
        assert bool(stats.unavailable_dependencies) == bool(failure_count)
        if failure_count == 8:
            policy.record_recovery()
        if failure_count < 10:
            raise UnavailableError("injected")
        return "result"

    assert policy.retry_operation(run_session) == "result"
    assert stop_event.timeouts == [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2, 0.05, 0.1]
    assert not stats.unavailable_dependencies


@pytest.mark.parametrize(
    ("error_type", "expected_type"), [(UnavailableError, StoppedError), (StateError, StateError)]
)
def test_retry_ends_on_stop_request_or_permanent_error(error_type, expected_type):
    stop_event = RecordingEvent()
    stop_event.set()

    def raise_error():
        raise error_type("injected")

    with pytest.raises(expected_type):
        RetryPolicy("state", stop_event, WorkerStats()).retry_operation(raise_error)
