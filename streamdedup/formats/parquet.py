"""Parquet, read in small batches regardless of the row group size.

INT96 has nanoseconds and any year. Arrow's 64 bits hold nanoseconds only from 1677 to 2262, so a
column with a value outside those years is read in microseconds.
"""

import contextlib
import logging
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow
from pyarrow import parquet

from streamdedup.core.batching import BATCH_BYTES
from streamdedup.formats.arrow_table import ArrowTable, BatchPair, BatchWriter
from streamdedup.parser.arrow_values import iterate_timestamp_arrays

_MAX_MICROSECONDS = np.iinfo(np.int64).max // 1000  # that fit in 64 bits as nanoseconds
_ROW_GROUP_BYTES, _MAX_ROW_GROUP_BATCHES = 4 * BATCH_BYTES, 1000
# From the metadata's name to the writer's. Arrow calls Hadoop's LZ4 unknown, and cannot write it.
_CODEC_NAMES = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4"}

_log = logging.getLogger(__name__)


class Parquet(ArrowTable):
    def _open_file(self, file: IO[bytes]) -> "_ParquetFile":
        return _ParquetFile(file, self.source.name, self.settings.batch_size)


class _ParquetFile:
    def __init__(self, file: IO[bytes], source_name: str, max_batch_rows: int) -> None:
        self._file, self._source_name = file, source_name
        self._nanosecond_file = self._open_file("ns")
        self._microsecond_file = self._open_file("us")
        metadata = self._nanosecond_file.metadata
        size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        self._batch_rows = min(BATCH_BYTES * metadata.num_rows // max(size, 1) + 1, max_batch_rows)
        self.schema = self._nanosecond_file.schema_arrow
        int96_fields = {
            index: field
            for index, field in enumerate(self._microsecond_file.schema_arrow)
            if field.type != self.schema.field(index).type
        }
        self.microsecond_indices = [i for i, f in int96_fields.items() if self._has_overflow(f)]
        for index in self.microsecond_indices:
            self.schema = self.schema.set(index, int96_fields[index])
        # Arrow writes either all of a file's timestamps as INT96, or none.
        leaf_types = {leaf.logical_type.type for leaf in metadata.schema}
        self._writer_options = {
            "use_deprecated_int96_timestamps": bool(int96_fields) and "TIMESTAMP" not in leaf_types,
            "compression": _get_codec(metadata),
        }

    def iterate_batches(self) -> Iterator[BatchPair]:
        batches = self._read_batches(self._nanosecond_file)
        if not self.microsecond_indices:
            yield from (BatchPair(batch, batch) for batch in batches)
            return
        truncated_indices: set[int] = set()
        for batch, coarse in zip(batches, self._read_batches(self._microsecond_file), strict=True):
            columns = batch.columns
            for index in self.microsecond_indices:
                if index not in truncated_indices and _is_truncated(coarse[index], columns[index]):
                    truncated_indices.add(index)
                    _log.warning(
                        "Column %s of %s has years outside 1677 to 2262, so its timestamps are "
                        "truncated to microseconds.", self.schema.names[index], self._source_name,
                    )  # fmt: skip
                columns[index] = coarse[index]
            yield BatchPair(pyarrow.RecordBatch.from_arrays(columns, schema=self.schema), batch)

    @contextlib.contextmanager
    def open_writer(self, file: IO[bytes], schema: Any) -> Iterator[BatchWriter]:
        buffered_batches: list[Any] = []
        buffered_bytes = 0

        def flush_batches() -> None:
            if buffered_batches:
                writer.write_table(pyarrow.Table.from_batches(buffered_batches, schema))
                buffered_batches.clear()

        def write_batch(batch: Any) -> None:
            nonlocal buffered_bytes
            buffered_batches.append(batch)
            buffered_bytes += batch.nbytes
            if buffered_bytes > _ROW_GROUP_BYTES or len(buffered_batches) > _MAX_ROW_GROUP_BATCHES:
                flush_batches()
                buffered_bytes = 0

        with parquet.ParquetWriter(file, schema, **self._writer_options) as writer:
            yield write_batch
            flush_batches()

    def _open_file(self, int96_unit: str) -> Any:
        return parquet.ParquetFile(
            self._file, buffer_size=BATCH_BYTES, pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
        )  # fmt: skip

    def _read_batches(self, file: Any, column_names: list[str] | None = None) -> Iterator[Any]:
        yield from file.iter_batches(self._batch_rows, columns=column_names, use_threads=False)

    def _has_overflow(self, field: Any) -> bool:
        return any(
            (np.abs(_get_ticks(timestamps)) >= _MAX_MICROSECONDS).any()
            for batch in self._read_batches(self._microsecond_file, [field.name])
            for column in batch.columns
            for timestamps in iterate_timestamp_arrays(column)
            if timestamps.type.unit == "us"
        )


def _get_codec(metadata: Any) -> str:
    """Return the codec of the largest column in the first row group."""
    if not metadata.num_row_groups:
        return "NONE"
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    codec: str = max(chunks, key=lambda chunk: chunk.total_compressed_size).compression
    return _CODEC_NAMES.get(codec, codec)


def _is_truncated(microsecond_column: Any, nanosecond_column: Any) -> bool:
    """The product overflows exactly as the nanoseconds did, so only lost digits differ."""
    leaves = map(iterate_timestamp_arrays, (microsecond_column, nanosecond_column))
    return any(
        coarse.type != fine.type and (_get_ticks(coarse) * 1000 != _get_ticks(fine)).any()
        for coarse, fine in zip(*leaves, strict=True)
    )


def _get_ticks(timestamps: Any) -> Any:
    return timestamps.drop_null().to_numpy().view(np.int64)
