"""Ragged arrays, stored as flat values with row offsets, and growable arrays."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from streamdedup.kernels.compiler import inline, inline_view, kernel
from streamdedup.kernels.intrinsics import BLOCK_BYTES, find_lowest_bit, mask_bytes_in_range
from streamdedup.kernels.types import I64, U8, Array

PADDING = bytes(BLOCK_BYTES)  # kernels read whole blocks, and the last may extend past the text

# glibc returns freed memory to the system above twice the size of the largest block freed so far,
# up to 32 MiB. Freeing such a block lets each batch reuse the pages of the last, without faults.
np.empty(31 << 20, np.uint8)


class Ragged(NamedTuple):
    """A ragged array, whose row `i` is `values[offsets[i]:offsets[i + 1]]`.

    `values` may have padding or unused capacity after `offsets[-1]`.
    """

    values: Array
    offsets: I64

    @classmethod
    def allocate(cls, capacity: int, dtype: DTypeLike, row_count: int) -> "Ragged":
        """Allocate `capacity` uninitialized values and `row_count` empty rows for a kernel."""
        return cls(np.empty(capacity, dtype), np.zeros(row_count + 1, np.int64))

    def get_sizes(self) -> I64:
        return self.offsets[1:] - self.offsets[:-1]

    def take_rows(self, row_indices: Array) -> "Ragged":
        """Return a padded copy of the rows at `row_indices`."""
        return gather_spans(self.values, self.offsets[row_indices], self.offsets[row_indices + 1])

    def to_bytes(self) -> list[bytes]:
        return split_at_offsets(self.values.tobytes(), self.offsets)


class PackedStrings(Sequence[bytes]):
    """Byte strings in a padded ragged array. An element becomes an object only when accessed."""

    def __init__(self, ragged: Ragged) -> None:
        self.ragged = ragged

    def __len__(self) -> int:
        return len(self.ragged.offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.ragged.to_bytes())

    def __getitem__(self, index: Any) -> Any:
        values, offsets = self.ragged
        starts, stops = offsets[:-1][index], offsets[1:][index]
        if isinstance(index, slice):
            return PackedStrings(gather_spans(values, starts, stops))
        return values[starts:stops].tobytes()


def split_at_offsets(sequence: Sequence[Any], offsets: Array) -> list[Any]:
    """Split a list or string into one slice per pair of consecutive `offsets`."""
    bounds = offsets.tolist()
    return [sequence[start:stop] for start, stop in pairwise(bounds)]


def compute_offsets(sizes: Array) -> I64:
    """Return the prefix sums of `sizes`, starting with 0: `len(sizes) + 1` elements."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, 0, np.int64, offsets[1:])
    return offsets


@kernel
def get_max_length(offsets: I64) -> int:
    """Return the length of the longest row, or 0 if there are no rows."""
    max_length = 0
    for row in range(len(offsets) - 1):
        max_length = max(max_length, offsets[row + 1] - offsets[row])
    return max_length


def pack_strings(strings: Sequence[bytes | memoryview]) -> Ragged:
    """Pack byte strings into a ragged array whose values end with `PADDING`."""
    if type(strings) is PackedStrings:
        return strings.ragged
    offsets = np.fromiter(accumulate(map(len, strings), initial=0), np.int64, len(strings) + 1)
    return Ragged(np.frombuffer(bytearray().join([*strings, PADDING]), np.uint8), offsets)


def replace_strings(packed: Ragged, indices: Array, strings: Sequence[bytes]) -> Ragged:
    """Return a padded copy of `packed` that has `strings` as its rows at `indices`."""
    row_indices = np.arange(len(packed.offsets) - 1)
    row_indices[indices] = len(row_indices) + np.arange(len(strings))
    return concatenate_rows([packed, pack_strings(strings)]).take_rows(row_indices)


def gather_spans(values: Array, starts: Array, stops: Array) -> Ragged:
    """Copy each span `values[starts[i]:stops[i]]` to row `i` of a new, padded ragged array."""
    offsets = compute_offsets(stops - starts)
    gathered = Ragged(np.empty(offsets[-1] + BLOCK_BYTES, values.dtype), offsets)
    copy_spans(values, starts, stops, gathered.values, offsets)
    return gathered


def concatenate_columns(parts: list[Ragged]) -> Ragged:
    """Return a ragged array whose row `i` is the concatenation of every part's row `i`."""
    offsets = np.sum([part.offsets for part in parts], axis=0)
    joined = Ragged(np.empty(offsets[-1], parts[0].values.dtype), offsets)
    target_starts = offsets[:-1]
    for part in parts:
        copy_spans(part.values, part.offsets[:-1], part.offsets[1:], joined.values, target_starts)
        target_starts = target_starts + part.get_sizes()
    return joined


def concatenate_rows(parts: Sequence[Ragged]) -> Ragged:
    """Return a ragged array with the rows of all `parts`, in order."""
    values = np.concatenate([part.values[: part.offsets[-1]] for part in parts])
    return Ragged(values, compute_offsets(np.concatenate([part.get_sizes() for part in parts])))


def copy_spans(
    source: Array, starts: Array, stops: Array, target: Array, target_starts: Array
) -> None:
    """Copy each span `source[starts[i]:stops[i]]` to `target[target_starts[i]:]`.

    `source` and `target` must have the same dtype.
    """
    _copy_spans(
        source.view(np.uint8), np.ascontiguousarray(starts, np.int64),
        np.ascontiguousarray(stops, np.int64), target.view(np.uint8),
        np.ascontiguousarray(target_starts, np.int64), source.itemsize,
    )  # fmt: skip


@kernel
def _copy_spans(
    source: Array, starts: I64, stops: I64, target: Array, target_starts: I64, item_bytes: int
) -> None:
    for span in range(len(starts)):
        copy_array(
            source[starts[span] * item_bytes : stops[span] * item_bytes],
            target[target_starts[span] * item_bytes :],
        )


@inline
def copy_array(source: Array, target: Array) -> None:
    """Copy `source` to the start of `target`. Numba's slice assignment may allocate."""
    for index in range(len(source)):
        target[index] = source[index]


@inline_view
def get_row(ragged: Ragged, row: int) -> Array:
    return ragged.values[ragged.offsets[row] : ragged.offsets[row + 1]]


@inline
def find_byte(text: U8, offset: int, stop: int, byte: int) -> int:
    """Return the offset of the first `byte` in `text[offset:stop]`, or `stop`. `text` is padded."""
    while offset < stop:
        skipped = find_lowest_bit(mask_bytes_in_range(text, offset, byte, byte))
        offset += skipped
        if skipped < BLOCK_BYTES:
            break
    return min(offset, stop)


def sort_unique(values: Array) -> Array:
    """Return the distinct values, sorted. For integers, several times faster than `np.unique`."""
    sorted_values = np.sort(values)
    is_first = np.ones(len(sorted_values), np.bool_)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_first[1:])
    return sorted_values[is_first]


def ensure_capacity(array: Array, min_length: int) -> Array:
    """Return `array` if it has `min_length` elements or more, else a longer, zero-padded copy."""
    if min_length <= len(array):
        return array
    resized = np.zeros(max(min_length, len(array) * 3 // 2), array.dtype)
    resized.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return resized
