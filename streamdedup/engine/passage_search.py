"""Finds the passages that a batch's documents share with earlier documents.

A passage never drops a document, so this search runs after the statuses are assigned. A dropped
document is a source too, unless it is an exact copy, because it may contain a passage that its kept
match lacks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamdedup.core.threads import map_parallel, resolve_thread_count
from streamdedup.engine.decision import Matches
from streamdedup.engine.passage_candidates import collect_candidates
from streamdedup.engine.payloads import Payloads, get_payload
from streamdedup.index.sample_index import SampleSearcher
from streamdedup.index.search import Search
from streamdedup.kernels.arrays import (
    Ragged,
    compute_offsets,
    concatenate_rows,
    ensure_capacity,
    get_max_length,
    sort_unique,
)
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import allocate_scratch_slots
from streamdedup.kernels.types import F64, I32, I64, Flags
from streamdedup.settings import Settings
from streamdedup.similarity import sets
from streamdedup.similarity.passages.alignment import AlignmentBuffers, align_passages
from streamdedup.similarity.passages.shared_runs import index_seeds
from streamdedup.similarity.payload_extras import get_token_positions
from streamdedup.state.bodies import BodyReader
from streamdedup.state.format import DUPLICATE, ORIGINAL

_PAIRS_PER_TASK = 2000  # pairs that a thread aligns in one task


class _CandidatePairs(NamedTuple):
    document_indices: I64
    source_rows: I32
    is_document_match: Flags  # whether the pair already matched as whole documents


def select_passage_sources(search: Search, matches: Matches) -> Flags:
    """Mask the batch's documents that can be passage sources: originals and inexact duplicates."""
    statuses = search.get_staged_rows()["status"]
    is_source: Flags = statuses == ORIGINAL
    duplicate_indices = np.flatnonzero(statuses == DUPLICATE)
    is_source[duplicate_indices] = matches.scores[matches.offsets[duplicate_indices]] < 1
    return is_source


def find_passages(
    search: Search, searcher: SampleSearcher, is_source: Flags, matches: Matches,
    payloads: Payloads, bodies: BodyReader, settings: Settings,
) -> tuple[Matches, Ragged, Payloads]:  # fmt: skip
    """Merge the whole-document `matches` with the passage matches, by descending containment.

    Returns the matches, the spans of each one, and `payloads` with those of the sources. A span is
    a passage's start, end, source start and source end, in characters.
    If the batch is being added, also inserts the fingerprints of the documents with `is_source`.
    """
    max_matches, document_count = settings.max_matches, len(search.window_start_rows)
    candidates = collect_candidates(search, searcher, is_source, matches, settings)
    rows = candidates.values[: candidates.offsets[-1]]
    document_indices = np.arange(document_count).repeat(candidates.get_sizes())
    representative_rows = search.get_staged_rows()["representative_seq"] - search.base_seq
    stored_rows = sort_unique(np.append(payloads.earlier_rows, rows[rows < search.first_row]))
    payloads = Payloads(
        search.first_row, payloads.batch, stored_rows, *bodies.read_payloads(stored_rows)
    )
    ranks = np.arange(len(rows)) - candidates.offsets[document_indices]
    is_document_match = ranks < np.diff(matches.offsets)[document_indices]
    pairs = _CandidatePairs(document_indices, rows, is_document_match)
    scores, overlaps, spans = _align_in_parallel(search, payloads, pairs, settings)

    matched = np.flatnonzero(is_document_match | (spans.get_sizes() > 0))
    sort_keys = (rows[matched], -scores[matched], -overlaps[matched], document_indices[matched])
    order = matched[np.lexsort(sort_keys)]
    is_kept_match = rows[order] == representative_rows[document_indices[order]]
    selected = order[_select_top_matches(document_indices[order], is_kept_match, max_matches)]
    offsets = compute_offsets(np.bincount(document_indices[selected], minlength=document_count))
    return Matches(rows[selected], scores[selected], offsets), spans.take_rows(selected), payloads


def _select_top_matches(document_indices: I64, is_kept_match: Flags, max_matches: int) -> Flags:
    """Mask the first `max_matches` pairs per document, always including its kept match.

    `document_indices` has one element per pair, in ascending order.
    """
    ranks = np.arange(len(document_indices)) - document_indices.searchsorted(document_indices)
    needs_slot = np.isin(document_indices, document_indices[is_kept_match & (ranks >= max_matches)])
    is_selected: Flags = is_kept_match | (ranks < max_matches - needs_slot)
    return is_selected


def _align_in_parallel(
    search: Search, payloads: Payloads, pairs: _CandidatePairs, settings: Settings
) -> tuple[F64, F64, Ragged]:
    """Return the score, the number of shared shingles and the spans of each of `pairs`."""
    align_chunk = partial(_align_chunk, search, payloads, settings.min_passage)
    if len(pairs.source_rows) <= _PAIRS_PER_TASK:
        return align_chunk(pairs)
    starts = range(0, len(pairs.source_rows), _PAIRS_PER_TASK)
    chunks = (
        _CandidatePairs._make(column[start : start + _PAIRS_PER_TASK] for column in pairs)
        for start in starts
    )
    chunk_results = map_parallel(align_chunk, chunks, resolve_thread_count(settings.threads))
    scores, overlaps, spans = zip(*chunk_results, strict=True)
    return np.concatenate(scores), np.concatenate(overlaps), concatenate_rows(spans)


def _align_chunk(
    search: Search, payloads: Payloads, min_passage: int, pairs: _CandidatePairs
) -> tuple[F64, F64, Ragged]:
    max_payload_length = max(
        get_max_length(payloads.batch.offsets), get_max_length(payloads.earlier.offsets)
    )
    buffers = AlignmentBuffers.allocate_buffers(min_passage, max_payload_length)
    scratch, rows = allocate_scratch_slots(max_payload_length), pairs.source_rows
    scores, overlaps = np.empty((2, len(rows)))
    spans, offsets, next_pair = np.empty(0, np.int64), np.zeros(len(rows) + 1, np.int64), 0
    while next_pair < len(rows):
        spans = ensure_capacity(spans, 4 * (2 * offsets[next_pair] + len(rows) + len(buffers.runs)))
        next_pair = _align_pairs(
            search, payloads, pairs, next_pair, buffers, scratch,
            scores, overlaps, Ragged(spans[: len(spans) // 4 * 4].reshape(-1, 4), offsets),
        )  # fmt: skip
    return scores, overlaps, Ragged(spans, 4 * offsets)


@kernel
def _align_pairs(
    search: Search, payloads: Payloads, pairs: _CandidatePairs, start: int,
    buffers: AlignmentBuffers, scratch: I32, scores: F64, overlaps: F64, spans: Ragged,
) -> int:  # fmt: skip
    """Align and score `pairs` from `start` until `spans` could overflow; return the next index."""
    (document_indices, source_rows, is_document_match), prepared_row = pairs, -1
    for pair in range(start, len(source_rows)):
        if spans.offsets[pair] + len(buffers.runs) > len(spans.values):
            return pair
        row = search.first_row + document_indices[pair]
        payload, size = get_payload(payloads, row), search.rows[row]["size"]
        source_payload = get_payload(payloads, source_rows[pair])
        source_size = search.rows[source_rows[pair]]["size"]
        if prepared_row != row:
            sets.build_member_table(payload, size, scratch)
            index_seeds(get_token_positions(payload), buffers.seed_index)
            prepared_row = row
        free_spans = spans.values[spans.offsets[pair] :]
        span_count = align_passages(
            get_token_positions(payload), get_token_positions(source_payload), buffers, free_spans
        )
        spans.offsets[pair + 1] = spans.offsets[pair] + span_count
        if span_count or is_document_match[pair]:
            scores[pair] = sets.compute_jaccard(
                payload, size, source_payload, source_size, scratch, 0.0
            )
            overlaps[pair] = sets.compute_overlap(size, source_size, scores[pair])
    return len(source_rows)
