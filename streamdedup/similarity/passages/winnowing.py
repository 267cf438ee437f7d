"""Extracts the token positions and the fingerprints with which copied passages are found.

The index keys are winnowed fingerprints (Schleimer, Wilkerson and Aiken): the minimum of each
window of token n-gram hashes. Two documents that share a whole window share its fingerprint.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, compute_offsets, get_max_length, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, mix_bits
from streamdedup.kernels.methods import method
from streamdedup.kernels.types import U32, U64
from streamdedup.similarity.measure import IndexKeys, TokenBatch
from streamdedup.text.positions import compute_character_spans
from streamdedup.text.tokens import Tokens

TOKENS_PER_SEED = 3  # a seed is the shortest shared run that alignment detects
MAX_POSTINGS_PER_FINGERPRINT = 32

_TOKENS_PER_FINGERPRINT = 5


class Winnowing(NamedTuple):
    """Also a `PairFilter`, whose evidence is the number of shared fingerprints."""

    window_size: int  # in n-grams
    min_fingerprint_count: int  # that any run of `min_passage` tokens has

    @classmethod
    def from_min_passage(cls, min_passage: int) -> "Winnowing":
        """Fit several windows into `min_passage` tokens, so that a reworded copy may share one."""
        ngram_count = min_passage - _TOKENS_PER_FINGERPRINT + 1
        window_size = max(ngram_count // 4, 1)
        return cls(window_size, ngram_count // window_size)

    def extract_features(self, batch: TokenBatch) -> tuple[Ragged, IndexKeys]:
        """Return each document's token positions and its fingerprints.

        The token positions are three sections of one word per token: the hash of the
        `TOKENS_PER_SEED` tokens that start there, the token's start in characters, and its
        exclusive stop. A document given as a set has neither positions nor fingerprints.
        """
        tokens = batch.tokens
        starts, stops = compute_character_spans(tokens, batch.contents)
        offsets = compute_offsets(3 * np.diff(tokens.offsets) * ~batch.is_set)
        positions = Ragged(np.empty(offsets[-1], np.uint32), offsets)
        keys = Ragged(np.empty(len(tokens.hashes), np.uint32), np.zeros_like(offsets))
        ngram_hashes = np.empty(get_max_length(tokens.offsets), np.uint32)
        _write_features(self, tokens, starts, stops, batch.scopes, ngram_hashes, positions, keys)
        return positions, IndexKeys.from_keys(keys)

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        return evidence >= self.min_fingerprint_count


@kernel
def _write_features(
    winnowing: Winnowing, tokens: Tokens, starts: U32, stops: U32, scopes: U64,
    ngram_hashes: U32, batch_positions: Ragged, keys: Ragged,
) -> None:  # fmt: skip
    for document in range(len(scopes)):
        positions, first_token = get_row(batch_positions, document), tokens.offsets[document]
        token_count = len(positions) // 3
        token_hashes = tokens.hashes[first_token : first_token + token_count]
        for index in range(token_count):
            positions[index] = _hash_ngram(
                token_hashes[index : index + TOKENS_PER_SEED], scopes[document]
            )
            positions[token_count + index] = starts[first_token + index]
            positions[2 * token_count + index] = stops[first_token + index]
            ngram_hashes[index] = _hash_ngram(
                token_hashes[index : index + _TOKENS_PER_FINGERPRINT], scopes[document]
            )
        fingerprints = keys.values[keys.offsets[document] :]
        fingerprint_count = _select_fingerprints(
            ngram_hashes[: max(token_count - _TOKENS_PER_FINGERPRINT + 1, 0)],
            winnowing.window_size,
            fingerprints,
        )
        keys.offsets[document + 1] = keys.offsets[document] + fingerprint_count


@inline
def _hash_ngram(token_hashes: U64, scope: np.uint64) -> np.uint64:
    hash_value = scope
    for index in range(len(token_hashes)):
        hash_value = (hash_value + token_hashes[index]) * GOLDEN_RATIO
    return mix_bits(hash_value) >> HALF_WORD_BITS


@inline
def _select_fingerprints(hashes: U32, window_size: int, fingerprints: U32) -> int:
    """Write the rightmost minimum of each window to `fingerprints`, and return their count.

    A minimum that consecutive windows share is written once.
    """
    min_index, count = -1, 0
    for start in range(len(hashes) - window_size + 1):
        last_index = start + window_size - 1
        if min_index < start:
            min_index = start
            for index in range(start + 1, last_index + 1):
                min_index = index if hashes[index] <= hashes[min_index] else min_index
        elif hashes[last_index] <= hashes[min_index]:
            min_index = last_index
        else:
            continue
        # Minimums are biased toward zero, so rehash them to spread them evenly over the index.
        fingerprints[count] = mix_bits(np.uint64(hashes[min_index])) >> HALF_WORD_BITS
        count += 1
    return count
