"""Merges tokens into words where a word has several: in unspaced scripts and in Ukrainian."""

import numpy as np

from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ZERO, hash_bytes
from streamdedup.kernels.types import I32, I64, U8, Flags
from streamdedup.keywords.chinese import ChineseSegmenter
from streamdedup.keywords.orthography import to_signed
from streamdedup.settings.keywords import LANGUAGES
from streamdedup.text.characters import decode_code_point
from streamdedup.text.tokens import Tokens

TOKEN_SET_LANGUAGE = 255  # the language value of a document that is a ready-made token set

_JAPANESE, _UKRAINIAN = map(LANGUAGES.index, ("ja", "uk"))
_SPACED, _HAN, _HIRAGANA, _KATAKANA, _SOUTHEAST_ASIAN = range(5)
_APOSTROPHES = tuple(map(ord, "'`’"))


def merge_tokens(tokens: Tokens, languages: U8, segmenter: ChineseSegmenter) -> Tokens:
    """Return `tokens` merged into words. `languages` has one element per document.

    rjieba segments Chinese. In other scripts without spaces, a word is a run of one script.
    """
    if tokens.text.max() < 0x80:
        return tokens
    is_continuation = np.zeros(len(tokens.hashes), np.bool_)
    has_han = np.zeros(len(languages), np.bool_)
    _mark_script_runs(tokens, languages, is_continuation, has_han)
    texts = Ragged(tokens.text, tokens.bounds)
    documents = np.flatnonzero(has_han)
    word_lengths = segmenter.compute_word_lengths(
        map(bytes.decode, texts.take_rows(documents).to_bytes())
    )
    _mark_segmented_words(tokens, documents, word_lengths, is_continuation)
    if not is_continuation.any():
        return tokens
    words = Tokens.allocate_tokens(texts, len(is_continuation))
    _merge_marked_tokens(tokens, is_continuation, words)
    return words.trim_capacity()


@inline
def _classify_script(code_point: int) -> int:
    if 0x3400 <= code_point <= 0x9FFF or 0x20000 <= code_point <= 0x3FFFF or code_point == 0x3005:
        return _HAN
    if 0x3040 <= code_point <= 0x309F:
        return _HIRAGANA
    if 0x30A0 <= code_point <= 0x30FF or 0xFF66 <= code_point <= 0xFF9F:
        return _KATAKANA
    is_thai_or_lao, is_myanmar = 0xE00 <= code_point <= 0xEFF, 0x1000 <= code_point <= 0x109F
    is_khmer = 0x1780 <= code_point <= 0x17FF
    return _SOUTHEAST_ASIAN if is_thai_or_lao or is_myanmar or is_khmer else _SPACED


@kernel
def _mark_script_runs(
    tokens: Tokens, languages: U8, is_continuation: Flags, has_han: Flags
) -> None:
    """Set `is_continuation` for tokens that continue a word, and `has_han` for rjieba's input.

    `is_continuation` has one element per token, and `has_han` one per document.
    """
    text = tokens.text
    for document in range(len(languages)):
        language = languages[document]
        first_token = tokens.offsets[document]
        previous_script = _SPACED
        for token in range(
            first_token,
            first_token if language == TOKEN_SET_LANGUAGE else tokens.offsets[document + 1],
        ):
            start = to_signed(tokens.starts[token])
            if text[start] < 0x80:
                previous_script = _SPACED
                continue
            script = _classify_script(decode_code_point(text, start)[0])
            if script == _HAN and language != _JAPANESE:
                has_han[document] = True
            elif script != _SPACED:
                is_continuation[token] = (
                    script == previous_script and tokens.stops[token - 1] >= start
                )
            elif language == _UKRAINIAN and token > first_token:
                separator, separator_end = decode_code_point(
                    text, to_signed(tokens.stops[token - 1])
                )
                is_continuation[token] = separator_end == start and separator in _APOSTROPHES
            previous_script = script


@kernel
def _mark_segmented_words(
    tokens: Tokens, documents: I64, word_lengths: I32, is_continuation: Flags
) -> None:
    """Set `is_continuation` for adjacent tokens within one word of the segmented `documents`.

    `word_lengths` has the length in characters of every segment of those documents.
    """
    text, word = tokens.text, 0
    for document in documents:
        token, stop = tokens.offsets[document], tokens.offsets[document + 1]
        offset = tokens.bounds[document]
        while offset < tokens.bounds[document + 1]:
            start = offset
            for _ in range(word_lengths[word]):
                offset += (
                    1 + (text[offset] >= 0xC0) + (text[offset] >= 0xE0) + (text[offset] >= 0xF0)
                )
            word += 1
            while token < stop and tokens.starts[token] < offset:
                if tokens.starts[token] > start:
                    is_continuation[token] |= tokens.stops[token - 1] == tokens.starts[token]
                token += 1


@kernel
def _merge_marked_tokens(tokens: Tokens, is_continuation: Flags, words: Tokens) -> None:
    word_count = 0
    for document in range(len(tokens.offsets) - 1):
        token, stop = tokens.offsets[document], tokens.offsets[document + 1]
        while token < stop:
            end = token + 1
            while end < stop and is_continuation[end]:
                end += 1
            start_offset = to_signed(tokens.starts[token])
            stop_offset = to_signed(tokens.stops[end - 1])
            words.starts[word_count], words.stops[word_count] = start_offset, stop_offset
            word_hash = hash_bytes(tokens.text, start_offset, stop_offset, ZERO)
            words.hashes[word_count] = word_hash if end > token + 1 else tokens.hashes[token]
            word_count, token = word_count + 1, end
        words.offsets[document + 1] = word_count
