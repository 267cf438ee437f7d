"""Blanks out links and copyright notices, whose digits are not figures of the text."""

import re
from collections.abc import Iterator

import numpy as np

from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ONE, make_low_mask
from streamdedup.kernels.intrinsics import BLOCK_BYTES, find_lowest_bit, mask_bytes_in_range
from streamdedup.kernels.types import I64, U8, U32

_SPACE, _POINT, _SLASH, _COLON, _HYPHEN = b" ./:-"
_LINK_ENDS = tuple(b"\"'<>)]|")
_MAX_HOST_BYTES = 253
_MAX_NOTICE_BYTES = 200
_YEAR_DISTANCE_BYTES = 60  # how far a notice's year can be from its mark

_YEAR = r"(?<!\d)(?:19|20)\d\d(?![.,]?\d)(?: ?(?:-|–) ?\d{2,4}(?!\d))?"
# The bare word is also a subject of news, so it needs a sign, a year or a short owner and a year.
_MARK = re.compile(
    rf"©|(?<!\w)(?:copyright|\(c\))(?=(?:[ :,]|©|\(c\))*(?:©|{_YEAR}))"
    rf"|(?<!\w)(?:copyright|\(c\))(?= (?:(?-i:[A-Z(&])[\w.,&')]* ){{1,5}}{_YEAR} ?(?:[.\r\n]|\Z))"
    .encode(),
    re.IGNORECASE,
)  # fmt: skip
# A year that starts a sentence, as in "2027 Courier Ltd. All rights reserved".
_LEADING_YEAR = re.compile(
    rf"(?:\A|[.\n]) ?({_YEAR})[^\d\n]{{0,60}}(?:©|(?i:all rights reserved))".encode()
)
_YEARS = re.compile(_YEAR.encode())
_REST_OF_LINE = re.compile(rb"[^\n\f]{0,%d}(?=[\n\f]|\Z)" % _MAX_NOTICE_BYTES)
_REST_OF_SENTENCE = re.compile(rb"(?:[^.\n\f]|\.(?=\S)){0,100}(?=[.\n\f]|\Z)")


def blank_links_and_notices(texts: Ragged) -> None:
    """Overwrite the links and copyright notices of the UTF-8 `texts` with spaces, in place."""
    hint_indices = np.empty(len(texts.values) // 2, np.int64)
    hint_indices = hint_indices[: _blank_links(texts, hint_indices)]
    documents = texts.offsets.searchsorted(hint_indices, "right") - 1
    document_starts, document_stops = texts.offsets[documents], texts.offsets[documents + 1]
    view, spans = texts.values.data, list[tuple[int, int]]()
    hints = np.column_stack([hint_indices, document_starts, document_stops]).tolist()
    for hint, start, stop in hints:
        if not spans or hint >= spans[-1][1]:
            found = _find_notice(view[start:stop], hint - start)
            spans += [(start + low, start + high) for low, high in found]
    if spans:
        blank_spans(texts.values, *np.array(spans, np.uint32).T.copy())


@kernel
def blank_spans(text: U8, starts: U32, stops: U32) -> None:
    for span in range(len(starts)):
        for index in range(starts[span], stops[span]):
            text[index] = _SPACE


def _find_notice(text: memoryview, hint: int) -> Iterator[tuple[int, int]]:
    """Yield the spans to blank, in order, if a notice has its mark or its ending at `hint`."""
    is_word = text[hint] in b"pP"  # the hint is two bytes into "copyright"
    lookback_start, lookback_stop = (
        max(hint - 2 * _YEAR_DISTANCE_BYTES, 0),
        hint + len("hts reserved"),
    )
    if not is_word and (year := _LEADING_YEAR.search(text, lookback_start, lookback_stop)):
        yield year.span(1)
    if mark := _MARK.match(text, max(hint - 2 * is_word, 0)):
        before = bytes(text[max(mark.start() - 8, 0) : mark.start()]).rstrip(b" \t([*_>-")
        rest = None
        if before.endswith(b"\n"):
            rest = _REST_OF_LINE.match(text, mark.start())
        if not rest and before.endswith((b"\n", b".", b"!", b"?", b"|")):
            rest = _REST_OF_SENTENCE.match(text, mark.start())
        # Within a sentence, what follows may be the story again, so only a year is blanked.
        if rest := rest or _YEARS.search(text, mark.start(), mark.end() + _YEAR_DISTANCE_BYTES):
            yield rest.span()


@kernel
def _blank_links(texts: Ragged, hint_indices: I64) -> int:
    """Blank the links, list the indices that may be part of a notice, and return their count."""
    text, count = texts.values, 0
    for document in range(len(texts.offsets) - 1):
        start, stop = texts.offsets[document], texts.offsets[document + 1]
        for block in range(start, stop, BLOCK_BYTES - 4):
            in_block = make_low_mask(min(BLOCK_BYTES - 4, stop - block))
            links, hints = (
                _mask_link_hints(text, block) & in_block,
                _mask_notice_hints(text, block) & in_block,
            )
            while links:
                _blank_link(text, start, stop, block + find_lowest_bit(links))
                links &= links - ONE
            while hints:
                hint_indices[count], count = block + find_lowest_bit(hints), count + 1
                hints &= hints - ONE
    return count


@inline
def _mask_byte(text: U8, index: int, value: int, offset: int) -> np.uint64:
    """Mask the bytes of a block that `value` follows at `offset`."""
    mask: np.uint64 = mask_bytes_in_range(text, index, value, value) >> np.uint64(offset)
    return mask


@inline
def _mask_letter(text: U8, index: int, lower_case: int, offset: int) -> np.uint64:
    upper_case = lower_case - 0x20
    return _mask_byte(text, index, lower_case, offset) | _mask_byte(text, index, upper_case, offset)


@inline
def _mask_link_hints(text: U8, index: int) -> np.uint64:
    """Mask each slash, and the start of each "www."."""
    w = _mask_letter(text, index, ord("w"), 0)
    www = w & w >> ONE & w >> np.uint64(2) & _mask_byte(text, index, _POINT, 3)
    return www | _mask_byte(text, index, _SLASH, 0)


@inline
def _mask_notice_hints(text: U8, index: int) -> np.uint64:
    """Mask each "©" and "(c)", the "pyr" of "copyright", and the "hts r" of "rights reserved"."""
    letter_r = _mask_letter(text, index, ord("r"), 0)
    py = _mask_letter(text, index, ord("p"), 0) & _mask_letter(text, index, ord("y"), 1)
    hts = _mask_letter(text, index, ord("h"), 0) & _mask_letter(text, index, ord("s"), 2)
    hts &= _mask_letter(text, index, ord("t"), 1) & _mask_byte(text, index, _SPACE, 3)
    brackets = _mask_byte(text, index, ord("("), 0) & _mask_byte(text, index, ord(")"), 2)
    brackets &= _mask_letter(text, index, ord("c"), 1)
    signs = _mask_byte(text, index, 0xC2, 0) & _mask_byte(text, index, 0xA9, 1)
    return py & letter_r >> np.uint64(2) | hts & letter_r >> np.uint64(4) | brackets | signs


@inline
def _blank_link(text: U8, start: int, stop: int, index: int) -> None:
    """Blank the link, if there is one, that has a slash or starts with "www." at `index`."""
    if text[index] == _SPACE:  # part of the last link
        return
    if text[index] == _SLASH:
        has_scheme = (
            start < index < stop - 1 and text[index - 1] == _COLON and text[index + 1] == _SLASH
        )
        if not has_scheme:
            index = _find_host_start(text, start, index)
        if index < 0:
            return
    while index < stop and _SPACE < text[index] < 0x7F and np.int64(text[index]) not in _LINK_ENDS:
        text[index], index = _SPACE, index + 1


@inline
def _find_host_start(text: U8, start: int, stop: int) -> int:
    """Return where a host name such as `news24.example` that ends at `stop` starts, or -1."""
    index, limit = stop, max(start, stop - _MAX_HOST_BYTES)
    while index > limit and _is_ascii_letter(text[index - 1]):
        index -= 1
    if stop - index < 2 or index - 2 < limit or text[index - 1] != _POINT:
        return -1
    while index > limit and (
        _is_ascii_letter(text[index - 1])
        or (_HYPHEN <= text[index - 1] <= 0x39 and text[index - 1] != _SLASH)
    ):
        index -= 1
    return index


@inline
def _is_ascii_letter(byte: int) -> bool:
    return 0x61 <= byte | 0x20 <= 0x7A
