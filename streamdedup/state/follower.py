"""Synchronizes this process's replica and term counts with the log in the state backend."""

import math
import time
from collections.abc import Iterator

from streamdedup.core.errors import LostWritesError, StateError
from streamdedup.state.backends.interface import Series, StateBackend
from streamdedup.state.bodies import BodyReader
from streamdedup.state.counters import TermCounters
from streamdedup.state.format import Entry, Head, decode_value
from streamdedup.state.replica import Replica
from streamdedup.state.terms import CounterChange


class Follower:
    """The in-memory copy of the state, as of the last `catch_up`."""

    head: Head

    def __init__(self, backend: StateBackend, keys_per_document: int) -> None:
        self.backend, self._keys_per_document = backend, keys_per_document
        self._header = backend.read_header()
        self.checkpoint_entry = 0  # the last entry included in the stored checkpoint
        self._has_loaded = False
        self.reset()
        self.catch_up()
        self._has_loaded = True
        self.last_remote_append_time = (
            -math.inf
        )  # monotonic time of the last append seen from another process

    def reset(self) -> None:
        """Discard the in-memory state. The next `catch_up` reloads it."""
        self.encoded_head = b""
        self.replica, self.counters = Replica(self._keys_per_document), TermCounters(0)
        self.bodies = BodyReader(self.backend, self.replica)
        self._last_applied: tuple[int, int] | None = None  # (entry number, write id)

    def catch_up(self) -> Head:
        """Apply the entries of other processes and return the head.

        Raises `LostWritesError` if the backend has lost data that it acknowledged.
        """
        if not self.encoded_head and not self.backend.is_persistent and self._has_loaded:
            raise StateError("this detector was interrupted and has no state: create a new one")
        encoded_head, self.checkpoint_entry = self.backend.read_head()
        while encoded_head != self.encoded_head:
            if encoded_head is None:
                raise self._create_lost_writes_error("the whole state")
            head = decode_value(encoded_head, Head)
            if not self._apply_new_entries(head):
                self._check_entries_were_trimmed(head, encoded_head)
                self.reset()
                encoded_head, self.checkpoint_entry = self.backend.read_head()
            elif self._apply_new_deltas(head):
                self._set_head(head, encoded_head)
                self.last_remote_append_time = time.monotonic()
            else:
                encoded_head = self._load_counters()
        return self.head

    def apply_local_append(
        self, entry: Entry, delta: list[CounterChange], head: Head, encoded_head: bytes
    ) -> None:
        """Apply an `entry` and `delta` that this process has just appended."""
        self.replica.apply_entries([entry])
        self.counters.apply_delta(entry.number, delta)
        self._set_head(head, encoded_head)

    def get_write_id(self, entry_number: int) -> int | None:
        """Return the write id of entry `entry_number`, or None if it is not in the log."""
        if self.head.first_entry <= entry_number <= self.head.last_entry:
            return int(self.replica.get_entry(entry_number)["write_id"])
        return None

    def _set_head(self, head: Head, encoded_head: bytes) -> None:
        self.replica.trim_entries(head.window_start_seq, head.first_entry)
        self.head, self.encoded_head = head, encoded_head
        self._last_applied = head.last_entry, head.write_id

    def _apply_new_entries(self, head: Head) -> bool:
        """Apply the entries up to `head`. Return False if the next entry is missing."""
        entry_number, write_id = self._last_applied or (head.first_entry - 1, None)
        if entry_number > head.last_entry:
            raise self._create_lost_writes_error(f"the documents from seq {head.next_seq} on")
        if self._last_applied is None:
            self.replica.preallocate_window(head.window_start_seq, head.next_seq)
        while entry_number < head.last_entry:
            entries = [
                decode_value(data, Entry)
                for data in self._read_contiguous("entries", entry_number, head.last_entry)
            ]
            if not entries:
                return False
            if write_id not in (None, entries[0].parent_write_id):
                raise self._create_lost_writes_error(f"log entry {entry_number}")
            self.replica.apply_entries(entries)
            entry_number, write_id = self._last_applied = entries[-1].number, entries[-1].write_id
        if write_id not in (None, head.write_id):
            raise self._create_lost_writes_error(
                f"log entry {entry_number}" if entry_number else "the whole state"
            )
        return True

    def _check_entries_were_trimmed(self, head: Head, encoded_head: bytes) -> None:
        """Raise `LostWritesError` unless another process has trimmed the missing entry."""
        if self.backend.read_header() != self._header:
            raise self._create_lost_writes_error("the whole state")
        missing_number = self._last_applied[0] + 1 if self._last_applied else head.first_entry
        if missing_number >= head.first_entry and self.backend.read_head().head == encoded_head:
            raise self._create_lost_writes_error(f"log entry {missing_number}")

    def _apply_new_deltas(self, head: Head) -> bool:
        """Apply the deltas up to `head`. Return False if the next delta is missing."""
        if self.counters.entry_number > head.last_entry:
            raise self._create_lost_writes_error(f"the documents from seq {head.next_seq} on")
        for entry_number, data in self._iter_deltas(self.counters.entry_number, head.last_entry):
            self.counters.apply_delta(entry_number, decode_value(data, list[CounterChange]))
        return self.counters.entry_number == head.last_entry

    def _load_counters(self) -> bytes:
        """Load the checkpoint and the later deltas. Return the corresponding encoded head.

        A load can take seconds, and `forget` drops all deltas at once. The deltas are therefore
        read close to the time of the snapshot, which is at the start or the end of
        `read_checkpoint`.
        """
        encoded_head, deltas = self._read_log_tail()
        checkpoint_entry, counts = self.backend.read_checkpoint()
        if checkpoint_entry <= self.counters.entry_number:
            raise self._create_lost_writes_error(
                f"the term counts of log entry {self.counters.entry_number + 1}"
            )
        if checkpoint_entry > decode_value(encoded_head, Head).last_entry:
            encoded_head, deltas = self._read_log_tail(checkpoint_entry)
        self.counters = TermCounters(checkpoint_entry, counts)
        self.checkpoint_entry = max(self.checkpoint_entry, checkpoint_entry)
        while data := deltas.get(entry_number := self.counters.entry_number + 1):
            self.counters.apply_delta(entry_number, decode_value(data, list[CounterChange]))
        return encoded_head

    def _read_log_tail(self, after_entry: int | None = None) -> tuple[bytes, dict[int, bytes]]:
        """Return the encoded head and the deltas after `after_entry` (default: the checkpoint)."""
        encoded_head, self.checkpoint_entry = self.backend.read_head()
        if encoded_head is None:
            raise self._create_lost_writes_error("the whole state")
        after_entry = self.checkpoint_entry if after_entry is None else after_entry
        return encoded_head, dict(
            self._iter_deltas(after_entry, decode_value(encoded_head, Head).last_entry)
        )

    def _iter_deltas(self, after_entry: int, last_entry: int) -> Iterator[tuple[int, bytes]]:
        """Yield (entry number, delta) after `after_entry`, up to `last_entry` or the first gap."""
        while after_entry < last_entry and (
            deltas := self._read_contiguous("deltas", after_entry, last_entry)
        ):
            yield from enumerate(deltas, after_entry + 1)
            after_entry += len(deltas)

    def _read_contiguous(self, series: Series, after_entry: int, last_entry: int) -> list[bytes]:
        """Return a prefix of the consecutive values after `after_entry`, up to `last_entry`."""
        items = self.backend.read_log(series, after_entry + 1, last_entry)
        return [
            data
            for expected_number, (entry_number, data) in enumerate(items, after_entry + 1)
            if entry_number == expected_number
        ]

    def _create_lost_writes_error(self, description: str) -> LostWritesError:
        return LostWritesError(self.backend.name, description)
