"""Reads inputs as batches of raw records, and parses those into documents."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from streamdedup.core.documents import FIELD_END, MEMBER_END, DocumentBatch, Rejection
from streamdedup.core.errors import InputError
from streamdedup.core.threads import map_parallel
from streamdedup.formats.collection import Collection
from streamdedup.formats.format import Format
from streamdedup.formats.inputs import Input
from streamdedup.formats.registry import TABLE_FORMATS, load_reader
from streamdedup.formats.rejections import RecordCounts, format_no_records_error, log_rejections
from streamdedup.formats.streams import describe_read_error, open_stream
from streamdedup.formats.tables import MissingTextColumnError
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.parser.parsed_batch import ParsedBatch, build_parsed_batch
from streamdedup.parser.record_errors import ParseResult
from streamdedup.settings import Settings

MEMBER_SEPARATOR = " · "

_log = logging.getLogger(__name__)


class RawBatch(NamedTuple):
    """Consecutive records of one input."""

    format: Format[Any]
    numbers: Sequence[int]
    records: Sequence[Any]
    bytes_read: int  # stored (possibly compressed) bytes consumed since the previous batch

    @property
    def source(self) -> Input:
        return self.format.source


ParsedFileBatch = ParsedBatch[Any, Rejection]


def read_raw_batches(inputs: list[Input], settings: Settings) -> Iterator[RawBatch]:
    """Yield the batches of each input in order. An input without records yields an empty batch.

    Raises `InputError` if an input is unreadable, malformed or truncated.
    """
    # A directory of documents may contain an unrelated table, which is skipped with a warning.
    has_only_tables = all(source.format in TABLE_FORMATS for source in inputs)
    for source in inputs:
        try:
            if source.members:
                collection = Collection(source, settings)
                yield from _iterate_raw_batches(collection, collection.get_position)
            else:
                with open_stream(source) as stream:
                    format = load_reader(source.format)(stream, settings)
                    yield from _iterate_raw_batches(format, stream.get_position)
        except Exception as error:
            if (
                not isinstance(error, MissingTextColumnError)
                or source.is_explicit
                or has_only_tables
            ):
                raise InputError(
                    f"cannot read {source.name}: {describe_read_error(error)}"
                ) from None
            _log.warning("Left out %s: %s", source.name, error)


def _iterate_raw_batches(
    format: Format[Any], get_position: Callable[[], int]
) -> Iterator[RawBatch]:
    current_position = None
    for numbers, records in format.read_batches():
        previous_position, current_position = current_position or 0, get_position()
        yield RawBatch(format, numbers, records, current_position - previous_position)
    if current_position is None:
        yield RawBatch(format, [], [], format.source.size or 0)


def parse_batch(batch: RawBatch, settings: Settings) -> ParsedFileBatch:
    """Parse `batch` into documents and rejections. Thread-safe."""
    return parse_batch_with_result(batch, settings)[0]


def parse_batch_with_result(
    batch: RawBatch, settings: Settings
) -> tuple[ParsedFileBatch, ParseResult]:
    """Return the parsed batch, and the parser's result, which has the index of each rejection.

    A document without an id gets its location as its id.
    """
    format, numbers, records, _ = batch

    def build_rejection(index: int, error_message: str) -> Rejection:
        record = records[index]
        return Rejection.from_record(
            format.format_location(numbers[index], record),
            format.format_reason(record, error_message),
            format.get_raw_bytes(record),
            settings.max_document_bytes,
        )

    def iterate_locations() -> Iterator[str]:  # a generator, since iterating `Lines` copies them
        yield from map(format.format_location, numbers, records)

    result = format.parse_records(DocumentParser(settings), records)
    parsed = build_parsed_batch(
        result,
        records,
        build_rejection,
        locations=iterate_locations(),
        filter_records=format.filter_records,
    )
    return parsed, result


def read_parsed_batches(
    inputs: list[Input], settings: Settings, thread_count: int = 1
) -> Iterator[tuple[RawBatch, ParsedFileBatch]]:
    """Yield each batch of `inputs` with its parsed form, in order."""
    return map_parallel(
        lambda batch: (batch, parse_batch(batch, settings)),
        read_raw_batches(inputs, settings),
        thread_count,
    )


def read_documents(
    inputs: list[Input], settings: Settings, counts: RecordCounts | None = None
) -> Iterator[DocumentBatch]:
    """Yield the valid documents of `inputs`, log the rejections, and add both to `counts`.

    Raises `InputError` at the end if there are records and every one was rejected.
    """
    counts, first_rejection = counts or RecordCounts(), None
    for _, (documents, _, rejections) in read_parsed_batches(inputs, settings):
        counts.accepted += len(documents)
        counts.rejected = log_rejections(rejections, counts.rejected)
        first_rejection = first_rejection or next(iter(rejections), None)
        yield documents
    if first_rejection and not counts.accepted:
        raise InputError(format_no_records_error(first_rejection))


def format_compared_text(content: bytes, is_set: bool) -> str:
    """Format a document's `content` for display. Passage offsets index the returned string."""
    if is_set:
        return MEMBER_SEPARATOR.join(map(bytes.decode, content.split(MEMBER_END)[:-1]))
    return content.decode().replace(FIELD_END, "\n")
