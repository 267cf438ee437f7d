"""The `CandidateIndex` and `CandidateSearcher` protocols, and the logic that all indexes share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamdedup.core.threads import map_parallel
from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.intrinsics import count_bits
from streamdedup.kernels.tables import ABSENT, clear_slots, find_slot
from streamdedup.kernels.types import F64, I32, I64, Array, Flags
from streamdedup.similarity.measure import IndexKeys, PairFilter


class Search(NamedTuple):
    """The context of a candidate search for a batch, which occupies `rows` from `first_row`."""

    rows: Array
    base_seq: int  # the seq of row 0
    first_row: int
    window_start_rows: I64  # per document: the first row in its window
    has_owners: bool
    is_adding: bool  # if False, the batch is not indexed, so its documents do not find each other
    has_revisions: bool  # if False, equal ids are ignored

    def get_staged_rows(self) -> Array:
        """Return a view of the batch's rows."""
        return self.rows[self.first_row : self.first_row + len(self.window_start_rows)]


class CandidateSearcher(Protocol):
    """A NamedTuple of an index's arrays, a batch's keys and scratch space.

    Kernels inline `find_candidates`, `is_truncated` and `insert_document`, so these cannot do I/O.
    """

    @property
    def candidate_rows(self) -> I32:
        """The buffer at whose start `find_candidates` writes the candidates' rows."""

    def find_candidates(self, search: Search, measure: PairFilter, document: int) -> int:
        """Write the candidates of `document` to `candidate_rows`, and return their count."""

    def is_truncated(self) -> bool:
        """Return whether a work limit may have excluded a candidate from the latest search."""

    def insert_document(self, document: int, row: int, is_indexed: bool) -> None:
        """Index `document` as `row` if `is_indexed`, using the state of its `find_candidates` call.

        Must be called for every document of the batch, in order.
        """

    def copy_for_threads(self, thread_count: int) -> Sequence["CandidateSearcher"]:
        """Return up to `thread_count` searchers that can find candidates concurrently."""

    def export_keys(self) -> Ragged:
        """Return the keys under which each document was inserted, for the log entry."""


class CandidateIndex(Protocol):
    """Maps 32-bit keys to rows of the replica. Growing may drop the rows outside `live_rows`."""

    @property
    def keys_per_document(self) -> int:
        """The length of every list from `export_keys`, or 0 if the lengths vary."""

    def open_searcher(
        self, index_keys: IndexKeys, search: Search, live_rows: range, max_postings_per_key: int
    ) -> CandidateSearcher:
        """Return a searcher for one batch. If `search.is_adding`, first grow to fit the batch.

        `max_postings_per_key` limits the rows read per key, unless the index has a fixed limit.
        """

    def insert_keys(self, keys: Ragged, first_row: int, live_rows: range) -> None:
        """Insert the `keys` that another writer exported, for consecutive rows from `first_row`."""

    def reserve_capacity(self, row_count: int, live_rows: range) -> None:
        """Grow in advance for `row_count` more rows, if that count determines the space needed."""

    def retain_rows(self, live_rows: range, row_shift: int = 0) -> None:
        """Drop the rows outside `live_rows`, and subtract `row_shift` from the remaining rows."""

    def get_posting_stats(self) -> tuple[int, int]:
        """Return the count of postings and their bytes at average load, or zeros for fixed keys."""


@inline
def is_live(rows: Array, row: int, window_start_row: int) -> bool:
    """Return whether `row` is inside the window and has not been forgotten."""
    return row >= window_start_row and not rows[np.uint64(row)]["forgotten"]


@inline
def group_postings(postings: I32, slots: I32, rows: I32, counts: F64) -> int:
    """Write the distinct `postings` to `rows` and their frequencies to `counts`; return how many.

    Each element of `postings` is replaced by its index in `rows`. `slots` is scratch space.
    """
    table, row_count = clear_slots(slots, len(postings)), 0
    for index in range(len(postings)):
        slot = find_slot(table, rows, postings[index])
        if table[slot] == ABSENT:
            table[slot], rows[row_count], counts[row_count] = row_count, postings[index], 0
            row_count += 1
        postings[index] = table[slot]
        counts[np.uint32(table[slot])] += 1
    return row_count


@inline
def count_differing_bits(search: Search, row: Any, other_row: Any) -> int:
    """Return the Hamming distance of two rows' sketches.

    If `search.has_owners`, the second word of a row's sketch holds the hash of its owner.
    """
    bit_count: int = count_bits(row["sketch"][0] ^ other_row["sketch"][0])
    if not search.has_owners:
        bit_count += count_bits(row["sketch"][1] ^ other_row["sketch"][1])
    return bit_count


@inline
def can_rows_match(
    search: Search, measure: PairFilter, query_row: Any, candidate_row: Any, evidence: float
) -> bool:
    """Return whether two rows can match, judging by their sizes, sketches, ids and owners."""
    query_sketch, candidate_sketch = query_row["sketch"], candidate_row["sketch"]
    differing_bits = count_differing_bits(search, query_row, candidate_row)
    size: Any = np.int64(query_row["size"])
    other_size: Any = np.int64(candidate_row["size"])
    # Tested first, so that a measure that uses only `evidence` rarely has to load `candidate_row`.
    if not measure.may_match(size, other_size, differing_bits, evidence):
        return False
    has_same_id = (
        search.has_revisions
        and query_row["id_hash"] != 0
        and candidate_row["id_hash"] == query_row["id_hash"]
    )
    return not (
        has_same_id
        or (search.has_owners and query_sketch[1] != 0 and candidate_sketch[1] == query_sketch[1])
    )


def find_required_rows(
    search: Search, measure: PairFilter, searchers: Sequence[CandidateSearcher], previous_rows: I64
) -> I64:
    """Return the rows before the batch whose payloads it can need, in ascending order.

    These are its documents' candidates, and the representatives of `previous_rows`, which holds
    each document's previous row with the same id. Inserting the batch can displace earlier
    candidates but never adds any. Each of `searchers` runs on its own thread.
    """
    is_required, thread_count = np.zeros(search.first_row, np.bool_), len(searchers)

    def mark_partition(thread_index: int) -> bool:
        start = len(previous_rows) * thread_index // thread_count
        stop = len(previous_rows) * (thread_index + 1) // thread_count
        return _mark_rows(
            search, measure, searchers[thread_index], previous_rows, start, stop, is_required
        )

    has_required_rows = sum(map_parallel(mark_partition, range(thread_count), thread_count))
    return is_required.nonzero()[0] if has_required_rows else previous_rows[:0]


@kernel
def _mark_rows(
    search: Search, measure: PairFilter, searcher: CandidateSearcher, previous_rows: I64,
    start: int, stop: int, is_required: Flags,
) -> bool:  # fmt: skip
    """Set `is_required` for documents `start` to `stop`, and return whether any row was set."""
    has_required_rows = False
    for document in range(start, stop if search.first_row else 0):
        for row in searcher.candidate_rows[: searcher.find_candidates(search, measure, document)]:
            is_required[row] = has_required_rows = True
        if 0 <= previous_rows[document] < search.first_row:
            representative_row = (
                search.rows[previous_rows[document]]["representative_seq"] - search.base_seq
            )
            if representative_row >= search.window_start_rows[0]:
                is_required[representative_row] = has_required_rows = True
    return has_required_rows
