"""The provenance file of an output directory: what a report needs to reproduce the run's view.

It has one JSON line, the `ProvenanceHeader`, followed by one `PROVENANCE_ROW` per accepted
document, in the order of the output streams.
"""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest as hash64

from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import InputError
from streamdedup.engine.engine import Engine
from streamdedup.engine.results import ResultBatch
from streamdedup.formats.streams import describe_read_error
from streamdedup.kernels.types import U64, Array
from streamdedup.settings import DECLARATIONS
from streamdedup.settings.fields import FieldSettings
from streamdedup.settings.files import FileSettings
from streamdedup.settings.matching import MeasureSettings, StreamSettings
from streamdedup.settings.normalization import NormalizationSettings
from streamdedup.state.format import REPEAT

PROVENANCE_ROW = np.dtype([
    ("seq", "<i8"),  # 0 for a checked document
    ("representative_seq", "<i8"),  # for a duplicate, the seq of the match that dropped it
    ("digest", "<u8"),
    ("has_alert", "?"),
])  # fmt: skip

_GROUPS = (FieldSettings, FileSettings, MeasureSettings, NormalizationSettings, StreamSettings)


class ProvenanceHeader(msgspec.Struct):
    settings: dict[str, Any]  # those of `_GROUPS` that are explicit or differ from their default
    ignored: bytes  # the n-gram hashes of the ignored text
    has_ignored_additions: bool  # whether earlier documents may be stored with less ignored text


class Provenance(NamedTuple):
    header: ProvenanceHeader
    rows: Array


def encode_provenance_header(engine: Engine) -> bytes:
    settings, history = engine.settings, engine.ignored_history
    names = [
        name
        for name, declaration in DECLARATIONS.items()
        if declaration.group in _GROUPS
        and name != "ignore"  # its files may move or change, so `ignored` has their content
        and (name in settings.explicit_names or getattr(settings, name) != declaration.default)
    ]
    header = ProvenanceHeader(
        settings.get_values(names), history.get_ngrams(), history.latest_version > 0
    )
    return msgspec.json.encode(header) + b"\n"


def encode_provenance_rows(documents: DocumentBatch, results: ResultBatch) -> bytes:
    """Encode one row for each of `documents`, whose results are `results`."""
    rows = np.zeros(len(documents), PROVENANCE_ROW)
    if len(rows) and results.seqs[0] is not None:
        rows["seq"] = results.seqs
    rows["representative_seq"] = results.rows["representative_seq"]
    rows["digest"] = compute_document_digests(documents)
    rows["has_alert"] = results.rows["status"] == REPEAT
    rows["has_alert"][[index for index, matches in results.matches.items() if matches]] = True
    return rows.tobytes()


def compute_document_digests(documents: DocumentBatch) -> U64:
    """Return the digest that a state stores or, for a document without an id, its content hash."""
    digests = documents.get_array("digest")
    indices = np.flatnonzero(documents.get_array("id_hash") == 0).tolist()
    contents = map(documents.contents.__getitem__, indices)
    digests[indices] = np.fromiter(map(hash64, contents), np.uint64, len(indices))
    return digests


def read_provenance(path: Path) -> Provenance:
    """Raises `InputError` if `path` is unreadable or damaged."""
    try:
        with path.open("rb") as file:
            header = msgspec.json.decode(file.readline(), type=ProvenanceHeader)
            return Provenance(header, np.frombuffer(file.read(), PROVENANCE_ROW))
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path} ({describe_read_error(error)}): repeat the run"
        ) from None
