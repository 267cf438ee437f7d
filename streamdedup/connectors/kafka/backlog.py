"""Merges partitions by timestamp, so that a duplicate is not processed before its original.

Kafka orders records only within a partition, and returns a backlog in large chunks per partition.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable
from itertools import takewhile
from operator import attrgetter
from typing import Any

from streamdedup.connectors.kafka.clients.types import Offsets, Partition, Record
from streamdedup.core.batching import iter_batches

# A record's topic and partition, as a plain tuple that equals its Partition.
get_partition: Callable[[Record], Any] = attrgetter("topic", "partition")


def get_size_bytes(record: Record) -> int:
    return len(record.value or b"")


class Backlog:
    """Buffers fetched records until they are consumed. It does no I/O."""

    def __init__(self) -> None:
        self._buffers: dict[Partition, deque[Record]] = {}
        self._max_timestamps: dict[Partition, int] = {}  # maximum per partition
        self.offsets: Offsets = {}  # last fetched, per started partition

    def start_partition(self, partition: Partition, offset: int) -> None:
        self.offsets[partition] = offset

    def add_records(self, partition: Partition, records: list[Record]) -> None:
        self._buffers.setdefault(partition, deque()).extend(records)
        self._max_timestamps[partition] = max(
            self._max_timestamps.get(partition, -1), *map(_get_timestamp, records)
        )
        self.offsets[partition] = records[-1].offset

    def drop_partition(self, partition: Partition) -> None:
        for table in (self._buffers, self._max_timestamps, self.offsets):
            table.pop(partition, None)

    def get_buffered_partitions(self) -> set[Partition]:
        """Return the partitions that have buffered records."""
        return {partition for partition, records in self._buffers.items() if records}

    def get_next_offset(self, partition: Partition) -> int | None:
        """Return the offset of the first buffered record of `partition`, or None."""
        records = self._buffers.get(partition)
        return records[0].offset if records else None

    def take_batch(self, max_count: int, lagging_partitions: Iterable[Partition]) -> list[Record]:
        """Remove and return up to `max_count` of the oldest records.

        Records newer than the latest timestamp of any of `lagging_partitions` stay buffered,
        because those partitions may still deliver older ones.
        """
        watermark = min(
            (self._max_timestamps.get(p, -math.inf) for p in lagging_partitions), default=math.inf
        )
        merged = heapq.merge(*self._buffers.values(), key=_get_timestamp)
        ready_records = takewhile(lambda record: record.timestamp <= watermark, merged)
        batch = next(iter_batches(ready_records, get_size_bytes, max_count), [])
        for record in batch:
            self._buffers[get_partition(record)].popleft()
        return batch


_get_timestamp = attrgetter("timestamp")
