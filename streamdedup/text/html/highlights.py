"""Extracts the text of a page's headings and emphasis from its markup.

The parser's tree has them too, but reading an element from it costs more than parsing it did.
"""

import functools
import html

import numpy as np

from streamdedup.kernels.arrays import find_byte
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.types import I64, U8, U64
from streamdedup.text.html import scanner
from streamdedup.text.html.markup import WORD_JOINER
from streamdedup.text.html.scanner import SLASH, TAG_OPEN
from streamdedup.text.tokens import tokenize

_HEADINGS, _EMPHASIS = b"h1 h2 h3 h4 h5 h6", b"b strong em mark"
_HEADING_NAME_COUNT = len(_HEADINGS.split())
_MAX_TEXT_BYTES = 1000  # a longer element is treated as unclosed
_MAX_TEXT_COUNT = 200
_SPACE = ord(" ")


def extract_highlights(markup: U8, size: int) -> tuple[list[str], list[str]]:
    """Return the distinct heading texts and emphasis texts in `markup[:size]`.

    White space is collapsed.
    """
    output, counters = np.empty((2, size + 1), np.uint8), np.zeros((3, 2), np.int64)
    _copy_texts(markup, size, _hash_element_names(), output, counters[0], counters[1], counters[2])
    headings, emphasis = (
        _split_distinct_texts(str(text.data[:stop], "utf-8"))
        for text, stop in zip(output, counters[1].tolist(), strict=True)
    )
    return headings, emphasis


def _split_distinct_texts(joined_texts: str) -> list[str]:
    texts = html.unescape(joined_texts.replace(WORD_JOINER, "")).split("\0", _MAX_TEXT_COUNT)[:-1]
    return list(filter(None, dict.fromkeys(map(str.strip, texts))))


@functools.cache
def _hash_element_names() -> U64:
    return tokenize([_HEADINGS, _EMPHASIS]).hashes


@kernel
def _copy_texts(
    markup: U8,
    stop: int,
    name_hashes: U64,
    output: U8,
    sizes: I64,
    completed_sizes: I64,
    open_names: I64,
) -> None:
    """Write each element's text and a zero byte to `output`: headings in row 0, emphasis in row 1.

    For each row, `sizes` is the count of bytes written, `completed_sizes` is that count at the last
    end tag, and `open_names` is 1 plus the index in `name_hashes` of the open element, or 0.
    """
    offset = 0
    while offset < stop:
        start = find_byte(markup, offset, stop, TAG_OPEN)
        for group in range(2):
            if (
                open_names[group]
                and sizes[group] - completed_sizes[group] + start - offset > _MAX_TEXT_BYTES
            ):
                sizes[group], open_names[group] = completed_sizes[group], 0
            for index in range(offset, start if open_names[group] else offset):
                byte = output[group, sizes[group]] = max(markup[index], _SPACE)
                sizes[group] += byte > _SPACE or output[group, max(sizes[group] - 1, 0)] > _SPACE
        if start == stop:
            break
        is_end_tag = markup[start + 1] == SLASH
        name_hash, offset = scanner.read_name(markup, start + 1 + is_end_tag, stop)
        offset = find_byte(markup, offset, stop, scanner.TAG_CLOSE) + 1
        for name_index in range(len(name_hashes)):
            group = int(name_index >= _HEADING_NAME_COUNT)
            if name_hashes[name_index] == name_hash and not is_end_tag and not open_names[group]:
                open_names[group] = name_index + 1
            elif (
                name_hashes[name_index] == name_hash
                and is_end_tag
                and open_names[group] == name_index + 1
            ):
                output[group, sizes[group]], open_names[group] = 0, 0
                completed_sizes[group] = sizes[group] = sizes[group] + 1
