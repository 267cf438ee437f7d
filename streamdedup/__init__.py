"""Streaming near-duplicate detection and keyword tags."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamdedup.core.errors import (
    InputError,
    LostWritesError,
    SettingError,
    StateError,
    StreamdedupError,
    UnavailableError,
)
from streamdedup.core.results import Keyword, Match, Pair, Passage, Result

if TYPE_CHECKING:
    from streamdedup.api.detector import Detector
    from streamdedup.api.join import join
    from streamdedup.api.tables import annotate, deduplicate

__all__ = [
    "Detector",
    "InputError",
    "Keyword",
    "LostWritesError",
    "Match",
    "Pair",
    "Passage",
    "Result",
    "SettingError",
    "StateError",
    "StreamdedupError",
    "UnavailableError",
    "annotate",
    "deduplicate",
    "join",
]
# Imported on first use, because they import Numba, which `--help` does not need.
_LAZY_IMPORTS = {
    "Detector": "streamdedup.api.detector",
    "join": "streamdedup.api.join",
    "annotate": "streamdedup.api.tables",
    "deduplicate": "streamdedup.api.tables",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_IMPORTS[name]), name)
