"""Reorders more byte strings than fit in memory, through a temporary file."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from streamdedup.core.errors import OutputError
from streamdedup.kernels.arrays import compute_offsets
from streamdedup.kernels.types import I32, I64

_WINDOW_BYTES = 16 << 20  # of the items that are read together
_ITEM_OVERHEAD_BYTES = 128  # the offsets of one item in a window


class ExternalSorter:
    """Items are numbered from 0 in the order in which they are appended."""

    def __init__(self) -> None:
        with _translate_errors():
            self._file = tempfile.TemporaryFile(prefix="streamdedup-")  # noqa: SIM115
        self._starts, self._sizes = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)]

    def append_run(self, items: Sequence[bytes], order: I64) -> None:
        """Store `items`. If `order` agrees with the order of reading, the reads are sequential."""
        items = list(items)  # packed strings are slow to index
        sizes = np.fromiter(map(len, items), np.int32, len(items))
        starts = np.empty(len(items), np.int64)
        starts[order] = self._file.tell() + compute_offsets(sizes[order])[:-1]
        with _translate_errors():
            self._file.write(b"".join(map(items.__getitem__, order.tolist())))
        self._starts.append(starts)
        self._sizes.append(sizes)

    def iterate_items(self, order: I64) -> Iterator[bytes]:
        """Yield the item with each number in `order`. Nothing may be appended afterwards."""
        starts, sizes = np.concatenate(self._starts)[order], np.concatenate(self._sizes)[order]
        windows = compute_offsets(sizes + _ITEM_OVERHEAD_BYTES)[:-1] // _WINDOW_BYTES
        bounds = [*np.flatnonzero(np.diff(windows, prepend=-1)).tolist(), len(order)]
        del windows
        for first, stop in pairwise(bounds):
            yield from self._read_items(starts[first:stop], sizes[first:stop])

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a failed write was reported, and fails again here
            self._file.close()

    def _read_items(self, starts: I64, sizes: I32) -> Iterator[bytes]:
        """Read each range of adjacent items with one call."""
        file_order = np.lexsort((sizes, starts))
        starts, offsets = starts[file_order], compute_offsets(sizes[file_order])
        range_indices = np.flatnonzero(np.diff(starts - offsets[:-1], prepend=-1))
        range_bounds = pairwise([*offsets[range_indices].tolist(), offsets[-1]])
        buffer = memoryview(bytearray(offsets[-1]))
        with _translate_errors():
            for start, (first, stop) in zip(starts[range_indices], range_bounds, strict=True):
                self._file.seek(start)
                self._file.readinto(buffer[first:stop])
        item_starts = offsets[file_order.argsort()]
        slices = map(slice, item_starts.tolist(), (item_starts + sizes).tolist())
        return map(bytes, map(buffer.__getitem__, slices))


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"cannot use a temporary file to sort the documents for keep ({error.strerror}): "
            "set TMPDIR to a directory with free space"
        ) from None
