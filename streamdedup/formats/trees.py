"""The position of each file in a data set's directory tree, and its Hive partition columns."""

import glob
import os
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

_NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"

PathParts = tuple[str, ...]


def find_tree_root(names: Iterable[str]) -> PathParts:
    """Return the deepest directory that contains the files, directories and patterns in `names`.

    It is never a partition directory, whose name holds a column of the files below it.
    """
    directories = [parts for parts in map(_get_base_directory, names) if parts is not None]
    root = _find_common_prefix(*directories)
    while root and parse_partition(root[-1:]):
        root = root[:-1]
    return root


def get_relative_parts(name: str, root: PathParts) -> PathParts:
    """Return the path of the file `name` below `root`, or below its deepest parent above it."""
    parts = _split_path(name)
    return parts[len(_find_common_prefix(root, parts[:-1])) :]


def parse_partition(directory_names: Sequence[str]) -> dict[str, str | None]:
    """Return the column and value of each of `directory_names` that has the form `column=value`."""
    pairs = (os.fsencode(name).decode(errors="replace").partition("=") for name in directory_names)
    return {
        unquote(column): None if value == _NULL_PARTITION_VALUE else unquote(value)
        for column, separator, value in pairs
        if column and separator
    }


def _find_common_prefix(*paths: PathParts) -> PathParts:
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return tuple(names[0] for names in levels)


def _get_base_directory(name: str) -> PathParts | None:
    """Return the directory that `name` starts from, or None for a pipe."""
    path = Path(name)
    if path.is_dir():
        return _split_path(name)
    if path.is_file():
        return _split_path(name)[:-1]
    if not os.path.lexists(name) and glob.has_magic(name):
        return _split_path(str(Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))))
    return None


def _split_path(name: str) -> PathParts:
    # Links are not resolved: in Hugging Face's cache, each shard links to a blob named by its hash.
    return Path(os.path.abspath(name)).parts[1:]  # noqa: PTH100
