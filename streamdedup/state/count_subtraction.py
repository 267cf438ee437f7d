"""Subtracts expired or forgotten documents from the document frequency counters."""

from collections.abc import Iterator

import numpy as np

from streamdedup.kernels.types import I64, Array
from streamdedup.keywords.lexicon import NO_TERM
from streamdedup.state.bodies import BodyReader
from streamdedup.state.counters import TermCounters
from streamdedup.state.format import REPEAT, PackedIntegers
from streamdedup.state.replica import Replica
from streamdedup.state.terms import CounterChange, TermLists, Vocabulary


def subtract_term_counts(
    seqs: I64, replica: Replica, bodies: BodyReader
) -> tuple[int, CounterChange]:
    """Return how many of `seqs` are counted, and the change that subtracts their terms."""
    document_count, total = 0, TermCounters(0)
    for term_lists, document_indices in iter_counted_term_lists(seqs, replica, bodies):
        terms = term_lists.to_ragged().take_rows(document_indices)
        counts = np.bincount(
            terms.values[: terms.offsets[-1]], minlength=len(term_lists.vocabulary)
        )
        counts[NO_TERM] = 0
        total.apply_delta(
            1, [CounterChange(term_lists.vocabulary, 1, PackedIntegers.from_array(counts))]
        )
        document_count += len(document_indices)
    vocabulary, counts = total.get_changes_after(0)
    return document_count, CounterChange(
        Vocabulary.from_ragged(vocabulary), -1, PackedIntegers.from_array(counts)
    )


def iter_counted_term_lists(
    seqs: I64, replica: Replica, bodies: BodyReader
) -> Iterator[tuple[TermLists, Array]]:
    """Yield each entry's term lists, and the indices in it of the counted `seqs`."""
    rows = replica.rows[seqs - replica.base_seq]
    counted_seqs = seqs[(rows["status"] != REPEAT) & ~rows["forgotten"]]
    for entry_number, document_indices in replica.group_by_entry(counted_seqs):
        if term_lists := bodies.read_term_lists(entry_number):
            yield term_lists, document_indices
