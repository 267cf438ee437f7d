"""The MinHash filter for Jaccard similarity, and the choice of its bands and rows."""

import math
from typing import NamedTuple

from streamdedup.kernels.methods import method
from streamdedup.similarity.measure import Features, TokenBatch
from streamdedup.similarity.minhash import DEFAULT_PERMUTATION_COUNT, BandKeyWriter
from streamdedup.similarity.sets import extract_set_features
from streamdedup.similarity.shingles import ShingleConfig

MAX_PERMUTATION_COUNT = 1024


class Banding(NamedTuple):
    """The `SetFilter` that finds a pair if all `rows` MinHash values agree in any of `bands`."""

    bands: int
    rows: int

    @property
    def keys_per_document(self) -> int:
        """One index key for each band, and one for the whole shingle set."""
        return self.bands + 1

    def extract_features(
        self, batch: TokenBatch, shingle_config: ShingleConfig, threshold: float
    ) -> Features:
        key_writer = BandKeyWriter.from_shape(self.bands, self.rows)
        key_count = len(batch.scopes) * self.keys_per_document
        return extract_set_features(batch, shingle_config, key_writer, key_count)

    @method
    def compute_overlap_bound(
        self, size: int, other_size: int, evidence: float, threshold: float
    ) -> float:
        return size  # the number of shared bands gives no bound

    def compute_candidate_probability(self, similarity: float) -> float:
        """Return the probability that a pair with Jaccard `similarity` becomes a candidate."""
        return 1 - (1 - similarity**self.rows) ** self.bands


def choose_banding(threshold: float, recall: float) -> Banding | None:
    """Return the most selective banding that reaches `recall` at `threshold` in 128 permutations.

    If `threshold` is too low for that, use up to `MAX_PERMUTATION_COUNT` bands of one row. Returns
    None if only a lossless filter can reach `recall`.
    """
    if recall == 1:
        return None
    for rows in range(DEFAULT_PERMUTATION_COUNT, 0, -1):
        bands = _count_required_bands(threshold**rows, recall)
        if bands * rows <= (DEFAULT_PERMUTATION_COUNT if rows > 1 else MAX_PERMUTATION_COUNT):
            return Banding(bands, rows)
    return None


def _count_required_bands(band_match_probability: float, recall: float) -> int:
    if band_match_probability >= recall:
        return 1
    bands = math.log1p(-recall) / math.log1p(-max(band_match_probability, 1e-12))
    return math.ceil(bands)
