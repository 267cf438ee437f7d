"""The interface that each file format implements."""

import codecs
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from streamdedup.core.batching import iter_batches, iter_slices
from streamdedup.core.documents import InvalidRecordError
from streamdedup.core.threads import prefetch_batches
from streamdedup.formats.inputs import Input
from streamdedup.formats.streams import DecodedText, Stream, open_output
from streamdedup.parser.decoders.json import decode_record
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.parser.record_errors import ParseResult
from streamdedup.parser.values import Fields, get_value
from streamdedup.settings import Settings

Record = TypeVar("Record")
RecordWriter = Callable[[Sequence[Record]], object]
Columns = Mapping[str, Any]  # by name: a list of JSON values, or with `is_arrow` an Arrow array
AnnotatedWriter = Callable[[Sequence[Record], Columns], object]

_encode_json = msgspec.json.Encoder().encode


class NumberedRecords(NamedTuple, Generic[Record]):
    """Records and their numbers, which distinguish identical records of one input."""

    numbers: Sequence[int]
    records: Sequence[Record]

    def split_batches(self, max_count: int) -> Iterator["NumberedRecords[Record]"]:
        for batch_slice in iter_slices(self.records, max_count):
            yield NumberedRecords(self.numbers[batch_slice], self.records[batch_slice])


class Format(ABC, Generic[Record]):
    """The reader of one input. The record type is opaque to callers.

    One thread consumes `read_batches`. The methods that take a record are thread-safe, and those
    that decode it may raise `InvalidRecordError`.
    """

    is_arrow = False

    def __init__(self, source: Input, settings: Settings) -> None:
        self.source, self.settings = source, settings

    @property
    def suffix(self) -> str:
        """The suffix of the file that `open_unique_writer` writes: one of `UNIQUE_SUFFIXES`."""
        return f".{self.source.format}"

    @cached_property
    def named_partition(self) -> Fields:
        return select_named_partition(self.source, self.settings)

    @abstractmethod
    def read_batches(self) -> Iterator[NumberedRecords[Record]]:
        """Yield the input's records in order, in batches."""

    @abstractmethod
    def extract_fields(self, record: Record) -> Fields:
        """Return `record` as a mapping in which the paths of the field settings are resolved."""

    @abstractmethod
    def open_unique_writer(
        self, path: Path
    ) -> contextlib.AbstractContextManager[RecordWriter[Record]]:
        """Open `path` with `open_output`, and provide a function that writes records to it."""

    @contextlib.contextmanager
    def open_annotated_writer(
        self, path: Path, first_columns: Columns
    ) -> Iterator[AnnotatedWriter[Record]]:
        """Open `path`, and provide a function that writes records with additional columns.

        Those have the names and types of `first_columns`. By default the file is JSON Lines.
        """

        def write_records(records: Sequence[Record], columns: Columns) -> None:
            lines = annotate_json_objects(map(self.encode_json, records), columns)
            file.write(b"\n".join([*lines, b""]))

        with open_output(path) as file:
            yield write_records

    def is_well_formed(self, record: Record) -> bool:
        """Whether `record`, which the parser may have rejected, can be written with annotations."""
        try:
            self.extract_fields(record)
        except InvalidRecordError:
            return False
        return True

    def list_field_names(self, records: Sequence[Record], prefix: str) -> Iterable[str]:
        """Return field names of the well-formed `records`: at least those that have `prefix`."""
        return ()

    def extract_partitioned_fields(self, record: Record) -> Fields:
        """Return the fields of `record`, and the named partition columns that it lacks."""
        return {**self.named_partition, **self.extract_fields(record)}

    def extract_values(self, records: Sequence[Record], path: str) -> list[Any]:
        """Return the value at `path` of each of `records`, which are valid, or None."""
        return [get_value(self.extract_partitioned_fields(record), path) for record in records]

    def add_partition(self, rows: Sequence[Fields]) -> Sequence[Fields]:
        """Return `rows`, each with the named partition columns that it lacks."""
        partition = self.named_partition
        return [{**partition, **row} for row in rows] if partition else rows

    def parse_records(self, parser: DocumentParser, records: Sequence[Record]) -> ParseResult:
        to_fields = self.extract_partitioned_fields if self.named_partition else self.extract_fields
        return parser.parse_converted(to_fields, records)

    def filter_records(self, records: Sequence[Record], mask: list[bool]) -> Sequence[Record]:
        """Return those of a batch's `records` for which `mask` is true."""
        return list(compress(records, mask))

    def encode_message(self, record: Record) -> bytes:
        """Encode `record` as JSON, from which a worker parses the same document."""
        message = self.encode_json(record)
        if partition := self.named_partition:
            with contextlib.suppress(InvalidRecordError):  # for the worker to reject
                names = partition.keys() - decode_record(message).keys()
                members = {name: value for name, value in partition.items() if name in names}
                return _merge_json_objects(message, _encode_json(members))
        return message

    def encode_json(self, record: Record) -> bytes:
        """Encode all fields of `record` as a JSON object."""
        return _encode_json(self.extract_fields(record))

    def get_raw_bytes(self, record: Record) -> bytes:
        """Return the bytes of `record` that a rejection quotes."""
        return self.encode_json(record)

    def get_fingerprint(self, record: Record) -> bytes:
        """Return the bytes that, with its number, identify `record` when it is read again."""
        return self.get_raw_bytes(record)

    def format_reason(self, record: Record, error_message: str) -> str:
        """Return the rejection reason: `error_message` with any format-specific remedy."""
        return error_message

    def format_location(self, number: int, record: Record) -> str:
        """Return the location of `record`, which is its origin and its fallback id."""
        return f"{self.source.name}:{number}"

    def _batch_records(
        self,
        records: Iterable[tuple[int, Record]],
        get_size_bytes: Callable[[tuple[int, Record]], int],
    ) -> Iterator[NumberedRecords[Record]]:
        """Group numbered `records` into batches. From a pipe, emit partial batches promptly."""
        max_count = self.settings.batch_size
        runs = prefetch_batches(records, max_count) if self.source.size is None else [records]
        for batch in chain.from_iterable(
            iter_batches(run, get_size_bytes, max_count) for run in runs
        ):
            yield NumberedRecords([number for number, _ in batch], [record for _, record in batch])


class TextFormat(Format[Record]):
    """A format whose records are spans of a text file."""

    def __init__(self, stream: Stream, settings: Settings, text: DecodedText | None = None) -> None:
        super().__init__(stream.source, settings)
        self._text = text or DecodedText(stream.iterate_chunks(), settings.encoding)

    @contextlib.contextmanager
    def _open_text_writer(self, path: Path) -> Iterator[Callable[[bytes | memoryview], object]]:
        """Provide a function that takes UTF-8 and writes it to `path` in the input's encoding."""
        with open_output(path) as file:
            file.write(self._text.byte_order_mark)
            if self._text.encoding == "utf-8":
                yield file.write
            else:
                encode = codecs.getincrementalencoder(self._text.encoding)(
                    "backslashreplace"
                ).encode
                yield lambda data: file.write(encode(str(data, "utf-8")))


def select_named_partition(source: Input, settings: Settings) -> Fields:
    """Return the partition columns of `source` that are the category or that a setting names.

    A directory that happens to be called `id=1` or `title=a` therefore changes no match.
    """
    names = (*settings.named_paths, settings.category_field)
    return {name: value for name, value in source.partition.items() if name in names}


def annotate_json_objects(objects: Iterable[bytes], columns: Columns) -> Iterator[bytes]:
    """Append one row of `columns` to each of `objects`."""
    rows = map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))
    return map(_merge_json_objects, objects, map(_encode_json, rows))


def _merge_json_objects(first: bytes, second: bytes) -> bytes:
    """Append the members of the compact object `second` to `first`, whose bytes are unchanged."""
    if second == b"{}":
        return first
    end = first.rindex(b"}")
    members = first[:end].rstrip()
    separator = b"" if members.endswith(b"{") else b","
    return b"".join((members, separator, second[1:-1], first[len(members) :]))


def get_max_record_bytes(settings: Settings) -> int:
    """Return the size up to which a multiline record is buffered, to reject only that record."""
    return 2 * max(settings.max_document_bytes, Settings.max_document_bytes)
