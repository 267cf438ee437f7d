"""Generates a document's keyword candidates.

A run is a sequence of words delimited by stop words, verbs and punctuation. Each short run is a
candidate, and so is each word and each pair of adjacent words in any run. Hyphenated words are
never split.
"""

from typing import Any, NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, ZERO
from streamdedup.kernels.tables import ABSENT, allocate_scratch_slots, clear_slots, find_slot
from streamdedup.kernels.types import I32, U8, U64, Array
from streamdedup.keywords.language_groups import UNSPACED
from streamdedup.keywords.lexicon import NO_TERM_INDEX
from streamdedup.keywords.orthography import (
    CAPITALIZED,
    classify_case,
    is_after_number,
    is_hyphenated,
    is_phrase_continuation,
    to_signed,
)
from streamdedup.keywords.part_of_speech import (
    ADJECTIVE,
    FILLER,
    GENERIC_NOUN,
    NOUN,
    PARTICIPLE,
    PROPER_NOUN,
    STOP,
    VERB,
)
from streamdedup.text.tokens import Tokens

_MAX_PHRASE_WORDS = 4  # a longer run is not a candidate as a whole

_CANDIDATE = np.dtype([
    ("first_word", "i4"),  # the index of the word where it first occurs
    ("display_word", "i4"),  # the index of the word where its best surface form starts
    ("count", "i4"),
    ("standalone_count", "i4"),  # how often it is a whole run
    ("phrase_count", "i4"),  # for a single word, the count of its most frequent phrase
    ("length", "u1"),
    ("part_of_speech", "u1"),  # of its last word
    ("form_rank", "u1"),  # of the form at `display_word`; higher is better
    ("is_complete", "?"),  # whether it has ended a run, or been two consecutive proper nouns
])  # fmt: skip


class TaggedWords(NamedTuple):
    """A batch's words, with the term index and part of speech of each, as in `Terms`."""

    words: Tokens
    term_indices: I32
    parts_of_speech: U8


class DocumentSpan(NamedTuple):
    """One document's range of words and range of term indices in a batch."""

    start: int  # the index of its first word
    stop: int
    first_term_index: int
    term_count: int
    language_group: int


class CandidateBuffers(NamedTuple):
    """Scratch buffers for one document's candidates.

    Single words come first in `candidates`, in term index order. `slots` and `keys` are a hash
    table of the phrases.
    """

    candidates: Array
    slots: I32
    keys: U64

    @classmethod
    def allocate_buffers(cls, word_count: int) -> "CandidateBuffers":
        capacity = 2 * word_count
        return cls(
            np.empty(capacity, _CANDIDATE),
            allocate_scratch_slots(word_count),
            np.empty(capacity, np.uint64),
        )


@inline
def collect_candidates(text: TaggedWords, span: DocumentSpan, buffers: CandidateBuffers) -> int:
    """Fill `buffers.candidates` with the document's candidates, and return their number.

    An element whose "count" is 0 is unused.
    """
    candidates, word = buffers.candidates, span.start
    table, count = clear_slots(buffers.slots, span.stop - span.start), span.term_count
    for index in range(count):
        _initialize_candidate(candidates[index], span.stop, 1)
    while word < span.stop:
        if text.parts_of_speech[np.uint64(word)] <= FILLER and not is_hyphenated(
            text.words, word, span.stop
        ):
            word += 1
            continue
        start = word
        previous = word
        previous_part_of_speech = STOP
        whole_run = ABSENT
        last_pair = ABSENT
        while True:  # over the words of one run
            end, part_of_speech, form_rank = _read_compound(text, span, word)
            if part_of_speech <= VERB or (part_of_speech == PARTICIPLE and word > start):
                break
            whole_run, count = _record_occurrence(
                text, span, word, end, part_of_speech, form_rank, buffers, table, count
            )
            if word > start:
                last_pair, count = _record_occurrence(
                    text, span, previous, end, part_of_speech, form_rank, buffers, table, count
                )
                whole_run = last_pair if previous == start else ABSENT
                candidates[last_pair]["is_complete"] |= (
                    part_of_speech == PROPER_NOUN and previous_part_of_speech == PROPER_NOUN
                )
            previous, previous_part_of_speech, word = word, part_of_speech, end
            if word == span.stop or not is_phrase_continuation(
                text.words, word, span.language_group != UNSPACED
            ):
                break
        if last_pair != ABSENT:
            pair = candidates[last_pair]
            pair["is_complete"] = True
            if whole_run == ABSENT and word - start <= _MAX_PHRASE_WORDS:
                whole_run, count = _record_occurrence(
                    text,
                    span,
                    start,
                    word,
                    pair["part_of_speech"],
                    pair["form_rank"],
                    buffers,
                    table,
                    count,
                )
        # A single word after a number is more often a unit than a topic.
        if whole_run != ABSENT and (
            last_pair != ABSENT or not is_after_number(text.words, start, span.start)
        ):
            candidates[whole_run]["standalone_count"] += 1
        word = end
    return count


@inline
def _read_compound(text: TaggedWords, span: DocumentSpan, word: int) -> tuple[int, int, int]:
    """Read the word at index `word`, together with any words hyphenated to it.

    Returns the index after its last word, its part of speech and the rank of its surface form.
    """
    last, part_of_speech = word, to_signed(text.parts_of_speech[np.uint64(word)])
    max_part_of_speech = part_of_speech
    while is_hyphenated(text.words, last, span.stop):
        last += 1
        part_of_speech = to_signed(text.parts_of_speech[last])
        max_part_of_speech = max(max_part_of_speech, part_of_speech)
    if max_part_of_speech <= FILLER or last - word >= _MAX_PHRASE_WORDS:
        return last + 1, STOP, 0
    if last > word and part_of_speech < ADJECTIVE:
        # "COVID-19" and "start-up" are nouns, and "rule-based" is an adjective.
        part_of_speech = NOUN if part_of_speech == STOP else ADJECTIVE
    case = classify_case(text.words, last, span.start)
    if case == CAPITALIZED and part_of_speech != GENERIC_NOUN:
        part_of_speech = PROPER_NOUN
    return last + 1, part_of_speech, 4 * min(part_of_speech, NOUN) + min(case, CAPITALIZED)


@inline
def _record_occurrence(
    text: TaggedWords,
    span: DocumentSpan,
    start: int,
    stop: int,
    part_of_speech: int,
    form_rank: int,
    buffers: CandidateBuffers,
    table: I32,
    count: int,
) -> tuple[int, int]:
    """Count one occurrence of the words from `start` to `stop` as a candidate.

    Returns the candidate's index and the new number of candidates.
    """
    if stop == start + 1:
        index = text.term_indices[np.uint64(start)] - span.first_term_index
    else:
        key = ZERO
        for word in range(start, stop):
            term_index = text.term_indices[np.uint64(word)]
            term = np.uint64(term_index - span.first_term_index + 1)
            key = (
                key + (text.words.hashes[word] if term_index == NO_TERM_INDEX else term)
            ) * GOLDEN_RATIO
            key ^= key >> HALF_WORD_BITS
        slot = find_slot(table, buffers.keys, key)
        if table[slot] == ABSENT:
            table[slot], buffers.keys[count] = count, key
            _initialize_candidate(buffers.candidates[np.uint64(count)], start, stop - start)
            count += 1
        index = table[slot]
    candidate = buffers.candidates[np.uint64(index)]
    candidate["count"], candidate["first_word"] = (
        candidate["count"] + 1,
        min(candidate["first_word"], start),
    )
    is_better = form_rank > candidate["form_rank"]  # unpredictable, so the updates are branchless
    candidate["display_word"] += is_better * (start - candidate["display_word"])
    candidate["part_of_speech"] += is_better * (part_of_speech - candidate["part_of_speech"])
    candidate["form_rank"] = max(candidate["form_rank"], form_rank)
    return index, count


@inline
def _initialize_candidate(candidate: Any, first_word: int, length: int) -> None:
    candidate["first_word"] = first_word
    candidate["display_word"] = 0
    candidate["count"] = 0
    candidate["standalone_count"] = 0
    candidate["phrase_count"] = 0
    candidate["length"] = length
    candidate["part_of_speech"] = 0
    candidate["form_rank"] = 0
    candidate["is_complete"] = False
