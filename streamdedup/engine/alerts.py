"""Builds the alerts of a batch from its matched rows."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from streamdedup.core.results import (
    SCORE_DIGITS,
    Id,
    Match,
    Passage,
    name_field_scores,
    round_scores,
)
from streamdedup.engine.coverage import compute_coverage
from streamdedup.engine.decision import Matches
from streamdedup.engine.outcome import Alerts, fill_missing_ids
from streamdedup.engine.payloads import Payloads
from streamdedup.index.search import Search
from streamdedup.kernels.arrays import Ragged, sort_unique, split_at_offsets
from streamdedup.settings import Settings
from streamdedup.similarity.fields import FieldSimilarity
from streamdedup.similarity.registry import MEASURES
from streamdedup.state.bodies import BodyReader
from streamdedup.state.format import DUPLICATE, Alert


def build_alerts(
    ids: Sequence[Id | None], search: Search, matches: Matches, spans: Ragged | None,
    payloads: Payloads, bodies: BodyReader, settings: Settings,
) -> Alerts:  # fmt: skip
    """Return the cluster and matches of each document that is dropped or has a match.

    `ids` are the batch's ids. `spans` has the passages of each match, if they are on.
    """
    staged_rows = search.get_staged_rows()
    is_dropped = staged_rows["status"] >= DUPLICATE
    if not (matches.offsets[-1] or np.count_nonzero(is_dropped)):
        return {}
    [indices] = (is_dropped | (matches.offsets[1:] > matches.offsets[:-1])).nonzero()
    cluster_seqs = staged_rows["representative_seq"][indices]
    matched_seqs = matches.rows[: matches.offsets[-1]].astype(np.int64) + search.base_seq

    seqs = sort_unique(np.append(cluster_seqs, matched_seqs))
    rows = seqs - search.base_seq
    stored_rows, batch_rows = rows[rows < search.first_row], rows[rows >= search.first_row]
    prefixes = payloads.earlier_results.take_rows(payloads.earlier_rows.searchsorted(stored_rows))
    known_ids = bodies.read_ids(stored_rows, prefixes)
    known_ids += map(ids.__getitem__, (batch_rows - search.first_row).tolist())
    id_by_seq = dict(zip(seqs.tolist(), fill_missing_ids(known_ids, seqs.tolist()), strict=True))

    scores = round_scores(matches.scores[: len(matched_seqs)], settings.threshold)
    columns: list[Iterable[object]] = [
        map(id_by_seq.__getitem__, matched_seqs.tolist()),
        matched_seqs.tolist(),
        scores,
    ]
    coverages: list[float | None] = [None] * len(indices)
    if MEASURES[settings.measure].has_shingles:
        containments, all_coverages = compute_coverage(search, payloads, matches)
        coverages = [value or None for value in all_coverages[indices].round(SCORE_DIGITS).tolist()]
        columns.append(repeat(None) if spans is None else _build_passages(spans))
        columns.append(round_scores(containments, settings.containment_threshold))
    elif settings.measure == "fields":
        document_rows = search.first_row + np.arange(len(ids)).repeat(np.diff(matches.offsets))
        match_rows, sizes = matched_seqs - search.base_seq, search.rows["size"]
        field_scores = FieldSimilarity.from_settings(settings).score_fields(
            payloads.take_payloads(document_rows),
            sizes[document_rows].astype(np.int64),
            payloads.take_payloads(match_rows),
            sizes[match_rows].astype(np.int64),
        )
        columns += repeat(None), repeat(None), name_field_scores(field_scores, settings.field_names)
    bounds = np.append(matches.offsets[indices], len(matched_seqs))
    match_lists = split_at_offsets(list(map(Match, *columns)), bounds)
    alerts = map(Alert, map(id_by_seq.__getitem__, cluster_seqs.tolist()), match_lists, coverages)
    return dict(zip(indices.tolist(), alerts, strict=True))


def _build_passages(spans: Ragged) -> list[list[Passage]]:
    columns = spans.values[: spans.offsets[-1]].reshape(-1, 4).T.tolist()
    return split_at_offsets(list(map(Passage, *columns)), spans.offsets // 4)
