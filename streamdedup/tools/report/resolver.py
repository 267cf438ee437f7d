"""Resolves the ids in alerts to input documents, and detects the documents that have changed.

An id alone is ambiguous: revisions share one, and so may documents in two scopes, or a checked
document and a stored one. A digest, from the run's provenance or from the state, identifies the
text exactly.
"""

import sys
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamdedup.core.results import Match
from streamdedup.tools.report.alerts import Alert
from streamdedup.tools.report.run_context import RunContext
from streamdedup.tools.report.selection import AlertSelection
from streamdedup.tools.report.spool import DocumentSpool, SpooledContent, SpooledDocument

# "verified" has the recorded digest, and "unverified" has no recorded digest. "ambiguous" is the
# last of several texts with one id, none of which has a recorded digest.
Resolution = Literal["verified", "unverified", "ambiguous", "changed", "missing"]

_ALL_INDICES = range(sys.maxsize)


@dataclass(slots=True)
class ResolvedDocument:
    id: str
    seq: int | None
    is_in_run: bool
    resolution: Resolution
    spooled: SpooledDocument | None  # None if the document is missing

    @property
    def content(self) -> SpooledContent | None:
        """The content that the run compared, or None if the inputs do not have it."""
        return self.spooled.content if self.spooled and self.resolution != "changed" else None


class DocumentResolver:
    """The first `earlier_count` documents of `spool` are known to precede the run."""

    def __init__(
        self, run: RunContext, selection: AlertSelection, spool: DocumentSpool, earlier_count: int
    ) -> None:
        self._rows, self._spool = run.rows, spool
        self._run_start = earlier_count
        if len(run.rows) and not earlier_count:  # earlier inputs may lead the run's inputs
            self._run_start = max(len(spool.digests) - len(run.rows), 0)
        references: list[Alert | Match] = [*selection.alerts]
        references += (match for alert in selection.alerts for match in alert.matches)
        seqs = {reference.seq for reference in references if reference.seq}
        row_indices = np.flatnonzero(np.isin(run.rows["seq"], list(seqs)))
        self._row_index_by_seq: dict[int | None, int] = dict(
            zip(run.rows["seq"][row_indices].tolist(), row_indices.tolist(), strict=True)
        )
        # The alerts of `check` have no seq, but correspond to these rows in order.
        self._alert_row_indices = np.flatnonzero(run.rows["has_alert"])
        self._has_all_alerts = len(self._alert_row_indices) == selection.status_counts.total()
        self._stored_digests = run.get_stored_digests(seqs - self._row_index_by_seq.keys())
        # If the inputs are everything that the state has read, in order, seq is input index + 1.
        self._has_full_history = all(
            self._get_at_index(str(reference.id), reference.seq - 1)
            for reference in references
            if reference.seq
        )
        self._search_cache: dict[object, tuple[Resolution, SpooledDocument | None]] = {}

    def resolve_alert(self, alert: Alert) -> ResolvedDocument:
        """Resolve the document that raised `alert`."""
        document_id = str(alert.id)
        if (row_index := self._find_alert_row(alert)) is not None:
            found = self._find_by_row(document_id, row_index)
        else:
            has_run_document = any(
                spooled.input_index >= self._run_start
                for spooled in self._spool.by_id.get(document_id, [])[-1:]
            )
            input_indices = _ALL_INDICES[self._run_start :] if has_run_document else _ALL_INDICES
            found = self._find_by_seq(document_id, alert.seq, input_indices)
        return ResolvedDocument(document_id, alert.seq, True, *found)

    def resolve_match(self, alert: Alert, match: Match) -> ResolvedDocument:
        """Resolve the earlier document that `match`, one of the matches of `alert`, refers to."""
        document_id = str(match.id)
        if (row_index := self._row_index_by_seq.get(match.seq)) is not None:
            found = self._find_by_row(document_id, row_index)
            return ResolvedDocument(document_id, match.seq, True, *found)
        # `check` never matches its own input. Without provenance, a match of `run` may be either.
        is_earlier = len(self._rows) > 0 or (alert.seq is None and self._run_start > 0)
        input_indices = range(self._run_start) if is_earlier else _ALL_INDICES
        resolution, spooled = self._find_by_seq(document_id, match.seq, input_indices)
        is_in_run = bool(alert.seq and spooled and spooled.input_index >= self._run_start)
        return ResolvedDocument(document_id, match.seq, is_in_run, resolution, spooled)

    def resolve_unmatched(self, document_id: str) -> ResolvedDocument:
        """Resolve the last input document with `document_id`, which no alert refers to."""
        spooled = self._spool.by_id[document_id][-1]
        is_in_run = spooled.input_index >= self._run_start
        resolution: Resolution = "unverified"
        if is_in_run and len(self._rows):
            is_recorded = np.uint64(spooled.digest) in self._rows["digest"]
            resolution = "verified" if is_recorded else "changed"
        return ResolvedDocument(document_id, None, is_in_run, resolution, spooled)

    def find_dropping_match(self, alert: Alert) -> Match | None:
        """Return the match of which `alert` is a duplicate, if it is one of `alert.matches`."""
        if alert.status != "duplicate":
            return None
        matches = (match for match in alert.matches if match.id == alert.cluster)
        if (row_index := self._find_alert_row(alert)) is not None:  # revisions share their id
            kept_seq = self._rows["representative_seq"][row_index]
            matches = (match for match in matches if match.seq == kept_seq)
        return next(matches, None)

    def count_unread_documents(self, earlier_count: int) -> int:
        """Count the documents after the first `earlier_count` whose digest the run did not see."""
        digests = np.asarray(self._spool.digests)[earlier_count:]
        return int(np.isin(digests, self._rows["digest"], invert=True).sum()) * bool(
            len(self._rows)
        )

    def _find_alert_row(self, alert: Alert) -> int | None:
        if alert.seq is None and self._has_all_alerts:
            return int(self._alert_row_indices[alert.line_index])
        return self._row_index_by_seq.get(alert.seq)

    def _find_by_row(
        self, document_id: str, row_index: int
    ) -> tuple[Resolution, SpooledDocument | None]:
        digest = int(self._rows["digest"][row_index])
        spooled = self._get_at_index(document_id, self._run_start + row_index)
        if spooled and spooled.digest == digest:
            return "verified", spooled
        return self._search_by_id(document_id, digest, _ALL_INDICES)

    def _find_by_seq(
        self, document_id: str, seq: int | None, input_indices: range
    ) -> tuple[Resolution, SpooledDocument | None]:
        digest = self._stored_digests.get(seq or 0)
        if seq and self._has_full_history and seq - 1 in input_indices:
            spooled = self._spool.by_input_index[seq - 1]
            if digest in (None, spooled.digest):
                return "verified" if digest else "unverified", spooled
        return self._search_by_id(document_id, digest, input_indices)

    def _search_by_id(
        self, document_id: str, digest: int | None, input_indices: range
    ) -> tuple[Resolution, SpooledDocument | None]:
        """Return the last document in `input_indices` with this id and, if given, this digest."""
        cache_key = document_id, digest, input_indices
        if cache_key not in self._search_cache:
            candidates = [
                spooled
                for spooled in self._spool.by_id.get(document_id, ())
                if spooled.input_index in input_indices
            ]
            self._search_cache[cache_key] = _choose_candidate(candidates, digest)
        return self._search_cache[cache_key]

    def _get_at_index(self, document_id: str, input_index: int) -> SpooledDocument | None:
        spooled = self._spool.by_input_index.get(input_index)
        return spooled if spooled and spooled.id == document_id else None


def _choose_candidate(
    candidates: list[SpooledDocument], digest: int | None
) -> tuple[Resolution, SpooledDocument | None]:
    if not candidates:
        return "missing", None
    if digest is None:
        has_one_text = len({spooled.content for spooled in candidates}) == 1
        return "unverified" if has_one_text else "ambiguous", candidates[-1]
    unchanged = [spooled for spooled in candidates if spooled.digest == digest]
    return ("verified", unchanged[-1]) if unchanged else ("changed", candidates[-1])
