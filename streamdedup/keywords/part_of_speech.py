"""Approximate parts of speech, which determine where a phrase can start and end."""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, get_row, pack_strings
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.types import U8

# In ascending order of suitability as the last word of a keyword. Kernels compare these values.
STOP = 0  # not a term
FILLER = 1  # a term that is never in a keyword, such as a weekday or a unit
VERB = 2  # or an adverb: never in a keyword, unless capitalization marks it as a proper noun
PARTICIPLE = 3  # an adjective at the start of a phrase, and a verb anywhere else
ADJECTIVE = 4
AFFIX = 5  # one character of a script without spaces, which is never a keyword by itself
VERBAL_NOUN = 6  # a verb that often serves as a noun
GENERIC_NOUN = 7  # a noun that carries little meaning by itself
NOUN = 8
PROPER_NOUN = 9
PART_OF_SPEECH_BITS = 4

_MIN_STEM_CHARACTERS = 3  # before a suffix


class Grammar(NamedTuple):
    """Assigns parts of speech by suffix, except to the words in `overrides`."""

    overrides: dict[str, int]
    suffixes: Ragged  # longest first
    suffix_parts_of_speech: U8

    @classmethod
    def from_word_lists(cls, words: dict[int, str], suffixes: dict[int, str]) -> "Grammar":
        """Build a grammar from whitespace-separated words and suffixes, keyed by part of speech."""
        by_suffix = _invert_word_lists(suffixes)
        ordered = sorted(by_suffix, key=len, reverse=True)
        parts_of_speech = np.array([by_suffix[suffix] for suffix in ordered], np.uint8)
        return cls(
            _invert_word_lists(words), pack_strings(list(map(str.encode, ordered))), parts_of_speech
        )

    def classify_words(self, words: list[str], packed: Ragged) -> U8:
        """Return the part of speech of each folded word, or `NOUN` if no rule matches.

        `packed` holds the same `words` in UTF-8.
        """
        from_suffix = np.full(len(words), NOUN, np.uint8)
        _match_suffixes(packed, self.suffixes, self.suffix_parts_of_speech, from_suffix)
        return np.fromiter(
            map(self.overrides.get, words, from_suffix.tolist()), np.uint8, len(words)
        )


def _invert_word_lists(word_lists: dict[int, str]) -> dict[str, int]:
    return {
        word: part_of_speech
        for part_of_speech, words in word_lists.items()
        for word in words.split()
    }


@kernel
def _match_suffixes(
    words: Ragged, suffixes: Ragged, suffix_parts_of_speech: U8, parts_of_speech: U8
) -> None:
    for index in range(len(parts_of_speech)):
        word = get_row(words, index)
        min_stem_bytes = _MIN_STEM_CHARACTERS * (1 if word[0] < 0x80 else 2)
        for rule in range(len(suffix_parts_of_speech)):
            suffix = get_row(suffixes, rule)
            remaining, stem_bytes = len(suffix), len(word) - len(suffix)
            while (
                remaining
                and stem_bytes >= min_stem_bytes
                and word[stem_bytes + remaining - 1] == suffix[remaining - 1]
            ):
                remaining -= 1
            if not remaining:
                parts_of_speech[index] = suffix_parts_of_speech[rule]
                break
