"""Periodically writes this process's term counts to the state backend as a checkpoint."""

import time
from collections import deque

from streamdedup.state.backends.interface import Checkpoint, CheckpointConflictError
from streamdedup.state.follower import Follower

# Deltas are retained after their checkpoint for longer than a checkpoint takes to load. Otherwise a
# process that has just loaded one would find the following deltas missing.
_BASE_GRACE_SECONDS, _GRACE_SECONDS_PER_TERM = 1.0, 20e-6
_RETRY_INTERVAL_SECONDS = 0.05


class Checkpointer:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        # (monotonic time, entry number of the stored checkpoint at that time)
        self._checkpoint_history = deque([(0.0, follower.checkpoint_entry)])
        self._last_dropped_delta = 0

    def write_checkpoint(self, is_final: bool = False, drop_all_deltas: bool = False) -> None:
        """Write a checkpoint, unless another process has written one since the previous call.

        With `is_final`, write it regardless, and retry on a conflict. With `drop_all_deltas`,
        delete the deltas without a grace period.
        """
        while True:
            try:
                return self._attempt_checkpoint(is_final, drop_all_deltas)
            except CheckpointConflictError:
                if not is_final:  # a later call writes the remaining changes
                    return None
                time.sleep(_RETRY_INTERVAL_SECONDS)

    def _attempt_checkpoint(self, is_final: bool, drop_all_deltas: bool) -> None:
        follower, now = self._follower, time.monotonic()
        head, counters = follower.catch_up(), follower.counters
        if not follower.backend.is_persistent:
            counters.prune_zero_counts(head.last_entry)
            return
        grace_seconds = _BASE_GRACE_SECONDS + _GRACE_SECONDS_PER_TERM * len(counters)
        while (
            len(self._checkpoint_history) > 1
            and self._checkpoint_history[1][0] < now - grace_seconds
        ):
            self._checkpoint_history.popleft()
        is_last_writer = is_final and follower.last_remote_append_time < now - grace_seconds
        last_delta_to_drop = (
            head.last_entry if drop_all_deltas or is_last_writer else self._checkpoint_history[0][1]
        )
        is_responsible = is_final or follower.checkpoint_entry == self._checkpoint_history[-1][1]
        is_due = (
            follower.checkpoint_entry < head.last_entry
            or self._last_dropped_delta < last_delta_to_drop
        )
        if is_responsible and is_due:
            terms, counts = counters.get_changes_after(follower.checkpoint_entry)
            changed_counts = dict(zip(terms.to_bytes(), counts.tolist(), strict=True))
            follower.backend.write_checkpoint(
                Checkpoint(
                    follower.checkpoint_entry,
                    head.last_entry,
                    head.write_id,
                    changed_counts,
                    last_delta_to_drop,
                )
            )
            self._last_dropped_delta = last_delta_to_drop
            follower.catch_up()
        self._checkpoint_history.append((now, follower.checkpoint_entry))
        follower.counters.prune_zero_counts(follower.checkpoint_entry)
