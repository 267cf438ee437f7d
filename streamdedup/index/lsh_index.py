"""The LSH index: one hash table per band, from 32-bit keys to the rows that have them.

The key of the whole set has a table too.

Templates make some keys hot, so a key indexes only the first `KEY_CAPACITY` live documents that
have it, and is then saturated. Every document under an unsaturated key is a candidate. Of the
documents found only under saturated keys, the few that share the most keys are candidates. This
bounds the work per document, independently of batch boundaries.
"""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np

from streamdedup.index.key_tables import KeyTables, find_rows, insert_key, prefetch_key
from streamdedup.index.search import Search, can_rows_match, count_differing_bits, group_postings
from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ONE, ZERO
from streamdedup.kernels.intrinsics import (
    find_lowest_bit,
)
from streamdedup.kernels.methods import method
from streamdedup.kernels.ranking import insert_ranked
from streamdedup.kernels.tables import allocate_scratch_slots
from streamdedup.kernels.types import F64, I32, U32, Array, Flags
from streamdedup.similarity.measure import IndexKeys, PairFilter
from streamdedup.similarity.minhash import NO_KEY

KEY_CAPACITY = 32  # must not exceed the bits in a word of `filter_cache`
_MAX_SATURATED_CANDIDATES = 4
_MAX_LOAD_FACTOR, _GROWTH_FACTOR = 0.88, 1.25
_SMALL_TABLE_SLOTS = 1 << 17  # smaller tables use a lower load factor, trading memory for speed
_PREFETCH_DISTANCE = 4  # in documents


class LshIndex:
    """A `CandidateIndex` for a fixed number of keys per document."""

    def __init__(self, keys_per_document: int, expected_row_count: int = 0) -> None:
        self.keys_per_document = keys_per_document
        self._tables = KeyTables(keys_per_document, _compute_slot_count(expected_row_count))
        self._used_slot_count = 0  # an upper bound for every table

    def open_searcher(
        self, index_keys: IndexKeys, search: Search, live_rows: range, max_postings_per_key: int
    ) -> "LshSearcher":
        # Copied, because the batch is searched again after an append conflict.
        keys = index_keys.keys.values.reshape(-1, self.keys_per_document).copy()
        if search.is_adding:
            self._claim_slots(len(keys), live_rows)
        filter_cache = np.zeros((*keys.shape, 2), np.uint32)
        buffers = _get_buffers(self.keys_per_document, threading.get_ident())
        limit = index_keys.max_candidates
        top_indices = np.empty((limit or _MAX_SATURATED_CANDIDATES) + 1, np.int32)
        return LshSearcher(
            self._tables.words,
            keys,
            filter_cache,
            limit or KEY_CAPACITY,
            limit > 0,
            top_indices,
            *buffers,
        )

    def insert_keys(self, keys: Ragged, first_row: int, live_rows: range) -> None:
        key_matrix = keys.values.reshape(-1, self.keys_per_document)
        self._claim_slots(len(key_matrix), live_rows)
        _insert_keys(self._tables.words, key_matrix, first_row)

    def reserve_capacity(self, row_count: int, live_rows: range) -> None:
        is_small = self._tables.slot_count < _SMALL_TABLE_SLOTS
        max_load_factor = _MAX_LOAD_FACTOR / 2 if is_small else _MAX_LOAD_FACTOR
        if self._used_slot_count + row_count > self._tables.slot_count * max_load_factor:
            self._rebuild_tables(_compute_slot_count(len(live_rows) + row_count), live_rows, 0)

    def retain_rows(self, live_rows: range, row_shift: int = 0) -> None:
        self._rebuild_tables(self._tables.slot_count, live_rows, row_shift)

    def get_posting_stats(self) -> tuple[int, int]:
        return 0, 0

    def _claim_slots(self, row_count: int, live_rows: range) -> None:
        self.reserve_capacity(row_count, live_rows)
        self._used_slot_count += row_count

    def _rebuild_tables(self, slot_count: int, live_rows: range, row_shift: int) -> None:
        self._tables.rebuild_tables(slot_count, live_rows, row_shift)
        self._used_slot_count = len(live_rows)


def _compute_slot_count(row_count: int) -> int:
    return max(
        int(row_count * _GROWTH_FACTOR / _MAX_LOAD_FACTOR),
        min(8 * row_count, _SMALL_TABLE_SLOTS),
    )


@inline
def _prefetch_buckets(band_tables: U32, keys: U32, document: int) -> None:
    """Prefetch the buckets of a later document, because a large index exceeds the CPU cache."""
    if document + _PREFETCH_DISTANCE < len(keys):
        for band in range(len(band_tables)):
            prefetch_key(band_tables[band], keys[document + _PREFETCH_DISTANCE, band])


@kernel
def _insert_keys(band_tables: U32, keys: U32, first_row: int) -> None:
    for document in range(len(keys)):
        _prefetch_buckets(band_tables, keys, document)
        for band in range(len(band_tables)):
            if keys[document, band] != NO_KEY:
                insert_key(band_tables[band], keys[document, band], first_row + document)


class LshSearcher(NamedTuple):
    """The `CandidateSearcher` of the LSH index."""

    band_tables: U32
    keys: U32  # [documents, band tables]; a key that is not inserted is set to NO_KEY
    filter_cache: U32  # [documents, band tables, 2]: rows tested, and a bitmask of those passed
    key_capacity: int
    limits_all_rows: bool  # otherwise, only those that have only saturated keys
    top_indices: I32  # its length is the limit plus 1
    candidate_rows: I32
    is_key_saturated: Flags  # per band table
    postings: I32
    is_posting_saturated: Flags  # per posting: whether its key is saturated
    slots: I32
    shared_key_counts: F64  # per distinct row
    is_limited: Flags  # per distinct row
    truncation_flag: Flags  # one element

    @method
    def find_candidates(self, search: Search, measure: PairFilter, document: int) -> int:
        posting_count, saturated_count = _gather_postings(self, search, measure, document)
        # A limited search expects common words, so a few saturated keys do not truncate it.
        max_saturated_count = len(self.band_tables) // 2 * self.limits_all_rows
        self.truncation_flag[0] = saturated_count > max_saturated_count
        if posting_count == 0:
            return 0
        postings, top_count = self.postings[:posting_count], 0
        row_count = group_postings(
            postings, self.slots, self.candidate_rows, self.shared_key_counts
        )
        for index in range(row_count):
            self.is_limited[index] = True
        for posting, index in enumerate(postings):
            self.is_limited[index] &= self.limits_all_rows or self.is_posting_saturated[posting]
        query_row, limited_count = search.rows[search.first_row + document], 0
        for index in range(row_count):
            candidate_row = search.rows[self.candidate_rows[index]]
            if self.is_limited[index] and can_rows_match(
                search, measure, query_row, candidate_row, self.shared_key_counts[index]
            ):
                limited_count += 1
                if self.limits_all_rows:  # rank by similarity, since common keys favor early rows
                    distance = count_differing_bits(search, query_row, candidate_row)
                    self.shared_key_counts[index] = -distance
                top_count = insert_ranked(
                    index, self.shared_key_counts, self.candidate_rows, self.top_indices, top_count
                )
        self.truncation_flag[0] |= limited_count > top_count
        for index in self.top_indices[:top_count]:
            self.is_limited[index] = False
        candidate_count = 0
        for index in range(row_count):
            self.candidate_rows[candidate_count] = self.candidate_rows[index]
            candidate_count += not self.is_limited[index]
        return candidate_count

    @method
    def is_truncated(self) -> bool:
        return bool(self.truncation_flag[0])

    @method
    def insert_document(self, document: int, row: int, is_indexed: bool) -> None:
        for band in range(len(self.band_tables)):
            if is_indexed and not self.is_key_saturated[band]:
                insert_key(self.band_tables[band], self.keys[document, band], row)
            else:
                self.keys[document, band] = NO_KEY

    def copy_for_threads(self, thread_count: int) -> list["LshSearcher"]:
        return [self]  # the search is faster than analysis, which occupies the other threads

    def export_keys(self) -> Ragged:
        return Ragged(self.keys.ravel(), np.arange(0, self.keys.size + 1, self.keys.shape[1]))


@functools.lru_cache(64)
def _get_buffers(table_count: int, _thread_id: int) -> tuple[Array, ...]:
    """Return the scratch fields of `LshSearcher`, cached per thread."""
    capacity = table_count * KEY_CAPACITY
    return (
        np.empty(capacity, np.int32), np.empty(table_count, np.bool_), np.empty(capacity, np.int32),
        np.empty(capacity, np.bool_), allocate_scratch_slots(capacity), np.empty(capacity),
        np.empty(capacity, np.bool_), np.empty(1, np.bool_),
    )  # fmt: skip


@inline
def _gather_postings(
    searcher: LshSearcher, search: Search, measure: PairFilter, document: int
) -> tuple[int, int]:
    """Collect the rows under each key of `document` that can match it.

    Returns their count, and the number of saturated keys.
    """
    _prefetch_buckets(searcher.band_tables, searcher.keys, document)
    rows, window_start_row, posting_count = search.rows, search.window_start_rows[document], 0
    query_row, saturated_count = rows[search.first_row + document], 0
    for band in range(len(searcher.band_tables)):
        key_rows = searcher.postings[posting_count : posting_count + searcher.key_capacity]
        row_count = find_rows(
            searcher.band_tables[band], searcher.keys[document, band], window_start_row, rows,
            key_rows,
        )  # fmt: skip
        searcher.is_key_saturated[band] = is_saturated = row_count == searcher.key_capacity
        passed_mask, saturated_count = ZERO, saturated_count + is_saturated
        if row_count:
            passed_mask = _filter_rows(
                search, measure, query_row, key_rows[:row_count],
                searcher.filter_cache[document, band],
            )  # fmt: skip
        while passed_mask:
            searcher.postings[posting_count] = key_rows[find_lowest_bit(passed_mask)]
            searcher.is_posting_saturated[posting_count] = is_saturated
            posting_count, passed_mask = posting_count + 1, passed_mask & (passed_mask - ONE)
    return posting_count, saturated_count


@inline
def _filter_rows(
    search: Search, measure: PairFilter, query_row: Any, key_rows: I32, cache: U32
) -> np.uint64:
    """Return a bitmask of the `key_rows` that can match `query_row`.

    `cache` holds the row count and the bitmask of the previous call. A key's rows keep their order,
    so a document's second search tests only the rows of its own batch.
    """
    passed_mask = np.uint64(cache[1])
    for index in range(cache[0], len(key_rows)):
        candidate_row = search.rows[np.uint32(key_rows[np.uint64(index)])]
        can_match = can_rows_match(search, measure, query_row, candidate_row, np.inf)
        passed_mask |= np.uint64(can_match) << np.uint64(index)
    cache[0], cache[1] = len(key_rows), passed_mask
    return passed_mask
