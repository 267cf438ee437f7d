"""Generates documents that are similar to each other only by chance."""

from itertools import pairwise

import numpy as np

from streamdedup.core.documents import MEMBER_END, Document
from streamdedup.kernels.arrays import gather_spans
from streamdedup.text.tokens import tokenize

_SYNTHETIC_WORD_BUDGET, _MAX_SYNTHETIC_DOCUMENTS = 2_000_000, 20_000
_VOCABULARY_SIZE = 100_000
_LETTERS = "etaoinshrdlcumwfgypbvk"  # by descending frequency in English


def shuffle_tokens(sample: list[Document], by_character: bool) -> list[Document]:
    """Shuffle the tokens of `sample`, or its characters if `by_character`, across its documents.

    This preserves document lengths and token frequencies, and removes all true copies.
    """
    rng = np.random.default_rng(0)
    if by_character:
        texts = [document.content.decode() for document in sample]
        code_points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        shuffled_text = rng.permutation(code_points).tobytes().decode("utf-32-le")
        offsets = np.cumsum([0, *map(len, texts)]).tolist()
        contents = [shuffled_text[start:stop].encode() for start, stop in pairwise(offsets)]
    else:
        is_set = np.array([document.is_set for document in sample])
        tokens = tokenize([document.content for document in sample], is_set)
        order = rng.permutation(len(tokens.hashes))
        words = gather_spans(tokens.text, tokens.starts[order], tokens.stops[order] + 1)
        separators = np.where(is_set.repeat(np.diff(tokens.offsets)), MEMBER_END[0], ord(" "))
        words.values[words.offsets[1:] - 1] = separators
        contents = words._replace(offsets=words.offsets[tokens.offsets]).to_bytes()
    return [
        Document(content, scope=document.scope, is_set=document.is_set, owner=document.owner)
        for content, document in zip(contents, sample, strict=True)
    ]


def generate_synthetic_documents(mean_length: int) -> list[Document]:
    """Generate texts of about `mean_length` words, whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    letter_probabilities = _compute_zipf_probabilities(len(_LETTERS), 5)
    letters = rng.choice(list(_LETTERS), (_VOCABULARY_SIZE, 9), p=letter_probabilities)
    vocabulary = ["".join(row[: 3 + len(str(rank))]) for rank, row in enumerate(letters.tolist())]
    document_count = max(min(_SYNTHETIC_WORD_BUDGET // mean_length, _MAX_SYNTHETIC_DOCUMENTS), 2)
    lengths = rng.integers(-(-mean_length // 2), mean_length * 3 // 2 + 1, document_count)
    offsets = np.cumsum([0, *lengths])
    word_probabilities = _compute_zipf_probabilities(_VOCABULARY_SIZE, 3)
    word_indices = rng.choice(_VOCABULARY_SIZE, offsets[-1], p=word_probabilities)
    words = list(map(vocabulary.__getitem__, word_indices.tolist()))
    return [Document(" ".join(words[start:stop]).encode()) for start, stop in pairwise(offsets)]


def _compute_zipf_probabilities(rank_count: int, first_rank: int) -> np.ndarray:
    weights = 1 / np.arange(first_rank, first_rank + rank_count)
    return np.asarray(weights / weights.sum())
