"""The `StateBackend` protocol and its request types. Backends treat values as opaque bytes."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, NamedTuple, Protocol

from streamdedup.core.errors import LostWritesError
from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.types import I64

Series = Literal["entries", "deltas"]

MAX_READ_BYTES = 4 << 20  # approximate size limit of one `read_log` result


class PageKey(NamedTuple):
    """Identifies a page. A backend may key it by either `entry_number` or `write_id`."""

    entry_number: int
    write_id: int
    page_index: int


class LogPosition(NamedTuple):
    head: bytes | None  # None if no state exists
    checkpoint_entry: int  # the last entry whose delta is included in the checkpoint


class EntryBody(NamedTuple):
    entry_number: int
    write_id: int
    data: bytes | bytearray | memoryview


class AppendRequest(NamedTuple):
    """A log entry with its delta, body, page changes and new head, to be written atomically."""

    expected_head: bytes
    head: bytes
    entry_number: int
    write_id: int
    entry: bytes
    delta: bytes
    body: bytes | memoryview  # if it is empty, even a full backend must accept the request
    rewritten_bodies: list[EntryBody]
    first_retained_entry: int  # entries before this one are deleted
    deleted_pages: list[PageKey]


class Checkpoint(NamedTuple):
    """The term counts that changed after `base_entry`, with their values at `entry_number`."""

    base_entry: int
    entry_number: int
    write_id: int
    counts: dict[bytes, int]  # zero deletes a counter
    last_delta_to_drop: int


class CheckpointConflictError(Exception):
    """Another process is writing a checkpoint, or has started a newer one. Try again later."""


class MissingPageError(LostWritesError):
    """Either another writer has just trimmed part of a body, or the backend has lost it."""


class Stopwatch:
    """Accumulates the time spent in `measure_time` blocks."""

    elapsed_seconds = 0.0

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        start_time = time.perf_counter()
        try:
            yield
        finally:
            self.elapsed_seconds += time.perf_counter() - start_time


class StateBackend(Protocol):
    """Storage for the log and the term count checkpoint.

    Any method may raise `UnavailableError`, in which case it may or may not have taken effect.
    """

    name: str  # for messages; never contains a password
    is_persistent: bool  # whether other processes, concurrent or later, can read the state
    needs_reopening: bool  # whether an interruption, such as Ctrl-C, can leave it unusable
    lease_wait_stopwatch: Stopwatch  # time spent waiting for the write lease
    lease_hold_stopwatch: Stopwatch  # time spent holding the write lease, which is exclusive

    def read_header(self) -> bytes | None:
        """Return the header, or None if no state exists. Raise `StateError` for foreign data."""

    def create_state(self, header: bytes, head: bytes) -> None:
        """Create the state, unless another process has already created it."""

    def acquire_write_lease(
        self, timeout_seconds: float, on_wait: Callable[[], object] = ...
    ) -> AbstractContextManager[float]:
        """Block until the write lease is acquired, and yield the backend's Unix time in seconds.

        `on_wait` may be called while waiting. The lease only avoids wasted work and may expire
        after `timeout_seconds`: correctness depends on `compare_and_append` alone.
        """

    def abort_transaction(self) -> None:
        """After an interruption, release any lock that would block other writers indefinitely."""

    def read_head(self) -> LogPosition: ...

    def read_log(self, series: Series, first: int, last: int) -> list[tuple[int, bytes]]:
        """Return (entry number, value) for the stored values from `first` to `last` inclusive.

        The result may be only a prefix of the range, limited by `MAX_READ_BYTES`.
        """

    def read_ranges(self, entry_numbers: I64, write_ids: I64, starts: I64, output: Ragged) -> None:
        """Fill list `i` of `output` with bytes of the body of `entry_numbers[i]`, from `starts[i]`.

        `write_ids[i]` is that entry's write id. Raises `MissingPageError` if the bytes are not
        stored, and `StateError` if they are corrupt.
        """

    def compare_and_append(self, request: AppendRequest) -> bool:
        """Write `request` atomically if the head equals `expected_head`. Return whether it did.

        Call this while holding the write lease.
        """

    def read_checkpoint(self) -> tuple[int, dict[bytes, int]]:
        """Return a consistent snapshot of the checkpoint: its entry number and term counts."""

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Write `checkpoint` if it is newer than the stored one and its entry is in the log.

        May raise `CheckpointConflictError`, which leaves the stored counts unchanged.
        """

    def size(self, page_bytes: int) -> int:
        """Return the bytes in use. The caller supplies `page_bytes`, which can be slow to sum."""

    def close(self) -> None: ...
