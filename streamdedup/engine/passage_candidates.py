"""Selects the earlier documents that each document is aligned with.

A candidate is *certain* if it shares as many unsaturated fingerprints as a verbatim passage has. A
reworded passage may share only one, but so do many unrelated documents. So only a few of the
uncertain candidates are aligned: those whose shared fingerprints are the rarest.
"""

import numpy as np

from streamdedup.engine.decision import Matches
from streamdedup.index.sample_index import SampleSearcher, gather_rows
from streamdedup.index.search import Search, can_rows_match
from streamdedup.kernels.arrays import Ragged, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ZERO
from streamdedup.kernels.ranking import insert_ranked
from streamdedup.kernels.types import F64, I32, I64, Flags
from streamdedup.settings import Settings
from streamdedup.similarity.passages.winnowing import Winnowing
from streamdedup.state.format import DUPLICATE, ORIGINAL

_EXTRA_CANDIDATE_COUNT = 100  # aligned per document, in addition to `max_matches`
# The limit of uncertain candidates is a minimum, plus a number for the document's length.
_MIN_UNCERTAIN_COUNT, _SHINGLES_PER_UNCERTAIN_CANDIDATE = 2, 64
_MIN_WEIGHT = 0.5  # a fingerprint weighs 1 divided by the number of documents that have it
_CERTAIN_WEIGHT = 1e9  # exceeds any sum of rarities


def collect_candidates(
    search: Search, searcher: SampleSearcher, is_source: Flags, matches: Matches, settings: Settings
) -> Ragged:
    """Return the rows to align with each document: its `matches`, then its best candidates.

    If the batch is being added, also inserts the fingerprints of the documents with `is_source`.
    """
    max_candidates, document_count = _EXTRA_CANDIDATE_COUNT + settings.max_matches, len(is_source)
    capacity = document_count * (max_candidates + settings.max_matches)
    candidates = Ragged.allocate(capacity, np.int32, document_count)
    uncertain_limits = _MIN_UNCERTAIN_COUNT + (
        search.get_staged_rows()["size"].astype(np.int64) // _SHINGLES_PER_UNCERTAIN_CANDIDATE
    )
    _write_candidates(
        search, Winnowing.from_min_passage(settings.min_passage), searcher, is_source, matches,
        uncertain_limits, np.empty(len(searcher.candidate_rows)),
        np.empty(max_candidates + 1, np.int32), candidates,
    )  # fmt: skip
    return candidates


@kernel
def _write_candidates(
    search: Search, winnowing: Winnowing, searcher: SampleSearcher, is_source: Flags,
    matches: Matches, uncertain_limits: I64, weights: F64, ranking: I32, candidates: Ragged,
) -> None:  # fmt: skip
    for document in range(len(is_source)):
        row, offset = search.first_row + document, candidates.offsets[document]
        query_row = search.rows[row]
        matched_rows = matches.rows[matches.offsets[document] : matches.offsets[document + 1]]
        for matched_row in matched_rows:
            candidates.values[offset], offset = matched_row, offset + 1
        if query_row["status"] in (ORIGINAL, DUPLICATE):
            row_count, saturated_count = gather_rows(searcher, search, document)
            certain_count, has_excluded_rows = _write_row_weights(
                searcher, winnowing, document, weights[:row_count]
            )
            query_row["cut_short"] |= saturated_count >= winnowing.min_fingerprint_count
            query_row["cut_short"] |= has_excluded_rows or certain_count >= len(ranking)
            top_indices = ranking[: certain_count + uncertain_limits[document] + 1]
            top_count = _rank_rows(
                search, winnowing, searcher.candidate_rows, document, weights[:row_count],
                top_indices,
            )  # fmt: skip
            for index in top_indices[:top_count]:
                candidates.values[offset], is_new = searcher.candidate_rows[index], True
                for matched_row in matched_rows:
                    is_new &= matched_row != searcher.candidate_rows[index]
                offset += is_new
        candidates.offsets[document + 1] = offset
        searcher.insert_document(document, row, search.is_adding and is_source[document])


@inline
def _write_row_weights(
    searcher: SampleSearcher, winnowing: Winnowing, document: int, weights: F64
) -> tuple[int, bool]:
    """Write the weight of each row of `gather_rows`.

    Returns how many rows are certain, and whether saturated fingerprints would make more of them.
    """
    counts, min_count = searcher.shared_key_counts, winnowing.min_fingerprint_count
    possible_count = certain_count = start = 0
    for index in range(len(weights)):
        weights[index], possible_count = 0, possible_count + (counts[index] >= min_count)
    for posting_count in searcher.posting_counts[: len(get_row(searcher.keys, document))]:
        for index in searcher.postings[start : start + posting_count]:
            weights[np.uint32(index)] += 1 / posting_count
            counts[np.uint32(index)] -= posting_count >= searcher.key_capacity
        start += posting_count
    for index in range(len(weights)):
        weights[index] += _CERTAIN_WEIGHT * (counts[index] >= min_count)
        certain_count += counts[index] >= min_count
    return certain_count, possible_count > certain_count


@inline
def _rank_rows(
    search: Search, winnowing: Winnowing, rows: I32, document: int, weights: F64, ranking: I32
) -> int:
    """Rank the heaviest `rows` that can be sources of `document`, and return their count."""
    query_row, count = search.rows[search.first_row + document], 0
    for index in range(len(weights)):
        is_full = count == len(ranking) - 1
        if weights[index] < (weights[ranking[count - 1]] if is_full else _MIN_WEIGHT):
            continue  # avoids loading most rows
        candidate_row = search.rows[rows[index]]
        if (
            can_rows_match(search, winnowing, query_row, candidate_row, np.inf)
            and not candidate_row["forgotten"]
            and not _is_copy_of_earlier_revision(search, document, rows[index])
        ):
            count = insert_ranked(index, weights, rows, ranking, count)
    return count


@inline
def _is_copy_of_earlier_revision(search: Search, document: int, row: int) -> bool:
    """Return whether `row` was dropped as a duplicate of an earlier revision of `document`."""
    id_hash = search.rows[search.first_row + document]["id_hash"] if search.has_revisions else ZERO
    representative_row = search.rows[row]["representative_seq"] - search.base_seq
    return bool(
        id_hash
        and representative_row >= search.window_start_rows[document]
        and search.rows[representative_row]["id_hash"] == id_hash
    )
