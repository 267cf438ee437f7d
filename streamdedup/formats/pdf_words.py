"""Rejoins the words that a PDF's layout splits: at accents, and at line ends."""

import re
import unicodedata
from itertools import pairwise
from typing import Any

from pypdfium2 import raw

_LINE_END_HYPHEN = "\ufffe"  # PDFium's placeholder for a hyphen and the line break after it
_COMBINING_MARKS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING_MARKS))}]")
_DOTTED_LETTERS = {"ı": "i", "ȷ": "j"}  # TeX puts an accent on the dotless form
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_MAX_UNMAPPED_SHARE = 0.25
_WORD = re.compile(rf"\w+(?:[-{_LINE_END_HYPHEN}]\w+)*")
_HYPHENATED_PREFIXES = {"cross", "half", "self", "well"}
_MAX_WORD_LENGTH = 80
_MIN_WORD_LENGTH = 3  # a shorter word, such as "be" or "in", is as likely to be a syllable


def read_page_text(text_page: Any) -> str:
    """The page's text, with each accent that is drawn on a letter joined to it."""
    text: str = text_page.get_text_range()
    characters: list[str] = []
    previous_index = utf16_index = 0
    for accent in _ACCENT.finditer(text):
        index = accent.start()
        utf16_index += len(text[previous_index:index].encode("utf-16-le")) // 2
        previous_index = index
        if offset := _find_base_letter(text_page, text, index, utf16_index):
            characters = characters or list(text)
            letter = _DOTTED_LETTERS.get(characters[index + offset], characters[index + offset])
            for position in range(index, index + offset, 1 if offset > 0 else -1):
                characters[position] = ""
            mark = _COMBINING_MARKS[accent[0]]
            characters[index + offset] = unicodedata.normalize("NFC", letter + mark)
    return ("".join(characters) or text).replace("\r\n", "\n")


def is_garbled(text: str) -> bool:
    """Whether much of `text` is glyph codes, from a font that has no Unicode mapping."""
    return len(_UNMAPPED.findall(text)) > _MAX_UNMAPPED_SHARE * len(text)


def resolve_hyphens(text: str) -> str:
    """Keep each hyphen at a line's end that belongs to its word, and remove the others."""
    if _LINE_END_HYPHEN not in text:
        return text
    chunks = set(text.lower().split())
    vocabulary = set(_WORD.findall(" ".join(chunks)))
    parts = text.split(_LINE_END_HYPHEN)
    pieces = parts[:1]
    for before, after in pairwise(parts):
        left, right = _WORD.match(before[:-_MAX_WORD_LENGTH:-1]), _WORD.match(after)
        is_real = not left or not right or _is_real_hyphen(left[0][::-1], right[0], vocabulary)
        pieces += ["-" * is_real, after]
    return "".join(pieces)


def _is_real_hyphen(left: str, right: str, vocabulary: set[str]) -> bool:
    """`vocabulary` has the document's words in lowercase."""
    if left[-1].isdigit() or right[0].isdigit():
        return True
    halves = left.lower(), right.lower()
    if "".join(halves) in vocabulary or "-".join(halves) in vocabulary:
        return "".join(halves) not in vocabulary
    # Typesetters break neither after one letter, nor a word that has a hyphen elsewhere.
    if len(left) == 1 or "-" in left + right or left.isupper() != right[0].isupper():
        return True
    return halves[0] in _HYPHENATED_PREFIXES or all(
        len(half) >= _MIN_WORD_LENGTH and half in vocabulary for half in halves
    )


def _find_base_letter(text_page: Any, text: str, index: int, utf16_index: int) -> int:
    """The offset from the accent `text[index]` to the letter that it overlaps, or 0.

    Only position tells an accent from the same character used as a quote or an operator.
    """
    accent_index = raw.FPDFText_GetCharIndexFromTextIndex(text_page, utf16_index)
    if accent_index < 0:
        return 0
    left, bottom, right, top = text_page.get_charbox(accent_index, loose=True)
    x, y = (left + right) / 2, (bottom + top) / 2
    for step in (1, -1):
        offset = step
        if raw.FPDFText_IsGenerated(text_page, accent_index + step) == 1:  # an inferred space
            offset += step
        if 0 <= index + offset < len(text) and text[index + offset].isalpha():
            left, bottom, right, top = text_page.get_charbox(accent_index + offset, loose=True)
            if left < x < right and bottom < y < top:
                return offset
    return 0
