"""Kernel helpers that classify words by capitalization, hyphenation and separators."""

from typing import Any

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.ranking import count_below
from streamdedup.kernels.types import U8
from streamdedup.text.tokens import Tokens

UPPER_CASE, SENTENCE_INITIAL, CAPITALIZED, LOWER_CASE = range(4)

_LINE_FEED, _RETURN, _SPACE, _HYPHEN, _COMMA, _A, _Z, _ZERO, _NINE = b"\n\r -,AZ09"
_MIN_WRAPPED_LINE_BYTES, _MAX_WRAPPED_LINE_BYTES = 40, 100


@inline
def to_signed(value: Any) -> Any:
    """Cast `value` to int64. In Numba, `int()` leaves an unsigned integer unsigned."""
    return np.int64(value)


@inline
def classify_case(words: Tokens, word: int, first_word: int) -> int:
    """Return the case class of `word`. `first_word` is the index of its document's first word."""
    index = np.uint64(word)
    if not _is_capital(words.text, words.starts[index]):
        return LOWER_CASE
    if _A <= words.text[words.stops[index] - np.uint32(1)] <= _Z:
        return UPPER_CASE
    if word == first_word:
        return SENTENCE_INITIAL
    separator = words.text[words.stops[word - 1]]
    return (
        CAPITALIZED
        if separator in (_SPACE, _LINE_FEED, _RETURN, _HYPHEN, _COMMA)
        else SENTENCE_INITIAL
    )


@inline
def _is_capital(text: U8, index: int) -> bool:
    lead_byte = text[index]
    if lead_byte < 0x80:
        return bool(_A <= lead_byte <= _Z)
    is_latin = lead_byte == 0xC3 and text[index + 1] < 0x9F
    is_cyrillic = lead_byte == 0xD0 and text[index + 1] < 0xB0
    return bool(is_latin or is_cyrillic)


@inline
def is_hyphenated(words: Tokens, word: int, stop: int) -> bool:
    """Return whether a hyphen joins `word` to the next word, whose index must be below `stop`."""
    end = words.stops[np.uint64(word)]
    return bool(
        words.text[end] == _HYPHEN and word + 1 < stop and words.starts[word + 1] == end + 1
    )


@inline
def is_after_number(words: Tokens, word: int, first_word: int) -> bool:
    if word == first_word:
        return False
    end = words.stops[np.uint64(word - 1)]
    return bool(_ZERO <= words.text[end - 1] <= _NINE and words.starts[word] <= end + 1)


@inline
def is_phrase_continuation(words: Tokens, word: int, is_spaced: bool) -> bool:
    """Return whether `word` can continue the previous word's phrase: no punctuation intervenes."""
    text, start, stop = words.text, words.stops[np.uint64(word - 1)], words.starts[np.uint64(word)]
    if stop == start or not (is_spaced or (text[start - 1] | text[stop]) < 0x80):
        return bool(stop == start)
    first_byte, last_byte = text[start], text[stop - 1]
    if stop == start + 1:
        return bool(
            first_byte == _SPACE or (_is_line_break(first_byte) and _is_wrapped_line(words, word))
        )
    if stop == start + 2:
        if _is_line_break(last_byte) and (
            first_byte == _SPACE or (first_byte == _RETURN and last_byte == _LINE_FEED)
        ):
            return _is_wrapped_line(words, word)
        return bool(
            (first_byte == 0xC2 and last_byte == 0xA0)
            or (first_byte == _SPACE and last_byte == _SPACE)
        )
    is_space_and_crlf = (
        first_byte == _SPACE and text[start + 1] == _RETURN and last_byte == _LINE_FEED
    )
    return bool(stop == start + 3 and is_space_and_crlf and _is_wrapped_line(words, word))


@inline
def _is_line_break(byte: int) -> bool:
    return byte in (_LINE_FEED, _RETURN)


@inline
def _is_wrapped_line(words: Tokens, word: int) -> bool:
    """Return whether the line break before `word` is a wrap, not the end of a heading or item."""
    text, end, start = words.text, to_signed(words.stops[word - 1]), to_signed(words.starts[word])
    if not _is_capital(text, start):
        return True
    document = count_below(words.offsets, word + 1) - 1
    line_start, min_start = end, max(words.bounds[document], end - _MAX_WRAPPED_LINE_BYTES)
    while line_start > min_start and not _is_line_break(text[line_start - 1]):
        line_start -= 1
    if line_start == min_start or end - line_start < _MIN_WRAPPED_LINE_BYTES:
        return False
    line_end, max_end = start, min(words.bounds[document + 1], start + _MAX_WRAPPED_LINE_BYTES)
    while line_end < max_end and not _is_line_break(text[line_end]):
        line_end += 1
    return bool(line_end < max_end)
