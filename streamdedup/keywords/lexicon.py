"""Maps a batch's words to terms, which are the stems of the words that are not stop words."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, ensure_capacity, pack_strings, sort_unique
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO
from streamdedup.kernels.tables import HashInterner, StringTable
from streamdedup.kernels.types import F64, I32, I64, U8, U32, U64
from streamdedup.keywords.part_of_speech import PART_OF_SPEECH_BITS, STOP
from streamdedup.keywords.word_analyzer import WordAnalyzer
from streamdedup.text.tokens import Tokens

NO_TERM = 0  # the term ID of the empty string, which is first in every vocabulary
NO_TERM_INDEX = -1

_MAX_CACHED_WORDS = 200_000  # cached words; bounds memory use on an unbounded stream


class Terms(NamedTuple):
    """The terms of a batch.

    A term ID is a row of `vocabulary`. A term index is an index into `lists.values`, so it
    identifies one term of one document.
    """

    vocabulary: Ragged  # the batch's distinct terms, in UTF-8
    lists: Ragged  # each document's distinct term IDs, in order of first occurrence
    counts: I32  # per term index, how often the term occurs in its document
    words: Tokens  # the tokens, merged where several form one word
    term_indices: I32  # per word, its term index, or `NO_TERM_INDEX` for a stop word
    parts_of_speech: U8  # per word
    languages: U8  # per document
    boosts: F64 | None = None  # per term index, the boost of the field that contains the term
    categories: Sequence[str] = ()  # per document; empty if no document has a category


class Lexicon:
    """A thread-safe cache that stems each distinct word once. Results never depend on its state."""

    def __init__(self, analyzer: WordAnalyzer) -> None:
        self._lock = threading.Lock()
        self._analyzer, self._is_inconsistent = analyzer, False
        self._reset_cache()

    def _reset_cache(self) -> None:
        self._words = HashInterner()
        self._stems = StringTable()
        self._stems.intern_strings(pack_strings([b""]))
        self._entries = np.zeros(0, np.uint32)  # per word: its stem ID and part of speech
        self._batch_term_ids = np.zeros(0, np.int32)  # all zero between batches

    def extract_terms(self, words: Tokens, languages: U8) -> Terms:
        capacity = len(words.hashes) + 1
        lists = Ragged.allocate(capacity, np.int32, len(languages))
        counts, stem_ids, last_indices = (np.empty(capacity, np.int32) for _ in range(3))
        parts_of_speech = np.empty(capacity, np.uint8)
        with self._lock:
            term_indices = self._intern_words(words, languages)
            vocabulary_size = _build_term_lists(
                Ragged(term_indices, words.offsets),
                self._entries, self._batch_term_ids, stem_ids, last_indices,
                lists, counts, parts_of_speech,
            )  # fmt: skip
            vocabulary = self._stems.get_strings(stem_ids[:vocabulary_size])
        used_count = lists.offsets[-1]
        lists = Ragged(lists.values[:used_count], lists.offsets)
        return Terms(
            vocabulary, lists, counts[:used_count], words, term_indices, parts_of_speech, languages
        )

    def _intern_words(self, words: Tokens, languages: U8) -> I32:
        """Return each word's ID, and cache the new words. IDs are distinct per language."""
        if self._is_inconsistent or self._words.count > _MAX_CACHED_WORDS:
            self._is_inconsistent = True
            self._reset_cache()
        self._is_inconsistent = True  # stays so if Ctrl-C leaves a word without its stem
        _xor_languages(words.hashes, words.offsets, languages)
        word_ids, first_indices = self._words.intern_hashes(words.hashes)
        _xor_languages(words.hashes, words.offsets, languages)
        if len(first_indices):
            self._entries = ensure_capacity(self._entries, self._words.count)
            new_languages = languages[words.offsets.searchsorted(first_indices, "right") - 1]
            for language in sort_unique(new_languages).tolist():
                new_indices = first_indices[new_languages == language]
                self._cache_words(words, new_indices, word_ids, language)
            self._batch_term_ids = ensure_capacity(self._batch_term_ids, len(self._stems))
        self._is_inconsistent = False
        return word_ids

    def _cache_words(self, words: Tokens, new_indices: I32, word_ids: I32, language: int) -> None:
        terms, parts_of_speech = self._analyzer.analyze_words(words, new_indices, language)
        entries = parts_of_speech.astype(np.uint32)
        entries[parts_of_speech != STOP] |= (
            self._stems.intern_strings(terms).view(np.uint32) << PART_OF_SPEECH_BITS
        )
        self._entries[word_ids[new_indices]] = entries


@kernel
def _xor_languages(hashes: U64, offsets: I64, languages: U8) -> None:
    """XOR each document's language into its word hashes. A second call restores the hashes."""
    for document in range(len(languages)):
        document_hashes = hashes[offsets[document] : offsets[document + 1]]
        for index in range(len(document_hashes) if languages[document] else 0):
            document_hashes[index] ^= np.uint64(languages[document]) * GOLDEN_RATIO


@kernel
def _build_term_lists(
    words: Ragged,
    entries: U32,
    batch_term_ids: I32,
    stem_ids: I32,
    last_indices: I32,
    lists: Ragged,
    counts: I32,
    parts_of_speech: U8,
) -> int:
    """Fill `lists`, `counts`, `parts_of_speech` and `stem_ids`, and return the vocabulary size.

    The word IDs in `words.values` are overwritten with term indices.
    """
    # Stop words and repeated terms are unpredictable, so both are handled without branches.
    # Stop words are counted at a spare index.
    spare_index = len(counts) - 1
    stem_ids[NO_TERM] = NO_TERM
    last_indices[NO_TERM] = spare_index
    vocabulary_size = 1
    used_count = 0
    for document in range(len(words.offsets) - 1):
        first_term_index = used_count
        start = words.offsets[document]
        stop = words.offsets[document + 1]
        document_words = words.values[start:stop]
        document_parts_of_speech = parts_of_speech[start:stop]
        for index in range(len(document_words)):
            entry = entries[np.uint32(document_words[index])]
            stem_id = np.uint32(entry >> PART_OF_SPEECH_BITS)
            document_parts_of_speech[index] = entry & (1 << PART_OF_SPEECH_BITS) - 1
            if (batch_term_ids[stem_id] == NO_TERM) != (stem_id == NO_TERM):
                batch_term_ids[stem_id] = vocabulary_size
                stem_ids[vocabulary_size] = stem_id
                last_indices[vocabulary_size] = NO_TERM_INDEX
                vocabulary_size += 1
            term_id = np.uint32(batch_term_ids[stem_id])
            is_new = last_indices[term_id] < first_term_index
            term_index = last_indices[term_id] + is_new * (used_count - last_indices[term_id])
            lists.values[np.uint32(used_count)], counts[np.uint32(used_count)] = term_id, 0
            counts[np.uint32(term_index)] += 1
            last_indices[term_id] = term_index
            document_words[index] = term_index | -np.int64(stem_id == NO_TERM)
            used_count += is_new
        lists.offsets[document + 1] = used_count
    for batch_id in range(1, vocabulary_size):
        batch_term_ids[stem_ids[batch_id]] = NO_TERM
    return vocabulary_size
