"""Detects each document's language from the stop words and script of its first tokens."""

import functools
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, pack_strings
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ONE, ZERO, hash_bytes
from streamdedup.kernels.intrinsics import find_lowest_bit
from streamdedup.kernels.tables import ABSENT, create_empty_slots, find_slot
from streamdedup.kernels.types import I32, U8, U64
from streamdedup.settings.keywords import LANGUAGES
from streamdedup.text.languages import get_stop_words
from streamdedup.text.tokens import Tokens

_ENGLISH, _UKRAINIAN = map(LANGUAGES.index, ("en", "uk"))
_MAX_TOKENS, _TOKENS_PER_ROUND = 192, 12  # votes are compared after each round
_DECISIVE_MARGIN = 8
# Short ASCII stop words occur by chance, as in "Los Angeles", so English starts with one such vote.
_ASCII_VOTE, _NON_ASCII_VOTE = 2, 3
_SCRIPT_LANGUAGES = {  # the UTF-8 lead bytes of a script, and the languages that use it
    b"\xce\xcf": "el",
    b"\xd0\xd1": "ru uk bg",
    b"\xd7": "he",
    b"\xd8\xd9": "ar fa ur",
    b"\xe3": "ja",
    b"\xe4\xe5\xe6\xe7\xe8\xe9": "zh ja",
    b"\xea\xeb\xec\xed": "ko",
}
_LANGUAGE_MASK_BY_LEAD_BYTE = np.zeros(256, np.uint64)
for _lead_bytes, _codes in _SCRIPT_LANGUAGES.items():
    _LANGUAGE_MASK_BY_LEAD_BYTE[list(_lead_bytes)] = sum(
        1 << LANGUAGES.index(code) for code in _codes.split()
    )


class _StopWordTable(NamedTuple):
    """A hash table of the stop words of all languages."""

    slots: I32
    hashes: U64
    language_masks: U64  # per word, one bit for each language that lists it


def detect_languages(tokens: Tokens, language_setting: str) -> U8:
    """Return each document's language as an index into `LANGUAGES`.

    Detection runs only if `language_setting` is "auto". Otherwise all documents get that language.
    """
    document_count = len(tokens.offsets) - 1
    if language_setting != "auto":
        return np.full(document_count, LANGUAGES.index(language_setting), np.uint8)
    languages, votes = np.empty(document_count, np.uint8), np.empty(len(LANGUAGES), np.int32)
    _detect_languages(
        tokens, _build_stop_word_table(), votes, np.empty(_MAX_TOKENS, np.int32), languages
    )
    return languages


@functools.cache
def _build_stop_word_table() -> _StopWordTable:
    word_lists = [list(map(str.encode, get_stop_words(language))) for language in LANGUAGES]
    word_languages = np.repeat(
        np.arange(len(word_lists), dtype=np.uint64), list(map(len, word_lists))
    )
    table = _StopWordTable(
        create_empty_slots(len(word_languages)), *np.zeros((2, len(word_languages)), np.uint64)
    )
    _insert_stop_words(
        pack_strings([word for words in word_lists for word in words]), word_languages, table
    )
    return table


@kernel
def _insert_stop_words(words: Ragged, word_languages: U64, table: _StopWordTable) -> None:
    for word in range(len(word_languages)):
        start, stop = words.offsets[word], words.offsets[word + 1]
        if stop - start > 1 and words.values[start] > ord("9"):  # "U.S." is not Spanish
            key = hash_bytes(words.values, start, stop, ZERO)
            slot = find_slot(table.slots, table.hashes, key)
            if table.slots[slot] == ABSENT:
                table.slots[slot], table.hashes[word] = word, key
            table.language_masks[table.slots[slot]] |= ONE << word_languages[word]


@kernel
def _detect_languages(
    tokens: Tokens, table: _StopWordTable, votes: I32, seen_words: I32, languages: U8
) -> None:
    for document in range(len(languages)):
        for language in range(len(votes)):
            votes[language] = 0
        votes[_ENGLISH], top_language, seen_count = _ASCII_VOTE, _ENGLISH, 0
        start = tokens.offsets[document]
        stop = min(tokens.offsets[document + 1], start + _MAX_TOKENS)
        for round_start in range(start, stop, _TOKENS_PER_ROUND):
            ascii_count = 0
            for token in range(round_start, min(round_start + _TOKENS_PER_ROUND, stop)):
                seen_count = _add_stop_word_votes(
                    tokens, token, table, votes, seen_words, seen_count
                )
                lead_byte = tokens.text[tokens.starts[token]]
                ascii_count += lead_byte < 0x80
                if lead_byte >= 0xCE:
                    _add_script_votes(tokens, token, votes)
            # Tabular text has few stop words, and some of those match by chance.
            votes[_ENGLISH] += ascii_count == _TOKENS_PER_ROUND
            top_language, margin = _find_top_language(votes)
            if margin >= _DECISIVE_MARGIN:
                break
        languages[document] = top_language


@inline
def _add_stop_word_votes(
    tokens: Tokens, token: int, table: _StopWordTable, votes: I32, seen_words: I32, seen_count: int
) -> int:
    """If `token` is a stop word not yet in `seen_words`, add a vote for each of its languages.

    Returns the new `seen_count`.
    """
    word = table.slots[find_slot(table.slots, table.hashes, tokens.hashes[token])]
    if word == ABSENT:
        return seen_count
    for index in range(seen_count):
        if seen_words[index] == word:
            return seen_count
    seen_words[seen_count], is_ascii = word, tokens.text[tokens.starts[token]] < 0x80
    _add_votes(votes, table.language_masks[word], _ASCII_VOTE if is_ascii else _NON_ASCII_VOTE)
    return seen_count + 1


@inline
def _add_script_votes(tokens: Tokens, token: int, votes: I32) -> None:
    """Add votes for the languages of the token's script. A headline may have no stop words."""
    text, start = tokens.text, tokens.starts[token]
    _add_votes(votes, _LANGUAGE_MASK_BY_LEAD_BYTE[text[start]], 1)
    for index in range(start + 1, tokens.stops[token]):
        if text[index - 1] == 0xD1 and text[index] in (0x94, 0x96, 0x97):  # є, і and ї
            votes[_UKRAINIAN] += 1


@inline
def _add_votes(votes: I32, language_mask: np.uint64, weight: int) -> None:
    while language_mask:
        votes[find_lowest_bit(language_mask)] += weight
        language_mask &= language_mask - ONE


@inline
def _find_top_language(votes: I32) -> tuple[int, int]:
    """Return the language with the most votes and its margin. The lowest index wins a tie."""
    top_key = second_key = np.int32(0)
    for language in range(len(votes)):  # two passes, so that LLVM can vectorize them
        top_key = max(top_key, np.int32(votes[language] << 8 | 255 - language))
    for language in range(len(votes)):
        key = np.int32(votes[language] << 8 | 255 - language)
        second_key = max(second_key, np.int32(key * (key != top_key)))
    return int(255 - (top_key & 255)), int((top_key >> 8) - (second_key >> 8))
