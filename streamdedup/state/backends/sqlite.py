"""A state backend in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from streamdedup.core.errors import StateError, UnavailableError
from streamdedup.state.backends.interface import (
    MAX_READ_BYTES,
    AppendRequest,
    Checkpoint,
    LogPosition,
    PageKey,
    Series,
    Stopwatch,
)
from streamdedup.state.backends.paging import (
    PAGE_INDEX_BITS,
    read_paged_ranges,
    split_bodies,
    split_new_body,
)

_APPLICATION_ID = int.from_bytes(b"SDup")
_BUSY_TIMEOUT_SECONDS = 120  # for another process's write
_TABLES = (
    "state (header BLOB, head BLOB, folded INTEGER)",
    "entries (number INTEGER PRIMARY KEY, data BLOB)",
    "deltas (number INTEGER PRIMARY KEY, data BLOB)",
    "pages (place INTEGER PRIMARY KEY, data BLOB)",
    "counters (term BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID",
)


class SqliteBackend:
    is_persistent, needs_reopening = True, False
    read_ranges = read_paged_ranges

    def __init__(self, path: str) -> None:
        self.name = path
        self._current_lease: object = None
        self.lease_wait_stopwatch, self.lease_hold_stopwatch = Stopwatch(), Stopwatch()
        # A resolved path cannot be taken for one of SQLite's special names.
        resolved_path = Path(path).expanduser().resolve()
        if resolved_path.is_file() and resolved_path.stat().st_size == 1:
            raise self._make_foreign_file_error()  # SQLite would take it for an empty database
        # SQLite gives its journal the file's mode, and reports why a file cannot be created.
        with suppress(OSError):
            os.close(os.open(resolved_path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with self._translate_errors():
            self._db = sqlite3.connect(
                resolved_path,
                timeout=_BUSY_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            self._db.execute("PRAGMA page_size = 16384")
            self._db.execute("PRAGMA secure_delete = true")

    def read_header(self) -> bytes | None:
        with self._translate_errors():
            application_id, table_count = self._db.execute(
                "SELECT application_id, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id"
            ).fetchone()
            if table_count == 0 and application_id == 0:
                return None
            if application_id != _APPLICATION_ID:
                raise self._make_foreign_file_error()
            row = self._db.execute("SELECT header FROM state").fetchone()
        if row is None or table_count < len(_TABLES):
            raise self._make_damaged_error("a table is missing or empty")
        return bytes(row[0])

    def create_state(self, header: bytes, head: bytes) -> None:
        with self.acquire_write_lease(0):
            if self.read_header() is None:
                for table in _TABLES:
                    self._db.execute(f"CREATE TABLE {table}")
                self._db.execute("INSERT INTO state VALUES (?, ?, 0)", (header, head))
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.commit()

    @contextmanager
    def acquire_write_lease(
        self, timeout_seconds: float, on_wait: Callable[[], object] = lambda: None
    ) -> Iterator[float]:
        """Hold the write lease as a transaction. Uncommitted changes are rolled back on exit."""
        self._current_lease = lease = object()
        with self._translate_errors():
            try:
                with self.lease_wait_stopwatch.measure_time():
                    self._db.execute("BEGIN IMMEDIATE")
                with self.lease_hold_stopwatch.measure_time():
                    yield time.time()
            finally:
                # After Ctrl-C, this may be delayed until garbage collection, during a later lease.
                if self._current_lease is lease:
                    self.abort_transaction()

    def abort_transaction(self) -> None:
        self._current_lease = None
        self._db.rollback()

    def read_head(self) -> LogPosition:
        with self._translate_errors():
            return LogPosition(*self._db.execute("SELECT head, folded FROM state").fetchone())

    def read_log(self, series: Series, first: int, last: int) -> list[tuple[int, bytes]]:
        query = f"SELECT number, data FROM {series} WHERE number BETWEEN ? AND ? ORDER BY number"
        values, size = [], 0
        with self._translate_errors(), closing(self._db.execute(query, (first, last))) as rows:
            for row in rows:
                values.append(row)
                size += len(row[1])
                if size > MAX_READ_BYTES:
                    break
        return values

    def read_pages(self, keys: list[PageKey]) -> list[bytes | None]:
        page_ids = list(map(_compute_page_id, keys))
        query = "SELECT place, data FROM json_each(?) JOIN pages ON place = value"
        with self._translate_errors():
            return list(map(dict(self._db.execute(query, (str(page_ids),))).get, page_ids))

    def compare_and_append(self, request: AppendRequest) -> bool:
        db = self._db
        swap_query = "UPDATE state SET head = ? WHERE head = ?"
        with self._translate_errors():
            if not db.execute(swap_query, (request.head, request.expected_head)).rowcount:
                return False
            deleted = ((_compute_page_id(key),) for key in request.deleted_pages)
            db.executemany("DELETE FROM pages WHERE place = ?", deleted)
            pages = split_new_body(request) | split_bodies(request.rewritten_bodies)
            written = ((_compute_page_id(key), page) for key, page in pages.items())
            db.executemany("INSERT OR REPLACE INTO pages VALUES (?, ?)", written)
            db.execute("DELETE FROM entries WHERE number < ?", (request.first_retained_entry,))
            db.execute("INSERT INTO entries VALUES (?, ?)", (request.entry_number, request.entry))
            db.execute("INSERT INTO deltas VALUES (?, ?)", (request.entry_number, request.delta))
            db.commit()
        return True

    def read_checkpoint(self) -> tuple[int, dict[bytes, int]]:
        # One statement is one snapshot, with or without the write lease.
        query = "SELECT term, count FROM counters UNION ALL SELECT NULL, folded FROM state"
        with self._translate_errors():
            counts = dict(self._db.execute(query))
        return counts.pop(None), counts

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        db, counts = self._db, sorted(checkpoint.counts.items())
        with self.acquire_write_lease(0):
            if checkpoint.base_entry <= self.read_head().checkpoint_entry < checkpoint.entry_number:
                nonzero_counts = (item for item in counts if item[1])
                db.executemany("INSERT OR REPLACE INTO counters VALUES (?, ?)", nonzero_counts)
                zero_terms = ((term,) for term, count in counts if not count)
                db.executemany("DELETE FROM counters WHERE term = ?", zero_terms)
                db.execute("UPDATE state SET folded = ?", (checkpoint.entry_number,))
            last_dropped = min(checkpoint.last_delta_to_drop, self.read_head().checkpoint_entry)
            db.execute("DELETE FROM deltas WHERE number <= ?", (last_dropped,))
            db.commit()

    def size(self, page_bytes: int) -> int:
        query = (
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        with self._translate_errors():
            return int(self._db.execute(query).fetchone()[0])

    def close(self) -> None:
        self._current_lease = None
        self._db.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_NOTADB:
                raise self._make_foreign_file_error() from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                raise self._make_damaged_error(str(error)) from None
            if code == sqlite3.SQLITE_BUSY:
                remedy = "wait for the other process that is writing to it"
            elif code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                remedy = "free some disk space"
            else:
                remedy = "check that its directory exists and is writable"
            raise UnavailableError(f"cannot use {self.name} ({error}): {remedy}") from None

    def _make_damaged_error(self, cause: str) -> StateError:
        return StateError(f"{self.name} is damaged ({cause}): restore it from a backup")

    def _make_foreign_file_error(self) -> StateError:
        return StateError(f"{self.name} is not a streamdedup state: give another path")


def _compute_page_id(key: PageKey) -> int:
    return key.entry_number << PAGE_INDEX_BITS | key.page_index
