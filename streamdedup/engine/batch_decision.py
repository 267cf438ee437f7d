"""Decides a batch, either to build its log entry or as a read-only check."""

import numpy as np

from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.arrival_idf import compute_arrival_idf
from streamdedup.engine.comparison import compare_batch, predict_repeats
from streamdedup.engine.outcome import BatchDecision
from streamdedup.engine.term_counts import compute_check_idf
from streamdedup.kernels.types import I64
from streamdedup.settings import Settings
from streamdedup.state.follower import Follower
from streamdedup.state.format import REPEAT
from streamdedup.state.log import PendingEntry

_NO_WINDOW = 1 << 62


def decide_batch(
    analysis: AnalyzedBatch, follower: Follower, pending_entry: PendingEntry, settings: Settings
) -> BatchDecision:
    """Stage the batch in the replica, assign its statuses, and fill in `pending_entry`."""
    head = pending_entry.head
    seqs = np.arange(head.next_seq, head.next_seq + len(analysis.ids))
    window_start_seqs = np.maximum(
        seqs - (head.window.max_documents or _NO_WINDOW), head.window_start_seq
    )
    if (features := analysis.features) is None:
        decision = _compare_with_running_idf(
            analysis, follower, pending_entry, window_start_seqs, settings
        )
    else:
        decision = compare_batch(
            analysis, features, follower, window_start_seqs, settings, pending_entry
        )
    idf = None
    if analysis.term_counter is not None:
        is_counted = decision.rows["status"] != REPEAT
        idf = analysis.term_counter.stage_counts(is_counted, follower, pending_entry)
    return decision._replace(seqs=seqs, idf=idf)


def check_batch(
    analysis: AnalyzedBatch, follower: Follower, window_start_seq: int, settings: Settings
) -> BatchDecision:
    """Compare each document only with the stored documents from `window_start_seq` on."""
    window_start_seqs = np.full(len(analysis.documents), window_start_seq)
    analysis = analysis._replace(id_hashes=np.zeros_like(analysis.id_hashes))
    idf = None if analysis.terms is None else compute_check_idf(analysis.terms, follower, settings)
    if (features := analysis.features) is None:
        assert idf is not None
        features = analysis.compute_weighted_features(idf, settings)
    decision = compare_batch(analysis, features, follower, window_start_seqs, settings, None)
    return decision._replace(idf=idf)


def _compare_with_running_idf(
    analysis: AnalyzedBatch,
    follower: Follower,
    pending_entry: PendingEntry,
    window_start_seqs: I64,
    settings: Settings,
) -> BatchDecision:
    """Compute TF-IDF features and compare the batch, until the predicted repeats are correct.

    Repeats do not count towards IDF, so the vectors depend on the statuses. The first prediction is
    rarely wrong.
    """
    assert analysis.terms is not None
    is_counted = ~predict_repeats(analysis, follower.replica, window_start_seqs, settings)
    while True:
        idf = compute_arrival_idf(
            analysis.terms, is_counted, window_start_seqs, follower, pending_entry, settings
        )
        features = analysis.compute_weighted_features(idf, settings)
        decision = compare_batch(
            analysis, features, follower, window_start_seqs, settings, pending_entry
        )
        predicted, is_counted = is_counted, decision.rows["status"] != REPEAT
        if np.array_equal(predicted, is_counted):
            return decision
        follower.replica.rollback_batch()
