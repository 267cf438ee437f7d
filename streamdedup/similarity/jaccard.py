"""Jaccard similarity of shingle sets, with a choice of candidate filter."""

import math
from typing import NamedTuple, Protocol

from streamdedup.kernels.methods import method
from streamdedup.kernels.types import I32, U32
from streamdedup.similarity import containment, sets
from streamdedup.similarity.measure import Features, MeasureRequirements, TokenBatch
from streamdedup.similarity.shingles import ShingleConfig


class SetFilter(Protocol):
    """Chooses the index keys of a set: `Banding` or `PrefixFilter`. Kernels need a NamedTuple."""

    @property
    def keys_per_document(self) -> int:
        """See `MeasureRequirements`."""

    def extract_features(
        self, batch: TokenBatch, shingle_config: ShingleConfig, threshold: float
    ) -> Features: ...

    def compute_overlap_bound(
        self, size: int, other_size: int, evidence: float, threshold: float
    ) -> float:
        """Return the most shingles that two sets can share, given the `evidence` of the probes."""


class Jaccard(NamedTuple):
    threshold: float
    shingle_config: ShingleConfig
    set_filter: SetFilter
    min_containment: float = math.inf  # a pair that reaches it matches below the threshold too

    @property
    def requirements(self) -> MeasureRequirements:
        return MeasureRequirements(self.set_filter.keys_per_document)

    def extract_features(self, batch: TokenBatch) -> Features:
        return self.set_filter.extract_features(batch, self.shingle_config, self.threshold)

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        max_overlap = min(
            self.set_filter.compute_overlap_bound(size, other_size, evidence, self.threshold),
            sets.compute_max_overlap(size, other_size, differing_bits),
        )
        return max_overlap >= sets.compute_min_overlap(size, other_size, self.threshold)

    @method
    def prepare_query(self, payload: U32, size: int, scratch: I32) -> None:
        sets.build_member_table(payload, size, scratch)

    @method
    def score_pair(
        self, payload: U32, size: int, other: U32, other_size: int, scratch: I32
    ) -> float:
        min_contained = containment.compute_min_overlap(size, self.min_containment)
        min_overlap = min(sets.compute_min_overlap(size, other_size, self.threshold), min_contained)
        # An exact count stops early only if most of `other` must be shared.
        if 2 * min_overlap < other_size and (
            sets.bound_overlap(payload, size, other, other_size, scratch) < min_overlap
        ):
            return 0.0
        score = sets.compute_jaccard(payload, size, other, other_size, scratch, min_overlap)
        is_contained = sets.compute_overlap(size, other_size, score) >= min_contained
        return score if score >= self.threshold or is_contained else 0.0
