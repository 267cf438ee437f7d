"""Arrow IPC, in its file layout (Feather 2) and its stream layout (Hugging Face's shards)."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO, Any

import pyarrow
from pyarrow import ipc, types

from streamdedup.core.batching import BATCH_BYTES, iter_slices
from streamdedup.formats.arrow_table import ArrowTable, BatchPair, BatchWriter

_FILE_MAGIC = b"ARROW1"
_CODECS = ("lz4", "zstd")  # by `CompressionType`
# The indices of fields in the FlatBuffers tables of Arrow's File.fbs and Message.fbs.
_FOOTER_BATCHES, _MESSAGE_HEADER, _BATCH_COMPRESSION, _COMPRESSION_CODEC = 3, 2, 3, 0


class ArrowIpc(ArrowTable):
    def _open_file(self, file: IO[bytes]) -> "_IpcFile":
        return _IpcFile(file, self.settings.batch_size)


class _IpcFile:
    def __init__(self, file: IO[bytes], max_batch_rows: int) -> None:
        self._is_stream = file.read(len(_FILE_MAGIC)) != _FILE_MAGIC
        self._codec = _read_codec(file, self._is_stream)
        file.seek(0)
        reader = ipc.open_stream(file) if self._is_stream else ipc.open_file(file)
        self._batches = (
            reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches))
        )
        self._max_batch_rows = max_batch_rows
        self.schema, self.microsecond_indices = reader.schema, list[int]()

    def iterate_batches(self) -> Iterator[BatchPair]:
        for stored in self._batches:
            _validate_offsets(stored)
            row_count = BATCH_BYTES * len(stored) // max(stored.nbytes, 1) + 1
            for rows in iter_slices(stored, min(row_count, self._max_batch_rows)):
                yield BatchPair(batch := stored[rows], batch)

    @contextlib.contextmanager
    def open_writer(self, file: IO[bytes], schema: Any) -> Iterator[BatchWriter]:
        create_writer = ipc.new_stream if self._is_stream else ipc.new_file
        # A view's buffers hold the strings of the dropped rows too, until a cast copies the rest.
        compact_schema = pyarrow.schema(map(_replace_views, schema))
        options = ipc.IpcWriteOptions(compression=self._codec)
        with create_writer(file, schema, options=options) as writer:
            if compact_schema.equals(schema):
                yield writer.write_batch
            else:
                yield lambda batch: writer.write_batch(batch.cast(compact_schema).cast(schema))


def _validate_offsets(batch: Any) -> None:
    """Raise if `batch` points outside its buffers, which Arrow's reader does not check."""
    for column in batch.columns:
        try:
            column.validate(full=True)
        except pyarrow.ArrowInvalid as error:
            if "Invalid UTF8" not in str(error):  # which rejects only its row
                raise


def _replace_views(field: Any) -> Any:
    """Return `field` with large strings and binaries for its views, at any depth."""
    data_type = field.type
    children = [_replace_views(data_type.field(index)) for index in range(data_type.num_fields)]
    if types.is_string_view(data_type):
        data_type = pyarrow.large_string()
    elif types.is_binary_view(data_type):
        data_type = pyarrow.large_binary()
    elif types.is_struct(data_type):
        data_type = pyarrow.struct(children)
    elif types.is_map(data_type):
        data_type = pyarrow.map_(*children[0].type, data_type.keys_sorted)
    elif types.is_large_list(data_type):
        data_type = pyarrow.large_list(*children)
    elif types.is_list(data_type) or types.is_fixed_size_list(data_type):
        data_type = pyarrow.list_(*children, getattr(data_type, "list_size", -1))
    return field.with_type(data_type)


def _read_codec(file: IO[bytes], is_stream: bool) -> str | None:
    """Return the codec of the first record batch, which pyarrow's readers do not report."""
    file.seek(0 if is_stream else _find_first_batch(file))
    messages = ipc.MessageReader.open_stream(file)
    if not (message := next((m for m in messages if m.type == "record batch"), None)):
        return None
    data = message.metadata.to_pybytes()
    batch = _follow_field(data, _read_integer(data, 0, 4), _MESSAGE_HEADER)
    if not (compression := _follow_field(data, batch, _BATCH_COMPRESSION)):
        return None
    offset = _find_field(data, compression, _COMPRESSION_CODEC)
    return _CODECS[offset and data[offset]]


def _find_first_batch(file: IO[bytes]) -> int:
    """Return the offset of the first record batch, or the file's size if the footer lists none."""
    ipc.open_file(file)  # validates the footer
    length_offset = file.seek(-4 - len(_FILE_MAGIC), os.SEEK_END)
    file.seek(length_offset - _read_integer(file.read(4), 0, 4))
    footer = file.read()
    blocks = _follow_field(footer, _read_integer(footer, 0, 4), _FOOTER_BATCHES)
    has_blocks = blocks and _read_integer(footer, blocks, 4)
    return _read_integer(footer, blocks + 4, 8) if has_blocks else file.tell()


def _find_field(data: bytes, table_offset: int, field_index: int) -> int:
    """Return the offset of a field of a FlatBuffers table, or 0 if it has its default value."""
    vtable_offset, slot = table_offset - _read_integer(data, table_offset, 4), 4 + 2 * field_index
    has_slot = slot < _read_integer(data, vtable_offset, 2)
    relative_offset = _read_integer(data, vtable_offset + slot, 2) if has_slot else 0
    return relative_offset and table_offset + relative_offset


def _follow_field(data: bytes, table_offset: int, field_index: int) -> int:
    """Return the offset of the table or vector that a field refers to, or 0."""
    offset = _find_field(data, table_offset, field_index)
    return offset and offset + _read_integer(data, offset, 4)


def _read_integer(data: bytes, offset: int, byte_count: int) -> int:
    return int.from_bytes(data[offset : offset + byte_count], "little", signed=True)
