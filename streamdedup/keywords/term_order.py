"""Sorts a batch's terms by hash for storage, so that their order is independent of the text."""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, compute_offsets
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import hash_strings
from streamdedup.kernels.types import I32, I64
from streamdedup.keywords.lexicon import NO_TERM, Terms


class SortedTerms(NamedTuple):
    vocabulary: Ragged  # by ascending hash, after the empty string
    sorted_ids: I32  # per term ID of the unsorted vocabulary, its ID in this one
    lists: Ragged  # each row in ascending order
    counts: I32  # per value of `lists`; empty unless requested
    document_frequencies: I64


def order_by_hash(vocabulary: Ragged) -> I64:
    hashes = hash_strings(vocabulary)
    hashes[NO_TERM] = 0
    return hashes.argsort()


def sort_terms(terms: Terms, with_counts: bool) -> SortedTerms:
    order, lists = order_by_hash(terms.vocabulary), terms.lists
    sorted_ids = np.empty(len(order), np.int32)
    sorted_ids[order] = np.arange(len(order), dtype=np.int32)
    frequencies = np.bincount(lists.values, minlength=len(order))[order]
    documents, values = np.empty_like(lists.values), np.empty_like(lists.values)
    counts_by_term, counts = np.empty((2, len(values) * with_counts), np.int32)
    _group_by_term(
        lists, terms.counts, sorted_ids, compute_offsets(frequencies), documents, counts_by_term
    )
    _group_by_document(frequencies, documents, counts_by_term, lists.offsets.copy(), values, counts)
    vocabulary = terms.vocabulary.take_rows(order)
    return SortedTerms(vocabulary, sorted_ids, Ragged(values, lists.offsets), counts, frequencies)


# Transposing the lists twice sorts them all in linear time.


@kernel
def _group_by_term(
    lists: Ragged, counts: I32, sorted_ids: I32, cursors: I64, documents: I32, counts_by_term: I32
) -> None:
    for document in range(len(lists.offsets) - 1):
        for index in range(lists.offsets[document], lists.offsets[document + 1]):
            term = np.uint32(sorted_ids[np.uint32(lists.values[np.uint64(index)])])
            target = np.uint64(cursors[term])
            cursors[term] += 1
            documents[target] = document
            if len(counts_by_term):
                counts_by_term[target] = counts[index]


@kernel
def _group_by_document(
    frequencies: I64, documents: I32, counts_by_term: I32, cursors: I64, values: I32, counts: I32
) -> None:
    start = 0
    for term in range(len(frequencies)):
        for index in range(start, start + frequencies[term]):
            document = np.uint32(documents[np.uint64(index)])
            target = np.uint64(cursors[document])
            cursors[document] += 1
            values[target] = term
            if len(counts):
                counts[target] = counts_by_term[index]
        start += frequencies[term]
