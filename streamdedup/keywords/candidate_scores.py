"""Scores a candidate by the TF-IDF of its words, so that phrases need no counters.

The factors were tuned on English and Chinese abstracts and news with human-assigned keyphrases.
"""

import math
from typing import Any

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.types import F64, Array
from streamdedup.keywords.candidates import DocumentSpan, TaggedWords
from streamdedup.keywords.language_groups import (
    LAST_WORD_FACTORS,
    LENGTH_FACTORS,
    NESTED_OCCURRENCE_WEIGHTS,
    RECURRENCE_FACTORS,
    SINGLE_WORD_FACTORS,
    SUBSUMED_WORD_FACTORS,
)
from streamdedup.keywords.lexicon import NO_TERM_INDEX

_POSITION_BONUS, _BONUS_HALVING_WORDS = 2.5, 35.0  # the bonus halves after that many words
_SHORT_TEXT_WORDS = 50.0  # in a text of this length, the score of a single word is halved
_FRAGMENT_FACTOR = 0.5  # for a candidate that occurs once, inside a longer run
_MIN_STANDALONE_RATIO = 6  # a word this many times as frequent alone as in a phrase is not subsumed


@inline
def record_phrase_counts(
    text: TaggedWords, span: DocumentSpan, candidates: Array, candidate_count: int
) -> None:
    """Set each single word's "phrase_count" to the count of its most frequent recurring phrase."""
    for index in range(span.term_count, candidate_count):
        phrase = candidates[index]
        if phrase["count"] > 1:
            for term_index in text.term_indices[
                phrase["first_word"] : phrase["first_word"] + phrase["length"]
            ]:
                if term_index != NO_TERM_INDEX:
                    single_word = candidates[term_index - span.first_term_index]
                    single_word["phrase_count"] = max(single_word["phrase_count"], phrase["count"])


@inline
def score_candidate(candidate: Any, text: TaggedWords, span: DocumentSpan, weights: F64) -> float:
    """Return the candidate's score, or 0 if it cannot be a keyword.

    `weights` has one element per term of the document.
    """
    first_word = candidate["first_word"]
    count = candidate["count"]
    standalone_count = candidate["standalone_count"]
    language_group = span.language_group
    weight, term_count = 0.0, 0
    for word in range(first_word, first_word + candidate["length"]):
        term_index = text.term_indices[np.uint64(word)]
        if term_index != NO_TERM_INDEX:
            weight += weights[np.uint64(term_index - span.first_term_index)]
            term_count += 1
    is_fragment = count == 1 and not standalone_count
    if candidate["length"] == 1:
        word_count = span.stop - span.start
        weight *= SINGLE_WORD_FACTORS[candidate["part_of_speech"], language_group] * (
            word_count / (word_count + _SHORT_TEXT_WORDS)
        )
        weight *= (
            SUBSUMED_WORD_FACTORS[language_group]
            if standalone_count < _MIN_STANDALONE_RATIO * candidate["phrase_count"]
            else 1.0
        )
    elif term_count >= len(LENGTH_FACTORS) or (is_fragment and not candidate["is_complete"]):
        return 0.0
    else:
        weight *= LAST_WORD_FACTORS[candidate["part_of_speech"], language_group] * (
            RECURRENCE_FACTORS[language_group] if count > 1 else 1.0
        )
    weight *= LENGTH_FACTORS[term_count, language_group] * (
        _FRAGMENT_FACTOR if is_fragment else 1.0
    )
    position_factor = 1 + _POSITION_BONUS * _BONUS_HALVING_WORDS / (
        _BONUS_HALVING_WORDS + first_word - span.start
    )
    return float(
        weight
        * position_factor
        * math.sqrt(
            standalone_count
            + NESTED_OCCURRENCE_WEIGHTS[language_group] * (count - standalone_count)
        )
    )
