"""Replaces the client's record decoding with one whose memory is bounded.

The client's fetch limits count compressed bytes, and it decompresses whole batches and whole
fetches. It also raises on a header key that is not UTF-8, each time that it reads that record.
"""

import gzip
import io
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from kafka import TopicPartition
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from streamdedup.connectors.kafka.clients.types import InvalidHeaderKey, Record, TruncatedValue

_POLL_BYTES = 32 << 20  # decompressed, shared among the assigned partitions
_MIN_PARTITION_BYTES, _MAX_PARTITION_BYTES = 64 << 10, 8 << 20
_RECORD_OBJECT_BYTES = 300  # the memory of a decoded record without key or value
_CHUNK_BYTES = 256 << 10
_MAX_VARINT_BYTES = 5

_DECOMPRESSORS: dict[int, Callable[[io.BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda source: zstandard.ZstdDecompressor().stream_reader(
        source, read_across_frames=True
    ),
    # Snappy cannot be streamed, but expands by a factor of 22 at most.
    DefaultRecordBatch.CODEC_SNAPPY: lambda source: io.BytesIO(snappy_decode(source.read())),
}


def install_decoder(consumer: Any, max_record_bytes: int) -> None:
    """Make `consumer.poll` pause a partition once it has decoded its share of `_POLL_BYTES`.

    The caller resumes it. A compressed record over `max_record_bytes` gets a `TruncatedValue`.
    """
    subscription = consumer._subscription

    class BoundedPartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
        def __init__(
            self, offset: int, partition: TopicPartition, batches: Any, **options: Any
        ) -> None:
            super().__init__(offset, partition, _BatchSource(batches, max_record_bytes), **options)

        def take(self, _max_records: int) -> list[Record]:
            share_bytes = _POLL_BYTES // max(len(subscription.assignment), 1)
            share_bytes = min(max(share_bytes, _MIN_PARTITION_BYTES), _MAX_PARTITION_BYTES)
            records, max_bytes_read = [], self.bytes_read + share_bytes
            for record in self.record_iterator:
                records.append(record)
                if self.bytes_read + len(records) * _RECORD_OBJECT_BYTES >= max_bytes_read:
                    subscription.pause(self.topic_partition)  # the client retains the remainder
                    break
            return records

    consumer._fetcher.PartitionRecords = BoundedPartitionRecords


class _BatchSource:
    def __init__(self, batches: Any, max_record_bytes: int) -> None:
        self._batches, self._max_record_bytes = batches, max_record_bytes

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if isinstance(batch, DefaultRecordBatch):
            return _StreamingBatch(batch._buffer, self._max_record_bytes)
        return batch


class _LenientBuffer(bytearray):
    """The client calls `decode` on a slice of its buffer for header keys only."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBuffer(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        try:
            return super().decode(encoding, errors)
        except UnicodeDecodeError:
            return InvalidHeaderKey(super().decode(encoding, "surrogateescape"))


class _StreamingBatch(DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int

    def __init__(self, buffer: bytearray, max_record_bytes: int) -> None:
        super().__init__(buffer)
        self._max_record_bytes = max_record_bytes

    def __iter__(self) -> Iterator[Any]:
        stream = io.BytesIO(self._buffer[self._pos :])
        if self.compression_type != self.CODEC_NONE:
            stream = _DECOMPRESSORS[self.compression_type](stream)
        self._buffer, self._pos = bytearray(), 0
        for _ in range(self.records_count):
            if self._pos + _MAX_VARINT_BYTES > len(self._buffer):
                self._fill_buffer(stream, _MAX_VARINT_BYTES)
            record_bytes, body_start = decode_varint(self._buffer, self._pos)
            if record_bytes > self._max_record_bytes:
                self._pos = body_start
                yield self._read_truncated_record(stream, record_bytes)
                continue
            if body_start + record_bytes > len(self._buffer):
                self._fill_buffer(stream, body_start + record_bytes - self._pos)
            try:
                record = self._read_msg()
            except UnicodeDecodeError:
                self._buffer = _LenientBuffer(self._buffer)
                record = self._read_msg()
            yield record

    def _fill_buffer(self, stream: Any, byte_count: int) -> None:
        """Discard the consumed bytes, and decompress until `byte_count` are buffered."""
        del self._buffer[: self._pos]
        self._pos = 0
        while len(self._buffer) < byte_count:
            if not (chunk := stream.read(_CHUNK_BYTES)):
                raise CorruptRecordError(f"the batch at offset {self.base_offset} is incomplete")
            self._buffer += chunk

    def _read_truncated_record(self, stream: Any, record_bytes: int) -> Any:
        """Decode the first chunk of a record and skip the rest, which includes its headers."""
        prefix_bytes = min(record_bytes, _CHUNK_BYTES)
        self._fill_buffer(stream, prefix_bytes)
        prefix = bytes(self._buffer[:prefix_bytes])
        for skipped_bytes in range(0, record_bytes, _CHUNK_BYTES):
            chunk_bytes = min(record_bytes - skipped_bytes, _CHUNK_BYTES)
            self._fill_buffer(stream, chunk_bytes)
            self._pos = chunk_bytes
        timestamp_delta, position = decode_varint(prefix, 1)  # after the attributes
        offset_delta, position = decode_varint(prefix, position)
        key_bytes, position = decode_varint(prefix, position)
        key, value, key_end = None, b"", position + max(key_bytes, 0)
        if key_end + _MAX_VARINT_BYTES <= len(prefix):
            key = prefix[position:key_end] if key_bytes >= 0 else None
            value_bytes, position = decode_varint(prefix, key_end)
            value = prefix[position : position + max(value_bytes, 0)]
        is_append_time = self.timestamp_type == self.LOG_APPEND_TIME
        timestamp = self.max_timestamp if is_append_time else self.first_timestamp + timestamp_delta
        return DefaultRecord(
            prefix_bytes, self.base_offset + offset_delta, timestamp, self.timestamp_type,
            key, TruncatedValue(value), [],
        )  # fmt: skip
