"""Splits a document into the longest runs of tokens that also occur in a source document.

Both are given as token positions. A seed is the hash of `TOKENS_PER_SEED` consecutive tokens.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline, inline_view
from streamdedup.kernels.tables import (
    ABSENT,
    allocate_scratch_slots,
    clear_slots,
    compute_slot_count,
    find_slot,
)
from streamdedup.kernels.types import I32, U32, Array
from streamdedup.similarity.passages.winnowing import TOKENS_PER_SEED

# The document's tokens `start` to `stop` equal the source's `source_start` to `source_stop`.
RUN_DTYPE = np.dtype([
    ("start", "i4"), ("stop", "i4"), ("source_start", "i4"), ("source_stop", "i4"),
    ("weight", "f4"),
])  # fmt: skip

_MAX_OCCURRENCES_PER_SEED = 32  # examined in the source; bounds the work on repetitive text


class SeedIndex(NamedTuple):
    """A hash table of one document's seeds, reused for all its sources, and scratch arrays."""

    slots: I32
    first_occurrences: I32  # per document seed: the index of the first equal seed in the document
    occurrence_counts: I32  # per first occurrence: the number of equal seeds in the document
    source_occurrences: I32  # per first occurrence: the index of the first equal seed in the source
    next_occurrences: I32  # per source seed: the index of the next equal seed in the source

    @classmethod
    def allocate_buffers(cls, max_tokens: int) -> "SeedIndex":
        return cls(allocate_scratch_slots(max_tokens), *np.empty((4, max_tokens), np.int32))


@inline_view
def _get_seeds(positions: U32) -> U32:
    return positions[: max(len(positions) // 3 - TOKENS_PER_SEED + 1, 0)]


@inline
def index_seeds(positions: U32, seed_index: SeedIndex) -> None:
    """Fill `seed_index` with the seeds of the document whose token positions are `positions`."""
    seeds = _get_seeds(positions)
    table = clear_slots(seed_index.slots, len(seeds))
    first_occurrences, occurrence_counts = (
        seed_index.first_occurrences,
        seed_index.occurrence_counts,
    )
    for index in range(len(seeds)):
        slot = find_slot(table, seeds, np.uint64(seeds[index]))
        if table[slot] == ABSENT:
            table[slot] = first_occurrences[index] = index
            occurrence_counts[index] = 1
        else:
            first_occurrences[index] = table[slot]
            occurrence_counts[np.uint32(table[slot])] += 1


@inline
def find_shared_runs(
    positions: U32, source_positions: U32, min_passage: int, seed_index: SeedIndex, runs: Array
) -> int:
    """Fill `runs` in document order, and return their count. Requires a previous `index_seeds`.

    A run's weight is its token count. A run shorter than `min_passage` that the document repeats
    is a term of its topic, so its weight is divided by the number of occurrences.
    """
    seeds, source_seeds = _get_seeds(positions), _get_seeds(source_positions)
    table = seed_index.slots[: compute_slot_count(len(seeds))]
    source_occurrences = seed_index.source_occurrences
    next_occurrences = seed_index.next_occurrences
    for index in range(len(seeds)):
        source_occurrences[index] = ABSENT
    for index in range(len(source_seeds) - 1, -1, -1):
        first_index = table[find_slot(table, seeds, np.uint64(source_seeds[np.uint64(index)]))]
        if first_index != ABSENT:
            next_occurrences[index] = source_occurrences[first_index]
            source_occurrences[first_index] = index
    index = run_count = expected_index = 0
    while index < len(seeds):
        first_source_index = source_occurrences[
            np.uint32(seed_index.first_occurrences[np.uint64(index)])
        ]
        if first_source_index == ABSENT:
            index += 1
            continue
        source_index, length = _find_longest_match(
            seeds[index:], source_seeds, first_source_index, next_occurrences, expected_index
        )
        # Extend backward: the run may start inside the previous run, which matched elsewhere in
        # the source.
        overlap = 0
        while (
            overlap < min(index, source_index, min_passage)
            and seeds[index - overlap - 1] == source_seeds[source_index - overlap - 1]
        ):
            overlap += 1
        run, token_count = runs[run_count], overlap + length + TOKENS_PER_SEED - 1
        run["start"], run["stop"] = index - overlap, index - overlap + token_count
        run["source_start"] = source_index - overlap
        run["source_stop"] = source_index - overlap + token_count
        occurrence_count = min(
            seed_index.occurrence_counts[seed_index.first_occurrences[index - overlap]],
            seed_index.occurrence_counts[seed_index.first_occurrences[index + length - 1]],
        )
        run["weight"] = token_count / (occurrence_count if token_count < min_passage else 1)
        index, run_count, expected_index = index + length, run_count + 1, source_index + length
    return run_count


@inline
def _find_longest_match(
    seeds: U32, source_seeds: U32, source_index: int, next_occurrences: I32, expected_index: int
) -> tuple[int, int]:
    """Find the longest prefix of `seeds` at `source_index` or at a later occurrence in the source.

    Returns its source index and its length in seeds. A tie goes to the occurrence that is nearest
    to `expected_index`.
    """
    best_index = best_length = 0
    for _ in range(_MAX_OCCURRENCES_PER_SEED):
        length, max_length = 0, min(len(seeds), len(source_seeds) - source_index)
        while length < max_length and seeds[length] == source_seeds[source_index + length]:
            length += 1
        if (length, abs(best_index - expected_index)) > (
            best_length,
            abs(source_index - expected_index),
        ):
            best_index, best_length = source_index, length
        source_index = next_occurrences[source_index]
        if source_index == ABSENT:
            break
    return best_index, best_length
