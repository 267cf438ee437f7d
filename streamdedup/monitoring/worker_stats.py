"""A worker's counters and health. The worker loop writes them, and other threads read them."""

import math
import time
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, get_args

from streamdedup.core.results import Summary
from streamdedup.state.backends.interface import Stopwatch

Stage = Literal["fetch", "parse", "analyse", "decide", "encode", "commit", "upkeep"]
Dependency = Literal["kafka", "state"]

_LIVENESS_TIMEOUT_SECONDS = 600  # long enough to load the largest state again
_READINESS_TIMEOUT_SECONDS = 30  # long enough for an ordinary rebalance
_SIZE_INTERVAL_SECONDS = 10


class StateSize(NamedTuple):
    document_count: int
    term_count: int
    size_bytes: int


class WorkerStats:
    def __init__(self, measures_state: bool = False) -> None:
        self.summary = Summary()
        self.batch_count = 0
        self.skipped_offset_count = 0
        self.unstarted_partition_count = 0
        self.last_commit_time = 0.0  # Unix time, in seconds
        self.stage_timers = {stage: Stopwatch() for stage in get_args(Stage)}
        self.unavailable_dependencies: set[Dependency] = set()
        self.lag: dict[tuple[str, int], int] = {}  # by topic and partition
        self.lease_stopwatches: tuple[Stopwatch, ...] = ()  # waiting, then holding
        self.state_size: StateSize | None = None
        self._next_size_time = 0 if measures_state else math.inf
        self._last_heartbeat_time = math.inf  # loading and rebuilding have no timeout
        self._last_membership_time = -math.inf

    def time_stage(self, stage: Stage) -> AbstractContextManager[None]:
        return self.stage_timers[stage].measure_time()

    def record_commit(self, summary: Summary) -> None:
        self.summary.add_counts(summary)
        self.batch_count += 1
        self.last_commit_time = time.time()

    def record_heartbeat(self, is_in_group: bool, lag: dict[tuple[str, int], int]) -> None:
        self._last_heartbeat_time, self.lag = time.monotonic(), lag
        if is_in_group:
            self._last_membership_time = self._last_heartbeat_time

    def record_outage(self, dependency: Dependency) -> None:
        self.unavailable_dependencies.add(dependency)
        self._last_heartbeat_time = time.monotonic()  # a restart would not end an outage

    def is_state_sample_due(self) -> bool:
        """Return True once per interval, if metrics need `state_size`."""
        if is_due := time.monotonic() >= self._next_size_time:
            self._next_size_time = time.monotonic() + _SIZE_INTERVAL_SECONDS
        return is_due

    def get_liveness_failure(self) -> str | None:
        is_stuck = time.monotonic() - self._last_heartbeat_time > _LIVENESS_TIMEOUT_SECONDS
        return f"stuck for over {_LIVENESS_TIMEOUT_SECONDS} s" if is_stuck else None

    def get_readiness_failure(self) -> str | None:
        if unavailable := sorted(self.unavailable_dependencies):
            return f"waiting for {' and '.join(unavailable)}"
        if self._last_membership_time == -math.inf:
            return "starting"
        if time.monotonic() - self._last_membership_time > _READINESS_TIMEOUT_SECONDS:
            return f"not active in its group for over {_READINESS_TIMEOUT_SECONDS} s"
        return None
