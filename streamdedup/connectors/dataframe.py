"""The source and sink of `deduplicate` and `annotate`: a table's columns in, arrays out."""

from collections.abc import Iterator
from dataclasses import replace
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from pyarrow import types

from streamdedup.connectors import annotations
from streamdedup.connectors.interfaces import EngineInput
from streamdedup.connectors.table_adapters import TableAdapter
from streamdedup.core.batching import iter_sized_slices, iter_slices
from streamdedup.core.documents import MAX_ID_BYTES, DocumentBatch
from streamdedup.core.errors import InputError
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.decision_order import (
    build_sort_keys,
    compute_decision_order,
    count_characters,
    find_revisions,
    make_revision_error,
)
from streamdedup.engine.results import ResultBatch
from streamdedup.formats.streams import MalformedError
from streamdedup.formats.tables import ColumnMapper
from streamdedup.kernels.types import I64, Array
from streamdedup.parser.arrow_columns import Column, TableColumns, get_column_names, parse_columns
from streamdedup.parser.arrow_values import gather_rows, measure_rows
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.parser.field_usage import FieldUsage
from streamdedup.parser.record_errors import RecordErrors
from streamdedup.settings import Settings
from streamdedup.state.format import DUPLICATE

# A gather visits every chunk of a column, so one serves several batches.
_BATCHES_PER_GATHER = 16
_IDS_PER_GATHER = 1 << 18  # their bytes fit in 32-bit offsets
_MAX_LISTED_COLUMNS = 30


class RawRows(NamedTuple):
    row_indices: I64  # in the caller's table
    columns: dict[str, Column]


class TableBatch(NamedTuple):
    row_indices: I64
    documents: DocumentBatch  # of the valid rows
    errors: RecordErrors  # by index in `row_indices`

    def get_valid_indices(self) -> I64:
        return np.delete(self.row_indices, list(self.errors)) if self.errors else self.row_indices


class TableSource:
    """Reads the rows of `table`, in its order until `sort_rows` applies `keep`."""

    def __init__(
        self, table: TableAdapter, settings: Settings, *, name: str = "the table",
        allows_rejections: bool = False, needs_ids: bool = False,
    ) -> None:  # fmt: skip
        """Unless `needs_ids`, ids that cannot affect a status stay out of the documents."""
        self._table, self._name, self._allows_rejections = table, name, allows_rejections
        self._columns = _read_columns(table, settings, name) if table.row_count else {}
        self._id_column = self._find_array(settings.id_field, settings)
        if not (needs_ids or settings.state):
            omitted = {}
            if not settings.revisions and _has_only_valid_ids(self._id_column):
                omitted["id_field"] = ""
            if not settings.keywords and "category_field" not in settings.explicit_names:
                omitted["category_field"] = ""
            settings = replace(settings, **omitted)  # type: ignore[arg-type]
        self._settings, self._parser = settings, DocumentParser(settings)
        self._order: I64 | None = None
        self.field_usage = FieldUsage(settings)

    def read_batches(self) -> Iterator[RawRows]:
        row_count, batch_size = self._table.row_count, self._settings.batch_size
        order = np.arange(row_count) if self._order is None else self._order
        stored_indices = self._map_indices(order)
        is_contiguous = self._order is None and self._table.row_mapping is None
        sizes = np.zeros(row_count, np.int64)
        for column in self._columns.values():
            sizes += _measure_column(column)[stored_indices]
        for window in iter_sized_slices(sizes, batch_size, _BATCHES_PER_GATHER):
            columns = {
                name: column[window] if is_contiguous else _gather(column, stored_indices[window])
                for name, column in self._columns.items()
            }
            for rows in iter_sized_slices(sizes[window], batch_size):
                yield RawRows(order[window][rows], {n: c[rows] for n, c in columns.items()})

    def parse_batch(self, raw: RawRows) -> tuple[TableBatch]:
        result = parse_columns(self._parser, raw.columns, len(raw.row_indices))
        return (TableBatch(raw.row_indices, result.get_valid_documents(), result.errors),)

    def prepare_input(self, batch: TableBatch, analyzed: AnalyzedBatch) -> EngineInput:
        self._validate_batch(batch)
        return EngineInput(analyzed)

    def read_valid_batches(self) -> Iterator[TableBatch]:
        """Yield the parsed batches. Raise `InputError` for what would make the batch loop fail."""
        for [batch] in map(self.parse_batch, self.read_batches()):
            self._validate_batch(batch)
            yield batch
        self.field_usage.validate_named_fields()

    def sort_rows(self) -> None:
        """Make `read_batches` yield the rows in the order in which `keep` decides them."""
        keep, row_count = self._settings.keep, self._table.row_count
        if keep == "first" or not row_count:
            return
        if self._settings.revisions:
            self._validate_no_revisions()
        values: Any = range(row_count)
        if keep == "longest":
            values = np.zeros(row_count, np.int64)
            for batch in self.read_valid_batches():
                values[batch.get_valid_indices()] = count_characters(batch.documents.contents)
        elif self._settings.keep_field:
            values = np.concatenate(list(map(self._build_sort_keys, self.read_batches())))
        self._order = compute_decision_order(keep, values)

    def label_rows(self, row_indices: I64) -> Any:
        """Return the ids at `row_indices` as an Arrow array, or the indices if ids are unusable."""
        if self._id_column is None or types.is_nested(self._id_column.type):
            return pyarrow.array(row_indices)
        ids = self._gather_ids(np.arange(self._table.row_count))
        has_missing = ids.null_count or not measure_rows(ids).all()
        if has_missing or not (self._settings.revisions or len(ids.unique()) == len(ids)):
            return pyarrow.array(row_indices)
        return self._gather_ids(row_indices)

    def _gather_ids(self, row_indices: I64) -> Any:
        indices = self._map_indices(row_indices)
        parts = iter_slices(indices, _IDS_PER_GATHER)
        return pyarrow.chunked_array([gather_rows(self._id_column, indices[p]) for p in parts])

    def _map_indices(self, row_indices: I64) -> I64:
        mapping = self._table.row_mapping
        return row_indices if mapping is None else mapping[row_indices]

    def _find_array(self, path: str, settings: Settings) -> Any:
        return TableColumns(self._columns, self._table.row_count, settings).find_array(path)

    def _build_sort_keys(self, raw: RawRows) -> Array:
        keep, path = self._settings.keep, self._settings.keep_field
        records = TableColumns(raw.columns, len(raw.row_indices), self._settings)
        array = records.find_array(path)
        checks = (types.is_integer, types.is_floating, types.is_timestamp, types.is_date)
        if array is None or not any(check(array.type) for check in checks):
            return build_sort_keys(keep, records.get_column(path))
        # With a null, NumPy would round integers to floats.
        values = array.fill_null(0) if types.is_integer(array.type) else array
        keys = build_sort_keys(keep, values.to_numpy(zero_copy_only=False))
        keys["value"][array.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return keys

    def _validate_no_revisions(self) -> None:
        id_hashes, digests = np.zeros((2, self._table.row_count), np.uint64)
        for batch in self.read_valid_batches():
            id_hashes[batch.get_valid_indices()] = batch.documents.get_array("id_hash")
            digests[batch.get_valid_indices()] = batch.documents.get_array("digest")
        for index in find_revisions(id_hashes, digests)[:1]:
            raise make_revision_error(self._settings.keep, f"of row {index}")

    def _validate_batch(self, batch: TableBatch) -> None:
        if batch.errors and not self._allows_rejections:
            index = min(batch.errors, key=batch.row_indices.__getitem__)
            raise InputError(
                f"the row at position {batch.row_indices[index]} of {self._name} cannot be read: "
                f"{batch.errors[index]}"
            )
        self.field_usage.add_batch(batch.documents)


class TableSink:
    """Collects results in arrays that have one element per row, in the table's order."""

    def __init__(self, row_count: int) -> None:
        self.is_kept = np.ones(row_count, np.bool_)
        self.reasons: dict[int, str] = {}  # by the index of each rejected row
        self.written_count = 0

    def write_results(self, batch: TableBatch, results: ResultBatch) -> None:
        self.is_kept[batch.get_valid_indices()] = results.rows["status"] < DUPLICATE
        self.reasons |= {batch.row_indices.item(i): reason for i, reason in batch.errors.items()}
        self.written_count += len(batch.row_indices)

    def commit_batch(self) -> dict[str, int]:
        return {}


class AnnotationSink(TableSink):
    """Also collects the annotation columns."""

    def __init__(self, row_count: int, with_keywords: bool, has_state: bool) -> None:
        """With `has_state`, a cluster's kept document need not be a row of the table."""
        super().__init__(row_count)
        self._options = {"with_keywords": with_keywords, "with_clusters": has_state}
        self._columns = annotations.allocate_annotations(row_count, **self._options)
        self._cluster_indices = np.arange(row_count)
        self._index_by_seq = np.empty(row_count + 1, np.int64)

    def write_results(self, batch: TableBatch, results: ResultBatch) -> None:
        super().write_results(batch, results)
        columns = annotations.build_annotations(results, list(batch.errors), **self._options)
        for name, values in columns.items():
            self._columns[name][batch.row_indices] = values
        if not self._options["with_clusters"]:
            indices, seq_stop = (
                batch.get_valid_indices(),
                self.written_count - len(self.reasons) + 1,
            )
            self._index_by_seq[seq_stop - len(indices) : seq_stop] = indices
            self._cluster_indices[indices] = self._index_by_seq[results.rows["representative_seq"]]

    def build_columns(self, source: TableSource, with_reasons: bool) -> dict[str, Any]:
        """Return the annotations as Arrow arrays."""
        if with_reasons:
            reasons = self._columns[annotations.REASON_COLUMN] = np.empty(len(self.is_kept), object)
            reasons[list(self.reasons)] = list(self.reasons.values())
        columns = annotations.convert_to_arrow(self._columns)
        if annotations.CLUSTER_COLUMN not in columns:
            columns[annotations.CLUSTER_COLUMN] = source.label_rows(self._cluster_indices)
        return {name: columns[name] for name in annotations.COLUMN_NAMES if name in columns}


def _read_columns(table: TableAdapter, settings: Settings, table_name: str) -> dict[str, Column]:
    """Return the columns that `settings` name, matched as in a file, by field name."""
    # A column of a pandas MultiIndex has a tuple for its name.
    header = [
        ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in table.column_names
    ]
    mapper = ColumnMapper(settings, is_nested=True)
    try:
        names = mapper.map_names(header)
    except MalformedError as error:
        raise InputError(f"{table_name} cannot be read: {error}") from None
    required = dict(settings.named_paths)
    if mapper.find_header([header]) is None:
        required |= dict.fromkeys(settings.text_field, "text_field")
    for path, setting_name in required.items():
        if get_column_names([path]).isdisjoint(names):
            listed = ", ".join(name[:60] for name in header[:_MAX_LISTED_COLUMNS])
            raise InputError(
                f"{table_name} has no column {path}; its columns are: {listed}. "
                f"Name one of them in {setting_name}"
            )
    read_names = (
        set(names) if settings.field_paths is None else get_column_names(settings.field_paths)
    )
    pairs = zip(names, table.column_names, strict=True)
    return {name: table.read_column(label) for name, label in pairs if name in read_names}


def _has_only_valid_ids(ids: Any) -> bool:
    """Return whether the parser would accept every element of the Arrow array `ids`."""
    if ids is None or types.is_integer(ids.type):
        return ids is not None
    if ids.type not in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()):
        return False
    try:
        ids.validate(full=True)
    except pyarrow.ArrowInvalid:
        return False
    return bool(measure_rows(ids).max() <= MAX_ID_BYTES)


def _measure_column(column: Column) -> I64:
    if isinstance(column, list):
        return np.fromiter(map(length_hint, column), np.int64, len(column))
    return measure_rows(column)


def _gather(column: Column, indices: I64) -> Column:
    if isinstance(column, list):
        return list(map(column.__getitem__, indices.tolist()))
    return gather_rows(column, indices)
