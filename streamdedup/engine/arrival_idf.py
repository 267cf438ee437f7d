"""The IDF that determines a document's vector when it arrives.

For keywords, expired documents are subtracted from the counters between batches. A decision must
not depend on batch boundaries, so here each is subtracted exactly at the first document whose
window excludes it.
"""

import numpy as np

from streamdedup.engine.term_counts import get_frequencies
from streamdedup.kernels.arrays import Ragged, compute_offsets, concatenate_rows, get_row
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import HashInterner, hash_strings
from streamdedup.kernels.types import F64, I64, Flags
from streamdedup.keywords.lexicon import Terms
from streamdedup.keywords.weights import compute_idf
from streamdedup.settings import Settings
from streamdedup.state.follower import Follower
from streamdedup.state.format import REPEAT
from streamdedup.state.log import PendingEntry


def compute_arrival_idf(
    terms: Terms,
    is_counted: Flags,
    window_start_seqs: I64,
    follower: Follower,
    pending: PendingEntry,
    settings: Settings,
) -> F64:
    """Return the IDF for each element of `terms.lists.values`.

    `is_counted` and `window_start_seqs` have one element per document.
    """
    head, replica = pending.head, follower.replica
    expiring_seqs = np.arange(head.window_start_seq, min(int(window_start_seqs[-1]), head.next_seq))
    rows = replica.rows[expiring_seqs - replica.base_seq]
    expiring_lists = concatenate_rows(
        [*_read_term_lists(expiring_seqs, terms, follower), terms.lists]
    )
    was_counted = np.append((rows["status"] != REPEAT) & ~rows["forgotten"], is_counted)
    expired_counts = window_start_seqs - head.window_start_seq
    document_counts = (
        head.counted_documents + is_counted.cumsum() - compute_offsets(was_counted)[expired_counts]
    )

    # Terms that the batch lacks have ids beyond its vocabulary.
    frequencies = np.zeros(
        expiring_lists.values.max(initial=0) + len(terms.vocabulary.offsets), np.int64
    )
    stored_frequencies = get_frequencies(terms, follower, pending.expiry)
    frequencies[: len(stored_frequencies)], output = (
        stored_frequencies,
        np.empty(len(terms.lists.values), np.int64),
    )
    _compute_running_frequencies(
        terms.lists, is_counted, expiring_lists, was_counted, expired_counts, frequencies, output
    )
    return compute_idf(document_counts.repeat(terms.lists.get_sizes()), output, settings)


def _read_term_lists(seqs: I64, terms: Terms, follower: Follower) -> list[Ragged]:
    """Read the term lists of `seqs`, with the term ids of the batch's vocabulary."""
    interner, parts = HashInterner(), []
    interner.intern_hashes(hash_strings(terms.vocabulary))
    for entry_number, positions in follower.replica.group_by_entry(seqs):
        stored = follower.bodies.read_term_lists(entry_number)
        assert stored, "a measure that weighs terms stores them for every document"
        lists = stored.to_ragged().take_rows(positions)
        term_ids, _ = interner.intern_hashes(hash_strings(stored.vocabulary.to_ragged()))
        parts.append(Ragged(term_ids[lists.values[: lists.offsets[-1]]], lists.offsets))
    return parts


@kernel
def _compute_running_frequencies(
    lists: Ragged, is_counted: Flags, expiring_lists: Ragged, was_counted: Flags,
    expired_counts: I64, frequencies: I64, output: I64,
) -> None:  # fmt: skip
    """Write the running document frequency of each element of `lists.values` to `output`.

    The first `expired_counts[d]` of `expiring_lists` are subtracted before document `d` is counted.
    `frequencies` is indexed by term id and is updated in place.
    """
    for document in range(len(is_counted)):
        for expired_index in range(
            expired_counts[document - 1] if document else 0, expired_counts[document]
        ):
            for term in get_row(expiring_lists, expired_index):
                frequencies[term] -= was_counted[expired_index]
        for index in range(lists.offsets[document], lists.offsets[document + 1]):
            frequencies[lists.values[index]] += is_counted[document]
            output[index] = frequencies[lists.values[index]]
