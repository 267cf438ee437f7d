"""A hash index from the values of one 64-bit column to the latest row that has each value."""

import numpy as np

from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import (
    ABSENT,
    allocate_scratch_slots,
    clear_slots,
    create_empty_slots,
    find_slot,
)
from streamdedup.kernels.types import I32, I64, U64, Array


class RowLookup:
    """Stores only row indices, so each method takes the `rows`. A hash of zero is never found."""

    def __init__(self, column_name: str) -> None:
        self._column_name = column_name
        self.slots = create_empty_slots(0)
        self._used_slot_count = 0

    def find_rows(self, rows: Array, hashes: U64) -> I64:
        """Return the latest row for each of `hashes`, or `ABSENT`."""
        latest_rows = np.full(len(hashes), ABSENT, np.int64)
        if self._used_slot_count:
            _find_rows(self.slots, rows[self._column_name], hashes, latest_rows)
        return latest_rows

    def find_previous_rows(self, rows: Array, start: int, stop: int) -> I64:
        """Return the latest earlier row with an equal hash, or `ABSENT`, for each row in a range.

        Rows `start` to `stop` must not have been added yet. They can find each other.
        """
        previous_rows = np.empty(stop - start, np.int64)
        _find_previous_rows(
            self.slots, rows[self._column_name], start, allocate_scratch_slots(len(previous_rows)),
            previous_rows,
        )  # fmt: skip
        return previous_rows

    def add_rows(self, rows: Array, start: int, stop: int) -> None:
        """Index rows `start` to `stop`. If the table has to grow, reindex all rows up to `stop`."""
        column = rows[self._column_name]
        new_count = int(np.count_nonzero(column[start:stop]))
        if new_count:
            if 2 * (self._used_slot_count + new_count) > len(self.slots):
                self.slots = create_empty_slots(self._used_slot_count + new_count)
                self._used_slot_count, start = 0, 0
            self._used_slot_count += _add_rows(self.slots, column, start, stop)


@kernel
def _find_rows(slots: I32, column: U64, hashes: U64, output: I64) -> None:
    for index in range(len(hashes)):
        if hashes[index]:
            output[index] = slots[find_slot(slots, column, hashes[index])]


@kernel
def _find_previous_rows(slots: I32, column: U64, start: int, scratch: I32, output: I64) -> None:
    batch_slots = clear_slots(scratch, len(output))
    for row in range(start, start + len(output)):
        previous_row = ABSENT
        if column[row]:
            slot = find_slot(batch_slots, column, column[row])
            previous_row, batch_slots[slot] = batch_slots[slot], row
            if previous_row == ABSENT:
                previous_row = slots[find_slot(slots, column, column[row])]
        output[row - start] = previous_row


@kernel
def _add_rows(slots: I32, column: U64, start: int, stop: int) -> int:
    """Index rows `start` to `stop`, and return the number of newly used slots."""
    new_slot_count = 0
    for row in range(start, stop):
        if column[row]:
            slot = find_slot(slots, column, column[row])
            new_slot_count += slots[slot] == ABSENT
            slots[slot] = row
    return new_slot_count
