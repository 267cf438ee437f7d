"""Reads the result files that `run`, `check` or a worker wrote."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from xopen import xopen

from streamdedup.connectors.files.manifest import PROVENANCE_NAME
from streamdedup.connectors.files.provenance import Provenance, read_provenance
from streamdedup.core.errors import InputError
from streamdedup.core.results import Id, Keyword, Match, Summary
from streamdedup.formats.streams import describe_read_error

_MAX_TAGS = 5

Line = TypeVar("Line")


class ResultLine(msgspec.Struct, gc=False):
    """The fields that lines of duplicates.jsonl and keywords.jsonl have in common."""

    id: Id
    seq: int | None
    status: str
    cluster: Id | None


class Alert(ResultLine, gc=False):
    matches: list[Match]
    coverage: float | None = None
    line_index: int = 0  # among the alerts of its file; `read_alerts` sets it


class LazyKeywordsLine(ResultLine, gc=False):
    keywords: msgspec.Raw  # decoded on demand, because a report uses few of these lines

    def decode_tags(self) -> tuple[str, ...]:
        keywords = msgspec.json.decode(self.keywords, type=list[Keyword])
        return tuple(keyword.term for keyword in keywords[:_MAX_TAGS])


class ResultFiles(NamedTuple):
    """An output directory, or a single file of alerts. Unreadable files raise `InputError`."""

    path: Path

    def list_paths(self) -> list[Path]:
        """Return the alerts path, followed for a directory by the other paths that are read."""
        names = ("duplicates.jsonl", "keywords.jsonl", "summary.json", PROVENANCE_NAME)
        return [self.path / name for name in names] if self.path.is_dir() else [self.path]

    def read_alerts(self) -> Iterator[Alert]:
        for line_index, alert in enumerate(_read_json_lines(self.list_paths()[0], Alert)):
            alert.line_index = line_index
            yield alert

    def read_keyword_lines(self) -> Iterator[LazyKeywordsLine]:
        """Yield one line per accepted document, or none if the results have no keywords file."""
        if not self.path.is_dir() or not (path := self.list_paths()[1]).exists():
            return iter(())
        return _read_json_lines(path, LazyKeywordsLine)

    def read_provenance(self) -> Provenance | None:
        """Return None for a file of alerts, and for a directory without a provenance file."""
        path = self.path / PROVENANCE_NAME
        return read_provenance(path) if path.exists() else None

    def read_counts(self, status_counts: Counter[str]) -> dict[str, int]:
        """Return the summary's counts. A file of alerts has only its own `status_counts`."""
        if not self.path.is_dir():
            return {status: status_counts[status] for status in ("duplicate", "repeat")}
        summary_path = self.list_paths()[2]
        try:
            summary = msgspec.json.decode(summary_path.read_bytes(), type=Summary)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(f"cannot read {summary_path}: {describe_read_error(error)}") from None
        return msgspec.structs.asdict(summary) | {
            "records": summary.accepted_count + summary.rejected
        }


def _read_json_lines(path: Path, line_type: type[Line]) -> Iterator[Line]:
    decode, line_number = msgspec.json.Decoder(line_type).decode, 0
    remedy = "pass the --out directory of run or check, or a file of alerts, before the inputs"
    try:
        with xopen(path, "rb", threads=0) as lines:
            for line_number, line in enumerate(lines, 1):  # noqa: B007
                if not line.isspace():
                    yield decode(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}:{line_number} is not a result ({error}): {remedy}") from None
    except Exception as error:
        raise InputError(f"cannot read {path} ({describe_read_error(error)}): {remedy}") from None
