"""Extrapolates trials on a sample to the whole collection.

True copies grow with the number of documents, and chance matches with the number of pairs. A rate
of chance matches too low to show in a sample can therefore dominate a large collection, which is
Bonferroni's principle.
"""

import math
from typing import NamedTuple

from streamdedup.settings import Settings
from streamdedup.similarity.registry import choose_measure
from streamdedup.state.format import ROW
from streamdedup.tools.planning.trial import TrialResult

_BASE_PROCESS_BYTES = 220e6  # Python, NumPy, the kernels and the batches in flight
# Bytes per item, derived from the layouts of the tables and their average load factors.
_WORKER_BYTES = {"document": 96, "band_key": 10.5, "term": 150}
_REDIS_BYTES = {"key": 4, "term": 64}
_REDIS_ALLOCATION_FACTOR = 1.04


class PairEstimate(NamedTuple):
    """Estimated numbers of pairs in the whole collection."""

    total: float
    by_chance: float
    upper_bound: float  # applies to a random sample, which has few of the collection's true pairs


class Forecast(NamedTuple):
    document_count: int
    worker_bytes: float
    redis_bytes: float
    candidates: PairEstimate
    matches: PairEstimate
    pair_scale: float  # pairs in the collection per pair in the sample

    @property
    def is_dominated_by_chance(self) -> bool:
        """Whether chance matches are at least half of all matches and one per 1,000 documents."""
        return self.matches.by_chance >= max(self.matches.total / 2, self.document_count / 1000)


def compute_forecast(
    trial: TrialResult, chance_trial: TrialResult, document_count: int, settings: Settings
) -> Forecast:
    """Extrapolate `trial` to `document_count` documents.

    `chance_trial` is a trial on as many documents that have no true copies among them.
    """
    scale = document_count / trial.document_count
    pair_scale = scale * (document_count - 1) / (trial.document_count - 1)

    def estimate_pairs(observed_count: int, chance_count: int) -> PairEstimate:
        total = max(observed_count - chance_count, 0) * scale + chance_count * pair_scale
        upper_bound = max(observed_count * pair_scale, total)
        return PairEstimate(total, chance_count * pair_scale, upper_bound)

    # By Heaps' law, the vocabulary grows as a power of the amount of text.
    exponent = (
        math.log2(trial.term_count / trial.halfway_term_count) if trial.halfway_term_count else 1
    )
    term_count = trial.term_count * scale ** min(exponent, 1)
    keys_per_document = choose_measure(settings).requirements.keys_per_document
    worker_bytes = _BASE_PROCESS_BYTES + document_count * (
        _WORKER_BYTES["document"] + keys_per_document * _WORKER_BYTES["band_key"]
    )
    worker_bytes += scale * trial.posting_bytes
    logged_key_count = document_count * keys_per_document + scale * trial.posting_count
    log_bytes = document_count * ROW.itemsize + logged_key_count * _REDIS_BYTES["key"]
    redis_bytes = (log_bytes + scale * trial.body_bytes) * _REDIS_ALLOCATION_FACTOR
    return Forecast(
        document_count,
        worker_bytes + term_count * _WORKER_BYTES["term"],
        redis_bytes + term_count * _REDIS_BYTES["term"],
        estimate_pairs(trial.candidate_count, chance_trial.candidate_count),
        estimate_pairs(trial.match_count, chance_trial.match_count),
        pair_scale,
    )
