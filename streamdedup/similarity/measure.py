"""The `Measure` protocol, and the data that the engine exchanges with a measure.

A measure filters candidate pairs with index keys and `may_match`, and verifies the remaining pairs
with `score_pair`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline
from streamdedup.kernels.hashing import ONE, ZERO
from streamdedup.kernels.types import F64, I32, I64, U32, U64, Flags
from streamdedup.text.folds import TextNormalizer
from streamdedup.text.tokens import Tokens

NO_LIMIT = 1 << 62


class TermVectors(NamedTuple):
    """The TF-IDF weight of each term of each document in a batch."""

    term_hashes: U64  # one per distinct term of the batch
    term_indices: Ragged  # each document's terms, as indices into `term_hashes`
    weights: F64  # one per element of `term_indices.values`


class TokenBatch(NamedTuple):
    """The tokenized documents from which a measure extracts features."""

    contents: Sequence[bytes]
    tokens: Tokens  # folded, with ignored text removed
    is_set: Flags  # per document: whether the input is a set of members instead of a text
    scopes: U64
    folds: TextNormalizer
    vectors: TermVectors | None = None  # present if the measure's requirements ask for vectors


class IndexKeys(NamedTuple):
    """The 32-bit keys under which each document is indexed, and the keys that it looks up.

    If a document's quota is less than its key count, its probes must equal its keys, and only the
    rarest keys, up to the quota, are indexed.
    """

    keys: Ragged  # to insert into the index
    probes: Ragged  # to look up in the index
    weights: F64  # per probe: the evidence added to each document found; empty means all 1
    quotas: I64  # per document: the maximum number of keys to insert
    # If set, the LSH index holds this many rows per key, and returns this many, by nearest sketch.
    max_candidates: int = 0

    @classmethod
    def from_keys(cls, keys: Ragged, probes: Ragged | None = None) -> "IndexKeys":
        """Index all of `keys`, and look up `probes` (by default `keys`) with a weight of 1."""
        return cls(keys, keys if probes is None else probes, np.empty(0), keys.get_sizes())


class Features(NamedTuple):
    """The data needed to filter and score each document of a batch."""

    sizes: I64  # per document: the number of shingles, characters or terms
    payloads: Ragged  # 32-bit words, which the backend stores and `score_pair` receives
    sketches: U64  # [documents, 2]: 128 bits that every process keeps in memory
    index_keys: IndexKeys


class MeasureRequirements(NamedTuple):
    """The index type and the inputs that a measure requires from the engine."""

    keys_per_document: int = 0  # a fixed count selects the LSH index, and 0 the inverted index
    max_postings_per_key: int = NO_LIMIT  # the inverted index reads only this many, latest first
    needs_vectors: bool = False
    indexes_every_document: bool = False  # adding compares nothing, so only `check` finds matches


class PairFilter(Protocol):
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        """Return False only if the pair cannot match.

        `differing_bits` is the Hamming distance of the two sketches. `evidence` is the total weight
        of the probes that found the other document.
        """


class Measure(PairFilter, Protocol):
    """A NamedTuple of numbers. Kernels inline `may_match`, `prepare_query` and `score_pair`."""

    @property
    def requirements(self) -> MeasureRequirements: ...

    def extract_features(self, batch: TokenBatch) -> Features: ...

    def prepare_query(self, payload: U32, size: int, scratch: I32) -> None:
        """Precompute in `scratch` the data that `score_pair` reuses for this `payload`."""

    def score_pair(
        self, payload: U32, size: int, other: U32, other_size: int, scratch: I32
    ) -> float:
        """Return the exact score of the payloads `payload` and `other`, or 0 if they do not match.

        `scratch` must have been filled by `prepare_query` for `payload`.
        """


@inline
def compute_sketch(members: U32) -> tuple[np.uint64, np.uint64]:
    """Return a 128-bit parity sketch: each member flips the bit selected by its top 7 bits.

    Each bit in which two sketches differ proves one member that the two lists do not share.
    """
    first_word, second_word = ZERO, ZERO
    for index in range(len(members)):
        bit = ONE << np.uint64(members[index] >> 26)
        second_word_mask = ZERO - np.uint64(members[index] >> 25 & 1)
        first_word ^= bit & ~second_word_mask
        second_word ^= bit & second_word_mask
    return first_word, second_word
