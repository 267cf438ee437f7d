"""An open-addressing hash table, whose slots hold indices into an array of keys."""

import numpy as np

from streamdedup.kernels.arrays import PADDING, Ragged, ensure_capacity, pack_strings
from streamdedup.kernels.compiler import inline, inline_view, kernel
from streamdedup.kernels.hashing import ZERO, hash_bytes
from streamdedup.kernels.types import I32, U64, Array, Flags

ABSENT = -1


@inline
def compute_slot_count(key_count: int) -> int:
    """Return a power-of-two slot count at which `key_count` keys rarely need a second probe."""
    slot_count = 16
    while slot_count < (8 if key_count < 4096 else 2) * key_count:
        slot_count *= 2
    return slot_count


def allocate_scratch_slots(key_count: int) -> I32:
    """Allocate uninitialized slots for up to `key_count` keys. Kernels call `clear_slots` first.

    One element is always left after the table.
    """
    return np.empty(max(4 * key_count, 16 * min(key_count, 4096), 16) + 1, np.int32)


@inline_view
def clear_slots(slots: I32, key_count: int) -> I32:
    """Clear and return a prefix of the scratch `slots`, as a table for `key_count` keys."""
    table = slots[: compute_slot_count(key_count)]
    for slot in range(len(table)):
        table[slot] = ABSENT
    return table


def create_empty_slots(key_count: int) -> I32:
    """Return an empty long-lived table whose load factor is at most 0.5 with `key_count` keys."""
    return np.full(1 << (2 * max(key_count, 8) - 1).bit_length(), ABSENT, np.int32)


@inline
def find_slot(slots: I32, keys: Array, key: np.uint64) -> np.uint64:
    """Return the slot that holds the index of `key` in `keys`, or the empty slot for inserting it.

    The low bits of `key` must be well mixed.
    """
    mask = np.uint64(len(slots) - 1)
    slot = np.uint64(key) & mask
    while slots[slot] != ABSENT and keys[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


class HashInterner:
    """Assigns the IDs 0, 1, 2... to distinct hashes, in order of first occurrence."""

    def __init__(self, expected_count: int = 0) -> None:
        self.count = 0
        self._slots = create_empty_slots(expected_count)
        self._hashes = np.empty(len(self._slots) // 2, np.uint64)

    @property
    def hashes(self) -> U64:
        return self._hashes[: self.count]

    def intern_hashes(self, hashes: U64) -> tuple[I32, I32]:
        """Return the ID of each hash, and the index in `hashes` where each new ID first occurs."""
        ids, first_indices = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
        initial_count, processed_count = self.count, 0
        while True:
            processed_count, self.count = _intern_hashes(
                self._slots,
                self._hashes,
                self.count,
                hashes,
                processed_count,
                ids,
                first_indices,
                initial_count,
            )
            if processed_count == len(hashes):
                return ids, first_indices[: self.count - initial_count]
            resized = HashInterner(2 * self.count)
            resized.intern_hashes(self.hashes)
            self._slots, self._hashes = resized._slots, resized._hashes

    def contains_hashes(self, hashes: U64) -> Flags:
        """Return a mask of the `hashes` that are already interned."""
        is_present = np.empty(len(hashes), np.bool_)
        _find_hashes(self._slots, self._hashes, hashes, is_present)
        return is_present


@kernel
def _find_hashes(slots: I32, keys: U64, hashes: U64, is_present: Flags) -> None:
    for index in range(len(hashes)):
        is_present[index] = slots[find_slot(slots, keys, hashes[index])] != ABSENT


@kernel
def _intern_hashes(
    slots: I32,
    keys: U64,
    key_count: int,
    hashes: U64,
    start: int,
    ids: I32,
    first_indices: I32,
    initial_count: int,
) -> tuple[int, int]:
    """Intern `hashes[start:]` until the table is full.

    Returns the index of the first unprocessed hash and the new key count.
    """
    for index in range(start, len(hashes)):
        slot = find_slot(slots, keys, hashes[index])
        if slots[slot] == ABSENT:
            if key_count == len(keys):
                return index, key_count
            slots[slot], keys[key_count], first_indices[key_count - initial_count] = (
                key_count,
                hashes[index],
                index,
            )
            key_count += 1
        ids[index] = slots[slot]
    return len(hashes), key_count


class StringTable:
    """Stores distinct byte strings, and assigns them IDs in order of first occurrence."""

    def __init__(self) -> None:
        self._interner = HashInterner()
        self._strings = pack_strings([])

    def __len__(self) -> int:
        return self._interner.count

    def intern_strings(self, strings: Ragged) -> I32:
        initial_count = len(self)
        ids, first_indices = self._interner.intern_hashes(hash_strings(strings))
        if len(first_indices):
            new_strings = strings.take_rows(first_indices)
            used_bytes = self._strings.offsets[initial_count]
            values = ensure_capacity(
                self._strings.values, used_bytes + new_strings.offsets[-1] + len(PADDING)
            )
            offsets = ensure_capacity(self._strings.offsets, len(self) + 1)
            values[used_bytes : used_bytes + len(new_strings.values)] = new_strings.values
            offsets[initial_count : len(self) + 1] = used_bytes + new_strings.offsets
            self._strings = Ragged(values, offsets)
        return ids

    def get_strings(self, ids: Array) -> Ragged:
        return self._strings.take_rows(ids)


def hash_strings(strings: Ragged) -> U64:
    hashes = np.empty(len(strings.offsets) - 1, np.uint64)
    _hash_strings(strings, hashes)
    return hashes


@kernel
def _hash_strings(strings: Ragged, hashes: U64) -> None:
    for index in range(len(hashes)):
        hashes[index] = hash_bytes(
            strings.values, strings.offsets[index], strings.offsets[index + 1], ZERO
        )
