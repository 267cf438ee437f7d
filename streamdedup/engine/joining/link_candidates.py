"""Finds each record's nearest records in the other input, reading a bounded number of postings."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from streamdedup.core.threads import map_parallel
from streamdedup.engine.joining.collection import Collection, ProgressCallback
from streamdedup.engine.joining.link_features import KeyStatistics, get_frequencies
from streamdedup.index.inverted_index import InvertedIndexSearcher
from streamdedup.index.posting_table import PostingTable, insert_postings
from streamdedup.index.search import Search
from streamdedup.kernels.arrays import Ragged, get_max_length, sort_unique
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.ranking import insert_ranked
from streamdedup.kernels.types import I32, I64, Array
from streamdedup.similarity.measure import NO_LIMIT, IndexKeys, PairFilter

_NEIGHBOR_COUNT = 10
# The posting budget of a record is its share of the total, within these bounds.
_TOTAL_POSTINGS, _MIN_POSTINGS, _MAX_POSTINGS = 20_000_000, 256, 4096
_CHUNK_SIZE = 20_000  # records
_PRIORITY_COUNT = 64


class _Side(NamedTuple):
    input_index: int  # 0 for the left input, 1 for the right
    start_row: int
    stop_row: int


def find_link_candidates(
    collection: Collection,
    statistics: KeyStatistics,
    search: Search,
    thread_count: int,
    on_progress: ProgressCallback,
) -> tuple[I32, I32]:
    """Return the left and right rows of distinct candidate pairs, ordered by right, then left."""
    left_count, row_count = collection.left_count, len(collection.rows)
    sides = _Side(0, 0, left_count), _Side(1, left_count, row_count)
    find_pairs = partial(_find_side_pairs, collection, statistics, search, on_progress)
    pairs = sort_unique(
        np.concatenate(list(map_parallel(find_pairs, [sides, sides[::-1]], thread_count)))
    )
    return (pairs & 0xFFFFFFFF).astype(np.int32), (pairs >> 32).astype(np.int32)


def _find_side_pairs(
    collection: Collection,
    statistics: KeyStatistics,
    search: Search,
    on_progress: ProgressCallback,
    sides: tuple[_Side, _Side],
) -> I64:
    """Search `sides[1]` for each record of `sides[0]`. Return each pair as right << 32 | left."""
    (query_side, indexed_side), keys = sides, collection.index_keys.keys
    budget = min(max(_TOTAL_POSTINGS // len(collection.rows), _MIN_POSTINGS), _MAX_POSTINGS)
    table, parts = _build_table(keys, statistics.counts, indexed_side, budget), []
    for start in range(query_side.start_row, query_side.stop_row, _CHUNK_SIZE):
        stop = min(start + _CHUNK_SIZE, query_side.stop_row)
        chunk_keys = Ragged(keys.values, keys.offsets[start : stop + 1])
        probes = Ragged.allocate(keys.offsets[stop] - keys.offsets[start], np.uint32, stop - start)
        index_keys = IndexKeys.from_keys(probes)._replace(weights=np.empty(len(probes.values)))
        _choose_probes(
            chunk_keys, statistics, indexed_side.input_index, budget,
            np.empty((get_max_length(chunk_keys.offsets), 2), np.int64),
            np.empty(_PRIORITY_COUNT, np.int64), index_keys,
        )  # fmt: skip
        searcher = InvertedIndexSearcher.from_table(table, index_keys, NO_LIMIT, search)
        neighbors = np.full((stop - start, _NEIGHBOR_COUNT + 1), -1, np.int32)
        _write_neighbors(search._replace(first_row=start), collection.measure, searcher, neighbors)
        is_found = neighbors[:, :-1] >= 0
        rows, others = is_found.nonzero()[0] + start, neighbors[:, :-1][is_found].astype(np.int64)
        parts.append(np.maximum(rows, others) << 32 | np.minimum(rows, others))
        on_progress(stop - start)
    return np.concatenate(parts)


def _build_table(keys: Ragged, counts: Array, side: _Side, budget: int) -> PostingTable:
    side_keys = Ragged(keys.values, keys.offsets[side.start_row : side.stop_row + 1])
    capacity = side_keys.offsets[-1] - side_keys.offsets[0]
    selected = Ragged.allocate(capacity, np.uint32, side.stop_row - side.start_row)
    _select_indexed_keys(side_keys, counts, side.input_index, budget, selected)
    table = PostingTable.allocate_table(selected.offsets[-1], selected.offsets[-1])
    insert_postings(table, selected, side.start_row)
    return table.copy_live_rows(range(side.stop_row))


@kernel
def _select_indexed_keys(
    keys: Ragged, counts: Array, side: int, budget: int, selected: Ragged
) -> None:
    """Copy the keys that the other side has, and whose posting lists fit in `budget`."""
    offset = 0
    for record in range(len(keys.offsets) - 1):
        for index in range(keys.offsets[record], keys.offsets[record + 1]):
            frequencies = get_frequencies(counts, keys.values[index])
            selected.values[offset] = keys.values[index]
            offset += frequencies[1 - side] > 0 and frequencies[side] <= budget
        selected.offsets[record + 1] = offset


@kernel
def _choose_probes(
    keys: Ragged, statistics: KeyStatistics, indexed_side: int, budget: int, scratch: I64,
    priority_budgets: I64, output: IndexKeys,
) -> None:  # fmt: skip
    """Write each record's keys with the most weight per posting, up to `budget` postings."""
    offset = 0
    for record in range(len(keys.offsets) - 1):
        start, key_count = keys.offsets[record], keys.offsets[record + 1] - keys.offsets[record]
        for priority in range(_PRIORITY_COUNT):
            priority_budgets[priority] = 0
        for index in range(key_count):
            cost = get_frequencies(statistics.counts, keys.values[start + index])[indexed_side]
            cost *= cost <= budget
            priority = _compute_priority(cost, statistics.weights[start + index])
            scratch[index, 0], scratch[index, 1] = cost, priority
            priority_budgets[priority] += cost
        remaining_budget = budget
        for priority in range(_PRIORITY_COUNT):
            priority_budgets[priority] = min(priority_budgets[priority], remaining_budget)
            remaining_budget -= priority_budgets[priority]
        for index in range(key_count):
            cost, priority = scratch[index, 0], scratch[index, 1]
            # The last probe may exceed the budget, by less than the budget itself.
            if cost and priority_budgets[priority] > 0:
                priority_budgets[priority] -= cost
                output.probes.values[offset] = keys.values[start + index]
                output.weights[offset], offset = statistics.weights[start + index], offset + 1
        output.probes.offsets[record + 1] = offset


@inline
def _compute_priority(posting_count: int, weight: float) -> int:
    """Return the logarithm of the postings per unit of `weight`. Priority 0 is probed first."""
    return int(min(2 * math.log2(1 + posting_count / (weight + 1e-30)), _PRIORITY_COUNT - 1))


@kernel
def _write_neighbors(
    search: Search, measure: PairFilter, searcher: InvertedIndexSearcher, neighbors: I32
) -> None:
    """Write the rows with the most evidence. The last column of `neighbors` is scratch space."""
    rows = searcher.candidate_rows
    for record in range(len(neighbors)):
        ranking, ranked_count = neighbors[record], 0
        for index in range(searcher.find_candidates(search, measure, record)):
            ranked_count = insert_ranked(
                index, searcher.candidate_evidence, rows, ranking, ranked_count
            )
        for rank in range(ranked_count):
            ranking[rank] = rows[ranking[rank]]
