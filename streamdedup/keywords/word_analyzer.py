"""Determines the term and the part of speech of each word that is new to the lexicon."""

from collections.abc import Callable
from itertools import compress

import numpy as np
import regex

from streamdedup.kernels.arrays import Ragged, pack_strings
from streamdedup.kernels.types import I32, U8, Flags
from streamdedup.keywords.chinese import ChineseSegmenter
from streamdedup.keywords.grammars import EMPTY_GRAMMAR, GRAMMARS
from streamdedup.keywords.part_of_speech import AFFIX, NOUN, STOP
from streamdedup.keywords.segmentation import TOKEN_SET_LANGUAGE
from streamdedup.settings import Settings
from streamdedup.settings.keywords import LANGUAGES
from streamdedup.text.characters import fold_case
from streamdedup.text.languages import get_stop_words, stem_words
from streamdedup.text.token_strings import get_folded_words, pack_lines
from streamdedup.text.tokens import Tokens

_MAX_TERM_CHARACTERS = 40  # anything longer is an identifier or a checksum
_search_letter = regex.compile(r"\p{L}").search
_APOSTROPHE = regex.compile("[’ʼ`]")
_HIRAGANA_START, _KATAKANA_START = "\u3040", "\u30a0"
# Documents in these languages often quote English, and no native word matches an English stop word.
_NON_LATIN_LANGUAGES = "ar bg bn el fa gu he hi hy ja ko mr ne ru ta th uk ur yi zh"


class WordAnalyzer:
    def __init__(self, settings: Settings, segmenter: ChineseSegmenter) -> None:
        self._settings, self._segmenter = settings, segmenter
        self._user_stop_words = frozenset(map(fold_case, settings.stop_words))
        self._stop_words: dict[str, frozenset[str]] = {}

    def analyze_words(self, words: Tokens, word_indices: I32, language: int) -> tuple[Ragged, U8]:
        """Return the terms and the parts of speech of the words at `word_indices`.

        Every word has a part of speech. Those whose part of speech is `STOP` have no term.
        """
        if language == TOKEN_SET_LANGUAGE:
            members = words.get_strings(word_indices)
            parts_of_speech = np.where(
                words.stops[word_indices] > words.starts[word_indices], NOUN, STOP
            )
            return pack_strings(list(filter(None, members))), parts_of_speech.astype(np.uint8)
        code = LANGUAGES[language]
        folded = get_folded_words(words, word_indices)
        if code == "uk":
            folded = _APOSTROPHE.sub("'", "\n".join(folded)).split("\n")
        is_term = self._mask_terms(folded, code)
        terms = list(compress(folded, is_term.tolist()))
        parts_of_speech, packed = np.zeros(len(folded), np.uint8), pack_lines(terms)
        parts_of_speech[is_term] = self._classify_words(terms, packed, code)
        if not self._settings.stems:
            return packed, parts_of_speech
        # Chinese and Japanese have no stemmer, but their documents contain English words.
        return pack_lines(
            stem_words(terms, "en" if code in ("zh", "ja") else code)
        ), parts_of_speech

    def _mask_terms(self, words: list[str], language: str) -> Flags:
        if not self._settings.builtin_stop_words:
            return _build_mask(
                lambda word: (
                    len(word) <= _MAX_TERM_CHARACTERS and word not in self._user_stop_words
                ),
                words,
            )
        if language not in self._stop_words:
            list_languages = [language, "zh"] if language != "ja" else [language]
            list_languages += ["en"] * (language in _NON_LATIN_LANGUAGES.split())
            self._stop_words[language] = self._user_stop_words.union(
                *map(get_stop_words, list_languages)
            )
        sizes = np.fromiter(map(len, words), np.int64, len(words))
        is_term = _build_mask(str.isalpha, words) & (sizes > 1) & (sizes <= _MAX_TERM_CHARACTERS)
        irregular_indices = np.flatnonzero(~is_term & ~_build_mask(str.isdigit, words))
        is_term[irregular_indices] = [
            _is_irregular_term(words[index]) for index in irregular_indices.tolist()
        ]
        if max(words) >= _HIRAGANA_START:  # Japanese writes particles and suffixes in hiragana
            is_term &= _build_mask(_HIRAGANA_START.__gt__, words) | _build_mask(
                _KATAKANA_START.__le__, words
            )
        return is_term & ~_build_mask(self._stop_words[language].__contains__, words)

    def _classify_words(self, words: list[str], packed: Ragged, language: str) -> U8:
        parts_of_speech = GRAMMARS.get(language, EMPTY_GRAMMAR).classify_words(words, packed)
        lead_bytes = packed.values[packed.offsets[:-1]]
        if len(han_indices := np.flatnonzero((lead_bytes >= 0xE4) & (lead_bytes <= 0xE9))):
            if language == "ja":
                parts_of_speech[han_indices] = np.where(
                    packed.get_sizes()[han_indices] == 3, AFFIX, NOUN
                )
            else:
                parts_of_speech[han_indices] = self._segmenter.classify_words(
                    map(words.__getitem__, han_indices.tolist())
                )
        return parts_of_speech


def _build_mask(predicate: Callable[[str], bool], words: list[str]) -> Flags:
    return np.frombuffer(bytes(map(predicate, words)), np.bool_)


def _is_irregular_term(word: str) -> bool:
    if len(word) == 1:  # a single letter is a term only in a caseless script, such as Chinese
        return word.isalpha() and word.upper() == word
    return len(word) <= _MAX_TERM_CHARACTERS and _search_letter(word) is not None
