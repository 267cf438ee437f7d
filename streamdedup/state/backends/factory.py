"""Opens the state backend selected by the `state` setting."""

import re
from pathlib import Path

from streamdedup.core.errors import SettingError, StateError
from streamdedup.settings import Settings
from streamdedup.state.backends.interface import StateBackend
from streamdedup.state.backends.sqlite import SqliteBackend
from streamdedup.state.backends.temporary import TemporaryBackend

_REDIS_SCHEMES = ("redis://", "rediss://", "redis+sentinel://", "rediss+sentinel://")
_URL_LIKE_PATTERN = re.compile(r"^$|://|^rediss?(\+\w+)?:|^[\w.-]+:\d+(/\d+)?$")  # e.g. host:6379


def is_redis_url(state: str | None) -> bool:
    return state is not None and state.startswith(_REDIS_SCHEMES)


def open_backend(settings: Settings, create: bool) -> StateBackend:
    if settings.state is None:
        return TemporaryBackend()
    if is_redis_url(settings.state):
        from streamdedup.state.backends.redis import open_redis_backend  # slow to import

        return open_redis_backend(settings)
    if _URL_LIKE_PATTERN.search(settings.state):
        raise SettingError("state must be a file path, or a redis:// or rediss:// URL")
    if not create and not Path(settings.state).expanduser().exists():
        raise StateError(f"there is no state at {settings.state}: check the path")
    return SqliteBackend(settings.state)
