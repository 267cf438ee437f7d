"""Appends entries to the log with compare-and-append, each built on the latest state."""

import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from streamdedup.core.errors import StreamdedupError, SupersededError
from streamdedup.kernels.types import I64
from streamdedup.state import retention
from streamdedup.state.backends.interface import AppendRequest, MissingPageError
from streamdedup.state.count_subtraction import subtract_term_counts
from streamdedup.state.follower import Follower
from streamdedup.state.format import (
    ROW,
    Entry,
    Head,
    IgnoredText,
    KeyLists,
    SourcePosition,
    encode_value,
    generate_write_id,
)
from streamdedup.state.terms import CounterChange

T = TypeVar("T")

_SMALL_BATCH_SIZE = 100  # documents; a smaller batch holds the write lease only briefly
_LEASE_TIMEOUT_SECONDS = 2.0  # doubled after each failed attempt


class SourceProgress(NamedTuple):
    """The position that a source, such as a partition, reaches with a batch."""

    position: int
    # The stored positions that an exclusive reader accepts. This fences a reader that was paused:
    # once others have committed its batch and the window has passed it, nothing else shows that
    # the batch is already in the log.
    expected_positions: Container[int] | None = None
    identity: str = ""  # stored with the position, as `SourcePosition.identity`


@dataclass
class PendingEntry:
    """The next log entry, while a writer builds it. The window in `head` is advanced to `now`."""

    head: Head
    now: float
    expiry: CounterChange | None = None  # subtracts the newly expired documents; also in `delta`
    rows: bytes = b""
    band_keys: bytes = b""
    posting_keys: list[KeyLists | None] = field(default_factory=list)
    document_section: bytes | memoryview = b""
    term_lists: bytes = b""
    delta: list[CounterChange] = field(default_factory=list)
    forgotten: list[int] = field(default_factory=list)  # seqs, ascending
    tombstones: list[int] = field(default_factory=list)
    ignored_ngrams: bytes = b""  # only in an entry without documents

    def pin_entries(self, progress_by_source: Mapping[str, SourceProgress]) -> None:
        """Exempt this and later entries from trimming until each source commits its `position`.

        Raises `SupersededError` if a stored position is not in `expected_positions`.
        """
        for source_name, (position, expected, identity) in progress_by_source.items():
            stored = self.head.sources.get(source_name)
            if stored and expected is not None and stored.position not in expected:
                raise SupersededError(
                    f"another worker advanced {source_name} to position {stored.position}"
                )
            pinned_from_entry = (
                stored.pinned_from_entry
                if stored and stored.pinned_from_entry
                else self.head.last_entry + 1
            )
            committed = stored.committed if stored and stored.identity == identity else 0
            committed = min(committed, position)
            self.head.sources[source_name] = SourcePosition(
                position, pinned_from_entry, self.now, identity, committed
            )


class Log:
    """The log's writer. Not thread-safe; unusable after any exception but a `StreamdedupError`."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._committed: dict[str, int] = {}
        self._attempt_count = 0  # since the last successful append
        self._appended: tuple[Entry, list[CounterChange], Head, bytes] | None = None

    def release_positions(self, committed: Mapping[str, int]) -> None:
        """Make the next entry unpin the sources that have reached their `committed` positions."""
        self._committed.update(committed)

    @contextmanager
    def begin_entry(self, document_count: int = 0) -> Iterator[PendingEntry]:
        """Take the write lease, catch up, and yield the next entry for the block to fill.

        The block ends with `try_append`, and the caller repeats it until that succeeds. If another
        writer trims a page that the block needs, the block is abandoned without an error.
        `document_count` is the most documents that the entry may add.
        """
        follower, pending = self._follower, None
        while pending is None:
            timeout_seconds = _LEASE_TIMEOUT_SECONDS * 2**self._attempt_count
            self._attempt_count += 1
            try:
                if document_count > _SMALL_BATCH_SIZE:  # do this before taking the lease
                    follower.catch_up()
                    follower.replica.ensure_capacity(document_count)
                with follower.backend.acquire_write_lease(
                    timeout_seconds, follower.catch_up
                ) as now:
                    pending = self._prepare_entry(follower.catch_up(), now)
                    yield pending
            except StreamdedupError as error:
                self._apply_appended_entry()
                follower.replica.rollback_batch()
                if not (isinstance(error, MissingPageError) and self._is_replica_stale()):
                    self._attempt_count = 0
                    raise
            finally:
                self._apply_appended_entry()  # outside the lease, so that others do not wait

    def try_append(self, pending: PendingEntry) -> bool:
        """Append `pending` if it changes anything. Return False if the head has moved."""
        follower = self._follower
        if self._has_changes(pending):
            entry, request = self._finalize_entry(pending)
            if follower.backend.compare_and_append(request):
                self._appended = entry, pending.delta, pending.head, request.head
            else:  # the head may have moved through this entry, if the reply was lost
                follower.replica.rollback_batch()
                follower.catch_up()
                if follower.get_write_id(entry.number) != entry.write_id:
                    return False
        self._committed.clear()
        self._attempt_count = 0
        return True

    def run_query(self, query: Callable[[Follower], T]) -> T:
        """Run `query` on the latest state. Retry if another writer trims a page that it needs."""
        while True:
            try:
                self._follower.catch_up()
                return query(self._follower)
            except MissingPageError:
                if not self._is_replica_stale():
                    raise

    def apply_retention(self) -> bool:
        """Advance the window, trim and unpin with an empty entry. Return False if not needed."""
        if not self._has_changes(self._advance_window(self._follower.catch_up(), time.time())):
            return False
        while True:
            with self.begin_entry() as pending:
                has_changes = self._has_changes(pending)
                if self.try_append(pending):
                    return has_changes

    def _prepare_entry(self, head: Head, now: float) -> PendingEntry:
        pending = self._advance_window(head, now)
        if pending.head.window_start_seq > head.window_start_seq:
            expired_seqs = np.arange(head.window_start_seq, pending.head.window_start_seq)
            pending.expiry = self._subtract_term_counts(expired_seqs, pending)
        return pending

    def _apply_appended_entry(self) -> None:
        if appended := self._appended:
            self._appended = None
            self._follower.apply_local_append(*appended)

    def _has_changes(self, pending: PendingEntry) -> bool:
        has_content = (
            pending.rows or pending.forgotten or pending.tombstones or pending.ignored_ngrams
        )
        return bool(has_content) or pending.head != self._follower.head

    def _is_replica_stale(self) -> bool:
        return self._follower.backend.read_head().head != self._follower.encoded_head

    def _advance_window(self, head: Head, now: float) -> PendingEntry:
        replica = self._follower.replica
        if len(replica.entries):  # clocks can step back; arrival times may not
            now = max(now, float(replica.entries["arrival_time"][-1]))
        sources = retention.apply_commits(head, self._committed, now)
        new_head = msgspec.structs.replace(head, sources=sources)
        new_head.window_start_seq = retention.compute_window_start(head, replica, now)
        new_head.first_entry = retention.find_first_retained_entry(new_head, replica)
        return PendingEntry(new_head, now)

    def _finalize_entry(self, pending: PendingEntry) -> tuple[Entry, AppendRequest]:
        follower, previous_head, head = self._follower, self._follower.head, pending.head
        head.last_entry, head.write_id = previous_head.last_entry + 1, generate_write_id()
        first_seq = head.next_seq
        head.next_seq += len(pending.rows) // ROW.itemsize
        if ngrams := pending.ignored_ngrams:
            added_text = IgnoredText(first_seq, head.last_entry, head.write_id, len(ngrams))
            head.ignored, pending.document_section = [*head.ignored, added_text], ngrams

        body = (
            b"".join((pending.document_section, pending.term_lists))
            if pending.term_lists
            else pending.document_section
        )
        rewritten = []
        if pending.forgotten:
            forgotten = np.array(pending.forgotten, np.int64)
            self._subtract_term_counts(forgotten[forgotten >= head.window_start_seq], pending)
            rewritten = list(
                retention.erase_documents(forgotten, follower.replica, follower.bodies)
            )
        trimmed = range(previous_head.first_entry, head.first_entry)
        entry = Entry(
            head.last_entry, head.write_id, previous_head.write_id, first_seq, pending.now,
            pending.rows, pending.band_keys, len(pending.document_section), len(body),
            pending.forgotten, pending.tombstones, pending.posting_keys,
        )  # fmt: skip
        return entry, AppendRequest(
            expected_head=follower.encoded_head,
            head=encode_value(head),
            entry_number=head.last_entry,
            write_id=head.write_id,
            entry=encode_value(entry),
            delta=encode_value(pending.delta) if follower.backend.is_persistent else b"",
            body=body,
            rewritten_bodies=rewritten,
            first_retained_entry=head.first_entry,
            deleted_pages=[
                key
                for entry_number in trimmed
                if all(text.entry_number != entry_number for text in head.ignored)
                for key in follower.bodies.list_page_keys(entry_number)
            ],
        )

    def _subtract_term_counts(self, seqs: I64, pending: PendingEntry) -> CounterChange | None:
        """Add to `pending` the change that subtracts the documents `seqs` from the counters."""
        if not len(seqs):
            return None
        subtracted_count, change = subtract_term_counts(
            seqs, self._follower.replica, self._follower.bodies
        )
        pending.head.counted_documents -= subtracted_count
        pending.delta.append(change)
        return change
