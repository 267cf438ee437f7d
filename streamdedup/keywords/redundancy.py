"""Kernel helpers that reject a candidate that is redundant with an already selected keyword."""

from typing import Any, NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.hashing import ONE, ZERO
from streamdedup.kernels.types import I32, U64, Array
from streamdedup.keywords.candidates import DocumentSpan, TaggedWords
from streamdedup.keywords.language_groups import UNSPACED
from streamdedup.keywords.lexicon import NO_TERM_INDEX


class SelectionBuffers(NamedTuple):
    """Scratch buffers for the keywords selected so far in one document."""

    indices: I32  # into the document's candidates
    masks: U64  # one bit per term, modulo 64: a fast test that rules out most pairs


@inline
def try_select_candidate(
    text: TaggedWords,
    span: DocumentSpan,
    candidates: Array,
    index: int,
    selection: SelectionBuffers,
    selected_count: int,
) -> bool:
    """Append `candidates[index]` to `selection` and return True, or return False if redundant.

    It is compared with the first `selected_count` elements of `selection`.
    """
    candidate, mask = candidates[index], ZERO
    for term_index in text.term_indices[
        candidate["first_word"] : candidate["first_word"] + candidate["length"]
    ]:
        mask |= ZERO if term_index == NO_TERM_INDEX else ONE << np.uint64(term_index & 63)
    shared_mask = ZERO
    for rank in range(selected_count):
        shared_mask |= mask & selection.masks[rank]
    for rank in range(selected_count if shared_mask or span.language_group == UNSPACED else 0):
        other = candidates[selection.indices[rank]]
        if mask & selection.masks[rank] and _has_redundant_terms(
            text.term_indices, candidate, other
        ):
            return False
        if span.language_group == UNSPACED and (
            _contains_substring(text, candidate, other)
            or _contains_substring(text, other, candidate)
        ):
            return False
    selection.indices[selected_count], selection.masks[selected_count] = index, mask
    return True


@inline
def _has_redundant_terms(term_indices: I32, candidate: Any, other: Any) -> bool:
    """Return whether two candidates overlap in the text or share too many terms.

    Too many means two or more, or all the terms of either candidate.
    """
    if (
        -np.int64(candidate["length"])
        < candidate["first_word"] - other["first_word"]
        < other["length"]
    ):
        return True
    shared_count, term_count = _count_shared_terms(term_indices, candidate, other)
    other_shared_count, other_term_count = _count_shared_terms(term_indices, other, candidate)
    return (
        min(shared_count, other_shared_count) > 1
        or shared_count == term_count
        or other_shared_count == other_term_count
    )


@inline
def _count_shared_terms(term_indices: I32, candidate: Any, other: Any) -> tuple[int, int]:
    """Return how many terms of `candidate` are in `other`, and how many terms `candidate` has."""
    shared_count = term_count = 0
    for term_index in term_indices[
        candidate["first_word"] : candidate["first_word"] + candidate["length"]
    ]:
        if term_index != NO_TERM_INDEX:
            is_shared = False
            for other_term_index in term_indices[
                other["first_word"] : other["first_word"] + other["length"]
            ]:
                is_shared |= other_term_index == term_index
            shared_count, term_count = shared_count + is_shared, term_count + 1
    return shared_count, term_count


@inline
def _contains_substring(text: TaggedWords, outer: Any, inner: Any) -> bool:
    """Return whether the text of `outer` contains that of `inner`, as 北京市 contains 北京."""
    words = text.words
    start = np.int64(words.starts[inner["display_word"]])
    if words.text[start] < 0x80:  # "PC" is not redundant with "NPC"
        return False
    size = words.stops[inner["display_word"] + inner["length"] - 1] - start
    last_offset = words.stops[outer["display_word"] + outer["length"] - 1] - size
    for offset in range(np.int64(words.starts[outer["display_word"]]), last_offset + 1):
        matched = 0
        while matched < size and words.text[offset + matched] == words.text[start + matched]:
            matched += 1
        if matched == size:
            return True
    return False
