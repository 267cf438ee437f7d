"""The state backend used when `state` is not set. It is discarded when the process exits."""

import contextlib
import time
from array import array
from collections.abc import Callable, Iterator
from io import BytesIO, FileIO
from itertools import pairwise
from tempfile import TemporaryFile

import numpy as np

from streamdedup.core.errors import UnavailableError
from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.types import I64
from streamdedup.state.backends.interface import (
    MAX_READ_BYTES,
    AppendRequest,
    Checkpoint,
    LogPosition,
    Series,
    Stopwatch,
)

_MEMORY_FILE_BYTES = 2 << 20  # the first file, so that a small job needs no disk
# A file is full at the larger of the minimum size and the total size divided by the file count.
_MIN_FILE_BYTES, _TARGET_FILE_COUNT = 64 << 20, 8

_File = BytesIO | FileIO
_FileOffset = tuple[_File, int]


class TemporaryBackend:
    """Stores each body and then its entry in anonymous files, closed as they leave the window.

    Entries are read only to recover from an interruption, which may occur between any two calls.
    """

    name, is_persistent, needs_reopening = "the temporary state", False, False

    def __init__(self) -> None:
        self.lease_wait_stopwatch, self.lease_hold_stopwatch = Stopwatch(), Stopwatch()
        self._header: bytes | None = None
        self._head: bytes | None = None
        self._files: list[_File] = []
        self._file_starts: list[int] = []
        self._last_entry = 0  # the number of the last entry
        # From `_first_entry` on, the offset of each body and of its entry; then the end offset.
        self._first_entry, self._starts = 1, array("q", [0])

    def read_header(self) -> bytes | None:
        return self._header

    def create_state(self, header: bytes, head: bytes) -> None:
        if self._header is None:
            self._header, self._head = header, head

    def acquire_write_lease(
        self, timeout_seconds: float, on_wait: Callable[[], object] = lambda: None
    ) -> contextlib.nullcontext[float]:
        return contextlib.nullcontext(time.time())

    def abort_transaction(self) -> None:
        """Do nothing: there are no other writers."""

    def read_head(self) -> LogPosition:
        return LogPosition(self._head, 0)

    def read_log(self, series: Series, first: int, last: int) -> list[tuple[int, bytes]]:
        values: list[tuple[int, bytes]] = []
        size = 0
        for number in range(first, min(last, self._last_entry) + 1 if series == "entries" else 0):
            index = 2 * (number - self._first_entry)
            body_start, start, stop = self._starts[index : index + 3]
            data = Ragged(np.empty(stop - start, np.uint8), np.array([0, stop - start]))
            self.read_ranges(
                np.array([number]), np.array([0]), np.array([start - body_start]), data
            )
            values.append((number, data.values.tobytes()))
            if (size := size + stop - start) > MAX_READ_BYTES:
                break
        return values

    def read_ranges(self, entry_numbers: I64, write_ids: I64, starts: I64, output: Ragged) -> None:
        target, bounds = output.values.data, pairwise(output.offsets.tolist())
        locations = self._locate_offsets(entry_numbers, starts)
        try:
            for (file, file_offset), (start, stop) in zip(locations, bounds, strict=True):
                file.seek(file_offset)
                file.readinto(target[start:stop])
        except OSError as error:
            raise self._make_unavailable_error(error) from None

    def compare_and_append(self, request: AppendRequest) -> bool:
        if request.expected_head != self._head:
            return False
        try:
            for entry, _, data in request.rewritten_bodies:
                [(file, start)] = self._locate_offsets(np.array([entry]), 0)
                _write_bytes(file, start, data)
            # Discard the offsets of an interrupted append.
            del self._starts[2 * (request.entry_number - self._first_entry) + 1 :]
            file, start = self._locate_end()
            _write_bytes(file, start, request.body)
            _write_bytes(file, start + len(request.body), request.entry)
        except OSError as error:
            raise self._make_unavailable_error(error) from None
        body_end = self._starts[-1] + len(request.body)
        self._starts.extend((body_end, body_end + len(request.entry)))
        self._head, self._last_entry = request.head, request.entry_number
        if request.first_retained_entry > self._first_entry:
            self._trim_entries(request.first_retained_entry)
        return True

    def read_checkpoint(self) -> tuple[int, dict[bytes, int]]:
        """Return no counters: `reload_state` recomputes them from the term lists."""
        return self._last_entry, {}

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Do nothing: the counters exist only in memory."""

    def size(self, page_bytes: int) -> int:
        return self._starts[-1] - self._file_starts[0] if self._files else 0

    def close(self) -> None:
        while self._files:
            self._close_oldest_file()

    def _locate_offsets(self, entries: I64, body_offsets: I64 | int) -> Iterator[_FileOffset]:
        starts = (
            np.frombuffer(self._starts, np.int64)[2 * (entries - self._first_entry)] + body_offsets
        )
        file_starts = np.array(self._file_starts, np.int64)
        file_indices = file_starts.searchsorted(starts, "right") - 1
        files = map(self._files.__getitem__, file_indices.tolist())
        return zip(files, (starts - file_starts[file_indices]).tolist(), strict=True)

    def _locate_end(self) -> _FileOffset:
        end, starts = self._starts[-1], self._file_starts
        if not starts or end - starts[-1] > self._get_file_capacity():
            # Unbuffered, or each payload read would also read many others.
            file = TemporaryFile(buffering=0) if starts else BytesIO()  # noqa: SIM115
            self._files, self._file_starts = [*self._files, file], [*starts, end]
        return self._files[-1], end - self._file_starts[-1]

    def _get_file_capacity(self) -> int:
        if isinstance(self._files[-1], BytesIO):
            return _MEMORY_FILE_BYTES
        return max(_MIN_FILE_BYTES, self.size(0) // _TARGET_FILE_COUNT)

    def _trim_entries(self, first: int) -> None:
        trimmed_offset_count = 2 * (first - self._first_entry)
        while len(self._files) > 1 and self._file_starts[1] <= self._starts[trimmed_offset_count]:
            self._close_oldest_file()
        if 2 * trimmed_offset_count > len(self._starts):
            self._first_entry, self._starts = first, self._starts[trimmed_offset_count:]

    def _close_oldest_file(self) -> None:
        oldest = self._files[0]
        self._files, self._file_starts = self._files[1:], self._file_starts[1:]
        oldest.close()

    def _make_unavailable_error(self, error: OSError) -> UnavailableError:
        return UnavailableError(
            f"cannot use {self.name} ({error.strerror}): set TMPDIR to a directory with free space"
        )


def _write_bytes(file: _File, start: int, data: bytes | bytearray | memoryview) -> None:
    file.seek(start)
    while data:  # on a full disk a write stops short, and only the next one fails
        data = data[file.write(data) :]
