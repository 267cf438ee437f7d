"""Adds a batch's terms to the state's counters, and computes each document's IDF values."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdedup.engine.outcome import PriorCounts
from streamdedup.kernels.arrays import Ragged, compute_offsets
from streamdedup.kernels.tables import HashInterner, hash_strings
from streamdedup.kernels.types import F64, I32, I64, Array, Flags
from streamdedup.keywords.lexicon import NO_TERM, Terms
from streamdedup.keywords.term_order import order_by_hash, sort_terms
from streamdedup.keywords.weights import compute_running_idf
from streamdedup.settings import Settings
from streamdedup.state.follower import Follower
from streamdedup.state.format import REPEAT, PackedIntegers
from streamdedup.state.log import PendingEntry
from streamdedup.state.terms import Categories, CounterChange, TermLists, Vocabulary


class TermCounter(NamedTuple):
    """The term data of a log entry that can be prepared before taking the write lease.

    `terms` is in text order. The stored data is ordered by term hash.
    """

    terms: Terms
    vocabulary: Ragged  # in stored order
    stored_term_ids: I32  # for each term of `terms.vocabulary`, its index in `vocabulary`
    lists: TermLists  # without the prior counts
    document_frequencies: I64  # the number of documents with each term of `vocabulary`

    @classmethod
    def from_terms(cls, terms: Terms) -> "TermCounter":
        ordered = sort_terms(terms, with_counts=any(terms.categories))
        sizes, numbers = (
            PackedIntegers.from_array(terms.lists.get_sizes()),
            PackedIntegers.from_array(ordered.lists.values),
        )
        categories = Categories.from_terms(terms, ordered.counts) if any(terms.categories) else None
        vocabulary = Vocabulary.from_ragged(ordered.vocabulary)
        lists = TermLists(vocabulary, PackedIntegers(1, b""), 0, sizes, numbers, categories)
        return cls(
            terms, ordered.vocabulary, ordered.sorted_ids, lists, ordered.document_frequencies
        )

    def stage_counts(
        self, is_counted: Flags, follower: Follower, pending: PendingEntry
    ) -> PriorCounts:
        """Add the term lists and the counter change to `pending`.

        `is_counted` has one flag per document. Returns the counts from before the batch.
        """
        terms, document_frequencies = self.terms, self.document_frequencies
        prior_document_count = pending.head.counted_documents
        counted_count, term_ids = int(np.count_nonzero(is_counted)), self.stored_term_ids
        prior_frequencies = follower.counters.get_counts(self.vocabulary, pending.expiry)
        lists = replace(
            self.lists,
            prior_frequencies=PackedIntegers.from_array(prior_frequencies),
            prior_document_count=prior_document_count,
        )
        if counted_count < len(is_counted):
            uncounted = terms.lists.values[(~is_counted).repeat(terms.lists.get_sizes())]
            document_frequencies = document_frequencies - np.bincount(
                term_ids[uncounted], minlength=len(document_frequencies)
            )
        pending.term_lists = msgspec.msgpack.encode(lists.to_stored_tuple())
        pending.delta.append(
            CounterChange(lists.vocabulary, 1, PackedIntegers.from_array(document_frequencies))
        )
        pending.head.counted_documents += counted_count
        return PriorCounts(is_counted, prior_frequencies[term_ids], prior_document_count)


def compute_replay_idf(terms: Terms, seqs: I64, follower: Follower, settings: Settings) -> F64:
    """Return the IDF as of each document's seq, or the current IDF for an unstored term."""
    replica = follower.replica
    none_counted, current_frequencies = (
        np.zeros(len(seqs), np.bool_),
        get_frequencies(terms, follower),
    )
    idf = compute_running_idf(
        terms.lists, none_counted, current_frequencies, follower.head.counted_documents, settings
    )
    for entry_number, stored, indices, stored_indices in _match_stored_terms(terms, seqs, follower):
        span = replica.get_entry_rows(entry_number)
        is_counted = replica.rows["status"][span.start : span.stop] != REPEAT
        idf[indices] = compute_running_idf(
            stored.to_ragged(),
            is_counted,
            stored.prior_frequencies.to_array(),
            stored.prior_document_count,
            settings,
        )[stored_indices]
    return idf


def has_stored_terms(terms: Terms, seqs: I64, follower: Follower) -> Flags:
    """For each document, whether it has exactly the terms that are stored at its seq."""
    is_matched, stored_sizes = np.zeros(len(terms.lists.values), np.bool_), np.zeros_like(seqs)
    entry_numbers = follower.replica.find_entry_numbers(seqs)
    for entry_number, stored, indices, _ in _match_stored_terms(terms, seqs, follower):
        is_matched[indices], is_in_entry = True, entry_numbers == entry_number
        positions = seqs[is_in_entry] - follower.replica.get_entry(entry_number)["first_seq"]
        stored_sizes[is_in_entry] = stored.sizes.to_array()[positions]
    match_counts = np.diff(compute_offsets(is_matched)[terms.lists.offsets])
    is_equal: Flags = (match_counts == terms.lists.get_sizes()) & (match_counts == stored_sizes)
    return is_equal


def get_frequencies(terms: Terms, follower: Follower, pending: CounterChange | None = None) -> I64:
    """Return the document frequency of each term of `terms.vocabulary`, after `pending`.

    Terms are looked up in hash order, because the counters assign ids on first use and are stored
    in id order.
    """
    order = order_by_hash(terms.vocabulary)
    frequencies = np.empty(len(order), np.int64)
    frequencies[order] = follower.counters.get_counts(terms.vocabulary.take_rows(order), pending)
    return frequencies


def _match_stored_terms(
    terms: Terms, seqs: I64, follower: Follower
) -> Iterator[tuple[int, TermLists, I64, I64]]:
    """For each entry with any of `seqs`: its number, its lists, and the terms common to both.

    Those are given as indices into `terms.lists.values` and into the stored lists' values. They are
    matched by string, since entries of versions 1 and 2 list them in the order of the text.
    """
    interner, order, start = HashInterner(), seqs.argsort(), 0
    interner.intern_hashes(hash_strings(terms.vocabulary))
    for entry_number, positions in follower.replica.group_by_entry(seqs[order]):
        batch_indices, start = order[start : start + len(positions)], start + len(positions)
        if stored := follower.bodies.read_term_lists(entry_number):
            lists = stored.to_ragged()
            term_ids, _ = interner.intern_hashes(hash_strings(stored.vocabulary.to_ragged()))
            indices, ranks = _expand_list_indices(terms.lists, batch_indices)
            stored_indices, stored_ranks = _expand_list_indices(lists, positions)
            stored_keys = stored_ranks << 32 | term_ids[lists.values[stored_indices]]
            is_present = lists.values[stored_indices] != NO_TERM  # or else it was forgotten
            _, common, stored_common = np.intersect1d(
                ranks << 32 | terms.lists.values[indices], stored_keys[is_present],
                assume_unique=True, return_indices=True,
            )  # fmt: skip
            yield entry_number, stored, indices[common], stored_indices[is_present][stored_common]


def _expand_list_indices(lists: Ragged, list_indices: Array) -> tuple[I64, I64]:
    """The index of each value in the lists `list_indices`, and its list's rank there."""
    sizes = lists.get_sizes()[list_indices]
    ranks, offsets = np.arange(len(list_indices)).repeat(sizes), compute_offsets(sizes)
    return np.arange(offsets[-1]) + (lists.offsets[list_indices] - offsets[:-1])[ranks], ranks


def compute_check_idf(terms: Terms, follower: Follower, settings: Settings) -> F64:
    """Return the IDF that each document would get if it were added next. Counts nothing."""
    none_counted = np.zeros(len(terms.lists.offsets) - 1, np.bool_)
    document_frequencies = get_frequencies(terms, follower) + 1
    return compute_running_idf(
        terms.lists,
        none_counted,
        document_frequencies,
        follower.head.counted_documents + 1,
        settings,
    )
