"""Extracts and compares the sequence of numbers in a document, for `protect-numbers`.

A number is a run of digits in any script, with its sign and the points and commas inside it. So 3.5
differs from 5.3, 35 and -3.5, and "A4" has the number 4.

A document's number list is either empty, or `_ORDERED_MARKER` followed by one 32-bit word per
number, in text order. Format versions 1 and 2 store the distinct unsigned numbers in ascending
order instead.
"""

import functools
import unicodedata

import numpy as np

from streamdedup.core.documents import FIELD_END, MEMBER_END
from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, ZERO, mix_bits
from streamdedup.kernels.intrinsics import find_lowest_bit, mask_bytes_in_range
from streamdedup.kernels.ranking import count_below
from streamdedup.kernels.types import I64, U8, U32, Flags
from streamdedup.text.characters import MINUS_SIGNS, decode_code_point

_DIGIT_CODE_POINT_LIMIT = 0x20000
_FIRST_UNSPACED_SCRIPT = 0x0E00  # Thai; in such scripts a sign can touch the word before it
# Character classes. Classes 1 to 10 are the digits 0 to 9, and class 0 is any other character.
_POINT, _COMMA, _MINUS, _CONNECTOR, _CURRENCY, _SPACE, _OPERAND_END = range(11, 18)
_MEMBER_END, _FIELD_END = MEMBER_END[0], ord(FIELD_END)

_ORDERED_MARKER = 0xFFFFFFFF  # the maximum word, so no ascending list can continue after it
# A word is a hash of the digits. `_CONNECTED` sets one bit; `_NEGATIVE` and `_FRACTION` each flip
# one.
_CONNECTED, _NEGATIVE, _FRACTION, _FLAG_BITS = 1, 2, 4, 7
_MAX_GROUP_SIZE = 4  # connected numbers, such as a score or a date, that must stay adjacent


def extract_numbers(texts: Ragged, has_title: Flags) -> tuple[Ragged, I64]:
    """Return the number list of each UTF-8 text, and how many of the numbers are in its title."""
    text_count = len(texts.offsets) - 1
    numbers = Ragged.allocate(len(texts.values) // 2 + 2 * text_count, np.uint32, text_count)
    title_counts = np.zeros(text_count, np.int64)
    _find_numbers(texts, has_title, _build_class_table(), numbers, title_counts)
    return numbers, title_counts


@inline
def has_all_numbers(numbers: U32, other: U32, title_count: int) -> bool:
    """Return whether `other` contains all of `numbers`, as many times and in the same order.

    The first `title_count` numbers are sought separately, because a title restates its text.
    """
    if len(other) < 2 or other[0] != _ORDERED_MARKER:
        return _has_all_unsigned(numbers, other)
    index, other_index = 1, 1
    while index < len(numbers):
        size = 1
        while index + size < len(numbers) and numbers[index + size] & _CONNECTED:
            size += 1
        matched_count = 0
        while matched_count < size:
            if other_index + size > len(other):
                return False
            if (
                numbers[index + matched_count] | _CONNECTED
                == other[other_index + matched_count] | _CONNECTED
            ):
                matched_count += 1
            else:
                matched_count, other_index = 0, other_index + 1
        index += size
        other_index = 1 if index == title_count + 1 else other_index + size
    return True


@inline
def _has_all_unsigned(numbers: U32, ascending: U32) -> bool:
    for number in numbers[1:]:
        index = count_below(ascending, int(np.int64(number)) & ~_FLAG_BITS)
        if index == len(ascending) or ascending[index] | _FLAG_BITS != number | _FLAG_BITS:
            return False
    return True


@functools.cache
def _build_class_table() -> U8:
    classes = np.zeros(_DIGIT_CODE_POINT_LIMIT + 1, np.uint8)
    characters = np.arange(_DIGIT_CODE_POINT_LIMIT, dtype=np.uint32).view("U1")
    classes[np.flatnonzero(np.strings.isalpha(characters[:_FIRST_UNSPACED_SCRIPT]))] = _OPERAND_END
    for digit in characters[np.strings.isdigit(characters)].tolist():
        classes[ord(digit)] = unicodedata.digit(digit) + 1
    currencies = "$£¥￥" + "".join(map(chr, range(0x20A0, 0x20C1)))
    for members, character_class in (
        (".．٫", _POINT), (",٬", _COMMA), (f"-－{MINUS_SIGNS}", _MINUS), (":：/—", _CONNECTOR),
        (currencies, _CURRENCY), (" \u00a0", _SPACE), (")]}%", _OPERAND_END),
    ):  # fmt: skip
        classes[list(map(ord, members))] = character_class
    return classes


@kernel
def _find_numbers(
    texts: Ragged, has_title: Flags, classes: U8, numbers: Ragged, title_counts: I64
) -> None:
    text, count = texts.values, 0
    for document in range(len(texts.offsets) - 1):
        start, stop = texts.offsets[document], texts.offsets[document + 1]
        index, previous_stop, group_size, title_stop = start, -1, 0, start
        while has_title[document] and title_stop < stop and text[title_stop] != _FIELD_END:
            title_stop += 1
        while index < stop:
            mask = mask_bytes_in_range(text, index, 0x30, 0x39) | mask_bytes_in_range(
                text, index, 0xC0, 0xF7
            )
            index += find_lowest_bit(mask)
            if not mask or index >= stop:
                continue
            number_start = index
            value, index = _read_number(text, index, stop, classes)
            if not value:
                continue
            if previous_stop < 0:
                numbers.values[count], count = _ORDERED_MARKER, count + 1
            flags = _read_prefix(text, start, number_start, previous_stop, classes)
            is_connected = flags == _CONNECTED and group_size < _MAX_GROUP_SIZE
            word = np.int64(mix_bits(value) >> HALF_WORD_BITS) ^ flags
            numbers.values[count] = word & ~_CONNECTED | is_connected
            count, previous_stop, group_size = count + 1, index, group_size * is_connected + 1
            title_counts[document] += number_start < title_stop
        numbers.offsets[document + 1] = count


@inline
def _read_number(text: U8, index: int, stop: int, classes: U8) -> tuple[np.uint64, int]:
    """Return the hash and the stop index of the number at `index`.

    If no number starts there, return 0 and the index of the next character.
    """
    value, separator, number_stop = ZERO, 0, index
    while index < stop and text[index] != _MEMBER_END:
        code_point, index = decode_code_point(text, index)
        character_class = classes[min(code_point, _DIGIT_CODE_POINT_LIMIT)]
        if 0 < character_class < _POINT:
            value = (value + np.uint64(separator << 4 | character_class)) * GOLDEN_RATIO
            separator, number_stop = 0, index
        elif _POINT <= character_class <= _COMMA and value and not separator:
            separator = character_class
        else:
            break
    return value, number_stop if value else index


@inline
def _read_prefix(text: U8, start: int, number_start: int, previous_stop: int, classes: U8) -> int:
    """Return the flags of the number at `number_start`, from the characters that precede it."""
    flags = 0
    previous_class, index = _read_previous_class(text, start, number_start, classes)
    if previous_class == _POINT:
        previous_class, index = _read_previous_class(text, start, index, classes)
        if not _can_precede_sign(previous_class):
            return 0
        flags = _FRACTION
    if previous_class == _CURRENCY:
        previous_class, index = _read_previous_class(text, start, index, classes)
    if previous_class == _MINUS:
        class_before_sign = _read_previous_class(text, start, index, classes)[0]
        if class_before_sign != _MINUS and _can_precede_sign(class_before_sign):
            return flags | _NEGATIVE
    is_spaced = previous_class == _SPACE
    if is_spaced:
        previous_class, index = _read_previous_class(text, start, index, classes)
    is_connected = (
        _MINUS <= previous_class <= _CONNECTOR and index - is_spaced == previous_stop >= 0
    )
    return _CONNECTED if is_connected and not flags else flags


@inline
def _read_previous_class(text: U8, start: int, index: int, classes: U8) -> tuple[int, int]:
    """Return the class of the character before `index`, and that character's start index."""
    if index == start or text[index - 1] == _MEMBER_END:
        return 0, index
    index -= 1
    while text[index] & 0xC0 == 0x80:
        index -= 1
    return int(
        np.int64(classes[min(decode_code_point(text, index)[0], _DIGIT_CODE_POINT_LIMIT)])
    ), index


@inline
def _can_precede_sign(character_class: int) -> bool:
    return not (0 < character_class <= _POINT or character_class == _OPERAND_END)
