"""The index of text samples: the sampled shingles for containment, or a passage's fingerprints.

A key indexes only the first few documents of the window that have it, and is then saturated.
This bounds the work per key, and the source of a widely copied text stays indexed.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.index.key_tables import (
    KeyTables,
    find_rows,
    insert_key,
    prefetch_key,
    prefetch_rows,
    replace_row,
)
from streamdedup.index.search import Search, can_rows_match, group_postings
from streamdedup.kernels.arrays import Ragged, get_max_length, get_row
from streamdedup.kernels.compiler import inline, inline_view, kernel
from streamdedup.kernels.methods import method
from streamdedup.kernels.tables import allocate_scratch_slots
from streamdedup.kernels.types import F64, I32, I64, U32, Flags
from streamdedup.similarity.measure import NO_LIMIT, IndexKeys, PairFilter
from streamdedup.similarity.minhash import NO_KEY

# Format version 2 logged saturated fingerprints too. Only this many of the latest are loaded.
_MAX_ROWS_PER_KEY = 64
_TABLE_COUNT = 16  # the keys are split by their low bits, so that a rebuild copies little at a time
_MAX_LOAD_FACTOR, _GROWTH_FACTOR = 0.7, 1.5  # keys with many rows lengthen the probes
_BYTES_PER_POSTING = 14  # at the average load factor


class SampleIndex:
    """A `CandidateIndex` for any number of keys per document, with bounded work per key."""

    keys_per_document = 0

    def __init__(self) -> None:
        self._tables, self._used_counts = KeyTables(_TABLE_COUNT, 0), np.zeros(_TABLE_COUNT, int)

    def open_searcher(
        self, index_keys: IndexKeys, search: Search, live_rows: range, max_postings_per_key: int
    ) -> "SampleSearcher":
        keys, document_count = _replace_reserved_key(index_keys.keys), len(index_keys.quotas)
        if search.is_adding:
            self._reserve_slots(keys, live_rows)
        max_keys = get_max_length(keys.offsets)
        capacity = max_keys * _MAX_ROWS_PER_KEY
        return SampleSearcher(
            self._tables.words, self._used_counts, max_postings_per_key, keys,
            Ragged.allocate(len(keys.values), np.uint32, document_count),
            np.empty(capacity, np.int32), np.empty(capacity), np.empty(capacity, np.int32),
            np.empty(max_keys, np.int32), allocate_scratch_slots(capacity), np.zeros(1, np.bool_),
        )  # fmt: skip

    def insert_keys(self, keys: Ragged, first_row: int, live_rows: range) -> None:
        keys, key_rows = _replace_reserved_key(keys), np.empty(_MAX_ROWS_PER_KEY, np.int32)
        self._reserve_slots(keys, live_rows)
        _insert_keys(self._tables.words, self._used_counts, keys, first_row, key_rows)

    def reserve_capacity(self, row_count: int, live_rows: range) -> None:
        """Do nothing: the space needed depends on the number of keys."""

    def retain_rows(self, live_rows: range, row_shift: int = 0) -> None:
        if self._used_counts.any():
            tables = self._tables
            self._used_counts = tables.rebuild_tables(tables.slot_count, live_rows, row_shift)

    def get_posting_stats(self) -> tuple[int, int]:
        posting_count = int(self._used_counts.sum())
        return posting_count, posting_count * _BYTES_PER_POSTING

    def _reserve_slots(self, keys: Ragged, live_rows: range) -> None:
        added_counts = np.bincount(keys.values & (_TABLE_COUNT - 1), minlength=_TABLE_COUNT)
        required_count = (self._used_counts + added_counts).max() / _MAX_LOAD_FACTOR
        if required_count > self._tables.slot_count:
            slot_count = int(required_count * _GROWTH_FACTOR)
            self._used_counts = self._tables.rebuild_tables(slot_count, live_rows, 0)


class SampleSearcher(NamedTuple):
    """The `CandidateSearcher` of the sample index. A row's evidence is its count of shared keys."""

    tables: U32
    used_counts: I64  # per table
    key_capacity: int  # at most half of `_MAX_ROWS_PER_KEY`
    keys: Ragged
    inserted_keys: Ragged  # the keys under which each document was indexed
    # The remaining fields describe the latest search.
    candidate_rows: I32
    shared_key_counts: F64  # per distinct row of `gather_rows`
    postings: I32  # the indices of those rows, grouped by key
    posting_counts: I32  # per key
    slots: I32
    truncation_flag: Flags  # one element

    @method
    def find_candidates(self, search: Search, measure: PairFilter, document: int) -> int:
        query_row, count = search.rows[search.first_row + document], 0
        size = int(np.int64(query_row["size"]))
        row_count, saturated_count = gather_rows(self, search, document)
        self.truncation_flag[0] = measure.may_match(size, NO_LIMIT, 0, float(saturated_count))
        for index in range(row_count):
            row, evidence = np.uint32(self.candidate_rows[index]), self.shared_key_counts[index]
            if measure.may_match(size, NO_LIMIT, 0, evidence):  # avoids loading most rows
                self.candidate_rows[count] = row
                count += (
                    can_rows_match(search, measure, query_row, search.rows[row], evidence)
                    and not search.rows[row]["forgotten"]
                )
        return count

    @method
    def is_truncated(self) -> bool:
        """Return whether the saturated keys alone could make a match."""
        return bool(self.truncation_flag[0])

    @method
    def insert_document(self, document: int, row: int, is_indexed: bool) -> None:
        keys, offset = get_row(self.keys, document), self.inserted_keys.offsets[document]
        for index in range(len(keys) if is_indexed else 0):
            key, table = keys[index], _get_table(self.tables, keys[index])
            is_saturated = self.posting_counts[index] >= self.key_capacity
            if not (is_saturated or find_rows(table, key, row, None, self.postings[:1])):
                insert_key(table, key, row)
                self.used_counts[key % _TABLE_COUNT] += 1
                self.inserted_keys.values[offset], offset = key, offset + 1
        self.inserted_keys.offsets[document + 1] = offset

    def copy_for_threads(self, thread_count: int) -> list["SampleSearcher"]:
        return [self]

    def export_keys(self) -> Ragged:
        return self.inserted_keys


@inline
def gather_rows(searcher: SampleSearcher, search: Search, document: int) -> tuple[int, int]:
    """Write the rows that share a key with `document` to `candidate_rows`.

    Returns their count, and the number of the document's keys that are saturated.
    """
    keys, posting_count, saturated_count = get_row(searcher.keys, document), 0, 0
    for key in get_row(searcher.keys, min(document + 1, len(search.window_start_rows) - 1)):
        prefetch_key(_get_table(searcher.tables, key), key)
        prefetch_rows(_get_table(searcher.tables, key), key)
    for index in range(len(keys)):
        count = find_rows(
            _get_table(searcher.tables, keys[index]), keys[index],
            search.window_start_rows[document], None,
            searcher.postings[posting_count : posting_count + _MAX_ROWS_PER_KEY],
        )  # fmt: skip
        searcher.posting_counts[index], posting_count = count, posting_count + count
        saturated_count += count >= searcher.key_capacity
    row_count = group_postings(
        searcher.postings[:posting_count], searcher.slots, searcher.candidate_rows,
        searcher.shared_key_counts,
    )  # fmt: skip
    return row_count, saturated_count


def _replace_reserved_key(keys: Ragged) -> Ragged:
    return Ragged(np.maximum(keys.values[: keys.offsets[-1]], NO_KEY + 1), keys.offsets)


@inline_view
def _get_table(tables: U32, key: np.uint32) -> U32:
    return tables[np.uint64(key) % np.uint64(_TABLE_COUNT)]  # type: ignore[no-any-return]


@kernel
def _insert_keys(
    tables: U32, used_counts: I64, keys: Ragged, first_row: int, key_rows: I32
) -> None:
    document_count = len(keys.offsets) - 1
    for document in range(document_count):
        for key in get_row(keys, min(document + 1, document_count - 1)):
            prefetch_key(_get_table(tables, key), key)
        for key in get_row(keys, document):
            table = _get_table(tables, key)
            if find_rows(table, key, 0, None, key_rows) < len(key_rows):
                insert_key(table, key, first_row + document)
                used_counts[key % _TABLE_COUNT] += 1
            else:
                oldest_row = key_rows[0]
                for row in key_rows:
                    oldest_row = min(oldest_row, row)
                replace_row(table, key, oldest_row, first_row + document)
