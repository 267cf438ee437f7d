"""Applies the `fold` setting to tokens and texts.

What a word folds to depends on that word alone, so that two copies never fold it differently.
"""

import functools
import threading
from collections import defaultdict

import numpy as np
import regex

from streamdedup.core.documents import MEMBER_END
from streamdedup.kernels.arrays import Ragged, ensure_capacity
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.tables import HashInterner
from streamdedup.kernels.types import I32, I64, U8, U64, Array, Flags
from streamdedup.settings import Settings
from streamdedup.text import character_folds, languages
from streamdedup.text.characters import get_character_table, get_code_character_table
from streamdedup.text.hyphens import join_hyphenated_tokens, remove_hyphens
from streamdedup.text.operators import OPERATOR_TAG_MASK
from streamdedup.text.token_strings import get_folded_words
from streamdedup.text.tokens import Tokens, tokenize

_WORD, _STOP_WORD, _NUMBER = range(3)
_MAX_CACHED_WORDS = 500_000  # bounds the memory of an endless stream
_NON_ASCII_FOLDS = {"accents", "lookalikes", "han"}  # these change no ASCII word
_CHARACTER_FOLDS = {
    "accents": character_folds.remove_accents,
    "lookalikes": character_folds.fold_lookalikes,
    "han": character_folds.to_simplified_chinese,
    "digits": character_folds.mask_numbers,
    "hyphens": character_folds.remove_hyphenation,
}
# With no language given, a word's script chooses its stop words and stemmer.
_BY_SCRIPT = {
    "en": "Latin", "ru": "Cyrillic", "el": "Greek", "ar": "Arabic", "he": "Hebrew", "ko": "Hangul",
    "hi": "Devanagari", "bn": "Bengali", "ta": "Tamil", "hy": "Armenian", "zh": "Han",
    "ja": "Hiragana",
}  # fmt: skip
_FIND_SCRIPT = regex.compile("|".join(rf"(?P<{c}>\p{{{s}}})" for c, s in _BY_SCRIPT.items())).search
_APOSTROPHE = regex.compile("[‘’‛′`]")
_ENGLISH_LETTERS = ("a", "i", "s", "t")  # stop words that the list for keywords omits


class TextNormalizer:
    """Thread-safe. It caches folded words, and results never depend on the cache."""

    def __init__(self, settings: Settings) -> None:
        self._folds, self._language = set(settings.fold) - {"symbols"}, settings.language
        # Cosine compares terms, which come from the plain table.
        is_extended = "symbols" not in settings.fold and settings.measure != "cosine"
        if settings.code_tokens:
            self.table = get_code_character_table()
        elif is_extended:
            self.table = get_character_table(True, settings.language == "tr")
        else:
            self.table = get_character_table()
        self._character_folds = [
            apply_fold for name, apply_fold in _CHARACTER_FOLDS.items() if name in self._folds
        ]
        self._lock = threading.Lock()
        self._reset_cache()

    def tokenize_texts(self, texts: list[bytes]) -> Tokens:
        """Return the tokens to compare, for UTF-8 texts of which none is a set."""
        is_set = np.zeros(len(texts), np.bool_)
        return self.fold_tokens(tokenize(texts, is_set, self.table), is_set)

    def fold_tokens(self, tokens: Tokens, is_set: Flags) -> Tokens:
        """Return the tokens to compare. Some are rehashed, merged or removed; spans stay valid."""
        if not self._folds or is_set.all():
            return tokens
        if self._folds <= _NON_ASCII_FOLDS:
            return self._fold_non_ascii_tokens(tokens, is_set)
        if "hyphens" in self._folds:
            tokens = join_hyphenated_tokens(tokens, is_set, self.table.entries)
        with self._lock:
            words, hashes, kinds = self._intern_words(tokens), self._hashes, self._kinds
        folded = Tokens.allocate_tokens(Ragged(tokens.text, tokens.bounds), len(words))
        _replace_hashes(tokens, is_set, words, hashes, kinds, folded)
        return folded.trim_capacity()

    def fold_text(self, text: str) -> str:
        """Fold a whole text for the edit measure, in which every character counts."""
        folded = self.table.fold_text(text)
        return self.apply_character_folds(
            _APOSTROPHE.sub("'", folded) if self.table.is_extended else folded
        )

    def apply_character_folds(self, folded: str) -> str:
        """Apply the folds that work on characters to a text whose case is already folded."""
        for apply_fold in self._character_folds:
            folded = apply_fold(folded)
        return folded

    def _fold_non_ascii_tokens(self, tokens: Tokens, is_set: Flags) -> Tokens:
        indices = np.empty(len(tokens.hashes) + 1, np.int64)
        indices = indices[: _list_non_ascii_tokens(tokens, is_set, indices)]
        selected = tokens._replace(
            hashes=tokens.hashes[indices],
            starts=tokens.starts[indices],
            stops=tokens.stops[indices],
        )
        hashes = tokens.hashes.copy()
        with self._lock:
            words = self._intern_words(selected)
            hashes[indices] = self._hashes[words]
        return tokens._replace(hashes=hashes)

    def _reset_cache(self) -> None:
        self._words = HashInterner()
        self._hashes, self._kinds = np.zeros(0, np.uint64), np.zeros(0, np.uint8)

    def _intern_words(self, tokens: Tokens) -> I32:
        """Return the word ID of each token, and fold and cache the new words."""
        if self._words.count > _MAX_CACHED_WORDS:
            self._reset_cache()
        try:
            word_ids, first_indices = self._words.intern_hashes(tokens.hashes)
            if len(first_indices):
                self._cache_words(tokens, first_indices)
        except BaseException:  # such as KeyboardInterrupt: never keep a partly cached word
            self._reset_cache()
            raise
        return word_ids

    def _cache_words(self, tokens: Tokens, indices: Array) -> None:
        """Store the folded hash and the kind of the newest words, which are at `indices`."""
        words = get_folded_words(tokens, indices, self.table)
        words = self._fold_words(remove_hyphens(words) if "hyphens" in self._folds else words)
        count, original_hashes = self._words.count, tokens.hashes[indices]
        self._hashes = ensure_capacity(self._hashes, count)
        self._kinds = ensure_capacity(self._kinds, count)
        hashes, kinds = (array[count - len(words) : count] for array in (self._hashes, self._kinds))
        if "digits" in self._folds or self._stop_words:
            kinds[:] = list(map(self._classify_word, words))
        hashes[:] = _hash_words(self._stem_words(words) if "stems" in self._folds else words)
        is_operator = original_hashes & OPERATOR_TAG_MASK == 0  # its span may spell it otherwise
        hashes[is_operator], kinds[is_operator] = original_hashes[is_operator], _WORD
        if "digits" in self._folds:  # a sign is part of its number
            is_sign = np.isin(original_hashes, self._sign_hashes)
            hashes[is_sign] = _hash_words([character_folds.NUMBER_PLACEHOLDER])
            kinds[is_sign] = _NUMBER

    @functools.cached_property
    def _sign_hashes(self) -> U64:
        hashes = tokenize([b"-.5"], None, self.table).hashes
        return hashes[:-1]

    def _fold_words(self, words: list[str]) -> list[str]:
        """Fold the characters of all `words` in one call. No fold spans a line feed."""
        keeps_ascii = "digits" not in self._folds
        selected = [word for word in words if not (keeps_ascii and word.isascii())]
        changed = dict(
            zip(selected, self.apply_character_folds("\n".join(selected)).split("\n"), strict=False)
        )
        return [changed.get(word) or word for word in words] if selected else words

    def _classify_word(self, word: str) -> int:
        if word == character_folds.NUMBER_PLACEHOLDER and "digits" in self._folds:
            return _NUMBER
        return _STOP_WORD if word in self._stop_words else _WORD

    @functools.cached_property
    def _stop_words(self) -> frozenset[str]:
        if "stopwords" not in self._folds:
            return frozenset()
        codes = [*_BY_SCRIPT, "uk"] if self._language == "auto" else [self._language]
        stop_words = [word for code in codes for word in languages.get_stop_words(code)]
        if self._language == "auto":  # the Russian list has a Latin "c"
            stop_words = [
                w for w in stop_words if not w.isascii() or w in languages.get_stop_words("en")
            ]
        stop_words += _ENGLISH_LETTERS if "en" in codes else ()
        if self.table.is_extended:
            stop_words = list(map(self.table.fold_text, stop_words))
        return frozenset(self._fold_words([word for word in stop_words if not word.isdecimal()]))

    def _stem_words(self, words: list[str]) -> list[str]:
        if "lookalikes" in self._folds:
            words = character_folds.restore_original_scripts(words)
        by_language, stems = defaultdict(list), dict[str, str]()
        for word in words:
            by_language[self._detect_language(word)].append(word)
        for language, language_words in by_language.items():
            stems |= zip(
                language_words, languages.stem_words(language_words, language), strict=True
            )
        return self._fold_words(list(map(stems.__getitem__, words)))

    def _detect_language(self, word: str) -> str:
        if self._language != "auto":
            return self._language
        match = None if word.isascii() else _FIND_SCRIPT(word)
        return str(match.lastgroup) if match else "en"


def _hash_words(words: list[str]) -> U64:
    members = MEMBER_END.join([*map(str.encode, words), b""])
    return tokenize([members], np.ones(1, np.bool_)).hashes


@kernel
def _list_non_ascii_tokens(tokens: Tokens, is_set: Flags, indices: I64) -> int:
    """Write the indices of the tokens of texts that have a byte above 127; return their count."""
    count = 0
    for document in range(len(is_set)):
        start, stop = tokens.bounds[document], tokens.bounds[document + 1]
        if is_set[document] or _is_ascii(tokens.text[start:stop]):
            continue
        for token in range(tokens.offsets[document], tokens.offsets[document + 1]):
            indices[count] = token
            count += not _is_ascii(tokens.text[tokens.starts[token] : tokens.stops[token]])
    return count


@inline
def _is_ascii(text: U8) -> bool:
    all_bits = np.uint8(0)
    for index in range(len(text)):
        all_bits |= text[index]
    return bool(all_bits < 0x80)


@kernel
def _replace_hashes(
    tokens: Tokens, is_set: Flags, words: I32, hashes: U64, kinds: U8, folded: Tokens
) -> None:
    """Fill `folded`. Consecutive numbers merge, since "1,250.50" is three tokens and "980" one."""
    count = 0
    for document in range(len(is_set)):
        start, stop = tokens.offsets[document], tokens.offsets[document + 1]
        keeps_all = is_set[document] or _has_only_stop_words(words[start:stop], kinds)
        previous = _WORD
        for token in range(start, stop):
            word = np.uint32(words[token])
            kind = _WORD if keeps_all else kinds[word]
            if kind == _STOP_WORD:
                continue
            if kind != _NUMBER or previous != _NUMBER:
                folded.hashes[count] = tokens.hashes[token] if is_set[document] else hashes[word]
                folded.starts[count] = tokens.starts[token]
                count += 1
            folded.stops[count - 1], previous = tokens.stops[token], kind
        folded.offsets[document + 1] = count


@inline
def _has_only_stop_words(words: I32, kinds: U8) -> bool:
    index = 0
    while index < len(words) and kinds[words[index]] == _STOP_WORD:
        index += 1
    return index == len(words)
