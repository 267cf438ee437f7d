"""An inverted index, for any number of keys per document and of documents per key."""

from typing import NamedTuple

import numpy as np

from streamdedup.index.posting_table import (
    NO_POSTING,
    POSTING_COUNT_INDEX,
    PREVIOUS_COLUMN,
    ROW_COLUMN,
    PostingTable,
    find_latest_posting,
    insert_posting,
    insert_postings,
    prefetch_slots,
)
from streamdedup.index.search import Search, can_rows_match
from streamdedup.index.segment_searcher import SegmentSearcher
from streamdedup.kernels.arrays import Ragged, get_max_length, get_row
from streamdedup.kernels.compiler import inline
from streamdedup.kernels.hashing import HALF_WORD_BITS
from streamdedup.kernels.methods import method
from streamdedup.kernels.ranking import partition_smallest
from streamdedup.kernels.types import F64, I32, U64, Array, Flags
from streamdedup.similarity.edit import SegmentKeys
from streamdedup.similarity.measure import IndexKeys, PairFilter

_BYTES_PER_KEY, _BYTES_PER_POSTING = 14, 10  # at the average load factor


class InvertedIndex:
    """A `CandidateIndex` that owns a `PostingTable`, and replaces it to grow or to drop rows."""

    keys_per_document = 0

    def __init__(self) -> None:
        self.table = PostingTable.allocate_table(0, 0)

    def open_searcher(
        self, index_keys: IndexKeys, search: Search, live_rows: range, max_postings_per_key: int
    ) -> "PostingSearcher":
        if search.is_adding:
            self.table = self.table.reserve_postings(int(index_keys.quotas.sum()), live_rows)
        return create_searcher(self.table, index_keys, max_postings_per_key, search)

    def insert_keys(self, keys: Ragged, first_row: int, live_rows: range) -> None:
        self.table = self.table.reserve_postings(int(keys.offsets[-1]), live_rows)
        insert_postings(self.table, keys, first_row)

    def reserve_capacity(self, row_count: int, live_rows: range) -> None:
        """Do nothing: the space needed depends on the number of keys."""

    def retain_rows(self, live_rows: range, row_shift: int = 0) -> None:
        if self.table.used_counts[POSTING_COUNT_INDEX]:
            self.table = self.table.copy_live_rows(live_rows, row_shift)

    def get_posting_stats(self) -> tuple[int, int]:
        key_count, posting_count = self.table.used_counts.tolist()
        return posting_count, key_count * _BYTES_PER_KEY + posting_count * _BYTES_PER_POSTING


class InvertedIndexSearcher(NamedTuple):
    """The `CandidateSearcher` of the inverted index. It sums the evidence for each row found.

    If a document's first search finds no candidate before the batch, its second search reads only
    the postings of the batch.
    """

    table: PostingTable
    index_keys: IndexKeys
    max_postings_per_key: int
    inserted_keys: Ragged  # the keys under which each document was indexed
    has_no_candidates: Flags  # per document
    earlier_posting_counts: I32  # per probe: the postings that the first search read
    # The remaining fields are scratch space, of which each thread has a copy.
    candidate_rows: I32
    candidate_evidence: F64  # per element of `candidate_rows`
    evidence_by_row: Array  # all zero between searches
    probe_sort_keys: U64  # per probe of one document: posting count << 32 | probe
    truncation_flag: Flags  # one element

    @classmethod
    def from_table(
        cls, table: PostingTable, index_keys: IndexKeys, max_postings_per_key: int, search: Search
    ) -> "InvertedIndexSearcher":
        document_count = len(index_keys.quotas)
        row_count = search.first_row + len(search.window_start_rows)
        return cls(
            table, index_keys, max_postings_per_key,
            Ragged.allocate(index_keys.keys.offsets[-1], np.uint32, document_count),
            np.zeros(document_count, np.bool_), np.empty(index_keys.probes.offsets[-1], np.int32),
            *_allocate_buffers(row_count, get_max_length(index_keys.probes.offsets)),
        )  # fmt: skip

    def copy_for_threads(self, thread_count: int) -> list["InvertedIndexSearcher"]:
        searchers = [self]
        for _ in range(thread_count - 1):
            buffers = _allocate_buffers(len(self.candidate_rows), len(self.probe_sort_keys))
            searchers.append(InvertedIndexSearcher._make(self[: -len(buffers)] + buffers))
        return searchers

    def export_keys(self) -> Ragged:
        return self.inserted_keys

    @method
    def find_candidates(self, search: Search, measure: PairFilter, document: int) -> int:
        query_row, count = search.rows[search.first_row + document], 0
        for index in range(_gather_evidence(self, search, document)):
            row = np.uint32(self.candidate_rows[index])
            candidate_row, evidence = search.rows[row], np.float64(self.evidence_by_row[row])
            self.candidate_rows[count], self.candidate_evidence[count] = row, evidence
            self.evidence_by_row[row] = 0
            count += (
                can_rows_match(search, measure, query_row, candidate_row, evidence)
                and not candidate_row["forgotten"]
            )
        self.has_no_candidates[document] = count == 0
        return count

    @method
    def is_truncated(self) -> bool:
        return bool(self.truncation_flag[0])

    @method
    def insert_document(self, document: int, row: int, is_indexed: bool) -> None:
        keys, offset = get_row(self.index_keys.keys, document), self.inserted_keys.offsets[document]
        quota = self.index_keys.quotas[document] if is_indexed else 0
        if 0 < quota < len(keys):
            partition_smallest(self.probe_sort_keys[: len(keys)], quota)
        for index in range(quota):
            key = np.uint64(
                np.uint32(self.probe_sort_keys[index]) if quota < len(keys) else keys[index]
            )
            self.inserted_keys.values[offset] = key
            offset += insert_posting(self.table, key, row)
        self.inserted_keys.offsets[document + 1] = offset


PostingSearcher = InvertedIndexSearcher | SegmentSearcher


def create_searcher(
    table: PostingTable, index_keys: IndexKeys, max_postings_per_key: int, search: Search
) -> PostingSearcher:
    """Return a searcher of `table`, which must have capacity for the keys that it inserts."""
    if isinstance(index_keys, SegmentKeys):
        return SegmentSearcher.from_table(table, index_keys, search)
    return InvertedIndexSearcher.from_table(table, index_keys, max_postings_per_key, search)


def _allocate_buffers(row_count: int, max_probes: int) -> tuple[Array, ...]:
    """Return the scratch fields of `InvertedIndexSearcher`."""
    return (
        np.empty(row_count, np.int32), np.empty(row_count), np.zeros(row_count, np.float32),
        np.empty(max_probes, np.uint64), np.zeros(1, np.bool_),
    )  # fmt: skip


@inline
def _gather_evidence(searcher: InvertedIndexSearcher, search: Search, document: int) -> int:
    """Collect the distinct rows under the probes of `document`, and return their count."""
    index_keys, postings, row_count = searcher.index_keys, searcher.table.postings, 0
    probes, first_probe = get_row(index_keys.probes, document), index_keys.probes.offsets[document]
    is_batch_only, max_posting_count = searcher.has_no_candidates[document], 0
    earlier_counts = searcher.earlier_posting_counts[first_probe:]
    min_row = max(search.window_start_rows[document], search.first_row * is_batch_only)
    prefetch_slots(searcher.table, probes)
    for index in range(len(probes)):
        # Every weight must be positive, because zero evidence marks a row as not yet collected.
        weight = np.float32(
            max(index_keys.weights[first_probe + index], 1e-30) if len(index_keys.weights) else 1
        )
        posting, posting_count = find_latest_posting(searcher.table, probes[index]), 0
        while posting != NO_POSTING and postings[np.uint32(posting), ROW_COLUMN] >= min_row:
            posting_count += 1
            if posting_count > searcher.max_postings_per_key:
                break
            row = np.uint32(postings[np.uint32(posting), ROW_COLUMN])
            searcher.candidate_rows[row_count] = row
            row_count += searcher.evidence_by_row[row] == 0
            searcher.evidence_by_row[row] += weight
            posting = postings[np.uint32(posting), PREVIOUS_COLUMN]
        if is_batch_only:
            posting_count += earlier_counts[index]
        elif search.first_row:
            earlier_counts[index] = posting_count
        max_posting_count = max(max_posting_count, posting_count)
        searcher.probe_sort_keys[index] = np.uint64(
            min(posting_count, searcher.max_postings_per_key)
        ) << HALF_WORD_BITS | np.uint64(probes[index])
    searcher.truncation_flag[0] = max_posting_count > searcher.max_postings_per_key
    return row_count
