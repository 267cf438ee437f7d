"""Finds a collection's pairs, with the filters and verifiers that streams use."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdedup.core.results import Pair
from streamdedup.engine.joining.collection import (
    Batches,
    Collection,
    ProgressCallback,
    build_collection,
)
from streamdedup.index.inverted_index import PostingSearcher, create_searcher
from streamdedup.index.posting_table import PostingTable
from streamdedup.index.search import Search
from streamdedup.kernels.arrays import Ragged, get_row
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import allocate_scratch_slots
from streamdedup.kernels.types import F64, I32
from streamdedup.settings import Settings
from streamdedup.settings.validation import validate_combination
from streamdedup.similarity.edit import SegmentKeys
from streamdedup.similarity.measure import Measure
from streamdedup.state.format import EMPTY

_CHUNK_SIZE = 5_000  # documents searched or pairs found before the kernel returns
# Compaction keeps about this fraction of the postings contiguous, which makes traversal faster.
_MIN_COMPACTED_FRACTION = 0.9


class _RowPairs(NamedTuple):
    lefts: I32
    rights: I32
    scores: F64


def find_pairs(
    left: Batches,
    right: Batches | None,
    settings: Settings,
    on_progress: ProgressCallback = lambda _: None,
) -> Iterator[list[Pair]]:
    """Read all input, then yield lists of pairs ordered by right document, then by left."""
    validate_combination(settings)
    collection = build_collection([left] if right is None else [left, right], settings)
    first_right_row = 0 if right is None else collection.left_count
    for lefts, rights, scores in iter_row_pairs(collection, first_right_row, settings, on_progress):
        yield collection.build_pairs(lefts, rights, scores, settings)


def iter_row_pairs(
    collection: Collection, first_right_row: int, settings: Settings, on_progress: ProgressCallback
) -> Iterator[_RowPairs]:
    """Yield chunks of the pairs of the rows from `first_right_row`, in `find_pairs` order."""
    measure, _, _, rows, payloads, index_keys, left_count = collection
    search = collection.create_search(settings)
    searcher = create_searcher(
        PostingTable.allocate_table(0, 0),
        index_keys,
        measure.requirements.max_postings_per_key,
        search,
    )
    scratch = allocate_scratch_slots(int(rows["size"].max(initial=0)) + 2)
    capacity = left_count + _CHUNK_SIZE
    output = _RowPairs(
        np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    )
    has_long_lists = not isinstance(index_keys, SegmentKeys)
    next_row = compacted_rows = 0
    while next_row < len(rows):
        max_key_count = int(index_keys.quotas[next_row:left_count][:_CHUNK_SIZE].sum())
        table = searcher.table.reserve_postings(max_key_count, range(next_row))
        if table is not searcher.table:
            compacted_rows = next_row
        elif (
            has_long_lists and compacted_rows < min(next_row, left_count) * _MIN_COMPACTED_FRACTION
        ):
            table, compacted_rows = table.copy_live_rows(range(next_row)), next_row
        searcher = searcher._replace(table=table)
        start_row = next_row
        next_row, pair_count = _find_pair_chunk(
            search,
            measure,
            searcher,
            payloads,
            left_count,
            first_right_row,
            next_row,
            scratch,
            output,
        )
        on_progress(next_row - start_row)
        order = np.argsort(
            output.rights[:pair_count].astype(np.int64) << 32 | output.lefts[:pair_count]
        )
        yield _RowPairs._make(column[order] for column in output)


@kernel
def _find_pair_chunk(
    search: Search, measure: Measure, searcher: PostingSearcher, payloads: Ragged,
    left_count: int, first_right_row: int, start_row: int, scratch: I32, output: _RowPairs,
) -> tuple[int, int]:  # fmt: skip
    """Write to `output` the pairs of the rows from `start_row`, up to `_CHUNK_SIZE` rows or pairs.

    Returns the next row to search and the number of pairs written.
    """
    row, pair_count = start_row, 0
    while row < len(search.rows) and max(row - start_row, pair_count) < _CHUNK_SIZE:
        query, payload = search.rows[row], get_row(payloads, row)
        is_empty = query["status"] == EMPTY
        candidate_count = (
            0
            if is_empty or row < first_right_row
            else searcher.find_candidates(search, measure, row)
        )
        if candidate_count:
            measure.prepare_query(payload, query["size"], scratch)
        for left_row in searcher.candidate_rows[:candidate_count]:
            other_payload, other_size = get_row(payloads, left_row), search.rows[left_row]["size"]
            score = measure.score_pair(payload, query["size"], other_payload, other_size, scratch)
            output.lefts[pair_count], output.rights[pair_count] = left_row, row
            output.scores[pair_count] = score
            pair_count += score > 0
        searcher.insert_document(row, row, row < left_count and not is_empty)
        row += 1
    return row, pair_count
