"""Recognizes the source files among the files of a tree."""

import contextlib
from pathlib import Path, PurePath

from w3lib.encoding import read_bom

from streamdedup.formats.format_detection import (
    detect_format,
    get_uncompressed_name,
    warn_of_skipped_files,
)
from streamdedup.settings import Settings

SOURCE_FORMAT = "source"

_SUFFIXES = """
    ada adb ads asm awk bash bat c c++ cc cjs clj cljs cmake cob cpp cs css cts cu cuh cxx dart el
    elm erl ex exs f f03 f77 f90 f95 fs fsx glsl go gradle groovy h h++ hh hlsl hpp hrl hs hxx inl
    ipp java jl js jsx kt kts lean less lisp lua m mjs mk ml mli mm mts nim nix pas php pl pm proto
    ps1 pxd pxi py pyi pyw pyx r rb rkt rs s sass scala scm scss sh sol sql sv svelte swift tcc tcl
    tf ts tsx v vb vhd vhdl vue zig zsh
"""
_SOURCE_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
_SOURCE_NAMES = ("CMakeLists.txt", "Dockerfile", "Gemfile", "Makefile", "Rakefile", "makefile")
_VCS_DIRECTORY_NAMES = frozenset(["CVS", "RCS", "SCCS", "_darcs"])  # the others are hidden
_BINARY_PROBE_BYTES = 8000  # as in Git


def is_source_name(name: str) -> bool:
    path = PurePath(name)
    return path.suffix.lower() in _SOURCE_SUFFIXES or path.name in _SOURCE_NAMES


def is_binary(data: bytes) -> bool:
    """Return whether a file that starts with `data` has a NUL byte and no byte order mark."""
    return 0 in data[:_BINARY_PROBE_BYTES] and not read_bom(data)[0]


def get_format_setting(name: str, settings: Settings) -> str:
    """Return the `format` for the file `name`. With `code_tokens`, an unknown suffix is source."""
    if settings.format != "auto" or not settings.code_tokens:
        return settings.format
    has_unknown_suffix = get_uncompressed_name(name).suffix and not detect_format(name)
    return SOURCE_FORMAT if has_unknown_suffix or is_source_name(name) else "auto"


def select_source_files(names: list[str], location: str, settings: Settings) -> list[str]:
    """Return the source files among the `names` in `location`, if `settings` ask for source code.

    Binary files, version control data and further links to one file are left out, with a warning.
    """
    if settings.format == SOURCE_FORMAT:
        source_names = _filter_text_files(names)
    elif settings.format == "auto" and settings.code_tokens:
        source_names = _filter_text_files(list(filter(is_source_name, names)))
    else:
        return []
    if source_names:
        selected_names = set(source_names)
        warn_of_skipped_files(
            [name for name in names if name not in selected_names],
            f"{location}, as binary, a link or not source code",
        )
    return source_names


def _filter_text_files(names: list[str]) -> list[str]:
    name_by_target: dict[Path, str] = {}
    for name in sorted(names, key=lambda name: Path(name).is_symlink()):
        path = Path(name)
        if _VCS_DIRECTORY_NAMES.isdisjoint(path.parts[-3:-1]) and not _is_binary_file(path):
            name_by_target.setdefault(path.resolve(), name)
    selected_names = set(name_by_target.values())
    return [name for name in names if name in selected_names]


def _is_binary_file(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return is_binary(file.read(_BINARY_PROBE_BYTES))
    return False  # the reader then rejects it, with the cause
