"""The library's source and sink: a caller's strings and mappings in, `Result` objects out."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from streamdedup.connectors.interfaces import EngineInput
from streamdedup.core.batching import iter_parsed_batches
from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import InputError
from streamdedup.core.results import Result
from streamdedup.core.threads import prefetch_batches
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.results import ResultBatch
from streamdedup.parser.document_parser import RECORDS_PER_CHUNK, DocumentParser
from streamdedup.parser.parsed_batch import ParsedBatch, build_parsed_batch
from streamdedup.parser.record_errors import ParseResult

Record = str | Mapping[str, Any]

MemoryBatch = ParsedBatch[Record, tuple[int, Result]]  # a rejection has its index in the batch


class MemorySource:
    """Reads `records` once. Each document consumes one of `fallback_ids`, if those are given."""

    def __init__(
        self, records: Iterable[Record], parser: DocumentParser, batch_size: int,
        is_live: bool = False, fallback_ids: Iterator[str] | None = None,
    ) -> None:  # fmt: skip
        """With `is_live`, another thread consumes `records`, so none waits for a later one."""
        self._groups = prefetch_batches(records, batch_size) if is_live else [records]
        self._parser, self._batch_size, self._fallback_ids = parser, batch_size, fallback_ids

    def read_batches(self) -> Iterator[MemoryBatch]:
        """Yield batches that are already parsed, since only parsing tells the size of a record."""
        for records in self._groups:
            iterator = iter(records) if type(records) is list else map(_snapshot_record, records)
            parsed = iter_parsed_batches(
                iterator, self._parse_chunk, self._batch_size, RECORDS_PER_CHUNK
            )
            yield from map(_separate_rejections, parsed)

    def parse_batch(self, raw: MemoryBatch) -> tuple[MemoryBatch]:
        return (raw,)

    def prepare_input(self, batch: MemoryBatch, analyzed: AnalyzedBatch) -> EngineInput:
        if self._fallback_ids:
            pairs = zip(analyzed.ids, self._fallback_ids, strict=False)
            ids = [
                fallback if document_id is None else document_id for document_id, fallback in pairs
            ]
            analyzed = analyzed._replace(ids=ids)
        return EngineInput(analyzed)

    def read_valid_batches(self, label: str = "document") -> Iterator[DocumentBatch]:
        """Yield batches of documents, and raise `InputError` at the first invalid record.

        `label` is the noun for a record in the error message.
        """
        offset = 0
        for documents, _, rejections in self.read_batches():
            for index, rejection in rejections:
                name = f"{offset + index + 1:,}" if rejection.id is None else repr(rejection.id)
                raise InputError(f"{label} {name} cannot be read: {rejection.reason}")
            offset += len(documents)
            yield documents

    def _parse_chunk(self, records: list[Record]) -> ParseResult:
        """Parse `records`, and give each invalid one's placeholder the record's id."""
        documents, errors = result = self._parser.parse_objects(records)
        if errors:
            documents.columns["id"] = ids = documents.get_column("id")
            for index in errors:
                ids[index] = self._parser.extract_id(records[index])
        return result


class MemorySink:
    """Collects a `Result` for each record in `results`, in input order."""

    def __init__(self) -> None:
        self.results: list[Result] = []

    def write_results(self, batch: MemoryBatch, results: ResultBatch) -> None:
        accepted, start = iter(results), len(self.results)
        for index, rejection in batch.rejections:
            self.results += islice(accepted, start + index - len(self.results))
            self.results.append(rejection)
        self.results += accepted

    def commit_batch(self) -> dict[str, int]:
        return {}

    def drain_results(self) -> list[Result]:
        results, self.results = self.results, []
        return results


def _separate_rejections(result: ParseResult) -> MemoryBatch:
    def build_rejection(index: int, reason: str) -> tuple[int, Result]:
        record_id = result.documents.get_column("id")[index]
        return index, Result(record_id, None, "rejected", None, [], [], reason=reason)

    return build_parsed_batch(result, (), build_rejection)  # no sink needs the records


def validate_iterable(documents: Iterable[Record], caller_name: str) -> Iterable[Record]:
    """Return `documents`. Raise `TypeError` if it is a single string or mapping, or a table.

    Iterating over one of those would silently yield characters or field names.
    """
    if type(documents) is list:
        return documents
    if isinstance(documents, str | bytes | Mapping):
        raise TypeError(
            f"{caller_name}() expects an iterable of documents, got {type(documents).__name__}: "
            f"use {caller_name}([document])"
        )
    if has_columns(documents):
        raise TypeError(
            f"{caller_name}() takes strings or mappings, not a table: pass its rows as "
            "dictionaries, or use streamdedup.deduplicate or streamdedup.annotate"
        )
    return documents


def has_columns(documents: object) -> bool:
    """Return whether `documents` is a data frame. Reading a lazy frame's `columns` would warn."""
    return hasattr(type(documents), "columns")


def _snapshot_record(record: Record) -> Record:
    """Copy a dictionary, because a generator may reuse one for every record."""
    return record.copy() if type(record) is dict else record
