"""Returns the stored results of records that are read again from the same origin."""

import numpy as np

from streamdedup.core.errors import SettingError
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.outcome import BatchDecision
from streamdedup.engine.term_counts import compute_replay_idf, has_stored_terms
from streamdedup.kernels.types import I64, U64, Flags
from streamdedup.settings import Settings
from streamdedup.state.follower import Follower
from streamdedup.state.format import ROW, Alert, decode_stored_result


def find_stored_seqs(origins: U64, follower: Follower) -> I64:
    """Return the seq stored for each of `origins`, or 0 if the log does not have it."""
    replica = follower.replica
    rows = replica.origins.find_rows(replica.rows, origins)
    first_stored_row = (
        replica.get_entry_rows(follower.head.first_entry).start if follower.head.last_entry else 0
    )
    return np.where(rows >= first_stored_row, rows + replica.base_seq, 0)


def get_digests(seqs: I64, follower: Follower) -> U64:
    """Return the digest of each of `seqs`, or 0 if it is not stored or has no id."""
    replica = follower.replica
    row_indices = seqs - replica.base_seq
    rows = replica.rows.take(row_indices, mode="clip")
    is_stored = (row_indices >= 0) & (row_indices < replica.row_count) & ~rows["forgotten"]
    digests: U64 = rows["digest"] * (is_stored & (rows["id_hash"] > 0))
    return digests


def find_unchanged_origins(analysis: AnalyzedBatch, follower: Follower) -> U64:
    """For each document, the origin of its id's latest revision if that has its digest, or 0."""
    rows = follower.replica.rows
    latest = follower.replica.ids.find_rows(rows, analysis.id_hashes)
    digests = rows["digest"][latest]
    is_unchanged = (digests == analysis.digests) | (digests == analysis.record_digests)
    origins: U64 = rows["origin"][latest] * (is_unchanged & (latest >= 0))
    return origins


def validate_stored_content(
    analysis: AnalyzedBatch, seqs: I64, follower: Follower, settings: Settings
) -> None:
    """Raise `SettingError` if a record was stored at its seq with another id or content.

    The stored result would be wrong, and a new one could mark it a duplicate of its own copy.
    """
    stored = follower.replica.rows[seqs - follower.replica.base_seq]
    if analysis.features is None:
        assert analysis.terms is not None
        is_different: Flags = (
            ~has_stored_terms(analysis.terms, seqs, follower) & ~stored["forgotten"]
        )
    else:
        current = np.zeros(len(seqs), ROW)
        analysis.fill_rows(current, analysis.features)
        is_different = (stored["sketch"] != current["sketch"]).any(axis=1)
        is_different |= (stored["size"] > 0) & (stored["size"] != current["size"])
    if settings.has_record_digests:
        # The release that wrote these versions extracted other text from some pages.
        is_different &= analysis.documents.get_array("page_hash") == 0
    else:
        is_different |= (stored["id_hash"] > 0) & (stored["digest"] != analysis.digests)
    is_different |= stored["id_hash"] != analysis.id_hashes
    if is_different.any():
        record_id = analysis.ids[int(is_different.argmax())]
        raise SettingError(
            f"the state already has the record {record_id!r} of this input, "
            "with another id or other compared content: give text-field, id-field and the other "
            "field settings as in the run that stored it, or use a new --state"
        )


def replay_batch(
    analysis: AnalyzedBatch, seqs: I64, follower: Follower, settings: Settings
) -> BatchDecision:
    row_indices = seqs - follower.replica.base_seq
    rows = follower.replica.rows[row_indices]
    encoded_results = follower.bodies.read_stored_results(row_indices)
    # A stored result that is neither an object nor an array is only an id.
    indices = np.flatnonzero(
        np.isin(encoded_results.values[encoded_results.offsets[:-1]], list(b"{["))
    )
    stored_results = map(decode_stored_result, encoded_results.take_rows(indices).to_bytes())
    alerts = {
        index: Alert(result.cluster, result.matches, result.coverage)
        for index, result in zip(indices.tolist(), stored_results, strict=True)
    }
    idf = (
        None
        if analysis.terms is None
        else compute_replay_idf(analysis.terms, seqs, follower, settings)
    )
    return BatchDecision(seqs, rows, alerts, idf)
