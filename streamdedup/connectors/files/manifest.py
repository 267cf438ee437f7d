"""The manifest of an output directory: the files that a run wrote and the inputs it read."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from streamdedup.formats.registry import UNIQUE_SUFFIXES

MANIFEST_NAME, SUMMARY_NAME, UNIQUE_NAME = ".streamdedup.json", "summary.json", "unique"
STREAM_NAMES = ("duplicates.jsonl", "keywords.jsonl", "rejected.jsonl")
DUPLICATES_NAME, KEYWORDS_NAME, REJECTED_NAME = STREAM_NAMES
PROVENANCE_NAME = ".provenance"
_UNIQUE_SUFFIXES = ("", *UNIQUE_SUFFIXES)
RESULT_NAMES = (
    SUMMARY_NAME, *STREAM_NAMES, *(UNIQUE_NAME + suffix for suffix in _UNIQUE_SUFFIXES),
    PROVENANCE_NAME,
)  # fmt: skip
ANNOTATED_NAME = "annotated"
ANNOTATED_NAMES = tuple(ANNOTATED_NAME + suffix for suffix in _UNIQUE_SUFFIXES)

_SUMMARY_KEYS = {"original", "duplicate", "repeat", "empty", "rejected", "revisions", "cut_short"}


class InputDigest(msgspec.Struct):
    """A hash of an input's records, and the seeds of their origins in the state."""

    digest: str
    seeds: Annotated[list[int], msgspec.Meta(min_length=1)]


class Manifest(msgspec.Struct):
    file_sizes: dict[str, int]  # by `get_manifest_key`
    inputs: list[InputDigest] = []

    @classmethod
    def from_files(cls, directory: Path, paths: list[Path]) -> "Manifest":
        return cls({get_manifest_key(directory, path): path.lstat().st_size for path in paths})

    def has_file(self, directory: Path, path: Path) -> bool:
        """Whether `path` is a regular file with the listed name and size."""
        expected_size = self.file_sizes.get(get_manifest_key(directory, path))
        return not path.is_symlink() and path.lstat().st_size == expected_size


def get_manifest_key(directory: Path, path: Path) -> str:
    """Return `path` relative to `directory` as valid Unicode, escaping undecodable bytes."""
    return os.fsencode(path.relative_to(directory).as_posix()).decode(errors="backslashreplace")


def list_result_names(directory: Path, annotate: bool) -> list[str]:
    """List the names that a run replaces. A user's `annotated.csv` is one only with `annotate`."""
    written = {key.partition("/")[0] for key in read_manifest(directory).file_sizes}
    return [*RESULT_NAMES, *(name for name in ANNOTATED_NAMES if annotate or name in written)]


def list_result_paths(directory: Path, annotate: bool) -> list[Path]:
    """List every file under a result name in `directory`, without following links."""
    names = list_result_names(directory, annotate)
    return [path for name in names for path in _walk_files(directory / name)]


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest, or infer one from `summary.json` if that fails. It may be empty."""
    try:
        return msgspec.json.decode((directory / MANIFEST_NAME).read_bytes(), type=Manifest)
    except (OSError, ValueError):
        return Manifest.from_files(directory, _infer_results(directory))


def _walk_files(path: Path) -> Iterator[Path]:
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _walk_files(child)
    elif os.path.lexists(path):
        yield path


def _infer_results(directory: Path) -> list[Path]:
    """List the result files of release 0.1.0, which wrote no manifest.

    It wrote three streams, one `unique` file or directory, and the summary last.
    """
    summary = directory / SUMMARY_NAME
    try:
        if not msgspec.json.decode(summary.read_bytes(), type=dict).keys() >= _SUMMARY_KEYS:
            return []
    except (OSError, ValueError):
        return []
    summary_stat = summary.stat()

    def is_older_than_summary(path: Path) -> bool:
        # Moving a file in keeps its mtime, but changes its ctime and its directory's mtime.
        file_stat = path.lstat()
        return file_stat.st_mtime_ns <= summary_stat.st_mtime_ns and (
            file_stat.st_ctime_ns <= summary_stat.st_ctime_ns
            or path.parent.stat().st_mtime_ns <= summary_stat.st_mtime_ns
        )

    unique_entries = [
        path
        for suffix in _UNIQUE_SUFFIXES
        if os.path.lexists(path := directory / (UNIQUE_NAME + suffix))
    ]
    if len(unique_entries) == 1 and unique_entries[0].is_file():
        unique_paths = unique_entries  # regardless of timestamps, which copying changes
    else:
        unique_paths = [
            path
            for entry in unique_entries
            for path in _walk_files(entry)
            if is_older_than_summary(path)
        ]
    names = (*STREAM_NAMES, PROVENANCE_NAME)  # a later release's manifest may have been deleted
    streams = [path for name in names if (path := directory / name).is_file()]
    return [summary, *streams, *unique_paths]
