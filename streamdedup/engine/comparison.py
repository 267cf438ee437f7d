"""Compares a batch with the state: finds candidates, loads their payloads, assigns statuses."""

import numpy as np

from streamdedup.core.threads import resolve_thread_count
from streamdedup.engine.alerts import build_alerts
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.decision import DecisionRule, Matches, VerificationBuffers, assign_statuses
from streamdedup.engine.entry_body import serialize_body
from streamdedup.engine.outcome import BatchDecision
from streamdedup.engine.passage_search import find_passages, select_passage_sources
from streamdedup.engine.payloads import Payloads
from streamdedup.engine.revisions import IdHistory, find_repeats
from streamdedup.index.search import CandidateSearcher, Search, find_required_rows
from streamdedup.index.union_searcher import UnionSearcher
from streamdedup.kernels.arrays import Ragged, get_max_length
from streamdedup.kernels.tables import allocate_scratch_slots
from streamdedup.kernels.types import I64, Flags
from streamdedup.settings import Settings
from streamdedup.similarity.containment import MAX_POSTINGS_PER_SAMPLE
from streamdedup.similarity.measure import Features
from streamdedup.similarity.passages.winnowing import MAX_POSTINGS_PER_FINGERPRINT
from streamdedup.state.entry_keys import encode_index_keys
from streamdedup.state.follower import Follower
from streamdedup.state.format import DUPLICATE
from streamdedup.state.log import PendingEntry
from streamdedup.state.replica import Replica

_MIN_PAIRS_FOR_THREADS = 10_000_000  # batch documents times stored documents


def compare_batch(
    batch: AnalyzedBatch, features: Features, follower: Follower, window_start_seqs: I64,
    settings: Settings, pending_entry: PendingEntry | None,
) -> BatchDecision:  # fmt: skip
    """Decide the status and matches of each document of a batch.

    `window_start_seqs` has the first seq of each document's window. If `pending_entry` is given,
    the batch is written to it and left staged in the replica. The result has no seqs or IDF.
    """
    replica, measure, is_adding = follower.replica, batch.measure, pending_entry is not None
    rows = replica.get_spare_rows(len(window_start_seqs))
    batch.fill_rows(rows, features)
    search = Search(
        replica.rows, replica.base_seq, replica.row_count, window_start_seqs - replica.base_seq,
        bool(settings.owner_field), is_adding, settings.revisions,
    )  # fmt: skip
    index_keys = features.index_keys
    if is_adding:
        replica.stage_batch()
        if measure.requirements.indexes_every_document:
            index_keys = index_keys._replace(probes=Ragged.allocate(0, np.uint32, len(rows)))
    searcher = replica.measure_index.open_searcher(
        index_keys, search, replica.live_rows, measure.requirements.max_postings_per_key
    )
    sample_searcher = passage_searcher = None
    if batch.shingle_samples is not None and batch.containment_filter is not None:
        sample_searcher = replica.containment_index.open_searcher(
            batch.shingle_samples, search, replica.live_rows, MAX_POSTINGS_PER_SAMPLE
        )
        searcher = UnionSearcher.from_searchers(searcher, sample_searcher, batch.containment_filter)
    history = IdHistory.from_lookup(replica.ids, search, batch.record_digests)
    is_large = len(rows) * search.first_row >= _MIN_PAIRS_FOR_THREADS
    searchers = searcher.copy_for_threads(resolve_thread_count(settings.threads) if is_large else 1)
    required_rows = find_required_rows(search, measure, searchers, history.previous_rows)
    stored_payloads = follower.bodies.read_payloads(required_rows)
    payloads = Payloads(search.first_row, features.payloads, required_rows, *stored_payloads)
    matches, candidate_count = _run_decision_kernel(
        search, batch, searcher, history, payloads, settings
    )

    spans, is_source = None, rows["status"] < DUPLICATE
    if batch.fingerprints is not None:
        is_source = select_passage_sources(search, matches)
        passage_searcher = replica.passage_index.open_searcher(
            batch.fingerprints, search, replica.live_rows, MAX_POSTINGS_PER_FINGERPRINT
        )
        matches, spans, payloads = find_passages(
            search, passage_searcher, is_source, matches, payloads, follower.bodies,
            settings,
        )  # fmt: skip

    alerts = build_alerts(batch.ids, search, matches, spans, payloads, follower.bodies, settings)
    decision = BatchDecision(None, rows, alerts, None, candidate_count)
    if pending_entry is not None:
        pending_entry.document_section = serialize_body(
            batch, features.payloads, decision, is_source
        )
        pending_entry.rows = rows.tobytes()
        index_searchers = searcher, passage_searcher, sample_searcher
        pending_entry.band_keys, pending_entry.posting_keys = encode_index_keys(
            [None if each is None else each.export_keys() for each in index_searchers],
            replica.measure_index.keys_per_document,
        )
    return decision._replace(rows=rows.copy())  # the next batch may overwrite the replica's rows


def predict_repeats(
    batch: AnalyzedBatch, replica: Replica, window_start_seqs: I64, settings: Settings
) -> Flags:
    """Predict which documents are repeats, without comparing their content.

    The prediction is wrong only for a dropped record that arrives again just as its kept match
    leaves the window.
    """
    first_row, is_repeat = replica.row_count, np.empty(len(window_start_seqs), np.bool_)
    rows = replica.get_spare_rows(len(window_start_seqs))
    rows["id_hash"], rows["digest"], rows["forgotten"] = batch.id_hashes, batch.digests, False
    start_rows = window_start_seqs - replica.base_seq
    search = Search(
        replica.rows, replica.base_seq, first_row, start_rows, False, False, settings.revisions
    )
    find_repeats(
        search, IdHistory.from_lookup(replica.ids, search, batch.record_digests), is_repeat
    )
    return is_repeat


def _run_decision_kernel(
    search: Search, batch: AnalyzedBatch, searcher: CandidateSearcher, history: IdHistory,
    payloads: Payloads, settings: Settings,
) -> tuple[Matches, int]:  # fmt: skip
    document_count = len(search.window_start_rows)
    max_matches = min(settings.max_matches, len(searcher.candidate_rows))
    rule = DecisionRule.from_settings(settings, batch)
    buffers = VerificationBuffers(
        allocate_scratch_slots(get_max_length(payloads.batch.offsets) + 2),
        np.empty(len(searcher.candidate_rows)), np.empty(len(searcher.candidate_rows)),
        np.empty(max_matches + 1, np.int32),
    )  # fmt: skip
    matches = Matches(
        np.empty(document_count * max_matches, np.int32),
        np.empty(document_count * max_matches),
        np.zeros(document_count + 1, np.int64),
    )
    return matches, assign_statuses(
        search, batch.measure, searcher, history, payloads, rule, buffers, matches
    )
