"""An in-memory replica of the log, as compact tables. It does no I/O."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from streamdedup.index.factory import create_index
from streamdedup.index.sample_index import SampleIndex
from streamdedup.index.search import CandidateIndex
from streamdedup.kernels.arrays import ensure_capacity
from streamdedup.kernels.types import I64, Array
from streamdedup.state.entry_keys import decode_index_keys
from streamdedup.state.format import ROW, Entry
from streamdedup.state.row_lookup import RowLookup

_ENTRY_DTYPE = np.dtype([
    ("write_id", "i8"), ("first_seq", "i8"), ("arrival_time", "f8"),
    ("document_section_size", "u4"), ("body_size", "u4"),
], align=True)  # fmt: skip
_get_entry_fields = attrgetter(*_ENTRY_DTYPE.names or ())
_COMPACTION_RATIO = 16  # compact once 1 in this many rows or entries is trimmed


class Replica:
    """Row `r` holds the document with seq `base_seq + r`.

    A batch is decided in place, in the spare rows and in the indexes. It is then committed by
    `apply_entries` or discarded by `rollback_batch`.
    """

    def __init__(self, keys_per_document: int) -> None:
        self.base_seq = 1
        self.row_count = 0
        self.rows = np.zeros(2, ROW)
        self.measure_index = create_index(keys_per_document)
        self.passage_index, self.containment_index = SampleIndex(), SampleIndex()
        self.ids, self.origins = RowLookup("id_hash"), RowLookup("origin")
        self.tombstones: dict[int, int] = {}  # origin: entry number, oldest first
        self.forget_count = 0
        self.first_entry = 1
        self._entries, self._entry_count = np.zeros(2, _ENTRY_DTYPE), 0
        self._window_start_row = 0
        self._is_staged = False

    @property
    def entries(self) -> Array:
        """Element `e` describes entry number `first_entry + e`."""
        return self._entries[: self._entry_count]

    @property
    def indexes(self) -> tuple[CandidateIndex, ...]:
        return self.measure_index, self.passage_index, self.containment_index

    @property
    def live_rows(self) -> range:
        """The committed rows that are inside the window."""
        return range(self._window_start_row, self.row_count)

    def get_entry(self, entry_number: int) -> Any:
        return self.entries[entry_number - self.first_entry]

    def find_entry_numbers(self, seqs: Array) -> Array:
        """Return the number of the log entry that contains each of `seqs`."""
        return self.entries["first_seq"].searchsorted(seqs, "right") + (self.first_entry - 1)

    def group_by_entry(self, seqs: Array) -> Iterator[tuple[int, Array]]:
        """For ascending `seqs`, yield each entry's number and their indices within that entry."""
        entry_numbers, starts = np.unique(self.find_entry_numbers(seqs), return_index=True)
        for entry_number, group in zip(
            entry_numbers.tolist(), np.split(seqs, starts[1:]), strict=False
        ):
            yield entry_number, group - self.get_entry(entry_number)["first_seq"]

    def get_entry_rows(self, entry_number: int) -> range:
        starts = self.entries["first_seq"][entry_number - self.first_entry :][:2] - self.base_seq
        return range(starts[0], starts[1] if len(starts) > 1 else self.row_count)

    def get_end_offsets(self, rows: I64) -> I64:
        """Return the offset at which each of `rows` ends in its entry's body."""
        seqs = rows + self.base_seq
        entry_numbers = self.find_entry_numbers(seqs)
        is_last = (rows + 1 == self.row_count) | (
            self.find_entry_numbers(seqs + 1) != entry_numbers
        )
        ends = self.entries["document_section_size"][entry_numbers - self.first_entry]
        stops: I64 = np.where(is_last, ends, self.rows["start"][rows + ~is_last]).astype(np.int64)
        return stops

    def find_revisions(self, id_hashes: list[int], first_entry: int) -> tuple[list[int], int]:
        """Return the seqs of these ids from `first_entry` on, and the number of ids found."""
        hashes = np.array(id_hashes, np.uint64)
        hashes = hashes[self.ids.find_rows(self.rows, hashes) >= 0]
        if not len(hashes) or first_entry >= self.first_entry + self._entry_count:
            return [], 0
        start = self.get_entry_rows(first_entry).start
        rows = self.rows[start : self.row_count]
        matching_rows = np.flatnonzero(np.isin(rows["id_hash"], hashes) & ~rows["forgotten"])
        id_count = len(np.unique(rows["id_hash"][matching_rows]))
        return (matching_rows + start + self.base_seq).tolist(), id_count

    def preallocate_window(self, window_start_seq: int, next_seq: int) -> None:
        """Size an empty replica for the seqs from `window_start_seq` up to `next_seq`."""
        self.base_seq, count = window_start_seq, next_seq - window_start_seq
        self.rows = np.zeros(count + 2, ROW)
        self.measure_index = create_index(self.measure_index.keys_per_document, count)

    def ensure_capacity(self, count: int) -> None:
        """Grow the tables for `count` documents in advance, so that other writers need not wait."""
        self._reserve_rows(count)
        self.measure_index.reserve_capacity(count, self.live_rows)

    def get_spare_rows(self, count: int) -> Array:
        """Return `count` rows after the last, for a batch to fill. They are not yet committed."""
        self._reserve_rows(count)
        return self.rows[self.row_count : self.row_count + count]

    def stage_batch(self) -> None:
        """Record that the batch in the spare rows is being inserted into the indexes."""
        self._is_staged = True

    def rollback_batch(self) -> None:
        if self._is_staged:
            self._retain_live_rows()
            self._is_staged = False

    def apply_entries(self, entries: list[Entry]) -> None:
        """Append the next log entries. If a batch is staged, `entries` must be only its entry."""
        if not self._entry_count:
            self.first_entry, self.base_seq = entries[0].number, entries[0].first_seq
        start = self.row_count
        added_count = sum(len(entry.rows) for entry in entries) // ROW.itemsize
        if added_count and not self._is_staged:
            self._load_entries([entry for entry in entries if entry.rows], added_count)
        self.row_count, self._is_staged = start + added_count, False
        self.ids.add_rows(self.rows, start, self.row_count)
        self.origins.add_rows(self.rows, start, self.row_count)

        previous_count, self._entry_count = self._entry_count, self._entry_count + len(entries)
        self._entries = ensure_capacity(self._entries, self._entry_count)
        for index, entry in enumerate(entries, previous_count):
            self._entries[index] = _get_entry_fields(entry)
            if entry.forgotten:
                forgotten = np.array(entry.forgotten) - self.base_seq
                self.rows["forgotten"][forgotten[forgotten >= 0]] = True
                self.forget_count += 1
            for origin in entry.tombstones:
                self.tombstones[origin] = entry.number

    def trim_entries(self, window_start_seq: int, first_entry: int) -> None:
        """Record the window's start and the first retained entry, and reclaim trimmed memory."""
        self._window_start_row = max(window_start_seq - self.base_seq, 0)
        trimmed_count = first_entry - self.first_entry
        if trimmed_count <= 0:
            return
        row_shift = self.get_entry_rows(first_entry).start
        if (
            row_shift * _COMPACTION_RATIO < self.row_count + 1
            and trimmed_count * _COMPACTION_RATIO < self._entry_count
        ):
            return
        self._retain_live_rows(row_shift)
        _move_to_front(self.rows, row_shift, self.row_count)
        _move_to_front(self._entries, trimmed_count, self._entry_count)
        self.base_seq, self.row_count = self.base_seq + row_shift, self.row_count - row_shift
        self._window_start_row -= row_shift
        self.first_entry, self._entry_count = first_entry, self._entry_count - trimmed_count
        self.tombstones = {
            origin: number for origin, number in self.tombstones.items() if number >= first_entry
        }
        self.ids, self.origins = RowLookup("id_hash"), RowLookup("origin")
        self.ids.add_rows(self.rows, 0, self.row_count)
        self.origins.add_rows(self.rows, 0, self.row_count)

    def _load_entries(self, entries: list[Entry], added_count: int) -> None:
        """Copy and index the `added_count` rows of `entries`, which another process decided."""
        self._reserve_rows(added_count)
        rows = np.frombuffer(b"".join(entry.rows for entry in entries), np.uint8)
        self.rows[self.row_count : self.row_count + added_count].view(np.uint8)[:] = rows
        keys_by_index = decode_index_keys(entries, self.measure_index.keys_per_document)
        for index, keys in zip(self.indexes, keys_by_index, strict=False):
            if keys is not None:
                index.insert_keys(keys, self.row_count, self.live_rows)

    def _retain_live_rows(self, row_shift: int = 0) -> None:
        for index in self.indexes:
            index.retain_rows(self.live_rows, row_shift)

    def _reserve_rows(self, added_count: int) -> None:
        if (required_count := self.row_count + added_count) > len(self.rows):
            try:  # in place, since a copy would briefly double the memory
                self.rows.resize(required_count + required_count // 16)
            except ValueError:  # something, such as a traceback, still has a view of it
                self.rows = ensure_capacity(self.rows, required_count)


def _move_to_front(table: Array, start: int, stop: int) -> None:
    data, width = table.view(np.uint8), table.itemsize
    data[: (stop - start) * width] = data[start * width : stop * width]
