"""The part of Parquet and Arrow IPC that is common: records that are rows of Arrow batches."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, cast

import msgspec
import numpy as np
import pyarrow

from streamdedup.core.batching import iter_slices
from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.format import (
    AnnotatedWriter,
    Columns,
    Format,
    NumberedRecords,
    RecordWriter,
)
from streamdedup.formats.streams import Stream, open_output
from streamdedup.formats.tables import ColumnMapper, MissingTextColumnError
from streamdedup.kernels.types import I64
from streamdedup.parser.arrow_values import ColumnValues, convert_column
from streamdedup.parser.document_parser import RECORDS_PER_CHUNK, DocumentParser
from streamdedup.parser.record_errors import ParseResult
from streamdedup.parser.values import Fields, encode_canonical, get_field
from streamdedup.settings import Settings

BatchWriter = Callable[[Any], object]  # takes a `pyarrow.RecordBatch`

_encode_json = msgspec.json.Encoder().encode


class BatchPair(NamedTuple):
    exact: Any  # has `ArrowFile.schema`
    nanoseconds: Any  # the same rows, with every INT96 column in nanoseconds even if it overflows


class ArrowFile(Protocol):
    """An open Parquet or IPC file."""

    schema: Any
    microsecond_indices: list[int]  # of the columns in which a `BatchPair`'s two batches differ

    def iterate_batches(self) -> Iterator[BatchPair]:
        """Yield the rows in batches of about `BATCH_BYTES`, and at most `batch_size` rows."""

    def open_writer(
        self, file: IO[bytes], schema: Any
    ) -> contextlib.AbstractContextManager[BatchWriter]:
        """Write `file` with this file's layout and codec. This file may have been closed."""


class _Layout(NamedTuple):
    names: list[str]  # each column's field name
    compared_names: set[str]
    required_paths: list[str]  # an invalid value at one of these rejects its row
    parser_column_names: set[str] | None  # None if the document parser needs whole records
    microsecond_indices: list[int]


class _Batch:
    """Consecutive rows. A column is converted to Python values only when it is first needed."""

    def __init__(self, arrow: BatchPair, layout: _Layout) -> None:
        self.arrow, self._layout = arrow, layout
        self._converted: dict[tuple[int, bool], ColumnValues] = {}

    @cached_property
    def parser_rows(self) -> list[Fields]:
        """The fields of each row that the document parser may access."""
        if (names := self._layout.parser_column_names) is not None:
            columns = self._convert_columns(names, exact_names=names)
        else:
            required_names = _get_roots(self._layout.required_paths)  # the others are only hashed
            columns = self._convert_columns(set(self._layout.names), required_names)
        rows = zip(*columns.values(), strict=True)
        return list(map(dict, map(zip, repeat(list(columns)), rows)))

    @cached_property
    def messages(self) -> list[bytes]:
        return self._encode_rows(exact_names=set(self._layout.names))

    @cached_property
    def fingerprints(self) -> list[bytes]:
        """Each row as stored states hash it: with INT96 in nanoseconds, even on overflow."""
        return self._encode_rows(exact_names=set())

    @cached_property
    def errors(self) -> dict[int, str]:
        """The reason for each row index that has invalid UTF-8 at a required path."""
        errors: dict[int, str] = {}
        for path in self._layout.required_paths:
            for index, name in enumerate(self._layout.names):
                if name in _get_roots([path]):
                    for row_index in self._convert_column(index, True).irregular_indices:
                        if _has_bytes(get_field(self.parser_rows[row_index], path)):
                            errors.setdefault(row_index, f"{path} is not UTF-8: convert it")
        return errors

    def _encode_rows(self, exact_names: set[str]) -> list[bytes]:
        """Return each row as a JSON object. A template is faster than a dictionary per row."""
        columns = self._convert_columns(set(self._layout.names), exact_names)
        members = (_encode_json(name).replace(b"%", b"%%") + b":%b" for name in columns)
        template = b"{" + b",".join(members) + b"}"
        return list(map(template.__mod__, zip(*map(_encode_cells, columns.values()), strict=True)))

    def _convert_columns(self, names: set[str], exact_names: set[str]) -> dict[str, list[Any]]:
        """Return the values of the `names` columns. Outside `exact_names`, INT96 can overflow."""
        return {
            name: self._convert_column(index, name in exact_names).values
            for index, name in enumerate(self._layout.names)
            if name in names
        }

    def _convert_column(self, index: int, is_exact: bool) -> ColumnValues:
        uses_microseconds = is_exact and index in self._layout.microsecond_indices
        if (key := (index, uses_microseconds)) not in self._converted:
            column = (self.arrow.exact if uses_microseconds else self.arrow.nanoseconds)[index]
            is_compared = self._layout.names[index] in self._layout.compared_names
            converted = convert_column(column, is_compared)
            if uses_microseconds:  # formatted as in a file that is read in nanoseconds
                converted.values[:] = [v + "000" if type(v) is str else v for v in converted.values]
            self._converted[key] = converted
        return self._converted[key]


_Row = tuple[_Batch, int]


@dataclass(slots=True)
class _Rows(Sequence[_Row]):
    """Rows of one `_Batch`, without an object for each."""

    batch: _Batch
    indices: I64  # ascending

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, selector: int | slice) -> Any:
        if isinstance(selector, slice):
            return _Rows(self.batch, self.indices[selector])
        return self.batch, int(self.indices[selector])

    def __iter__(self) -> Iterator[_Row]:
        return zip(repeat(self.batch), self.indices.tolist())

    def build_arrow_batch(self) -> Any:
        """Copy each run of consecutive rows: Arrow can slice any type, but not `take` from it."""
        batch = self.batch.arrow.exact
        if len(self) == len(batch):
            return batch
        is_selected = np.zeros(len(batch), np.bool_)
        is_selected[self.indices] = True
        edges = np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2)
        return pyarrow.concat_batches([batch[start:stop] for start, stop in edges.tolist()])


class ArrowTable(Format[_Row]):
    is_arrow = True

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(stream.source, settings)
        self._stream, self._columns = stream, ColumnMapper(settings, is_nested=True)
        self._arrow_file: ArrowFile

    @abstractmethod
    def _open_file(self, file: IO[bytes]) -> ArrowFile: ...

    def read_batches(self) -> Iterator[NumberedRecords[_Row]]:
        with self._stream.open_seekable() as file:
            self._arrow_file = self._open_file(file)
            layout, row_number = self._build_layout(self._arrow_file.schema.names), 1
            for arrow in self._arrow_file.iterate_batches():
                rows = _Rows(_Batch(arrow, layout), np.arange(len(arrow.exact)))
                yield NumberedRecords(range(row_number, row_number + len(rows)), rows)
                row_number += len(rows)

    def parse_records(self, parser: DocumentParser, records: Sequence[_Row]) -> ParseResult:
        if not records or (batch := records[0][0]).errors or len(records) != len(batch.parser_rows):
            return super().parse_records(parser, records)
        return ParseResult.concatenate_parts(
            parser.parse_objects(self.add_partition(batch.parser_rows[record_slice]))
            for record_slice in iter_slices(records, RECORDS_PER_CHUNK)
        )

    def filter_records(self, records: Sequence[_Row], mask: list[bool]) -> Sequence[_Row]:
        rows = cast(_Rows, records)
        return _Rows(rows.batch, rows.indices[np.frombuffer(bytes(mask), np.bool_)])

    def extract_fields(self, record: _Row) -> Fields:
        batch, index = record
        if index in batch.errors:
            raise InvalidRecordError(batch.errors[index])
        return batch.parser_rows[index]

    def encode_json(self, record: _Row) -> bytes:
        self.extract_fields(record)  # a worker would take the Base64 of invalid UTF-8 for text
        return self.get_raw_bytes(record)

    def get_raw_bytes(self, record: _Row) -> bytes:
        return record[0].messages[record[1]]

    def get_fingerprint(self, record: _Row) -> bytes:
        return record[0].fingerprints[record[1]]

    @contextlib.contextmanager
    def open_unique_writer(self, path: Path) -> Iterator[RecordWriter[_Row]]:
        with (
            open_output(path) as file,
            self._arrow_file.open_writer(file, self._arrow_file.schema) as write_batch,
        ):
            yield lambda rows: rows and write_batch(cast(_Rows, rows).build_arrow_batch())

    @contextlib.contextmanager
    def open_annotated_writer(
        self, path: Path, first_columns: Columns
    ) -> Iterator[AnnotatedWriter[_Row]]:
        def write_rows(rows: Sequence[_Row], columns: Columns) -> None:
            arrays = [*cast(_Rows, rows).build_arrow_batch().columns, *columns.values()]
            write_batch(pyarrow.RecordBatch.from_arrays(arrays, schema=schema))

        schema = self._arrow_file.schema
        for name, column in first_columns.items():
            schema = schema.append(pyarrow.field(name, column.type))
        with open_output(path) as file, self._arrow_file.open_writer(file, schema) as write_batch:
            yield write_rows

    def is_well_formed(self, record: _Row) -> bool:
        return True

    def list_field_names(self, records: Sequence[_Row], prefix: str) -> Iterable[str]:
        return cast(list[str], self._arrow_file.schema.names)

    def _build_layout(self, header: list[str]) -> _Layout:
        settings, compared = self.settings, self.settings.compared_fields
        if self._columns.find_header([header]) is None:
            raise MissingTextColumnError([header], settings)
        paths = (*compared.texts, compared.title, settings.id_field, *settings.named_paths)
        return _Layout(
            self._columns.resolve_names(header, self.source),
            self._columns.compared_names,
            list(filter(None, paths)),
            None if settings.field_paths is None else _get_roots(settings.field_paths),
            self._arrow_file.microsecond_indices,
        )


def _get_roots(paths: Iterable[str]) -> set[str]:
    """Return the names of the columns that can hold the values at the dotted `paths`."""
    return {name for path in paths for name in (path, path.split(".")[0])}


def _has_bytes(value: Any) -> bool:
    return any(map(_has_bytes, value)) if type(value) is list else type(value) is bytes


def _encode_cells(values: list[Any]) -> list[bytes]:
    try:
        return list(map(_encode_json, values))
    except TypeError:  # Arrow gives nested nanoseconds as pandas objects, if that is installed
        return list(map(encode_canonical, values))
