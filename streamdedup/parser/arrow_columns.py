"""Parses rows that are stored by column. Arrow strings reach the kernels without Python objects."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute, types

from streamdedup.core.documents import FIELD_END, DocumentBatch
from streamdedup.kernels.arrays import (
    PADDING,
    PackedStrings,
    Ragged,
    compute_offsets,
    copy_spans,
    pack_strings,
)
from streamdedup.kernels.types import I64, U8, Flags
from streamdedup.parser.arrow_values import ColumnValues, convert_column, decode_dictionary
from streamdedup.parser.contents import format_size_error
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.parser.record_errors import ParseResult, RecordErrors
from streamdedup.parser.values import RecordColumns, get_field, has_key
from streamdedup.settings import Settings

Column = Any  # an Arrow array, chunked or not, or a list of Python values

_MAX_ASCII = 0x7F
_STRING_TYPES = (
    pyarrow.string(), pyarrow.large_string(), pyarrow.string_view(), pyarrow.null(),
    pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view(),
)  # fmt: skip


def parse_columns(
    parser: DocumentParser, columns: Mapping[str, Column], row_count: int
) -> ParseResult:
    """Parse `row_count` rows, as `parser` would parse a mapping for each.

    Only the columns that the settings name are read. A row with invalid UTF-8 in a compared or
    explicitly named field gets an error.
    """
    settings, errors = parser.settings, RecordErrors()
    records, compared = TableColumns(columns, row_count, settings), settings.compared_fields
    documents = _pack_contents(records, settings)
    paths = [settings.id_field, *settings.named_paths]
    if documents is None:
        paths = [*compared.texts, compared.title, *paths]
    else:
        paths = [path for path in paths if path not in documents.compared_paths]
        sizes = pack_strings(documents.contents).get_sizes()
        for index in np.flatnonzero(sizes > settings.max_document_bytes).tolist():
            errors[index] = format_size_error(settings)
    for path in filter(None, paths):
        for index in records.find_invalid_strings(path):
            errors.setdefault(index, f"{path} is not UTF-8: convert it")
    return parser.parse_records(records, errors, documents=documents)


def get_column_names(paths: Iterable[str]) -> set[str]:
    """Return the names of the columns that can hold the values at the dotted `paths`."""
    return {name for path in paths if path for name in (path, path.split(".")[0])}


class TableColumns(RecordColumns):
    """Consecutive rows of a table. A column is converted to Python values when first needed."""

    def __init__(self, columns: Mapping[str, Column], row_count: int, settings: Settings) -> None:
        names = get_column_names(columns if settings.field_paths is None else settings.field_paths)
        self._columns = {name: column for name, column in columns.items() if name in names}
        self._converted: dict[str, ColumnValues] = {}
        fields, self.row_count = settings.compared_fields, row_count
        self._compared_names = get_column_names([*fields.texts, fields.html, fields.tokens])

    @cached_property
    def rows(self) -> list[Any]:  # type: ignore[override]
        return self._build_rows(list(self._columns))

    def has_values(self, path: str) -> bool:
        if (array := self.find_array(path)) is not None:
            return bool(array.null_count < len(array))
        return bool(self._find_names(path)) and any(v is not None for v in self.get_column(path))

    def has_field(self, path: str) -> bool:
        if path in self._columns or self.find_array(path) is not None:
            return True
        return any(map(has_key, self._build_rows(self._find_names(path)), repeat(path)))

    def get_column(self, path: str) -> list[Any]:
        if (names := self._find_names(path)) == [path]:
            return self._convert_column(path).values.copy()
        if not names:
            return [None] * self.row_count
        return list(map(get_field, self._build_rows(names), repeat(path)))

    def find_too_deep(self) -> list[int]:
        return []  # the limit protects JSON encoders, and these rows are not encoded

    def find_array(self, path: str) -> Any:
        """Return the Arrow array at `path`, if it is a column or is nested only in structs."""
        names = self._find_names(path)
        if len(names) != 1 or isinstance(array := self._columns[names[0]], list):
            return None
        for key in path.split(".")[1:] if names != [path] else ():
            if not types.is_struct(array.type) or array.type.get_field_index(key) < 0:
                return None
            array = compute.struct_field(array, [array.type.get_field_index(key)])
        return array

    def find_invalid_strings(self, path: str) -> list[int]:
        """Return the indices of the rows that have invalid UTF-8 at `path`."""
        names = self._find_names(path)
        indices = [i for name in names for i in self._convert_column(name).irregular_indices]
        values = self.get_column(path) if indices else []
        return [index for index in indices if _has_bytes(values[index])]

    def _find_names(self, path: str) -> list[str]:
        return [name for name in get_column_names([path]) if name in self._columns]

    def _build_rows(self, names: list[str]) -> list[dict[str, Any]]:
        columns = [self._convert_column(name).values for name in names]
        rows = zip(*columns, strict=True) if columns else repeat((), self.row_count)
        return list(map(dict, map(zip, repeat(names), rows)))

    def _convert_column(self, name: str) -> ColumnValues:
        if name not in self._converted:
            column = self._columns[name]
            self._converted[name] = (
                ColumnValues(column, [])
                if isinstance(column, list)
                else convert_column(column, name in self._compared_names)
            )
        return self._converted[name]


def _pack_contents(records: TableColumns, settings: Settings) -> DocumentBatch | None:
    """Join each row's title and texts. Return None if a row needs more than valid strings."""
    fields = settings.compared_fields
    has_titles = records.has_values(fields.title)
    paths = [fields.title] * has_titles + list(fields.texts)
    columns = [_StringColumn.from_array(records.find_array(path)) for path in paths]
    strings = [column for column in columns if column]
    if len(strings) < len(paths):
        return None
    if (records.has_values(fields.tokens) or records.has_values(fields.html)) and (
        fields.prefers_tokens or fields.prefers_html or not strings[has_titles].sizes.all()
    ):
        return None
    is_positional = settings.measure == "fields"  # then a null text is an empty one
    if is_positional and any(ord(FIELD_END) in column.data for column in strings):
        return None
    # A separator follows a title, and precedes each non-null text but the first.
    has_separator = [np.zeros(records.row_count, np.bool_) for _ in strings]
    has_text = np.zeros(records.row_count, np.bool_)
    for column, flags in zip(strings[has_titles:], has_separator[has_titles:], strict=True):
        flags |= has_text & (column.is_valid | is_positional)
        has_text |= column.is_valid | is_positional
    if has_titles:
        has_separator[1] = strings[0].is_valid
    documents = DocumentBatch(PackedStrings(_concatenate_strings(strings, has_separator)))
    if has_titles:
        documents.columns["has_title"] = strings[0].is_valid.tolist()
    documents.compared_paths = frozenset(
        path for path, column in zip(paths, strings, strict=True) if column.is_valid.any()
    )
    return documents


class _StringColumn:
    """The buffers of an Arrow array of strings. A null has size 0."""

    def __init__(self, array: Any) -> None:
        _, offset_buffer, data_buffer = array.buffers()
        offset_type = np.int32 if types.is_string(array.type) else np.int64
        offsets = np.frombuffer(offset_buffer, offset_type, array.offset + len(array) + 1)
        offsets = offsets[array.offset :].astype(np.int64)
        self.data: U8 = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        # `to_numpy` would import pandas if it is installed, which delays a run's start.
        self.is_valid: Flags = np.from_dlpack(array.is_valid().cast(pyarrow.uint8())) > 0
        self.starts: I64 = offsets[:-1] - offsets[0]
        self.sizes: I64 = np.diff(offsets) * self.is_valid

    @classmethod
    def from_array(cls, array: Any) -> "_StringColumn | None":
        """Return None unless `array` has only nulls and valid UTF-8, which kernels rely on."""
        if array is None or not len(array):
            return None
        value_type = array.type.value_type if types.is_dictionary(array.type) else array.type
        if value_type not in _STRING_TYPES:
            return None
        chunks = array.chunks if isinstance(array, pyarrow.ChunkedArray) else [array]
        try:
            chunks = [_convert_to_strings(chunk) for chunk in chunks if len(chunk)]
            array = pyarrow.concat_arrays(chunks) if chunks[1:] else chunks[0]
            column = cls(array)
            if column.data.max(initial=0) > _MAX_ASCII:
                array.validate(full=True)
        except pyarrow.ArrowInvalid:
            return None
        return column


def _convert_to_strings(array: Any) -> Any:
    array = decode_dictionary(array)
    if types.is_string(array.type) or types.is_large_string(array.type):
        return array
    # The cast of a slice takes time in proportion to its offset, which concatenation resets.
    return pyarrow.concat_arrays([array]).cast(pyarrow.large_string())


def _concatenate_strings(columns: list[_StringColumn], has_separator: list[Flags]) -> Ragged:
    """Return each row's strings, with `FIELD_END` before those that `has_separator` flags."""
    pairs = list(zip(columns, has_separator, strict=True))
    offsets = compute_offsets(np.sum([column.sizes + flags for column, flags in pairs], axis=0))
    values, starts = np.empty(offsets[-1] + len(PADDING), np.uint8), offsets[:-1]
    values[offsets[-1] :] = 0
    for column, flags in pairs:
        values[starts[flags]] = ord(FIELD_END)
        starts = starts + flags
        copy_spans(column.data, column.starts, column.starts + column.sizes, values, starts)
        starts += column.sizes
    return Ragged(values, offsets)


def _has_bytes(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_bytes, value.values() if isinstance(value, dict) else value))
    return type(value) is bytes
