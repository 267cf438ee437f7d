"""Resolves a command's path arguments to inputs."""

import glob
import logging
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from streamdedup.core.errors import InputError, SettingError
from streamdedup.formats.format_detection import (
    detect_format,
    resolve_format,
    warn_of_skipped_files,
)
from streamdedup.formats.metadata_files import METADATA_DIRECTORY_NAMES, filter_data_files
from streamdedup.formats.registry import SINGLE_DOCUMENT_FORMATS
from streamdedup.formats.source_trees import (
    SOURCE_FORMAT,
    get_format_setting,
    is_source_name,
    select_source_files,
)
from streamdedup.formats.trees import (
    PathParts,
    find_tree_root,
    get_relative_parts,
    parse_partition,
)
from streamdedup.settings import Settings

STDIN = "-"
COLLECTION = "collection"
_HIDDEN_PREFIXES = (".", "~$", "__MACOSX")  # dotfiles, Office lock files, macOS archive metadata

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Input:
    """A file or pipe of records, or a collection of single-document files."""

    name: str  # as the user gave it
    path: Path | None  # resolved; None for standard input
    size: int | None  # None for a pipe
    version: str | None  # changes when the file does; None if it cannot be read again
    format: str
    members: tuple["Input", ...] = ()
    is_explicit: bool = True  # False if it was discovered in a directory
    relative_parts: PathParts = ()  # its path below the root of all inputs; empty for a pipe
    directory: Path = Path()  # that lists it, which for a link is not the parent of `path`

    @cached_property
    def partition(self) -> dict[str, str | None]:
        """The values of the Hive partition columns, which every record of the file has."""
        return parse_partition(self.relative_parts[:-1])


def find_inputs(
    names: Iterable[str], settings: Settings, is_result: Callable[[Path], bool] = lambda _: False
) -> list[Input]:
    """Return the inputs for the files, directories and glob patterns in `names`, in order.

    `is_result` identifies the command's output paths, which discovery skips. Raises `InputError`
    for an unreadable input, and `SettingError` for one that is repeated or is an output path.
    """
    _validate_encoding(settings.encoding)
    names = list(names)
    root = find_tree_root(name for name in names if name != STDIN)
    inputs: list[Input] = []
    for is_directory, group in groupby(names, lambda name: name != STDIN and Path(name).is_dir()):
        if is_directory:
            for directory in group:
                discovered = _scan_directory(directory, settings, is_result, root)
                inputs += _group_collections(
                    discovered, _escape_name(Path(directory).resolve().name)
                )
        else:
            files = [file for name in group for file in _expand_pattern(name, settings, is_result)]
            inputs += _group_collections(
                [_create_input(file, get_format_setting(file, settings), root) for file in files],
                "files",
            )
    seen_paths = set()
    for file in _list_files(inputs):
        if file.path in seen_paths:
            raise SettingError(f"{file.name} is among the inputs twice: specify it once")
        if file.path and is_result(file.path):
            raise SettingError(f"the results would replace {file.name}: choose another --out")
        seen_paths.add(file.path)
    return inputs


def compute_total_size(inputs: Iterable[Input]) -> int | None:
    """Return the total size of `inputs` in bytes, or None if any is a pipe."""
    sizes = [source.size for source in inputs]
    return None if None in sizes else sum(filter(None, sizes))


def warn_if_single_text_file(inputs: list[Input], settings: Settings) -> None:
    """Warn if the only input is a text file, which may be meant as one record per line."""
    files = _list_files(inputs)
    if [file.format for file in files] == ["text"] and settings.format == "auto":
        _log.warning(
            "%s is read as one document. If it holds many, add --format lines, csv or json.",
            files[0].name,
        )


def _list_files(inputs: list[Input]) -> list[Input]:
    return [file for source in inputs for file in source.members or [source]]


def _validate_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise SettingError(
            f"encoding cannot be {encoding!r}: use a name such as windows-1252 or gb18030"
        ) from None


def _group_collections(files: list[Input], name: str) -> list[Input]:
    """Merge each run of single-document files into one input, so that they share batches."""
    inputs: list[Input] = []
    for are_documents, run in groupby(files, lambda file: file.format in SINGLE_DOCUMENT_FORMATS):
        members = tuple(run)
        if are_documents:
            # The version is constant and each member has its own, so a new file affects no other.
            version = COLLECTION if all(file.version for file in members) else None
            members = (
                Input(
                    name, members[0].path, compute_total_size(members), version, COLLECTION, members
                ),
            )
        inputs += members
    return inputs


def _scan_directory(
    directory: str, settings: Settings, is_result: Callable[[Path], bool], root: PathParts
) -> list[Input]:
    def raise_input_error(error: OSError) -> None:
        raise InputError(f"cannot read {_escape_name(error.filename)}: {error.strerror}")

    paths = []
    for parent, subdirectories, files in os.walk(directory, onerror=raise_input_error):
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(_HIDDEN_PREFIXES) and name not in METADATA_DIRECTORY_NAMES
        ]
        paths += [Path(parent, name) for name in files if not name.startswith(_HIDDEN_PREFIXES)]
    format_setting: str = settings.format
    names = _filter_files(paths, format_setting, is_result)
    if selected_names := select_source_files(names, directory, settings):
        format_setting = SOURCE_FORMAT
    else:
        is_auto = format_setting == "auto"
        selected_names = _filter_known_formats(names, directory) if is_auto else names
    if not selected_names:
        raise InputError(
            f"{directory} has no file of a known format: specify one with --format, or "
            "--preset code for source files"
        )
    discovered = [
        replace(_create_input(name, format_setting, root), is_explicit=False)
        for name in selected_names
    ]
    return sorted(discovered, key=lambda file: file.format in SINGLE_DOCUMENT_FORMATS)


def _expand_pattern(name: str, settings: Settings, is_result: Callable[[Path], bool]) -> list[str]:
    """Expand `name` if it is a glob pattern.

    Some shells do not expand patterns, and an expansion can exceed the command-line length limit.
    """
    if os.path.lexists(name) or not glob.has_magic(name):
        return [name]
    paths = map(Path, glob.iglob(name, recursive=True))  # noqa: PTH207
    names = _filter_files(paths, settings.format, is_result)
    if not names:
        raise InputError(f"no file matches {_escape_name(name)}. Check the path")
    return select_source_files(names, name, settings) or (
        _filter_known_formats(names, name)
        if settings.format == "auto" and any(map(detect_format, names))
        else names
    )


def _filter_files(
    paths: Iterable[Path], format_setting: str, is_result: Callable[[Path], bool]
) -> list[str]:
    files = (path for path in sorted(paths) if path.is_file() and not is_result(path.resolve()))
    return filter_data_files(list(map(str, files)), format_setting)


def _filter_known_formats(names: list[str], location: str) -> list[str]:
    """Return the `names` that have a known format, and warn about the others."""
    unknown_names = [name for name in names if not detect_format(name)]
    if len(unknown_names) < len(names):
        warn_of_skipped_files(unknown_names, f"{location}, of no known format")
        if 2 * sum(map(is_source_name, unknown_names)) > len(names):
            _log.warning("To read the source files instead, add --preset code.")
    return list(filter(detect_format, names))


def _create_input(name: str, format_setting: str, root: PathParts) -> Input:
    if name == STDIN:
        return Input("stdin", None, None, None, resolve_format("stdin", format_setting))
    display_name = _escape_name(name)
    try:
        status = Path(name).stat()
    except OSError as error:
        raise InputError(f"cannot read {display_name}: {error.strerror}. Check the path") from None
    format_name = resolve_format(display_name, format_setting)
    if not stat.S_ISREG(status.st_mode):
        return Input(display_name, Path(name).absolute(), None, None, format_name)
    path = Path(name).resolve()
    return Input(
        display_name,
        path,
        status.st_size,
        f"{path} {status.st_size} {status.st_mtime_ns}",
        format_name,
        relative_parts=get_relative_parts(name, root),
        directory=Path(os.path.abspath(name)).parent,  # noqa: PTH100
    )


def _escape_name(name: str) -> str:
    """Escape the bytes of the file name `name` that are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
