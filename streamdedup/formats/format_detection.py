"""Detects a file's format from its name, and checks that the format's library is installed."""

import logging
from collections import Counter
from importlib.util import find_spec
from pathlib import PurePath

from streamdedup.core.errors import InputError
from streamdedup.formats.registry import FORMATS

_FORMAT_BY_SUFFIX = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}
_COMPRESSION_BY_SUFFIX = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst", ".zstd": "zst"}
_REMEDY_BY_SUFFIX = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "save it as .xlsx or .csv"),
    **dict.fromkeys([".doc", ".odt", ".rtf", ".pages"], "save it as .docx"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".rar"], "extract it, and pass the directory"),
}

_log = logging.getLogger(__name__)


def get_uncompressed_name(name: str) -> PurePath:
    """Return the file name in `name`, without its directory or compression suffix."""
    path = PurePath(name)
    return PurePath(path.stem if detect_compression(path) else path.name)


def detect_compression(path: PurePath) -> str | None:
    """Return xopen's name for the compression that the suffix of `path` indicates."""
    return _COMPRESSION_BY_SUFFIX.get(path.suffix.lower())


def detect_format(name: str) -> str | None:
    return _FORMAT_BY_SUFFIX.get(get_uncompressed_name(name).suffix.lower())


def warn_of_skipped_files(names: list[str], description: str) -> None:
    """Log the count and the commonest suffixes of `names`. `description` says where and why."""
    if suffix_counts := Counter(get_uncompressed_name(name).suffix.lower() for name in names):
        suffixes = ", ".join(suffix or "no suffix" for suffix, _ in suffix_counts.most_common(8))
        _log.warning("Left out %d file(s) in %s: %s", len(names), description, suffixes)


def resolve_format(name: str, format_setting: str) -> str:
    """Return the format of the file `name`: `format_setting`, or by suffix if that is "auto".

    Raises `InputError` if the format is unsupported or its extra is not installed.
    """
    if format_setting == "auto" and (
        remedy := _REMEDY_BY_SUFFIX.get(get_uncompressed_name(name).suffix.lower())
    ):
        raise InputError(f"cannot read {name}: {remedy}")
    format_name = (detect_format(name) or "json") if format_setting == "auto" else format_setting
    if (library := FORMATS[format_name].library) and find_spec(library) is None:
        raise InputError(f"reading {name} needs an extra: pip install 'streamdedup[{format_name}]'")
    return format_name
