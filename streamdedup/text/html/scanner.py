"""Finds the boundaries of HTML tokens, by the rules of a browser's tokenizer.

`page` is UTF-8 followed by padding, and `stop` is the byte offset at which a scan ends.
"""

import numpy as np

from streamdedup.kernels.arrays import find_byte
from streamdedup.kernels.compiler import inline
from streamdedup.kernels.hashing import hash_bytes, make_low_mask
from streamdedup.kernels.intrinsics import (
    load_word,
)
from streamdedup.kernels.types import U8

TAG_OPEN, TAG_CLOSE, SLASH, EXCLAMATION_MARK, QUESTION_MARK = b"<>/!?"

_AMPERSAND, _EQUALS, _DASH, _A, _Z = b"&=-az"
_SPACES, _QUOTES = tuple(b" \t\n\f\r"), tuple(b"\"'")
_LOWERCASE_BITS = np.uint64(0x2020202020202020)
_COMMENT, _SCRIPT = (np.uint64(int.from_bytes(word, "little")) for word in (b"<!--", b"script"))


@inline
def is_lone_character(page: U8, offset: int, stop: int) -> bool:
    """Whether `page[offset:stop]`, stripped, is one 3-byte character or may be its entity."""
    offset = _skip_spaces(page, offset)
    while stop > offset and page[stop - 1] in _SPACES:
        stop -= 1
    if page[offset] == _AMPERSAND:
        return 4 <= stop - offset <= 10
    return bool(stop - offset == 3 and page[offset] >= 0xE0)


@inline
def is_comment_start(page: U8, offset: int) -> bool:
    return bool(load_word(page, offset) & make_low_mask(32) == _COMMENT)


@inline
def find_comment_end(page: U8, start: int, stop: int, is_in_script: bool) -> int:
    """Return the offset after the comment that opens at `start`, or `stop`.

    It ends at `-->` or, unless `is_in_script`, at `--!>`.
    """
    offset = start + 3
    while offset < stop:
        offset = find_byte(page, offset + 1, stop, TAG_CLOSE)
        if offset == stop:
            break
        has_mark = page[offset - 1] == EXCLAMATION_MARK and offset > start + 6
        last = offset - 2 if has_mark and not is_in_script else offset - 1
        if page[last] == _DASH and page[last - 1] == _DASH:
            return offset + 1
    return stop


@inline
def read_name(page: U8, start: int, stop: int) -> tuple[np.uint64, int]:
    """Return the case-insensitive hash of the element name at `start`, and its end offset.

    The end offset equals `start` if there is no name.
    """
    offset = start
    if _A <= page[offset] | 0x20 <= _Z:
        while offset < stop and not _is_name_terminator(page[offset]):
            offset += 1
    return hash_bytes(page, start, offset, _LOWERCASE_BITS), offset


@inline
def _is_name_terminator(byte: int) -> bool:
    return byte <= TAG_CLOSE and (byte in _SPACES or byte in (SLASH, TAG_CLOSE))


@inline
def find_tag_end(page: U8, offset: int, stop: int) -> int:
    """Return the offset after the tag whose name ends at `offset`."""
    offset = find_attribute_start(page, offset, stop)
    while offset < stop and page[offset] != TAG_CLOSE:
        offset = find_attribute_start(page, find_attribute_value(page, offset, stop)[1], stop)
    return min(offset + 1, stop)


@inline
def find_attribute_start(page: U8, offset: int, stop: int) -> int:
    """Return the offset of the tag's next attribute, or else of its ">"."""
    while offset < stop and page[offset] != TAG_CLOSE and _is_name_terminator(page[offset]):
        offset += 1
    return offset


@inline
def find_attribute_value(page: U8, offset: int, stop: int) -> tuple[int, int]:
    """Return the value's start and end, quotes included, for the attribute at `offset`."""
    offset += 1
    while offset < stop and page[offset] != _EQUALS and not _is_name_terminator(page[offset]):
        offset += 1
    offset = _skip_spaces(page, offset)
    if page[offset] != _EQUALS:
        return offset, offset
    start = _skip_spaces(page, offset + 1)
    return start, _find_value_end(page, start, stop)


@inline
def _skip_spaces(page: U8, offset: int) -> int:
    while page[offset] in _SPACES:
        offset += 1
    return offset


@inline
def _find_value_end(page: U8, offset: int, stop: int) -> int:
    if page[offset] in _QUOTES:
        return find_byte(page, offset + 1, stop, page[offset]) + 1
    while offset < stop and page[offset] != TAG_CLOSE and page[offset] not in _SPACES:
        offset += 1
    return offset


@inline
def find_content_end(
    page: U8, offset: int, stop: int, name: np.uint64, root_name: np.uint64
) -> int:
    """Return the offset of the end tag of `name`, an element whose content has no tags.

    After `<!--`, a script may contain a nested script, whose end tag does not end the outer one.
    The end tag of `root_name`, an enclosing `svg` or `math`, also ends the element.
    """
    comment_stop, is_in_nested_script = 0, False
    while offset < stop:
        offset = find_byte(page, offset, stop, TAG_OPEN)
        if offset == stop:
            break
        is_end_tag = page[offset + 1] == SLASH
        start = offset + 1 + is_end_tag
        is_in_nested_script &= offset < comment_stop
        if is_comment_start(page, offset):
            if offset >= comment_stop:
                comment_stop = find_comment_end(page, offset, stop, True)
        elif read_name(page, start, min(start + 9, stop))[0] in (name, root_name):
            if is_end_tag and not is_in_nested_script:
                break
            is_script = (load_word(page, start) | _LOWERCASE_BITS) & make_low_mask(48) == _SCRIPT
            is_in_nested_script = is_script and not is_end_tag
        offset += 1
    return offset
