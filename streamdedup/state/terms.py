"""The stored format of terms and their counts. The versioning rule of `format.py` applies."""

import zlib

import msgspec
import numpy as np

from streamdedup.kernels.arrays import PADDING, Ragged, compute_offsets, pack_strings
from streamdedup.kernels.types import Array
from streamdedup.keywords.lexicon import NO_TERM, Terms
from streamdedup.state.format import PackedIntegers


class Vocabulary(msgspec.Struct, array_like=True):
    """Terms as concatenated UTF-8, with the size of each in bytes."""

    sizes: PackedIntegers
    text: bytes

    @classmethod
    def from_ragged(cls, terms: Ragged) -> "Vocabulary":
        return cls(
            PackedIntegers.from_array(terms.get_sizes()),
            terms.values[: terms.offsets[-1]].tobytes(),
        )

    def __len__(self) -> int:
        return len(self.sizes.data) // self.sizes.width

    def to_ragged(self) -> Ragged:
        text = np.frombuffer(bytearray(self.text + PADDING), np.uint8)
        return Ragged(text, compute_offsets(self.sizes.to_array()))


class Categories(msgspec.Struct, array_like=True):
    """The category of each document in an entry, and the counts of its terms."""

    names: Vocabulary  # the first is empty, for a document that has none
    category_ids: PackedIntegers
    compressed_counts: bytes  # `PackedIntegers`, one per listed term; 0 without a category

    @classmethod
    def from_terms(cls, terms: Terms, term_counts: Array) -> "Categories":
        """`term_counts` is `terms.counts` in stored order."""
        id_by_name = {
            name: index for index, name in enumerate(dict.fromkeys(["", *terms.categories]))
        }
        category_ids = np.fromiter(map(id_by_name.__getitem__, terms.categories), np.int64)
        counts = PackedIntegers.from_array(
            term_counts * (category_ids > 0).repeat(terms.lists.get_sizes())
        )
        names = Vocabulary.from_ragged(
            pack_strings([name.encode(errors="replace") for name in id_by_name])
        )
        return cls(
            names,
            PackedIntegers.from_array(category_ids),
            zlib.compress(msgspec.msgpack.encode(counts), 1),
        )

    def decompress_counts(self) -> Array:
        return msgspec.msgpack.decode(
            zlib.decompress(self.compressed_counts), type=PackedIntegers
        ).to_array()


class TermLists(msgspec.Struct, array_like=True):
    """The terms of each document in an entry, for subtracting counts and replaying keywords."""

    vocabulary: Vocabulary
    prior_frequencies: PackedIntegers  # each term's document frequency before the entry
    prior_document_count: int
    sizes: PackedIntegers
    terms: PackedIntegers
    categories: Categories | None = None  # if any document has one

    def to_stored_tuple(self) -> tuple[object, ...]:
        """Return the fields, omitting absent `categories`: version 1 has no space for them."""
        fields = msgspec.structs.astuple(self)
        return fields if self.categories else fields[:-1]

    def to_ragged(self) -> Ragged:
        return Ragged(self.terms.to_array(np.int32), compute_offsets(self.sizes.to_array()))


class CounterChange(msgspec.Struct, array_like=True):
    """Counts to add to or subtract from the counters. An entry's delta is a list of these."""

    vocabulary: Vocabulary
    sign: int
    counts: PackedIntegers


def erase_term_lists(stored: TermLists, document_indices: Array) -> tuple[object, ...]:
    """Return `stored` without the terms and categories of `document_indices`.

    The result encodes to the same number of bytes.
    """
    terms, offsets = stored.to_ragged()
    for index in document_indices:
        terms[offsets[index] : offsets[index + 1]] = NO_TERM
    vocabulary, term_ids = _erase_unused_strings(stored.vocabulary, terms, stored.terms.width)
    if categories := stored.categories:
        category_ids = categories.category_ids.to_array()
        category_ids[document_indices] = 0
        names_and_ids = _erase_unused_strings(
            categories.names, category_ids, categories.category_ids.width
        )
        categories = Categories(*names_and_ids, categories.compressed_counts)
    return msgspec.structs.replace(
        stored, vocabulary=vocabulary, terms=term_ids, categories=categories
    ).to_stored_tuple()


def _erase_unused_strings(
    vocabulary: Vocabulary, string_ids: Array, width: int
) -> tuple[Vocabulary, PackedIntegers]:
    """Zero the strings of `vocabulary` that `string_ids` does not use, and pack those ids."""
    strings, is_used = (
        vocabulary.to_ragged(),
        np.bincount(string_ids, minlength=len(vocabulary)) > 0,
    )
    strings.values[: strings.offsets[-1]] *= np.repeat(is_used, strings.get_sizes())
    return Vocabulary.from_ragged(strings), PackedIntegers(
        width, string_ids.astype(f"<u{width}").tobytes()
    )
