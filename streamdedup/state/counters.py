"""In-memory document frequencies. This module does no I/O."""

from itertools import islice

import numpy as np

from streamdedup.kernels.arrays import Ragged, ensure_capacity, pack_strings
from streamdedup.kernels.tables import StringTable
from streamdedup.kernels.types import I32, I64
from streamdedup.state.terms import CounterChange

_TERMS_PER_SLICE = 1 << 16  # `pack_strings` needs about 100 bytes of temporary memory per term


class TermCounters:
    """The document frequency of each term, as of log entry `entry_number`."""

    def __init__(self, entry_number: int, counts: dict[bytes, int] | None = None) -> None:
        self.entry_number = entry_number
        self._terms = StringTable()
        self._counts = np.zeros(0, np.int64)
        self._last_change_entries = np.zeros(0, np.int64)  # entry number, per term
        terms, values = iter(counts or ()), iter(counts.values() if counts else ())
        while term_slice := list(islice(terms, _TERMS_PER_SLICE)):
            term_indices = self._intern_terms(pack_strings(term_slice))
            self._counts[term_indices] = np.fromiter(values, np.int64, len(term_slice))

    def __len__(self) -> int:
        return len(self._terms)

    def get_terms(self) -> Ragged:
        """Return every term with a nonzero count, and possibly some with a zero count."""
        return self._terms.get_strings(np.arange(len(self)))

    def get_counts(self, terms: Ragged, pending_change: CounterChange | None = None) -> I64:
        """Return the count of each of `terms`, including `pending_change` without applying it."""
        term_indices = self._intern_terms(terms)
        if pending_change is None:
            return self._counts[term_indices]
        changed_indices, increments = self._decode_change(pending_change)
        self._counts[changed_indices] += increments
        counts = self._counts[term_indices]
        self._counts[changed_indices] -= increments
        return counts

    def apply_delta(self, entry_number: int, delta: list[CounterChange]) -> None:
        for change in delta:
            changed_indices, increments = self._decode_change(change)
            self._counts[changed_indices] += increments
            self._last_change_entries[changed_indices] = entry_number
        self.entry_number = entry_number

    def get_changes_after(self, entry_number: int) -> tuple[Ragged, I64]:
        """Return the terms changed by entries after `entry_number`, and their counts."""
        changed_indices = np.flatnonzero(self._last_change_entries > entry_number)
        return self._terms.get_strings(changed_indices), self._counts[changed_indices]

    def prune_zero_counts(self, checkpoint_entry: int) -> None:
        """Remove terms whose zero count is checkpointed, once they exceed a quarter of all."""
        retained_indices = np.flatnonzero(
            (self._counts != 0) | (self._last_change_entries > checkpoint_entry)
        )
        if 4 * len(retained_indices) < 3 * len(self):
            terms, self._terms = self._terms.get_strings(retained_indices), StringTable()
            self._terms.intern_strings(terms)
            self._counts, self._last_change_entries = (
                self._counts[retained_indices],
                self._last_change_entries[retained_indices],
            )

    def _decode_change(self, change: CounterChange) -> tuple[I32, I64]:
        """Return the term indices and signed increments of the nonzero counts in `change`."""
        increments = change.sign * change.counts.to_array()
        return self._intern_terms(change.vocabulary.to_ragged())[increments != 0], increments[
            increments != 0
        ]

    def _intern_terms(self, terms: Ragged) -> I32:
        term_indices = self._terms.intern_strings(terms)
        self._counts = ensure_capacity(self._counts, len(self))
        self._last_change_entries = ensure_capacity(self._last_change_entries, len(self))
        return term_indices
