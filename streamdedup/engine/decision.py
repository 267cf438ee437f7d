"""The kernel that assigns each document of a batch its status, in order.

A kept document is indexed immediately and a dropped one never is. So a document sees the same index
wherever the batch boundaries fall, and a burst of duplicates has a constant cost per document.
"""

from typing import NamedTuple

from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.payloads import Payloads, get_payload
from streamdedup.engine.revisions import (
    IdHistory,
    classify_update,
    is_current,
    is_revision_of_kept_id,
)
from streamdedup.index.search import CandidateSearcher, Search
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.ranking import insert_ranked
from streamdedup.kernels.tables import ABSENT
from streamdedup.kernels.types import F64, I32, I64, U32, Flags
from streamdedup.settings import Settings
from streamdedup.similarity.measure import Measure
from streamdedup.similarity.numbers import has_all_numbers
from streamdedup.similarity.payload_extras import get_numbers
from streamdedup.similarity.sets import compute_overlap
from streamdedup.state.format import DUPLICATE, EMPTY, ORIGINAL, REPEAT

_TOLERANCE = 1e-9


class Matches(NamedTuple):
    """Document `d`'s matches are the elements `offsets[d]` to `offsets[d + 1]`, best first."""

    rows: I32
    scores: F64
    offsets: I64


class DecisionRule(NamedTuple):
    """How matches are ranked, and what a match needs in order to drop a document."""

    ranks_by_containment: bool
    min_score: float
    min_containment: float
    protects_numbers: bool
    is_partial: Flags  # for each document
    title_number_counts: I64  # for each document, if `protects_numbers`

    @classmethod
    def from_settings(cls, settings: Settings, batch: AnalyzedBatch) -> "DecisionRule":
        has_containment = settings.containment_threshold > 0
        # Without containment, every match reaches the threshold.
        min_score = settings.threshold * (has_containment and not settings.drop_containment)
        return cls(
            has_containment, min_score - _TOLERANCE, settings.drop_containment - _TOLERANCE,
            settings.protect_numbers, batch.is_partial, batch.title_number_counts,
        )  # fmt: skip


class VerificationBuffers(NamedTuple):
    scratch: I32
    scores: F64  # for each candidate
    sort_keys: F64  # for each candidate
    ranking: I32  # candidate indices, best first; its length is the match limit plus 1


@kernel
def assign_statuses(
    search: Search, measure: Measure, searcher: CandidateSearcher, history: IdHistory,
    payloads: Payloads, rule: DecisionRule, buffers: VerificationBuffers, matches: Matches,
) -> int:  # fmt: skip
    """Assign statuses to the staged rows, fill `matches`, and index the kept documents.

    The rows of empty documents must already have the status `EMPTY`. Returns the number of
    candidates scored.
    """
    scored_count = 0
    for document in range(len(search.window_start_rows)):
        row, start = search.first_row + document, matches.offsets[document]
        query, match_count = search.rows[row], 0
        if classify_update(search, history, document):
            query["status"] = REPEAT
        elif query["status"] != EMPTY:
            candidates = searcher.candidate_rows[
                : searcher.find_candidates(search, measure, document)
            ]
            match_count, kept_match = _verify_candidates(
                search, measure, history, row, payloads, candidates, rule, buffers
            )
            query["cut_short"], scored_count = (
                searcher.is_truncated(),
                scored_count + len(candidates),
            )
            if kept_match != ABSENT:
                query["status"], query["representative_seq"] = (
                    DUPLICATE,
                    search.base_seq + candidates[kept_match],
                )
            for match_index, index in enumerate(buffers.ranking[:match_count], start):
                matches.rows[match_index] = candidates[index]
                matches.scores[match_index] = buffers.scores[index]
        matches.offsets[document + 1] = start + match_count
        searcher.insert_document(document, row, search.is_adding and query["status"] == ORIGINAL)
    return scored_count


@inline
def _verify_candidates(
    search: Search, measure: Measure, history: IdHistory, row: int, payloads: Payloads,
    candidates: I32, rule: DecisionRule, buffers: VerificationBuffers,
) -> tuple[int, int]:  # fmt: skip
    """Score `candidates` exactly against `row`, and rank the matches in `buffers.ranking`.

    Returns the number of ranked matches, and the index in `candidates` of the best match that makes
    the document a duplicate, or `ABSENT`. That match is always in the ranking.
    """
    if len(candidates) == 0:
        return 0, ABSENT
    payload, size, keys = get_payload(payloads, row), search.rows[row]["size"], buffers.sort_keys
    measure.prepare_query(payload, size, buffers.scratch)
    match_count, kept_match, document = 0, ABSENT, row - search.first_row
    must_keep = rule.is_partial[document] or is_revision_of_kept_id(search, history, document)
    for index, candidate in enumerate(candidates):
        other_payload, other_size = get_payload(payloads, candidate), search.rows[candidate]["size"]
        score = measure.score_pair(payload, size, other_payload, other_size, buffers.scratch)
        if score == 0:
            continue
        overlap = compute_overlap(size, other_size, score) if rule.ranks_by_containment else 0
        buffers.scores[index], keys[index] = score, overlap + score  # the score is at most 1
        match_count = insert_ranked(index, keys, candidates, buffers.ranking, match_count)
        if must_keep or score < rule.min_score or overlap < rule.min_containment * size:
            continue
        if kept_match != ABSENT and not _is_better_match(index, kept_match, keys, candidates):
            continue
        if is_current(search, history, candidate) and (
            not rule.protects_numbers
            or _has_protected_numbers(
                payload, other_payload, rule.title_number_counts[document], 2 * size <= other_size
            )
        ):
            kept_match = index
    if kept_match != ABSENT and _is_better_match(
        buffers.ranking[match_count - 1], kept_match, keys, candidates
    ):
        buffers.ranking[match_count - 1] = kept_match
    return match_count, kept_match


@inline
def _has_protected_numbers(payload: U32, other: U32, title_count: int, is_excerpt: bool) -> bool:
    """Return whether `other` has the numbers of `payload`. An excerpt's title may add numbers."""
    skipped_count = title_count * is_excerpt
    return has_all_numbers(
        get_numbers(payload)[skipped_count:], get_numbers(other), title_count - skipped_count
    )


@inline
def _is_better_match(index: int, other_index: int, keys: F64, rows: I32) -> bool:
    """Return whether candidate `index` outranks `other_index`. The earlier row wins a tie."""
    return bool((keys[index], rows[other_index]) > (keys[other_index], rows[index]))
