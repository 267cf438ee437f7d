"""Cosine similarity of two documents' highest-weighted TF-IDF terms, which detects rewrites.

Each of those terms is an index key. By the Cauchy-Schwarz inequality, the terms that a matching
pair shares hold at least `threshold` squared of each vector's squared length, which rejects most
candidates without loading their payloads. The lowest-weighted terms have the longest posting lists,
so they are assumed to be shared and are not looked up.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, get_max_length, get_row
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.hashing import HALF_WORD_BITS, ZERO, mix_bits
from streamdedup.kernels.methods import method
from streamdedup.kernels.ranking import insert_ranked
from streamdedup.kernels.tables import ABSENT, compute_slot_count, find_slot
from streamdedup.kernels.types import F64, I32, I64, U32, U64
from streamdedup.similarity import sets
from streamdedup.similarity.measure import (
    Features,
    IndexKeys,
    MeasureRequirements,
    TermVectors,
    TokenBatch,
)

STREAM_MAX_POSTINGS_PER_KEY = 256

# The fraction of the required shared weight that is assumed instead of looked up. With a larger
# fraction, loading the additional candidates costs more than the search saves.
_MAX_ASSUMED_FRACTION = 0.25

# A payload holds the high halves of the term hashes, then the low halves, then the normalized
# weights as fixed-point numbers with this scale.
_WEIGHT_SCALE = float(1 << 31)
_SCORE_TOLERANCE = 1e-7  # exceeds the error that fixed-point weights cause in a score


class Cosine(NamedTuple):
    threshold: float
    max_terms: int
    max_postings_per_key: int

    @property
    def requirements(self) -> MeasureRequirements:
        return MeasureRequirements(
            max_postings_per_key=self.max_postings_per_key, needs_vectors=True
        )

    def extract_features(self, batch: TokenBatch) -> Features:
        vectors = batch.vectors
        assert vectors is not None
        document_count, term_counts = len(batch.scopes), vectors.term_indices.get_sizes()
        capacity = int(np.minimum(term_counts, self.max_terms).sum())
        sizes = np.empty(document_count, np.int64)
        payloads = Ragged(np.empty(3 * capacity, np.uint32), np.zeros(document_count + 1, np.int64))
        key_capacity = capacity + document_count
        keys = Ragged(np.empty(key_capacity, np.uint32), np.zeros(document_count + 1, np.int64))
        key_weights, top_indices = np.empty(key_capacity), np.empty(self.max_terms + 1, np.int32)
        tie_breakers = np.arange(get_max_length(vectors.term_indices.offsets), dtype=np.int32)
        _write_features(
            vectors, batch.scopes, tie_breakers, top_indices, sizes, payloads, keys, key_weights
        )
        probes = Ragged.allocate(key_capacity, np.uint32, document_count)
        _choose_probes(keys, key_weights, self.threshold**2, probes)
        index_keys = IndexKeys.from_keys(keys, probes)._replace(weights=key_weights)
        return Features(sizes, payloads, np.zeros((document_count, 2), np.uint64), index_keys)

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        return evidence >= 1 - 1e-4  # evidence is summed in single precision

    @method
    def prepare_query(self, payload: U32, size: int, scratch: I32) -> None:
        sets.build_member_table(payload, size, scratch)

    @method
    def score_pair(
        self, payload: U32, size: int, other: U32, other_size: int, scratch: I32
    ) -> float:
        table, dot_product = scratch[: compute_slot_count(size)], 0.0
        for index in range(other_size):
            member_index = table[find_slot(table, payload, np.uint64(other[index]))]
            if member_index != ABSENT and payload[size + member_index] == other[other_size + index]:
                dot_product += float(payload[2 * size + member_index]) * float(
                    other[2 * other_size + index]
                )
        score = dot_product / _WEIGHT_SCALE**2
        # Rounding makes equal vectors tie, so that the earliest document ranks first.
        return round(score, 7) if score >= self.threshold - _SCORE_TOLERANCE else 0.0


@kernel
def _write_features(
    vectors: TermVectors, scopes: U64, tie_breakers: I32, top_indices: I32,
    sizes: I64, payloads: Ragged, keys: Ragged, key_weights: F64,
) -> None:  # fmt: skip
    """Write each document's size, payload and keys, with its terms in descending order of weight.

    A term's key weight is its fraction of the vector's squared length.
    """
    for document in range(len(scopes)):
        terms, size = get_row(vectors.term_indices, document), 0
        weights = vectors.weights[vectors.term_indices.offsets[document] :]
        for index in range(len(terms)):
            if weights[index] > 0:
                size = insert_ranked(index, weights, tie_breakers, top_indices, size)
        squared_length, hash_sum = 0.0, ZERO
        for index in top_indices[:size]:
            squared_length += weights[index] ** 2
        payload, first_key = payloads.values[payloads.offsets[document] :], keys.offsets[document]
        for term_rank, index in enumerate(top_indices[:size]):
            term_hash = mix_bits(vectors.term_hashes[terms[index]] + scopes[document])
            fraction = weights[index] ** 2 / squared_length
            payload[term_rank], payload[size + term_rank] = term_hash >> HALF_WORD_BITS, term_hash
            payload[2 * size + term_rank] = round(np.sqrt(fraction) * _WEIGHT_SCALE)
            keys.values[first_key + 1 + term_rank] = term_hash >> HALF_WORD_BITS
            key_weights[first_key + 1 + term_rank] = fraction
        # One more key, a hash of all terms, finds an exact copy even if every term is common.
        for index in range(len(terms)):
            hash_sum += vectors.term_hashes[terms[index]]
        keys.values[first_key] = mix_bits(~hash_sum + scopes[document]) >> HALF_WORD_BITS
        key_weights[first_key] = 1
        sizes[document] = size
        payloads.offsets[document + 1] = payloads.offsets[document] + 3 * size
        keys.offsets[document + 1] = first_key + size + (size > 0)


@kernel
def _choose_probes(keys: Ragged, weights: F64, required_weight: float, probes: Ragged) -> None:
    """Copy all but the lowest-weighted `keys` of each document to `probes`.

    Overwrites `weights` with one weight per probe, as a fraction of the part of `required_weight`
    that is not assumed. A candidate therefore needs a total evidence of 1.
    """
    for document in range(len(keys.offsets) - 1):
        start, stop, assumed_weight = keys.offsets[document], keys.offsets[document + 1], 0.0
        while (
            stop > start
            and assumed_weight + weights[stop - 1] <= _MAX_ASSUMED_FRACTION * required_weight
        ):
            stop, assumed_weight = stop - 1, assumed_weight + weights[stop - 1]
        probe_count = probes.offsets[document]
        for index in range(start, stop):
            probes.values[probe_count] = keys.values[index]
            weights[probe_count] = weights[index] / (required_weight - assumed_weight)
            probe_count += 1
        probes.offsets[document + 1] = probe_count
