"""Containment: the fraction of a document's shingles that an earlier document has.

MinHash bands cannot find a short part of a long text. A fixed-rate sample of shingles can: a pair
becomes a candidate if it shares as many samples as a pair at the threshold does with the
probability `recall`.
"""

import functools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.methods import method
from streamdedup.kernels.types import I64
from streamdedup.similarity import sets
from streamdedup.similarity.measure import Features, IndexKeys

MIN_SHARED_SHINGLES = 20  # fewer are a common phrase, which is contained in any long text
MAX_POSTINGS_PER_SAMPLE = 8

_MIN_SHARED_SAMPLES = 2  # too many unrelated pairs share one
_SAMPLING_MULTIPLIER = np.uint32(0x9E3779B1)  # so that the sampled keys spread over all values


class ContainmentFilter(NamedTuple):
    """A `PairFilter` whose evidence is the number of shared samples."""

    threshold: float
    sampling_rate: float
    deviation_count: float  # how many standard deviations the evidence may fall below its mean

    @classmethod
    @functools.cache
    def from_recall(cls, threshold: float, recall: float) -> "ContainmentFilter":
        """Use the lowest sampling rate that finds the smallest overlap with `recall`."""
        if recall == 1:
            return cls(threshold, 1.0, 0.0)
        rates, count = np.arange(1, 1001) / 1000, MIN_SHARED_SHINGLES
        miss_probabilities = (1 - rates) ** count + count * rates * (1 - rates) ** (count - 1)
        rate = float(rates[np.argmax(miss_probabilities <= 1 - recall)])
        return cls(threshold, rate, NormalDist().inv_cdf(recall))

    def sample_shingles(self, features: Features) -> IndexKeys:
        payloads = features.payloads
        keys = Ragged.allocate(len(payloads.values) + 1, np.uint32, len(features.sizes))
        _write_samples(payloads, features.sizes, int(self.sampling_rate * 2**32), keys)
        return IndexKeys.from_keys(keys)

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        min_overlap = compute_min_overlap(size, self.threshold)
        mean = min_overlap * self.sampling_rate
        # The normal approximation of a binomial count, corrected for continuity and skew.
        deviation = math.sqrt(mean * (1 - self.sampling_rate))
        min_evidence = mean - self.deviation_count * deviation - 0.7
        return (
            evidence >= max(min_evidence, _MIN_SHARED_SAMPLES)
            and sets.compute_max_overlap(size, other_size, differing_bits) >= min_overlap
        )


@inline
def compute_min_overlap(size: int, threshold: float) -> float:
    """Return how many of its `size` shingles a document must share to be contained."""
    return max(threshold * size - 1e-6, MIN_SHARED_SHINGLES)


@kernel
def _write_samples(payloads: Ragged, sizes: I64, limit: int, keys: Ragged) -> None:
    count = 0
    for document in range(len(sizes)):
        size = sizes[document] if sizes[document] >= MIN_SHARED_SHINGLES else 0
        for shingle in get_row(payloads, document)[:size]:
            keys.values[np.uint64(count)] = shingle
            count += bool(np.uint32(shingle * _SAMPLING_MULTIPLIER) < limit)
        keys.offsets[document + 1] = count
