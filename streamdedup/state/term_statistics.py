"""Read-only queries of a state's term counts, overall and by category.

A counter per category and term would need more space than all the documents' term lists. Category
counts are therefore computed on demand from those lists, and expire or are forgotten with them.
"""

import time

import numpy as np

from streamdedup.kernels.arrays import Ragged, pack_strings
from streamdedup.kernels.tables import StringTable
from streamdedup.kernels.types import I64, Array
from streamdedup.keywords.categories import Category, CategoryCounts, TermFrequencies
from streamdedup.state.count_subtraction import iter_counted_term_lists, subtract_term_counts
from streamdedup.state.follower import Follower
from streamdedup.state.retention import compute_window_start

_TERM_BITS = 32
_MIN_PENDING_PAIRS = 1 << 20  # pairs of category and term, before they are summed


def read_term_frequencies(follower: Follower) -> TermFrequencies:
    """Return the document frequencies, excluding documents that have expired by now."""
    head = follower.head
    expired = np.arange(
        head.window_start_seq, compute_window_start(head, follower.replica, time.time())
    )
    expired_count, change = subtract_term_counts(expired, follower.replica, follower.bodies)
    terms = follower.counters.get_terms()
    return _sort_frequencies(
        head.counted_documents - expired_count, terms, follower.counters.get_counts(terms, change)
    )[0]


def read_category_counts(follower: Follower) -> CategoryCounts:
    """Count the terms of each category over the documents in the window."""
    terms, names, sums = StringTable(), StringTable(), _KeyAccumulator()
    names.intern_strings(pack_strings([b""]))  # 0, for no category
    category_ids = [np.zeros(0, np.int64)]  # the category of each document
    seqs = np.arange(
        compute_window_start(follower.head, follower.replica, time.time()), follower.head.next_seq
    )
    for term_lists, document_indices in iter_counted_term_lists(
        seqs, follower.replica, follower.bodies
    ):
        lists = term_lists.to_ragged()
        index_lists = Ragged(np.arange(len(lists.values)), lists.offsets).take_rows(
            document_indices
        )
        term_indices = index_lists.values[: index_lists.offsets[-1]]
        term_ids = terms.intern_strings(term_lists.vocabulary.to_ragged())[
            lists.values[term_indices]
        ]
        categories, counts = np.zeros(len(document_indices), np.int64), np.zeros_like(term_indices)
        if stored_categories := term_lists.categories:
            categories[:] = names.intern_strings(stored_categories.names.to_ragged())[
                stored_categories.category_ids.to_array()[document_indices]
            ]
            counts = stored_categories.decompress_counts()[term_indices]
        sums.add_values(categories.repeat(index_lists.get_sizes()) << _TERM_BITS | term_ids, counts)
        category_ids.append(categories)
    return _build_category_counts(
        terms, names, np.bincount(np.concatenate(category_ids)), *sums.compute_totals()
    )


class _KeyAccumulator:
    """Accumulates, for each key, the number of occurrences and the sum of the values."""

    def __init__(self) -> None:
        self._parts, self._pending_count = [np.zeros((3, 0), np.int64)], 0

    def add_values(self, keys: I64, values: I64) -> None:
        self._parts.append(np.stack([keys, np.ones_like(keys), values]))
        self._pending_count += len(keys)
        if self._pending_count > max(_MIN_PENDING_PAIRS, self._parts[0].shape[1]):
            self._parts, self._pending_count = [self.compute_totals()], 0

    def compute_totals(self) -> I64:
        """Return shape [3, keys]: the keys in ascending order, their counts and their sums."""
        keys, *addends = np.concatenate(self._parts, axis=1)
        distinct_keys, key_indices = np.unique(keys, return_inverse=True)
        sums = (np.bincount(key_indices, row).astype(np.int64) for row in addends)
        return np.stack([distinct_keys, *sums])


def _build_category_counts(
    terms: StringTable,
    names: StringTable,
    sizes: I64,
    pairs: I64,
    document_frequencies: I64,
    occurrences: I64,
) -> CategoryCounts:
    category_ids, term_ids = np.divmod(pairs, 1 << _TERM_BITS)
    total_frequencies = np.bincount(term_ids, document_frequencies, len(terms)).astype(np.int64)
    overall, sorted_indices = _sort_frequencies(
        int(sizes.sum()), terms.get_strings(np.arange(len(terms))), total_frequencies
    )
    order = np.lexsort((sorted_indices[term_ids], category_ids))
    columns = sorted_indices[term_ids][order], document_frequencies[order], occurrences[order]
    categories, present = {}, np.flatnonzero(sizes)
    for category_id, name in zip(present, names.get_strings(present).to_bytes(), strict=True):
        if name:
            span = slice(*category_ids.searchsorted([category_id, category_id + 1]))
            categories[name.decode()] = Category(
                int(sizes[category_id]), *(column[span] for column in columns)
            )
    return CategoryCounts(overall, dict(sorted(categories.items())))


def _sort_frequencies(
    document_count: int, terms: Ragged, document_frequencies: I64
) -> tuple[TermFrequencies, Array]:
    """Sort the `terms` with a positive frequency, and return each term's sorted index too."""
    present = np.flatnonzero(document_frequencies > 0)
    strings = list(map(bytes.decode, terms.take_rows(present).to_bytes()))
    order = present[np.array(sorted(range(len(strings)), key=strings.__getitem__), np.int64)]
    sorted_indices = np.zeros(len(document_frequencies), np.int64)
    sorted_indices[order] = np.arange(len(order))
    return TermFrequencies(
        document_count, sorted(strings), document_frequencies[order]
    ), sorted_indices
