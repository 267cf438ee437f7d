"""Reads columns from a caller's table, and builds a result of the same type.

Narwhals covers pandas, Polars and pyarrow. It does not support a Hugging Face `Dataset`.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

import narwhals
import numpy as np
import pyarrow
from narwhals.exceptions import DuplicateError

from streamdedup.core.errors import InputError
from streamdedup.kernels.types import I64, Flags
from streamdedup.parser.arrow_columns import Column
from streamdedup.parser.arrow_values import take_rows


class TableAdapter(Protocol):
    column_names: list[Any]
    row_count: int
    row_mapping: I64 | None  # each row's index in the columns, unless those have just the rows

    def read_column(self, name: Any) -> Column:
        """Return a chunked Arrow array, without a copy if possible, or else a list."""

    def filter_rows(self, mask: Flags) -> Any:
        """Return a new table with the rows for which `mask` is true."""

    def add_columns(self, columns: Mapping[str, Any]) -> Any:
        """Return a new table that also has `columns`, which are Arrow arrays."""


def adapt_table(table: Any, is_dataset: bool) -> TableAdapter:
    """Raises `TypeError` if `table` is not a supported table."""
    if is_dataset:
        return _DatasetAdapter(table)
    try:
        frame = narwhals.from_native(table, pass_through=True)
    except DuplicateError:
        raise InputError("the table has several columns of one name: rename them") from None
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        raise TypeError(
            "expected a pandas or Polars DataFrame, a pyarrow Table or a Hugging Face Dataset, "
            f"got {type(table).__name__}: convert it to one, or use streamdedup.Detector"
        )
    return _FrameAdapter(frame)


class _FrameAdapter:
    row_mapping: I64 | None = None

    def __init__(self, frame: Any) -> None:
        self._lazy_backend = frame.implementation if isinstance(frame, narwhals.LazyFrame) else None
        self._frame = frame.collect() if self._lazy_backend else frame
        self.column_names, self.row_count = self._frame.columns, len(self._frame)

    def read_column(self, name: Any) -> Column:
        series = self._frame.get_column(name)
        if series.implementation.is_pyarrow():  # pyarrow 24 crashes on exporting some string views
            return series.to_native()
        if series.dtype != narwhals.Object:
            # pandas infers a type from the first values, which later ones may not have.
            with suppress(pyarrow.ArrowException, ValueError, TypeError, OverflowError):
                return pyarrow.chunked_array(series)
        values = series.to_list()  # Arrow would coerce mixed values to one type
        is_binary = set(map(type, values)) <= {bytes, type(None)}
        return pyarrow.chunked_array([values], pyarrow.large_binary()) if is_binary else values

    def filter_rows(self, mask: Flags) -> Any:
        frame = self._frame
        series = narwhals.Series.from_numpy("mask", mask, backend=frame.implementation)
        try:
            return self._to_native(frame.filter(series) if self.row_count else frame.clone())
        except pyarrow.ArrowNotImplementedError:  # as for string views
            table = frame.to_native()
            columns = [_filter_chunks(column, mask) for column in table.columns]
            return pyarrow.Table.from_arrays(columns, schema=table.schema)

    def add_columns(self, columns: Mapping[str, Any]) -> Any:
        added = narwhals.from_arrow(pyarrow.table(columns), backend=self._frame.implementation)
        if self._frame.implementation.is_pandas():  # Narwhals would lose attrs and column levels
            frame = self._frame.to_native().copy(deep=False)
            padding = ("",) * (frame.columns.nlevels - 1)
            for name, series in added.to_native().items():
                frame[(name, *padding) if padding else name] = series.array
            return self._to_native(narwhals.from_native(frame))
        return self._to_native(self._frame.with_columns(*added.iter_columns()))

    def _to_native(self, frame: Any) -> Any:
        return (frame.lazy(self._lazy_backend) if self._lazy_backend else frame).to_native()


class _DatasetAdapter:
    """Reads the stored values, whatever the format. They stay memory-mapped."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.column_names, self.row_count = (
            dataset,
            dataset.column_names,
            len(dataset),
        )
        # The public way to apply the mapping of `shuffle` or `filter` copies the table row by row.
        mapping = dataset._indices
        self.row_mapping: I64 | None = (
            None if mapping is None else mapping.column(0).to_numpy().astype(np.int64)
        )

    def read_column(self, name: Any) -> Column:
        return self._dataset.data.column(name)

    def filter_rows(self, mask: Flags) -> Any:
        return self._dataset.select(np.flatnonzero(mask))

    def add_columns(self, columns: Mapping[str, Any]) -> Any:
        dataset = self._dataset
        for name, column in columns.items():
            dataset = dataset.add_column(name, column)
        return dataset


def _filter_chunks(column: Any, mask: Flags) -> Any:
    masks = np.split(mask, np.cumsum([len(chunk) for chunk in column.chunks]))
    pairs = zip(column.chunks, map(np.flatnonzero, masks), strict=False)
    chunks = [take_rows(chunk, pyarrow.array(indices)) for chunk, indices in pairs if len(indices)]
    return pyarrow.chunked_array(chunks, column.type)
