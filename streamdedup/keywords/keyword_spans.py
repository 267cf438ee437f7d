"""Selects the highest-weighted single words, and converts text spans to `Keyword` objects."""

from typing import NamedTuple

import numpy as np

from streamdedup.core.results import Keyword
from streamdedup.kernels.arrays import split_at_offsets
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.ranking import insert_ranked
from streamdedup.kernels.types import F64, I32, I64, U8
from streamdedup.keywords.lexicon import NO_TERM_INDEX, Terms
from streamdedup.text.tokens import Tokens

_LINE_FEED, _SPACE = b"\n "


class KeywordSpans(NamedTuple):
    """The selected keywords. Document `d` has those from `offsets[d]` to `offsets[d + 1]`.

    Each document's keywords are in descending order of score.
    """

    starts: I64  # byte offsets in the text
    stops: I64
    scores: F64
    offsets: I64

    @classmethod
    def allocate_buffers(cls, words: Tokens, max_keywords: int) -> "KeywordSpans":
        capacity = min(2 * len(words.hashes), max_keywords * (len(words.offsets) - 1))
        starts, stops = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
        return cls(starts, stops, np.empty(capacity), np.zeros(len(words.offsets), np.int64))


def select_words(terms: Terms, weights: F64, max_keywords: int) -> KeywordSpans:
    """Select each document's `max_keywords` highest-weighted terms, at their first occurrence.

    `weights` has one element per term index. The earlier term wins a tie.
    """
    selected = KeywordSpans.allocate_buffers(terms.words, max_keywords)
    first_words, ranking = np.empty(len(weights), np.int32), np.empty(max_keywords + 1, np.int32)
    _select_words(
        terms.words,
        terms.term_indices,
        terms.lists.offsets,
        weights,
        first_words,
        ranking,
        selected,
    )
    return selected


def build_keywords(text: U8, selected: KeywordSpans, digits: int) -> list[list[Keyword]]:
    keyword_count = selected.offsets[-1]
    lines = np.empty(
        (selected.stops[:keyword_count] - selected.starts[:keyword_count] + 1).sum(), np.uint8
    )
    byte_count = _write_lines(text, selected, lines)
    phrases = str(lines[:byte_count].data, "utf-8").replace("\xa0", " ").split("\n")
    keywords = list(map(Keyword, phrases, selected.scores[:keyword_count].round(digits).tolist()))
    return split_at_offsets(keywords, selected.offsets)


@kernel
def _select_words(
    words: Tokens,
    term_indices: I32,
    offsets: I64,
    weights: F64,
    first_words: I32,
    ranking: I32,
    selected: KeywordSpans,
) -> None:
    for word in range(len(words.hashes) - 1, -1, -1):
        if term_indices[word] != NO_TERM_INDEX:
            first_words[term_indices[word]] = word
    keyword_count = 0
    for document in range(len(offsets) - 1):
        ranked_count = 0
        for term_index in range(offsets[document], offsets[document + 1]):
            ranked_count = insert_ranked(term_index, weights, first_words, ranking, ranked_count)
        for term_index in ranking[:ranked_count]:
            selected.starts[keyword_count] = words.starts[first_words[term_index]]
            selected.stops[keyword_count], selected.scores[keyword_count] = (
                words.stops[first_words[term_index]],
                weights[term_index],
            )
            keyword_count += 1
        selected.offsets[document + 1] = keyword_count


@kernel
def _write_lines(text: U8, selected: KeywordSpans, lines: U8) -> int:
    """Write one keyword per line, with whitespace collapsed, and return the number of bytes."""
    byte_count = np.uint64(0)
    for keyword in range(selected.offsets[-1]):
        phrase, previous = text[selected.starts[keyword] : selected.stops[keyword]], 0
        for index in range(len(phrase)):
            byte = max(phrase[index], _SPACE)
            lines[byte_count] = byte
            byte_count += np.uint64((byte != _SPACE) | (previous != _SPACE))
            previous = byte
        lines[byte_count] = _LINE_FEED
        byte_count += np.uint64(1)
    return int(byte_count)
