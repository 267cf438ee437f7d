"""JSON Lines: one object per line."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from streamdedup.core.batching import iter_slices
from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.format import (
    AnnotatedWriter,
    Columns,
    NumberedRecords,
    RecordWriter,
    TextFormat,
    annotate_json_objects,
)
from streamdedup.formats.format_detection import detect_format
from streamdedup.formats.lines import Lines, split_at_line_ends
from streamdedup.formats.source_trees import is_source_name
from streamdedup.formats.streams import describe_read_error
from streamdedup.parser.contents import format_size_error
from streamdedup.parser.decoders.json import decode_record
from streamdedup.parser.document_parser import RECORDS_PER_CHUNK, DocumentParser
from streamdedup.parser.record_errors import ParseResult
from streamdedup.parser.values import Fields

_OPEN_BRACE, _CLOSE_BRACE, _RETURN = b"{}\r"
_decode_lines = msgspec.json.Decoder(dict).decode_lines


class JsonLines(TextFormat[bytes]):
    """A record is a line without its line feed. An oversized one is truncated past the limit."""

    suffix = ".jsonl"  # also if `open_json` chose this class

    def read_batches(self) -> Iterator[NumberedRecords[bytes]]:
        line_number = 1
        blocks = split_at_line_ends(self._text.chunks, self.settings.max_document_bytes + 1)
        for lines in map(Lines.from_block, blocks):
            yield from _number_nonblank_lines(lines, line_number).split_batches(
                self.settings.batch_size
            )
            line_number += len(lines)

    def extract_fields(self, record: bytes) -> Fields:
        if len(record) > self.settings.max_document_bytes:
            raise InvalidRecordError(format_size_error(self.settings))
        return decode_record(record)

    def parse_records(self, parser: DocumentParser, records: Sequence[bytes]) -> ParseResult:
        def parse_slice(record_slice: slice) -> ParseResult:
            rows = _decode_objects(
                cast(Lines, records[record_slice]), self.settings.max_document_bytes
            )
            if rows:
                return parser.parse_objects(self.add_partition(rows))
            lines = list(records[record_slice])
            if self.named_partition:
                return parser.parse_converted(self.extract_partitioned_fields, lines)
            return parser.parse_json(lines)

        return ParseResult.concatenate_parts(
            map(parse_slice, iter_slices(records, RECORDS_PER_CHUNK))
        )

    def filter_records(self, records: Sequence[bytes], mask: list[bool]) -> Lines:
        return cast(Lines, cast(Lines, records)[np.frombuffer(bytes(mask), np.bool_)])

    def format_reason(self, record: bytes, error_message: str) -> str:
        try:
            if len(record) <= self.settings.max_document_bytes:
                record.decode()
        except UnicodeDecodeError as error:
            return describe_read_error(error).replace("it is", "the record is", 1)
        if not record.lstrip().startswith(b"{") and not detect_format(self.source.name):
            if is_source_name(self.source.name):
                return f"{error_message}, or add --preset code to read source files"
            return f"{error_message}, or name another format with --format"
        return error_message

    def encode_json(self, record: bytes) -> bytes:
        return record

    def get_raw_bytes(self, record: bytes) -> bytes:
        return record

    def get_fingerprint(self, record: bytes) -> bytes:
        return record

    @contextlib.contextmanager
    def open_unique_writer(self, path: Path) -> Iterator[RecordWriter[bytes]]:
        with self._open_lines_writer(path) as write:
            yield lambda records: write(cast(Lines, records).join_lines())

    @contextlib.contextmanager
    def open_annotated_writer(
        self, path: Path, first_columns: Columns
    ) -> Iterator[AnnotatedWriter[bytes]]:
        with self._open_lines_writer(path) as write:
            yield lambda lines, columns: write(
                b"\n".join([*annotate_json_objects(lines, columns), b""])
            )

    def list_field_names(self, records: Sequence[bytes], prefix: str) -> Iterable[str]:
        key_start = f'"{prefix}'.encode()
        lines = (line for line in records if key_start in line)
        return dict.fromkeys(name for line in lines for name in decode_record(line))

    def _open_lines_writer(
        self, path: Path
    ) -> contextlib.AbstractContextManager[Callable[[bytes | memoryview], object]]:
        if self._text.encoding == "utf-8":
            self._text.byte_order_mark = b""  # most JSON parsers reject a byte order mark
        return self._open_text_writer(path)


def _number_nonblank_lines(lines: Lines, first_number: int) -> NumberedRecords[bytes]:
    is_nonblank = lines.text[lines.starts] == _OPEN_BRACE
    if is_nonblank.all():
        return NumberedRecords(range(first_number, first_number + len(lines)), lines)
    is_nonblank[~is_nonblank] = [bool(line.strip()) for line in lines[~is_nonblank]]
    return NumberedRecords(
        (first_number + np.flatnonzero(is_nonblank)).tolist(), lines[is_nonblank]
    )


def _decode_objects(lines: Lines, max_bytes: int) -> Sequence[Fields] | None:
    """Decode consecutive `lines` in one call, which is twice as fast as one call per line.

    Returns None unless each line is one object of at most `max_bytes`. The decoder ignores line
    ends, but no JSON value can continue from a "}" to a "{".
    """
    text, starts, stops = lines.text, lines.starts, lines.stops
    last_offsets = stops - 1 - (text[stops - 1] == _RETURN)
    if (
        (text[starts] == _OPEN_BRACE)
        & (text[last_offsets] == _CLOSE_BRACE)
        & (stops - starts <= max_bytes)
    ).all():
        with contextlib.suppress(ValueError, RecursionError):
            rows = _decode_lines(text.data[starts[0] : stops[-1]])
            return rows if len(rows) == len(lines) else None
    return None
