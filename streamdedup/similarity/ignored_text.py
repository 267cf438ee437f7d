"""Removes from documents every token 5-gram that occurs in the files of the `ignore` setting."""

from collections.abc import Sequence

import numpy as np

from streamdedup.kernels.arrays import Ragged, sort_unique
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, ZERO, mix_bits
from streamdedup.kernels.tables import HashInterner
from streamdedup.kernels.types import U64, Flags
from streamdedup.settings import Settings
from streamdedup.text.characters import CharacterTable
from streamdedup.text.folds import TextNormalizer
from streamdedup.text.tokens import Tokens, tokenize_with_plain

TOKENS_PER_NGRAM = 5  # shorter n-grams would also remove common phrases


def hash_ngrams(texts: list[bytes], table: CharacterTable) -> bytes:
    """Return the distinct n-gram hashes of `texts` as stored: little-endian 64-bit integers.

    The texts are tokenized both with `table` and with the plain character table.
    """
    token_batches = tokenize_with_plain(texts, np.zeros(len(texts), np.bool_), table)
    ngram_hashes = sort_unique(np.concatenate(list(map(_hash_token_ngrams, token_batches))))
    return bytes(ngram_hashes[ngram_hashes != 0].astype("<u8"))


def hash_ignored_texts(texts: Sequence[bytes], settings: Settings) -> bytes:
    return hash_ngrams(list(texts), TextNormalizer(settings).table) if texts else b""


class IgnoredTextFilter:
    """Removes the n-grams whose hashes `hash_ngrams` returned."""

    def __init__(self, ngram_hashes: bytes) -> None:
        self._ngrams = HashInterner()
        if ngram_hashes:  # avoids loading an unused kernel at startup
            self._ngrams.intern_hashes(np.frombuffer(ngram_hashes, "<u8").copy())

    def filter_tokens(self, tokens: Tokens, is_set: Flags) -> Tokens:
        """Return `tokens` without the ignored n-grams. Documents with `is_set` are unchanged."""
        if not self._ngrams.count:
            return tokens
        kept_tokens = Tokens.allocate_tokens(Ragged(tokens.text, tokens.bounds), len(tokens.hashes))
        _copy_kept_tokens(
            tokens, is_set, self._ngrams.contains_hashes(_hash_token_ngrams(tokens)), kept_tokens
        )
        return kept_tokens.trim_capacity()


def _hash_token_ngrams(tokens: Tokens) -> U64:
    """Return the hash of the n-gram that starts at each token, or 0 if too few tokens follow."""
    ngram_hashes = np.zeros_like(tokens.hashes)
    _write_ngram_hashes(tokens, ngram_hashes)
    return ngram_hashes


@kernel
def _write_ngram_hashes(tokens: Tokens, ngram_hashes: U64) -> None:
    for document in range(len(tokens.offsets) - 1):
        for start in range(
            tokens.offsets[document], tokens.offsets[document + 1] - TOKENS_PER_NGRAM + 1
        ):
            hash_value = ZERO
            for index in range(start, start + TOKENS_PER_NGRAM):
                hash_value = (hash_value + tokens.hashes[index]) * GOLDEN_RATIO
            ngram_hashes[start] = mix_bits(hash_value)


@kernel
def _copy_kept_tokens(tokens: Tokens, is_set: Flags, is_ngram_start: Flags, output: Tokens) -> None:
    kept_count = ignored_stop = 0
    for document in range(len(is_set)):
        for index in range(tokens.offsets[document], tokens.offsets[document + 1]):
            if is_ngram_start[index] and not is_set[document]:
                ignored_stop = index + TOKENS_PER_NGRAM
            output.hashes[kept_count] = tokens.hashes[index]
            output.starts[kept_count] = tokens.starts[index]
            output.stops[kept_count] = tokens.stops[index]
            kept_count += index >= ignored_stop
        output.offsets[document + 1] = kept_count
