"""A lock that distinguishes an active run on this machine from a failed or killed one.

It is the lock of an empty SQLite file, which is portable and is released when its process exits.
"""

import secrets
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path


class RunLock:
    def __init__(self) -> None:
        self.token = secrets.token_hex(8)
        self._connection: sqlite3.Connection | None = None
        # A run with a state needs no writable TMPDIR otherwise. Unlocked, it looks unfinished.
        with suppress(OSError, sqlite3.OperationalError):
            self._connection = sqlite3.connect(_get_lock_path(self.token), isolation_level=None)
            self._connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            _get_lock_path(self.token).unlink(missing_ok=True)


def is_run_active(token: str) -> bool:
    try:
        uri = f"{_get_lock_path(token).as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, timeout=0, uri=True)) as connection:
            connection.execute("PRAGMA schema_version")
    except (OSError, sqlite3.DatabaseError) as error:
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
    return False


def _get_lock_path(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"streamdedup-run-{token}.lock")
