"""A run that decides documents in the order of `keep`, and writes results in the input's order.

It reads the inputs twice. Documents and results wait in temporary files in between.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamdedup.connectors.files.external_sort import ExternalSorter
from streamdedup.connectors.files.outputs import FileSink, ProgressCallback
from streamdedup.connectors.files.provenance import compute_document_digests
from streamdedup.connectors.files.source import FileBatch, FileSource
from streamdedup.connectors.interfaces import EngineInput
from streamdedup.connectors.pipeline import Pipeline
from streamdedup.core.batching import iter_batches
from streamdedup.core.documents import Document, DocumentBatch, escape_surrogates
from streamdedup.core.errors import InputError
from streamdedup.core.results import Id, Keyword, Summary
from streamdedup.core.threads import map_parallel
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.decision_order import (
    build_sort_keys,
    compute_decision_order,
    count_characters,
    find_revisions,
    make_revision_error,
)
from streamdedup.engine.engine import Engine
from streamdedup.engine.results import ResultBatch
from streamdedup.formats import RawBatch
from streamdedup.kernels.types import I64, U64, Array
from streamdedup.state.format import ROW, Alert

_PASS_COUNT = 3  # each pass reports the inputs' size in bytes as its progress

_METADATA_TYPES = {field.name: field.type for field in msgspec.structs.fields(Document)[1:]}
_RESULT_TYPES = (Id, int, bytes, Alert | None, list[Keyword])

_encode_json = msgspec.json.Encoder().encode
_decode_metadata = msgspec.json.Decoder(tuple[*_METADATA_TYPES.values()]).decode  # type: ignore[misc]
_decode_result = msgspec.json.Decoder(tuple[*_RESULT_TYPES]).decode  # type: ignore[valid-type]


class _SortedBatch(NamedTuple):
    documents: DocumentBatch


def divide_progress(on_progress: ProgressCallback) -> ProgressCallback:
    """Return a callback for which all passes together advance `on_progress` by the inputs' size."""
    furthest = Summary()  # the last pass counts the documents again

    def advance_progress(byte_count: int, summary: Summary) -> None:
        nonlocal furthest
        furthest = max(furthest, summary, key=attrgetter("accepted_count"))
        on_progress(byte_count // _PASS_COUNT, furthest)

    return advance_progress


class SortedRun:
    """In its second pass, it is both the source and the sink of the batch loop."""

    def __init__(
        self, engine: Engine, source: FileSource, sink: FileSink, on_progress: ProgressCallback,
        cleanup: contextlib.ExitStack,
    ) -> None:  # fmt: skip
        self._engine, self._source, self._sink = engine, source, sink
        self._settings, self._on_progress = engine.settings, on_progress
        self._contents, self._metadata, self._results = (
            cleanup.enter_context(contextlib.closing(ExternalSorter())) for _ in range(3)
        )
        self._summary, self._input_bytes = Summary(), 0
        self._order: I64  # the input index of each document, in decision order
        self._digests: U64  # in input order

    def process_all(self) -> None:
        self._spool_documents()
        Pipeline(self._engine, self, self, self._engine.thread_count).process_all()
        self._contents.close()
        self._metadata.close()
        with _suppress_format_warnings():  # the first pass has logged them
            self._write_outputs()

    def read_batches(self) -> Iterator[tuple[list[bytes], list[bytes]]]:
        contents, metadata = (
            s.iterate_items(self._order) for s in (self._contents, self._metadata)
        )
        for batch in iter_batches(contents, len, self._settings.batch_size):
            yield batch, list(islice(metadata, len(batch)))

    def parse_batch(self, raw: tuple[list[bytes], list[bytes]]) -> Sequence[_SortedBatch]:
        contents, metadata = raw
        columns = zip(
            _METADATA_TYPES, _transpose_rows(map(_decode_metadata, metadata)), strict=True
        )
        present = {name: column for name, column in columns if name == "id" or any(column)}
        return [_SortedBatch(DocumentBatch(contents, **present))]

    def prepare_input(self, batch: _SortedBatch, analyzed: AnalyzedBatch) -> EngineInput:
        return EngineInput(analyzed)

    def write_results(self, batch: _SortedBatch, results: ResultBatch) -> None:
        start, count = self._summary.accepted_count, len(batch.documents)
        self._results.append_run(_encode_results(results), self._order[start:][:count].argsort())
        self._summary.add_counts(results.build_summary(0))
        self._on_progress(self._input_bytes * count // len(self._order), self._summary)

    def commit_batch(self) -> dict[str, int]:
        return {}

    def _spool_documents(self) -> None:
        keep = self._settings.keep
        keys, digests, id_hashes = [], [], []
        for batch, batch_keys, metadata in map_parallel(
            self._parse_with_keys, self._source.read_batches(), self._engine.thread_count
        ):
            self._source.validate_fields(batch.documents)
            run_order = compute_decision_order(keep, batch_keys)
            self._contents.append_run(batch.documents.contents, run_order)
            self._metadata.append_run(metadata, run_order)
            keys.append(batch_keys)
            digests.append(compute_document_digests(batch.documents))
            id_hashes.append(batch.documents.get_array("id_hash"))
            self._input_bytes += batch.raw.bytes_read
            self._on_progress(batch.raw.bytes_read, self._summary)
        self._source.field_usage.validate_named_fields()
        self._order = compute_decision_order(keep, np.concatenate(keys))
        self._digests = np.concatenate(digests)
        if self._settings.revisions:
            self._validate_no_revisions(np.concatenate(id_hashes))

    def _parse_with_keys(self, raw: RawBatch) -> tuple[FileBatch, Array, list[bytes]]:
        [batch], keep = self._source.parse_batch(raw), self._settings.keep
        documents, records, _ = batch.parsed
        values: Any = np.zeros(len(documents))
        if keep == "longest":
            values = count_characters(documents.contents)
        elif self._settings.keep_field and records:
            values = raw.format.extract_values(records, self._settings.keep_field)
        try:
            keys = build_sort_keys(keep, values)
        except InputError as error:
            raise InputError(f"in {raw.source.name}, {error}") from None
        return batch, keys, _encode_metadata(documents)

    def _validate_no_revisions(self, id_hashes: U64) -> None:
        for metadata in self._metadata.iterate_items(find_revisions(id_hashes, self._digests)[:1]):
            raise make_revision_error(self._settings.keep, repr(_decode_metadata(metadata)[0]))

    def _write_outputs(self) -> None:
        results, remaining_digests = (
            self._results.iterate_items(self._order.argsort()),
            self._digests,
        )
        for [batch] in map_parallel(
            self._source.parse_batch, self._source.read_batches(), self._engine.thread_count
        ):
            digests, remaining_digests = np.split(remaining_digests, [len(batch.documents)])
            if not np.array_equal(digests, compute_document_digests(batch.documents)):
                raise _build_changed_input_error(batch.raw.source.name)
            self._sink.write_results(batch, _decode_results(list(islice(results, len(digests)))))
        if len(remaining_digests):
            raise _build_changed_input_error("an input")


def _encode_metadata(documents: DocumentBatch) -> list[bytes]:
    columns = {name: documents.get_column(name) for name in _METADATA_TYPES}
    if any(columns["category"]):
        columns["category"] = list(map(escape_surrogates, columns["category"]))
    return list(map(_encode_json, zip(*columns.values(), strict=True)))


def _encode_results(results: ResultBatch) -> list[bytes]:
    rows = np.frombuffer(results.rows.tobytes(), f"V{ROW.itemsize}").tolist()
    alerts = map(results.alerts.get, range(len(rows)))
    columns = results.ids, results.seqs, rows, alerts, results.keywords
    return list(map(_encode_json, zip(*columns, strict=True)))


def _decode_results(encoded: list[bytes]) -> ResultBatch:
    columns = _transpose_rows(map(_decode_result, encoded)) or [[] for _ in _RESULT_TYPES]
    ids, seqs, rows, alerts, keywords = columns
    return ResultBatch(
        ids, np.array(seqs, np.int64), np.frombuffer(b"".join(rows), ROW),
        {index: alert for index, alert in enumerate(alerts) if alert is not None}, keywords,
    )  # fmt: skip


def _transpose_rows(rows: Iterator[Sequence[Any]]) -> list[list[Any]]:
    return list(map(list, zip(*rows, strict=True)))


def _build_changed_input_error(name: str) -> InputError:
    return InputError(f"{name} changed during the run, and keep reads it twice: run again")


@contextlib.contextmanager
def _suppress_format_warnings() -> Iterator[None]:
    logger = logging.getLogger("streamdedup.formats")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
