"""JSON other than JSON Lines: an array of any length, or multiline objects."""

import codecs
import contextlib
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.format import (
    AnnotatedWriter,
    Columns,
    Format,
    NumberedRecords,
    RecordWriter,
    TextFormat,
    annotate_json_objects,
    get_max_record_bytes,
)
from streamdedup.formats.format_detection import get_uncompressed_name
from streamdedup.formats.json_lines import JsonLines
from streamdedup.formats.streams import DecodedText, MalformedError, Stream
from streamdedup.parser.values import Fields
from streamdedup.settings import Settings

# An array of objects, an object over several lines, or lines that end in CR alone.
_NON_JSON_LINES = re.compile(
    rb'\s*+(\[\s*+(\{|\]\s*+\Z|\Z)|\{[ \t\r]*+\n\s*+("|\Z)|\{[^\r\n]*+\r\{)'
)
_OBJECT_LINES = re.compile(rb"\s*\{.*\n\s*\{")
_SEPARATORS = re.compile(r"[\s,]*")
# What can follow the valid prefix of a number that continues in the next chunk.
_PARTIAL_NUMBER_SUFFIX = re.compile(r"(\.|[eE][-+]?)?\Z")

_decode_json = json.JSONDecoder().raw_decode
_decode_json_without_integers = json.JSONDecoder(parse_int=str).raw_decode
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def open_json(stream: Stream, settings: Settings) -> Format[Any]:
    """Choose JSON or JSON Lines from the first chunk, since either may have either suffix."""
    text = DecodedText(stream.iterate_chunks(), settings.encoding)
    is_declared_json = (
        settings.format == "json"
        or get_uncompressed_name(stream.source.name).suffix.lower() == ".json"
    )
    is_value_stream = _NON_JSON_LINES.match(text.head) or (
        is_declared_json and not _OBJECT_LINES.match(text.head)
    )
    return (JsonValues if is_value_stream else JsonLines)(stream, settings, text)


class _Value(NamedTuple):
    value: Any
    text: str


def _decode_value(text: str, start: int) -> tuple[Any, int]:
    """Return the value at `start`, or the error that rejects only it, and its end offset."""
    try:
        return _decode_json(text, start)
    except json.JSONDecodeError:
        raise
    except ValueError:
        limit = sys.get_int_max_str_digits()
        error = InvalidRecordError(f"the record has an integer of over {limit:,} digits: quote it")
        return error, _decode_json_without_integers(text, start)[1]


class JsonValues(TextFormat[_Value]):
    """Records are numbered by position from 1, since an array may be on a single line."""

    def read_batches(self) -> Iterator[NumberedRecords[_Value]]:
        return self._batch_records(
            enumerate(self._iterate_values(), 1), lambda pair: len(pair[1].text)
        )

    def extract_fields(self, record: _Value) -> Fields:
        if isinstance(record.value, str):
            return {self.settings.text_field[0]: record.value}
        if isinstance(record.value, InvalidRecordError):
            raise InvalidRecordError(str(record.value))
        if not isinstance(record.value, dict):
            raise InvalidRecordError("the record is neither an object nor a string")
        return record.value

    def encode_json(self, record: _Value) -> bytes:
        try:
            # msgspec writes Infinity as null, and raises for a lone surrogate.
            return _encode_json(self.extract_fields(record)).encode(errors="backslashreplace")
        except RecursionError:
            return self.get_raw_bytes(record)  # for the worker to reject

    def get_raw_bytes(self, record: _Value) -> bytes:
        return record.text.encode()

    @contextlib.contextmanager
    def open_unique_writer(self, path: Path) -> Iterator[RecordWriter[_Value]]:
        is_array = self._text.head.lstrip().startswith(b"[")
        separator = b""

        def write_records(records: Sequence[_Value]) -> None:
            nonlocal separator
            for record in records:
                write(separator + self.get_raw_bytes(record))
                separator = b",\n" if is_array else b"\n"

        with self._open_text_writer(path) as write:
            write(b"[\n" if is_array else b"")
            yield write_records
            write(b"\n]\n" if is_array else b"\n")

    @contextlib.contextmanager
    def open_annotated_writer(
        self, path: Path, first_columns: Columns
    ) -> Iterator[AnnotatedWriter[_Value]]:
        def write_annotated(records: Sequence[_Value], columns: Columns) -> None:
            objects = (
                self.encode_json(record) if type(record.value) is str else record.text.encode()
                for record in records
            )
            write([_Value(None, text.decode()) for text in annotate_json_objects(objects, columns)])

        with self.open_unique_writer(path) as write:
            yield write_annotated

    def list_field_names(self, records: Sequence[_Value], prefix: str) -> Iterable[str]:
        return dict.fromkeys(name for record in records for name in self.extract_fields(record))

    def _iterate_values(self) -> Iterator[_Value]:
        """Yield the elements of each top-level array, and each other top-level value."""
        chunks = codecs.iterdecode(self._text.chunks, "utf-8")
        buffer, start, lines_before, is_in_array = "", 0, 0, False

        def read_chunk() -> bool:
            nonlocal buffer, start, lines_before
            if len(buffer) - start > get_max_record_bytes(self.settings):
                return False
            if chunk := next(chunks, ""):
                lines_before += buffer.count("\n", 0, start)
                buffer, start = buffer[start:] + chunk, 0
            return bool(chunk)

        while True:
            start = _SEPARATORS.match(buffer, start).end()  # type: ignore[union-attr]
            if start == len(buffer):
                if not read_chunk():
                    break
            elif buffer[start] == "[]"[is_in_array]:
                start, is_in_array = start + 1, not is_in_array
            else:
                try:
                    value, end = _decode_value(buffer, start)
                except json.JSONDecodeError as error:
                    if read_chunk():
                        continue
                    raise self._build_syntax_error(
                        error, lines_before, len(buffer) - start
                    ) from None
                except RecursionError:
                    raise MalformedError("it is nested too deeply: flatten it") from None
                is_number = buffer[end - 1].isdigit()
                if not (is_number and _PARTIAL_NUMBER_SUFFIX.match(buffer, end) and read_chunk()):
                    yield _Value(value, buffer[start:end])
                    start = end
        if is_in_array:
            raise MalformedError("its array is never closed; is it cut short?")

    def _build_syntax_error(
        self, error: json.JSONDecodeError, lines_before: int, buffered_length: int
    ) -> Exception:
        remedy = "fix it, or specify its format with --format"
        if buffered_length > get_max_record_bytes(self.settings):
            remedy = "fix it, or if one value is that large, raise max-document-bytes"
        cause = error.msg.removesuffix(" at").lower()
        return MalformedError(
            f"it is not JSON at line {lines_before + error.lineno} ({cause}): {remedy}"
        )
