"""A table for kernels of each character's folded form and its class in a token.

Classifying all of Unicode takes seconds, so a character is cached when it first appears. Most fold
independently. The few that can combine or reorder with a neighbour are marked as contextual, and a
text that has one goes through Python's normalizer first.
"""

import functools
import re
import threading
import unicodedata
from collections.abc import Sequence

import numpy as np
import regex

from streamdedup.kernels.arrays import PackedStrings, Ragged, pack_strings, replace_strings
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ONE
from streamdedup.kernels.intrinsics import (
    BLOCK_BYTES,
    find_lowest_bit,
    load_word,
    mask_bytes_in_range,
)
from streamdedup.kernels.types import I64, U8, U32, Flags

UNKNOWN, IGNORED, SEPARATOR, SYMBOL, MARK, LETTER, UNSPACED, OPERATOR = range(8)
RUN_END = "\u034f"  # ends a run of marks, and tokens ignore it

# A table entry is one folded character. From the lowest bit: its UTF-8 bytes (32), their count
# (3), whether it is a variant (1), its kind (3), whether it depends on its neighbours (1), and the
# entry that follows it.
_SIZE_SHIFT, _VARIANT_SHIFT, _KIND_SHIFT, _CONTEXTUAL_SHIFT, _NEXT_SHIFT = 32, 35, 36, 39, 40
_SMALL_BATCH_SIZE = 8  # texts that Python checks for ASCII faster than a kernel call does
_CODE_POINTS = 0x110000
_SPARE_ENTRIES = 1 << 15  # for characters that fold to several; all of Unicode needs a tenth

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_KINDS = (
    (UNSPACED, regex.compile(rf"(?=[{_UNSPACED_SCRIPTS}])[\p{{L}}\p{{N}}]")),
    (LETTER, regex.compile(r"[\p{L}\p{N}]")),
    (MARK, regex.compile(r"\p{M}")),
    (SYMBOL, regex.compile(r"[\p{So}\p{Sc}+]")),
)
MINUS_SIGNS = "\u2010\u2012\u2013\u2212"  # typesetters use hyphens and dashes too
_OPERATOR = regex.compile(r"[\p{Sm}!#%&*./^‰-]")  # `operators.py` decides by their neighbours
_CANONICAL_OPERATORS = str.maketrans(f"{MINUS_SIGNS}∗∕⁄٪", "-" * len(MINUS_SIGNS) + "*//%")
# One character with several code points: the apostrophe, and yeh and kaf on Persian keyboards.
_CANONICAL_VARIANTS = {"\u02bc": "'", "\u06cc": "\u064a", "\u06a9": "\u0643"}
_VARIANT = re.compile(rf"[{''.join(_CANONICAL_VARIANTS)}]|[^\D0-9]")
_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_JOINS_PREVIOUS = regex.compile(r"[\p{NFC_QC=Maybe}\P{ccc=0}]")
_LONG_MARK_RUN = regex.compile(r"[\p{M}\uFF9E\uFF9F]{128}")


def fold_case(text: str) -> str:
    """Drop invisible characters, then fold compatibility forms and case."""
    return unicodedata.normalize("NFKC", compose_text(text).casefold())


def compose_text(text: str) -> str:
    """Drop invisible characters and fold compatibility forms, but keep case."""
    # Python sorts a run of marks in quadratic time, so long runs are split.
    visible = _LONG_MARK_RUN.sub(rf"\g<0>{RUN_END}", _IGNORABLE.sub("", text))
    return unicodedata.normalize("NFKC", visible)


class CharacterTable:
    """An entry for each code point that has appeared. Thread-safe.

    The plain table serves tags and `fold symbols`. With `is_extended`, it also has operators and
    unifies variants. With `is_turkish` as well, I and İ are the capitals of ı and i.
    """

    def __init__(self, is_extended: bool, is_turkish: bool) -> None:
        self.is_extended, self.is_turkish = is_extended, is_turkish
        self.has_custom_ascii = is_turkish  # whether ASCII differs from the plain table's
        self.entries = np.zeros(_CODE_POINTS + _SPARE_ENTRIES, np.int64)
        self._next_spare_index = _CODE_POINTS
        self._lock = threading.Lock()
        self._cache_code_points(range(128))

    def fold_text(self, text: str) -> str:
        """Fold a whole text as this table folds its letters and digits."""
        if self.is_turkish:
            text = compose_text(text).replace("I", "ı").replace("İ", "i")
        return (
            _VARIANT.sub(_unify_variant, fold_case(text)) if self.is_extended else fold_case(text)
        )

    def prepare_texts(self, texts: Sequence[bytes], skipped: Flags) -> tuple[Ragged, bool]:
        """Pack UTF-8 texts so that the table alone folds them correctly, except the `skipped` ones.

        Also returns whether the plain table may fold any of their words differently.
        """
        if len(texts) <= _SMALL_BATCH_SIZE and all(map(bytes.isascii, texts)):
            return pack_strings(texts), self.has_custom_ascii
        packed, needs_normalizing, has_variants = self._scan_texts(texts, skipped)
        if np.count_nonzero(needs_normalizing):
            indices = np.flatnonzero(needs_normalizing)
            normalized = [self._normalize_text(texts[index]) for index in indices.tolist()]
            texts = PackedStrings(replace_strings(packed, indices, normalized))
            packed, _, has_variants = self._scan_texts(texts, skipped)
        return packed, has_variants or self.has_custom_ascii

    def classify_code_points(self, code_points: U32) -> tuple[Flags, Flags]:
        """Return which cached `code_points` are visible, and which may combine backwards."""
        entries = self.entries[code_points]
        return entries >> _KIND_SHIFT & 7 != IGNORED, entries >> _CONTEXTUAL_SHIFT & 1 == 1

    def _normalize_text(self, text: bytes) -> bytes:
        """Return an equivalent text whose characters fold independently, preferably in its case."""
        composed = compose_text(text.decode())
        caseless = composed.casefold()
        folded = unicodedata.normalize("NFKC", caseless)
        return (composed if folded == caseless else folded).encode()

    def _scan_texts(self, texts: Sequence[bytes], skipped: Flags) -> tuple[Ragged, Flags, bool]:
        packed = pack_strings(texts)
        needs_normalizing, uncached = np.zeros(len(texts), np.bool_), np.empty(1 << 14, np.int64)
        while True:
            count, has_variants = _scan_code_points(
                packed, skipped, self.entries, needs_normalizing, uncached
            )
            if not count:
                return packed, needs_normalizing, has_variants
            self._cache_code_points(np.unique(uncached[:count]).tolist())

    def _cache_code_points(self, code_points: range | list[int]) -> None:
        with self._lock:
            for code_point in code_points:
                if self.entries[code_point] == UNKNOWN:
                    self.entries[code_point] = self._build_entry(chr(code_point))

    def _build_entry(self, character: str) -> int:
        folded = self.fold_text(character)
        if not folded:
            return IGNORED << _KIND_SHIFT
        is_variant = folded != fold_case(character)
        entry = self._encode_entry(folded[-1], len(folded))
        for earlier in reversed(folded[:-1]):
            self.entries[self._next_spare_index] = entry
            entry = self._encode_entry(earlier, len(folded)) | self._next_spare_index << _NEXT_SHIFT
            self._next_spare_index += 1
        forms = (unicodedata.normalize("NFKD", character), folded)
        is_contextual = any(map(_JOINS_PREVIOUS.match, forms))
        return entry | is_variant << _VARIANT_SHIFT | is_contextual << _CONTEXTUAL_SHIFT

    def _classify_character(self, character: str) -> int:
        return next((kind for kind, pattern in _KINDS if pattern.match(character)), SEPARATOR)

    def _encode_entry(self, character: str, folded_length: int) -> int:
        kind = self._classify_character(character)
        if self.is_extended and kind == SEPARATOR:
            character = character.translate(_CANONICAL_OPERATORS)
            # Of the characters that fold to several, only fractions hold an operator.
            if _OPERATOR.match(character) and (folded_length == 1 or character == "/"):
                kind = OPERATOR
        encoded = character.encode()
        return int.from_bytes(encoded, "little") | len(encoded) << _SIZE_SHIFT | kind << _KIND_SHIFT


class CodeCharacterTable(CharacterTable):
    """The table for source code: case is kept, `_` is a letter, and only white space separates."""

    def __init__(self) -> None:
        super().__init__(is_extended=False, is_turkish=False)
        self.has_custom_ascii = True

    def fold_text(self, text: str) -> str:
        return compose_text(text)

    def _normalize_text(self, text: bytes) -> bytes:
        return compose_text(text.decode()).encode()

    def _classify_character(self, character: str) -> int:
        kind = LETTER if character == "_" else super()._classify_character(character)
        is_punctuation = kind == SEPARATOR and character.isprintable() and character != " "
        return SYMBOL if is_punctuation else kind


@functools.cache
def get_code_character_table() -> CharacterTable:
    return CodeCharacterTable()


@functools.cache
def get_character_table(is_extended: bool = False, is_turkish: bool = False) -> CharacterTable:
    return CharacterTable(is_extended, is_turkish)


def _unify_variant(match: re.Match[str]) -> str:
    return _CANONICAL_VARIANTS.get(match[0]) or str(int(match[0]))


@inline
def unpack_entry(entry: int) -> tuple[np.uint64, int, int, int]:
    """Return a folded character's bytes, their count, its kind, and the next entry's index or 0."""
    encoded = np.uint64(entry & 0xFFFFFFFF)
    return encoded, (entry >> _SIZE_SHIFT) & 7, (entry >> _KIND_SHIFT) & 7, entry >> _NEXT_SHIFT


@inline
def decode_code_point(text: U8, index: int) -> tuple[int, int]:
    """Return the code point at `index` in valid UTF-8, and where the next one starts."""
    word = np.int64(load_word(text, index))  # one load, and no test for a negative index
    lead, second, third = word & 0xFF, word >> 8 & 0x3F, word >> 16 & 0x3F
    if lead < 0x80:
        return int(lead), index + 1
    if lead < 0xE0:
        return int((lead & 0x1F) << 6 | second), index + 2
    if lead < 0xF0:
        return int((lead & 0x0F) << 12 | second << 6 | third), index + 3
    return int((lead & 0x07) << 18 | second << 12 | third << 6 | word >> 24 & 0x3F), index + 4


@kernel
def _scan_code_points(
    texts: Ragged, skipped: Flags, table: I64, needs_normalizing: Flags, uncached: I64
) -> tuple[int, bool]:
    """Flag the texts that need `_normalize_text`, and list as many uncached code points as fit.

    Returns their count, and whether any cached character is a variant.
    """
    text, count, all_entries = texts.values, 0, 0
    for document in range(len(skipped)):
        start, stop, entries = texts.offsets[document], texts.offsets[document + 1], 0
        for block in range(start, start if skipped[document] else stop, BLOCK_BYTES):
            lead_bytes = mask_bytes_in_range(text, block, 0xC0, 0xFF)
            while lead_bytes and block + find_lowest_bit(lead_bytes) < stop:
                code_point, _ = decode_code_point(text, block + find_lowest_bit(lead_bytes))
                entries |= table[np.uint64(code_point)]
                if table[np.uint64(code_point)] == UNKNOWN:
                    uncached[count] = code_point
                    count += 1
                    if count == len(uncached):
                        return count, False
                lead_bytes &= lead_bytes - ONE
        needs_normalizing[document] = entries >> _CONTEXTUAL_SHIFT & 1
        all_entries |= entries
    return count, all_entries >> _VARIANT_SHIFT & 1 == 1
