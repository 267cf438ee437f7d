"""Writes the metadata that Hugging Face's `load_from_disk` needs beside the mirrored shards."""

import hashlib
import json
import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xxhash import xxh3_64

from streamdedup.formats import Input
from streamdedup.formats.metadata_files import INFO_NAME, SPLITS_NAME, STATE_NAME

_ROW_COUNT_KEYS = ("splits", "dataset_size", "size_in_bytes")  # they describe the input's rows

_log = logging.getLogger(__name__)


def write_dataset_metadata(paths: Mapping[Input, Path], tree: Path, has_new_columns: bool) -> None:
    """Complete each directory of `tree` that mirrors one of `save_to_disk`.

    `paths` has the path of each input's file, relative to `tree`.
    """
    source_by_target = {
        tree / path.parent: source.directory
        for source, path in paths.items()
        if source.format == "arrow" and (source.directory / STATE_NAME).is_file()
    }
    for target, source in source_by_target.items():
        try:
            state, info = (json.loads((source / n).read_bytes()) for n in (STATE_NAME, INFO_NAME))
            state["_data_files"] = [
                entry for entry in state["_data_files"] if (target / entry["filename"]).exists()
            ]
            info = {key: value for key, value in info.items() if key not in _ROW_COUNT_KEYS}
            if has_new_columns:  # without these two lists of columns, the shards' schema applies
                info.pop("features", None)
                state["_format_columns"] = None
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            _log.warning("Left out the unreadable metadata of %s: %r", source, error)
            continue
        state["_fingerprint"] = _hash_files(sorted(target.glob("*.arrow")))  # a key of its caches
        for name, content in ((STATE_NAME, state), (INFO_NAME, info)):
            (target / name).write_text(json.dumps(content, indent=2))
        if target != tree and (source.parent / SPLITS_NAME).is_file():
            shutil.copyfile(source.parent / SPLITS_NAME, target.parent / SPLITS_NAME)


def _hash_files(paths: list[Path]) -> str:
    digest: Any = xxh3_64()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return str(digest.hexdigest())
