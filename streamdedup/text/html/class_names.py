"""Classifies an element by the words in its `class`, `id` and `role`, during the pre-pass.

Searching the parsed tree for these words would take longer than parsing it.
"""

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.hashing import make_low_mask
from streamdedup.kernels.intrinsics import load_word
from streamdedup.kernels.types import U8

# The pre-pass gives a classified element this attribute, with its category as the value.
CATEGORY_ATTRIBUTE = "_"
CONSENT, DIALOG, COMMENTS = b"cdr"

_MODIFIER = 1  # the rest of this class name describes a state or a topic, as in "has-comments"
# A word matches by its first 8 bytes at most. The first matching prefix wins.
_PREFIXES_BY_CATEGORY = {
    _MODIFIER: "has- no- with- tag- category",
    CONSENT: """cookie consent gdpr rgpd dsgvo onetrust didomi usercentrics iubenda osano klaro
        cmpbox cmplz cky- cc-window tarteaucitron borlabs termly axeptio sp_message""",
    DIALOG: "dialog alertdialog modal popup",
    COMMENTS: "comment disqus kommentar komentar comentari reacties yorum",
}
_PREFIXES = [
    (prefix.encode()[:8], category)
    for category, prefixes in _PREFIXES_BY_CATEGORY.items()
    for prefix in prefixes.split()
]
_LOWERCASE_BITS = np.uint64(0x2020202020202020)
_MASKS = np.array([256 ** len(prefix) - 1 for prefix, _ in _PREFIXES], np.uint64)
_WORDS = np.array([int.from_bytes(prefix, "little") for prefix, _ in _PREFIXES], np.uint64)
_WORDS = (_WORDS | _LOWERCASE_BITS) & _MASKS
_CATEGORIES = np.array([category for _, category in _PREFIXES], np.uint8)
_IS_INITIAL_PAIR = np.zeros((32, 32), np.bool_)  # rules out most words by their first two letters
_IS_INITIAL_PAIR[[key[0] & 31 for key, _ in _PREFIXES], [key[1] & 31 for key, _ in _PREFIXES]] = (
    True
)
_CLASS, _ID, _ROLE, _DIALOGUE, _MMENTARY = (
    np.uint64(int.from_bytes(word, "little"))
    for word in (b"class=", b"id=", b"role=", b"dialogue", b"mmentary")
)
_A, _Z, _SPACE = b"az "


@inline
def is_name_attribute(page: U8, attribute_start: int) -> bool:
    word = load_word(page, attribute_start) | _LOWERCASE_BITS
    return bool(
        word & make_low_mask(48) == _CLASS
        or word & make_low_mask(24) == _ID
        or word & make_low_mask(40) == _ROLE
    )


@inline
def classify_value(page: U8, start: int, stop: int) -> int:
    """The category of the first known word in `page[start:stop]`, or 0.

    A word starts after a non-letter, or at a capital that follows a lowercase letter.
    """
    previous, is_modified = _SPACE, False
    for index in range(start, stop):
        byte = int(page[index])
        is_modified = is_modified and byte > _SPACE
        follows_letter = _A <= previous | 0x20 <= _Z
        is_word_start = not follows_letter or byte < _A <= previous
        if is_word_start and _A <= byte | 0x20 <= _Z and not is_modified:
            category = _classify_word(page, index)
            if category > _MODIFIER:
                return category
            is_modified = category == _MODIFIER
        previous = byte
    return 0


@inline
def _classify_word(page: U8, start: int) -> int:
    if not _IS_INITIAL_PAIR[page[start] & 31, page[start + 1] & 31]:
        return 0
    word = load_word(page, start) | _LOWERCASE_BITS
    for index in range(len(_WORDS)):
        if word & _MASKS[index] == _WORDS[index]:
            if word == _DIALOGUE or load_word(page, start + 2) | _LOWERCASE_BITS == _MMENTARY:
                return 0
            return int(_CATEGORIES[index])
    return 0
