"""Recognizes the files that describe a data set, and so are not its documents."""

import re
from pathlib import Path

from streamdedup.formats.format_detection import detect_format
from streamdedup.formats.registry import SINGLE_DOCUMENT_FORMATS

# The files of Hugging Face's `save_to_disk`.
INFO_NAME, STATE_NAME, SPLITS_NAME = "dataset_info.json", "state.json", "dataset_dict.json"
# Those of Spark and Delta Lake. A leading underscore is no criterion: `_posts` has documents.
METADATA_DIRECTORY_NAMES = ("_delta_log", "_spark_metadata", "_temporary")

_METADATA_NAME = re.compile(
    r"dataset_(infos?|dict)\.json|_SUCCESS|_(common_)?metadata|_(committed|started)_\d+"
)
_SAVED_DATASET_NAME = re.compile(r"state\.json|cache-.+\.arrow")  # only beside INFO_NAME
_DATASET_CARD_NAME = re.compile(r"(README|LICEN[CS]E|CITATION)(\.md|\.txt)?", re.IGNORECASE)


def filter_data_files(names: list[str], format_setting: str) -> list[str]:
    """Return `names` without the metadata files. A README is one if it has only shards around."""
    names = [name for name in names if not _is_metadata_file(Path(name))]
    others = [name for name in names if not _DATASET_CARD_NAME.fullmatch(Path(name).name)]
    formats = {
        detect_format(name) if format_setting == "auto" else format_setting for name in others
    }
    formats.discard(None)
    return others if formats and formats.isdisjoint(SINGLE_DOCUMENT_FORMATS) else names


def _is_metadata_file(path: Path) -> bool:
    if _SAVED_DATASET_NAME.fullmatch(path.name):
        return path.with_name(INFO_NAME).is_file()
    return bool(_METADATA_NAME.fullmatch(path.name))
