"""Converts a document's token hashes to its set of shingle hashes."""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, ONE, ZERO, mix_bits
from streamdedup.kernels.tables import ABSENT, allocate_scratch_slots, clear_slots, find_slot
from streamdedup.kernels.types import I32, U32, U64


class ShingleConfig(NamedTuple):
    size: int  # tokens per shingle
    is_multiset: bool  # whether each repeated occurrence of a shingle is a separate member


class ShingleBuffers(NamedTuple):
    """Scratch arrays for the shingles of one document."""

    hashes: U64
    slots: I32
    repeat_counts: U64  # per distinct shingle; empty unless the set is a multiset

    @classmethod
    def allocate_buffers(cls, max_tokens: int, config: ShingleConfig) -> "ShingleBuffers":
        repeat_counts = np.empty(max_tokens * config.is_multiset, np.uint64)
        return cls(
            np.empty(max_tokens, np.uint64), allocate_scratch_slots(max_tokens), repeat_counts
        )


@inline
def compute_shingles(
    token_hashes: U64, shingle_size: int, scope: np.uint64, buffers: ShingleBuffers,
    high_halves: U32, low_halves: U32,
) -> int:  # fmt: skip
    """Write the 32-bit halves of the distinct shingles' 64-bit hashes, and return their count.

    `scope` is mixed into each hash, so documents in different scopes share no shingle.
    """
    hashes = buffers.hashes[
        : write_rolling_hashes(
            token_hashes, min(shingle_size, len(token_hashes)), scope, buffers.hashes
        )
    ]
    table = clear_slots(buffers.slots, len(hashes))
    repeat_counts = buffers.repeat_counts
    count = ZERO
    for index in range(min(len(repeat_counts), len(hashes))):
        repeat_counts[index] = 0
    for index in range(len(hashes)):
        shingle = hashes[index]
        slot = find_slot(table, high_halves, shingle >> HALF_WORD_BITS)
        if len(repeat_counts) and table[slot] != ABSENT:
            repeat_counts[table[slot]] += ONE
            shingle = mix_bits(shingle + repeat_counts[table[slot]])
            slot = find_slot(table, high_halves, shingle >> HALF_WORD_BITS)
        if table[slot] == ABSENT:
            table[slot] = count
            high_halves[count] = shingle >> HALF_WORD_BITS
            low_halves[count] = shingle
            count += ONE
    return int(np.int64(count))


@inline
def write_rolling_hashes(token_hashes: U64, width: int, scope: np.uint64, hashes: U64) -> int:
    """Write a polynomial hash of each window of `width` tokens, and return the window count."""
    if width == 0:
        return 0
    rolling_hash, first_token_factor = ZERO, ONE
    for index in range(width - 1):
        rolling_hash = rolling_hash * GOLDEN_RATIO + token_hashes[index]
        first_token_factor *= GOLDEN_RATIO
    last_tokens = token_hashes[width - 1 :]
    for index in range(len(last_tokens)):
        rolling_hash = rolling_hash * GOLDEN_RATIO + last_tokens[index]
        hashes[index] = mix_bits(rolling_hash + scope)
        rolling_hash -= token_hashes[index] * first_token_factor
    return len(last_tokens)
