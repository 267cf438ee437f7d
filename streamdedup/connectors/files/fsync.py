"""Flushes result files to disk."""

import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path


def sync_files(paths: Iterable[Path]) -> None:
    for path in filter(Path.is_file, paths):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
            if hasattr(os, "posix_fadvise"):  # the next writes then reuse the same memory
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class BackgroundSync:
    """Syncs files while they are being written, to shorten the final sync."""

    _SYNC_INTERVAL_BYTES = 64 << 20  # bytes of input

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "streamdedup-sync")
        self._last_sync: Future[None] | None = None
        self._unsynced_bytes = 0

    def record_progress(self, input_bytes: int, paths: list[Path]) -> None:
        """Count `input_bytes`, and start syncing `paths` once the interval is exceeded.

        Raises the `OSError` of an earlier sync, which the operating system reports only once.
        """
        self._unsynced_bytes += input_bytes
        if self._unsynced_bytes > self._SYNC_INTERVAL_BYTES and (
            self._last_sync is None or self._last_sync.done()
        ):
            self.wait()
            self._last_sync, self._unsynced_bytes = self._executor.submit(sync_files, paths), 0

    def wait(self) -> None:
        if self._last_sync:
            self._last_sync.result()

    def close(self) -> None:
        self._executor.shutdown()
