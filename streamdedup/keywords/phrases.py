"""Selects each document's highest-scoring words and phrases, without redundant ones."""

import math
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import get_max_length
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ZERO
from streamdedup.kernels.types import F64, I32, I64, U8, U64
from streamdedup.keywords.candidate_scores import record_phrase_counts, score_candidate
from streamdedup.keywords.candidates import (
    CandidateBuffers,
    DocumentSpan,
    TaggedWords,
    collect_candidates,
)
from streamdedup.keywords.keyword_spans import KeywordSpans
from streamdedup.keywords.language_groups import GROUP_BY_LANGUAGE
from streamdedup.keywords.lexicon import Terms
from streamdedup.keywords.orthography import to_signed
from streamdedup.keywords.redundancy import SelectionBuffers, try_select_candidate

_MIN_IDF = 0.01  # some formulas give 0 or less, and the other factors must still rank
# A heap key is the bit pattern of a score, which sorts like the score. Its low bits hold the
# complement of the candidate's index, so the earlier candidate wins a tie.
_INDEX_MASK = np.uint64((1 << 30) - 1)


class _TermWeights(NamedTuple):
    offsets: I64  # of each document's term indices
    counts: I32
    idf: F64
    boosts: F64
    language_groups: U8


class _ScratchBuffers(NamedTuple):
    weights: F64  # per term of the current document
    scores: F64  # per candidate of the current document
    heap: U64
    selection: SelectionBuffers


def select_phrases(terms: Terms, idf: F64, boosts: F64, max_keywords: int) -> KeywordSpans:
    """Select up to `max_keywords` per document. `idf` and `boosts` are per term index."""
    max_words = get_max_length(terms.words.offsets)
    buffers = CandidateBuffers.allocate_buffers(max_words)
    selected = KeywordSpans.allocate_buffers(terms.words, max_keywords)
    capacity = len(buffers.candidates)
    selection = SelectionBuffers(
        np.empty(max_keywords, np.int32), np.empty(max_keywords, np.uint64)
    )
    scratch = _ScratchBuffers(
        np.empty(max_words), np.empty(capacity), np.empty(capacity + 1, np.uint64), selection
    )
    language_groups = GROUP_BY_LANGUAGE[terms.languages]
    term_weights = _TermWeights(terms.lists.offsets, terms.counts, idf, boosts, language_groups)
    _select_phrases(
        TaggedWords(terms.words, terms.term_indices, terms.parts_of_speech),
        term_weights,
        buffers,
        scratch,
        selected,
    )
    return selected


@kernel
def _select_phrases(
    text: TaggedWords,
    term_weights: _TermWeights,
    buffers: CandidateBuffers,
    scratch: _ScratchBuffers,
    selected: KeywordSpans,
) -> None:
    words, candidates, heap = text.words, buffers.candidates, scratch.heap
    for document in range(len(term_weights.language_groups)):
        language_group = term_weights.language_groups[document]
        first_term_index = term_weights.offsets[document]
        span = DocumentSpan(
            words.offsets[document],
            words.offsets[document + 1],
            first_term_index,
            term_weights.offsets[document + 1] - first_term_index,
            language_group,
        )
        heap_size = _build_candidate_heap(text, span, term_weights, buffers, scratch)
        output_start, selected_count = selected.offsets[document], 0
        while heap_size and selected_count < len(scratch.selection.indices):
            index, heap_size = to_signed(~heap[0] & _INDEX_MASK), heap_size - 1
            _sift_down(heap, 0, heap[heap_size], heap_size)
            if try_select_candidate(
                text, span, candidates, index, scratch.selection, selected_count
            ):
                candidate, output_index = candidates[index], output_start + selected_count
                selected.scores[output_index] = scratch.scores[index]
                selected.starts[output_index] = words.starts[candidate["display_word"]]
                selected.stops[output_index] = words.stops[
                    candidate["display_word"] + candidate["length"] - 1
                ]
                selected_count += 1
        selected.offsets[document + 1] = output_start + selected_count


@inline
def _build_candidate_heap(
    text: TaggedWords,
    span: DocumentSpan,
    term_weights: _TermWeights,
    buffers: CandidateBuffers,
    scratch: _ScratchBuffers,
) -> int:
    """Score the document's candidates, build a max-heap of them, and return its size."""
    for term in range(span.term_count):
        term_index = np.uint64(span.first_term_index + term)
        weight = math.sqrt(term_weights.counts[term_index]) * max(
            term_weights.idf[term_index], _MIN_IDF
        )
        scratch.weights[term] = weight * term_weights.boosts[term_index]
    candidate_count, heap_size = collect_candidates(text, span, buffers), 0
    record_phrase_counts(text, span, buffers.candidates, candidate_count)
    for index in range(candidate_count):
        candidate = buffers.candidates[index]
        if candidate["count"]:
            score = score_candidate(candidate, text, span, scratch.weights)
            scratch.scores[index] = score
            scratch.heap[heap_size] = (np.float64(score).view(np.uint64) | _INDEX_MASK) - np.uint64(
                index
            )
            heap_size += score > 0
    for parent in range(heap_size // 2 - 1, -1, -1):
        _sift_down(scratch.heap, parent, scratch.heap[parent], heap_size)
    return heap_size


@inline
def _sift_down(heap: U64, node: int, key: np.uint64, heap_size: int) -> None:
    """Insert `key` at `node` of a max-heap, and sift it down."""
    heap[heap_size] = ZERO  # so that a last child has a sibling
    while 2 * node + 1 < heap_size:
        child = 2 * node + 1
        child += heap[np.uint64(child + 1)] > heap[np.uint64(child)]
        if heap[np.uint64(child)] < key:
            break
        heap[np.uint64(node)], node = heap[np.uint64(child)], child
    heap[np.uint64(node)] = key
