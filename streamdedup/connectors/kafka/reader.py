"""Reads the input topics in batches, from an explicit start offset for each partition."""

import contextlib
import logging
import time

from streamdedup.connectors.kafka.backlog import Backlog
from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.connectors.kafka.clients.interface import REQUEST_TIMEOUT_MS
from streamdedup.connectors.kafka.clients.types import (
    LogTruncationError,
    OffsetOutOfRangeError,
    Offsets,
    Partition,
    Record,
)
from streamdedup.connectors.kafka.topics import get_max_record_bytes
from streamdedup.core.errors import StreamdedupError, UnavailableError
from streamdedup.settings import Settings

_POLL_TIMEOUT_MS, _SHORT_POLL_TIMEOUT_MS = 200, 10
_MAX_POLL_INTERVAL_SECONDS = 0.5  # a group can rebalance only during a poll
_LAG_THRESHOLD_RECORDS = 100  # the merge waits for a partition with more lag
_STALL_TIMEOUT_SECONDS = 0.5  # maximum wait for a lagging partition
_PROBE_INTERVAL_SECONDS = 5.0

_log = logging.getLogger(__name__)


class Reader:
    """A batching consumer. After any method raises a client error, only `close` may be called."""

    def __init__(self, settings: Settings, topic_ids: dict[str, str] | None = None) -> None:
        """Reading fails if a topic's id differs from `topic_ids` (default: the current ids)."""
        self._topics, self._batch_size = settings.input_topics, settings.batch_size
        client = create_client(settings)
        with contextlib.ExitStack() as on_failure:
            # On the consumer's connections, a request would queue behind a fetch.
            self._admin = client.open_admin(REQUEST_TIMEOUT_MS)
            on_failure.callback(self._admin.close)
            self._topic_ids = topic_ids or self._admin.fetch_topic_ids(self._topics)
            self.consumer = client.open_group_consumer(get_max_record_bytes(settings))
            on_failure.pop_all()
        self._backlog = Backlog()
        # Both are as of the last check of the topic ids, so neither refers to a re-created topic.
        self._fetched_offsets: Offsets = {}
        self._end_offsets: Offsets = {}
        self._stalled_partitions: set[Partition] = set()  # lagging, but delivering no records
        self._last_batch_time = self._last_response_time = self._last_poll_time = time.monotonic()

    def start_partition(self, partition: Partition, offset: int | None) -> None:
        """Start reading an assigned `partition` at `offset`, or at its earliest if None."""
        self.consumer.seek_partition(partition, offset)
        self._backlog.start_partition(partition, offset or 0)

    def stop_partition(self, partition: Partition) -> None:
        """Stop reading `partition`, and discard its buffered records."""
        self._backlog.drop_partition(partition)
        self._fetched_offsets.pop(partition, None)

    def get_started_partitions(self) -> set[Partition]:
        return set(self._backlog.offsets)

    def read_batch(self) -> list[Record]:
        """Return the next records, in order per partition, or none after a short timeout."""
        if (
            time.monotonic() - self._last_poll_time > _MAX_POLL_INTERVAL_SECONDS
            and self._backlog.get_buffered_partitions()
        ):
            self._poll_consumer(_SHORT_POLL_TIMEOUT_MS)
        if not (batch := self._take_batch()):
            self._poll_consumer(_POLL_TIMEOUT_MS)
            batch = self._take_batch()
        if batch or not self._backlog.get_buffered_partitions():
            self._last_batch_time = time.monotonic()
        elif time.monotonic() - self._last_batch_time > _STALL_TIMEOUT_SECONDS:
            self._stalled_partitions |= (
                self._get_lagging_partitions() - self._backlog.get_buffered_partitions()
            )
        return batch

    def has_reached(self, partition: Partition, offset: int) -> bool:
        """Return whether every record of `partition` before `offset` has been consumed."""
        position = self._backlog.get_next_offset(partition)
        if position is None:
            position = self.consumer.fetch_position(partition) or 0
        return position >= offset

    def get_consumed_offsets(self) -> Offsets:
        """Return each started partition's offset before which every record has been consumed.

        It is past any transaction markers, aborted records and compacted gaps that follow them.
        """
        offsets = {}
        for partition, fetched_offset in self._fetched_offsets.items():
            buffered_offset = self._backlog.get_next_offset(partition)
            offsets[partition] = fetched_offset if buffered_offset is None else buffered_offset
        return offsets

    def get_lag(self) -> dict[tuple[str, int], int]:
        """Return each started partition's count of unconsumed offsets, as of the last fetch."""
        # An empty partition may never report its end offset.
        lags: dict[tuple[str, int], int] = dict.fromkeys(self.get_started_partitions(), 0)
        for partition, offset in self.get_consumed_offsets().items():
            lags[partition] = max(self._end_offsets[partition] - offset, 0)
        return lags

    def close(self) -> None:
        with contextlib.closing(self._admin):
            self.consumer.close()

    def _fetch_records(self, timeout_ms: int) -> dict[Partition, list[Record]]:
        try:
            return self.consumer.poll_records(timeout_ms)
        except OffsetOutOfRangeError as error:
            partition, offset = error.partition, error.offset
            earliest_offset = self.consumer.fetch_earliest_offsets([partition])[partition]
            self._check_topic_ids()
            if offset >= earliest_offset:
                end_offset = self.consumer.fetch_end_offsets([partition])[partition]
                if offset <= end_offset:
                    raise  # a new leader had not caught up yet
                raise _build_truncation_error(partition, range(end_offset, offset)) from None
            cause = "deleted by retention or an operator"
            self._handle_lost_input(partition, range(offset, earliest_offset), cause)
            self.start_partition(partition, earliest_offset)
            return {}
        except LogTruncationError as error:
            self._check_topic_ids()
            for partition, lost_offsets in error.lost_offsets.items():
                raise _build_truncation_error(partition, lost_offsets) from None
            raise

    def _handle_lost_input(self, partition: Partition, offsets: range, cause: str) -> None:
        """Handle `offsets` that can no longer be read. Reading continues unless this raises."""
        _log.warning(
            "Kafka no longer has offsets %d to %d of %s (%s).",
            offsets[0], offsets[-1], partition, cause,
        )  # fmt: skip

    def _check_topic_ids(self) -> None:
        """Raise `UnavailableError` if an input topic was deleted or re-created.

        The client fetches by name, and would keep its position in a re-created topic.
        """
        topic_ids = self._admin.fetch_topic_ids(self._topics)
        for topic in self._topics:
            if topic_ids.get(topic) == self._topic_ids[topic]:
                continue
            for partition, offset in self.get_consumed_offsets().items():
                end_offset = self._end_offsets[partition]
                if partition.topic == topic and offset < end_offset:
                    cause = "the topic was deleted"
                    self._handle_lost_input(partition, range(offset, end_offset), cause)
            raise UnavailableError(f"topic {topic} was deleted")

    def _take_batch(self) -> list[Record]:
        if not self._backlog.get_buffered_partitions():
            return []
        return self._backlog.take_batch(self._batch_size, self._get_lagging_partitions())

    def _poll_consumer(self, timeout_ms: int) -> None:
        consumer, buffered_partitions = self.consumer, self._backlog.get_buffered_partitions()
        # Only drained partitions are fetched, so that a leading one cannot fill memory.
        consumer.set_active_partitions(self.get_started_partitions() - buffered_partitions)
        fetched = self._fetch_records(timeout_ms)
        offsets = {
            partition: offset
            for partition in self.get_started_partitions()
            if (offset := consumer.get_position(partition)) is not None
        }
        # A poll cannot distinguish an unreachable broker from an idle topic.
        is_probe_due = time.monotonic() - self._last_response_time > _PROBE_INTERVAL_SECONDS
        if fetched or is_probe_due or offsets != self._fetched_offsets:
            self._check_topic_ids()
            self._last_response_time, self._fetched_offsets = time.monotonic(), offsets
            self._end_offsets = {
                partition: consumer.get_end_offset(partition) or 0 for partition in offsets
            }
        for partition, records in fetched.items():
            self._backlog.add_records(partition, records)
            self._stalled_partitions.discard(partition)
        self._last_poll_time = time.monotonic()

    def _get_lagging_partitions(self) -> set[Partition]:
        """Return the non-stalled partitions whose lag is unknown or over the threshold."""
        return {
            partition
            for partition, offset in self._backlog.offsets.items()
            if (end_offset := self.consumer.get_end_offset(partition)) is None
            or end_offset - offset > _LAG_THRESHOLD_RECORDS
        } - self._stalled_partitions


def _build_truncation_error(partition: Partition, lost_offsets: range) -> StreamdedupError:
    return StreamdedupError(
        f"{partition} was read up to offset {lost_offsets.stop}, but Kafka no longer has that log "
        f"from offset {lost_offsets.start} on: set the group's offset with "
        "kafka-consumer-groups.sh --reset-offsets"
    )
