"""The hash table and posting lists of an inverted index.

A slot holds a 32-bit key in its high half, and one plus the index of the key's latest posting in
its low half. A posting is a row and the index of the key's previous posting. A rebuild stores each
key's postings contiguously.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, ONE, ZERO, scale_hash
from streamdedup.kernels.intrinsics import prefetch_element
from streamdedup.kernels.types import I32, I64, U32, U64

ROW_COLUMN, PREVIOUS_COLUMN = 0, 1  # of `PostingTable.postings`
KEY_COUNT_INDEX, POSTING_COUNT_INDEX = 0, 1  # indices into `PostingTable.used_counts`
NO_POSTING = -1

_MAX_LOAD_FACTOR, _GROWTH_FACTOR = 0.7, 1.5


class PostingTable(NamedTuple):
    """The arrays of an inverted index, in a form that kernels accept."""

    slots: U64
    postings: I32  # [postings, 2]
    used_counts: I64  # the number of keys and the number of postings

    @classmethod
    def allocate_table(cls, key_capacity: int, posting_capacity: int) -> "PostingTable":
        slots = np.zeros(int(key_capacity / _MAX_LOAD_FACTOR) + 16, np.uint64)
        return cls(slots, np.empty((posting_capacity, 2), np.int32), np.zeros(2, np.int64))

    def copy_live_rows(self, live_rows: range, row_shift: int = 0) -> "PostingTable":
        """Return a table of equal capacity with only `live_rows`, each reduced by `row_shift`."""
        slots, postings, used_counts = self
        new_table = PostingTable(
            np.zeros_like(slots), np.empty_like(postings), np.zeros_like(used_counts)
        )
        _copy_postings(self, new_table, live_rows.start, live_rows.stop, row_shift)
        return new_table

    def reserve_postings(self, added_count: int, live_rows: range) -> "PostingTable":
        """Return this table if `added_count` more keys fit, else a larger one with `live_rows`."""
        slots, postings, used_counts = self
        required_keys, required_postings = (used_counts + added_count).tolist()
        if required_keys <= _MAX_LOAD_FACTOR * len(slots) and required_postings <= len(postings):
            return self
        new_table = PostingTable.allocate_table(
            int(required_keys * _GROWTH_FACTOR), int(required_postings * _GROWTH_FACTOR)
        )
        _copy_postings(self, new_table, live_rows.start, live_rows.stop, 0)
        return new_table


@inline
def _get_home_slot(slots: U64, key: np.uint64) -> np.uint64:
    # Filters select their smallest keys, which would cluster at the table's start unless rehashed.
    return scale_hash(np.uint64(key) * GOLDEN_RATIO >> HALF_WORD_BITS, len(slots))


@inline
def _get_posting_index(slot_value: np.uint64) -> int:
    return int(np.int64(np.uint32(slot_value))) - 1


@inline
def _find_key_slot(slots: U64, key: np.uint64) -> np.uint64:
    """Return the slot that holds `key`, or the empty slot in which to insert it."""
    slot = _get_home_slot(slots, key)
    while slots[slot] and slots[slot] >> HALF_WORD_BITS != key:
        slot = ZERO if slot + ONE == np.uint64(len(slots)) else slot + ONE
    return slot


@inline
def find_latest_posting(table: PostingTable, key: np.uint64) -> int:
    """Return the index of the latest posting of `key`, or `NO_POSTING`."""
    return _get_posting_index(table.slots[_find_key_slot(table.slots, key)])


@inline
def prefetch_slot(table: PostingTable, key: np.uint64) -> None:
    prefetch_element(table.slots, np.int64(_get_home_slot(table.slots, key)))


@inline
def prefetch_slots(table: PostingTable, keys: U32) -> None:
    """Prefetch the slots of all `keys`, because a large table exceeds the CPU cache."""
    for index in range(len(keys)):
        prefetch_slot(table, keys[index])


@inline
def insert_posting(table: PostingTable, key: np.uint64, row: int) -> bool:
    """Make `row` the latest posting of `key`. Return False if it is already."""
    slot, posting = _find_key_slot(table.slots, key), table.used_counts[POSTING_COUNT_INDEX]
    previous = _get_posting_index(table.slots[slot])
    if previous != NO_POSTING and table.postings[previous, ROW_COLUMN] == row:
        return False
    table.postings[posting, ROW_COLUMN], table.postings[posting, PREVIOUS_COLUMN] = row, previous
    table.slots[slot] = np.uint64(key) << HALF_WORD_BITS | np.uint64(posting + 1)
    table.used_counts[KEY_COUNT_INDEX] += previous == NO_POSTING
    table.used_counts[POSTING_COUNT_INDEX] += 1
    return True


@kernel
def insert_postings(table: PostingTable, keys: Ragged, first_row: int) -> None:
    for document in range(len(keys.offsets) - 1):
        prefetch_slots(table, get_row(keys, document))
        for key in get_row(keys, document):
            insert_posting(table, key, first_row + document)


@kernel
def _copy_postings(
    old: PostingTable, new: PostingTable, first_row: int, stop_row: int, row_shift: int
) -> None:
    """Copy the postings of rows `first_row` to `stop_row`, subtracting `row_shift` from each."""
    posting_count = 0
    for slot in range(len(old.slots)):
        posting, start = _get_posting_index(old.slots[slot]), posting_count
        while posting != NO_POSTING and old.postings[posting, ROW_COLUMN] >= first_row:
            if old.postings[posting, ROW_COLUMN] < stop_row:
                new.postings[posting_count, ROW_COLUMN] = (
                    old.postings[posting, ROW_COLUMN] - row_shift
                )
                new.postings[posting_count, PREVIOUS_COLUMN] = posting_count + 1
                posting_count += 1
            posting = old.postings[posting, PREVIOUS_COLUMN]
        if posting_count > start:
            key = old.slots[slot] >> HALF_WORD_BITS
            new.postings[posting_count - 1, PREVIOUS_COLUMN] = NO_POSTING
            new.slots[_find_key_slot(new.slots, key)] = key << HALF_WORD_BITS | np.uint64(start + 1)
            new.used_counts[KEY_COUNT_INDEX] += 1
    new.used_counts[POSTING_COUNT_INDEX] = posting_count
