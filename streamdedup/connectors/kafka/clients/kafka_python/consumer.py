"""The `Consumer` for kafka-python."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import MemberState

from streamdedup.connectors.kafka.clients.interface import REQUEST_TIMEOUT_MS, Membership
from streamdedup.connectors.kafka.clients.kafka_python.config import build_client_options
from streamdedup.connectors.kafka.clients.kafka_python.decoding import install_decoder
from streamdedup.connectors.kafka.clients.kafka_python.errors import format_transient_error
from streamdedup.connectors.kafka.clients.types import (
    GroupOffset,
    LogTruncationError,
    OffsetOutOfRangeError,
    Offsets,
    Partition,
    Record,
)
from streamdedup.settings import Settings

_MAX_POLL_RECORDS = 1 << 30  # effectively unlimited: the fetch sizes are the limit
_PENDING_OFFSET_TIMEOUT_MS = 50


class KafkaPythonConsumer:
    """A `Partition` equals its `TopicPartition`, but the library's public methods check types."""

    def __init__(self, consumer: Any, settings: Settings, max_poll_records: int | None) -> None:
        self._consumer, self._settings = consumer, settings
        self._max_poll_records = max_poll_records

    def list_topics(self) -> set[str]:
        return set(self._consumer.topics())

    def list_partitions(self, topic: str) -> list[Partition]:
        return [Partition(topic, number) for number in self._consumer.partitions_for_topic(topic)]

    def assign_partitions(self, partitions: Collection[Partition]) -> None:
        self._consumer.assign(_convert_partitions(partitions))

    def subscribe_topics(self, topics: Sequence[str]) -> None:
        self._consumer.subscribe(list(topics))

    def get_assignment(self) -> set[Partition]:
        return set(map(Partition._make, self._consumer.assignment()))

    def get_membership(self) -> Membership | None:
        metadata = self._consumer.group_metadata()
        # An evicted member's metadata has no generation, and the broker would accept its commits.
        is_stable = metadata.state == MemberState.STABLE and metadata.generation_id > 0
        return metadata if is_stable else None

    def request_rejoin(self) -> None:
        # If a join triggered by new metadata outlasts a poll, the library abandons it, and is then
        # neither a member nor joining.
        self._consumer._coordinator.request_rejoin()

    def seek_partition(self, partition: Partition, offset: int | None) -> None:
        if offset is None:
            self._consumer.seek_to_beginning(TopicPartition(*partition))
        else:
            self._consumer.seek(TopicPartition(*partition), offset)

    def set_active_partitions(self, partitions: Collection[Partition]) -> None:
        consumer = self._consumer
        for partition in consumer.assignment():
            (consumer.resume if partition in partitions else consumer.pause)(partition)

    def poll_records(self, timeout_ms: int) -> dict[Partition, list[Record]]:
        try:
            return _convert_keys(self._consumer.poll(timeout_ms, self._max_poll_records))
        except errors.OffsetOutOfRangeError as error:
            [(partition, offset)] = _convert_keys(error.args[0]).items()
            message = format_transient_error(error, self._settings)
            raise OffsetOutOfRangeError(message, partition, offset) from None
        except errors.LogTruncationError as error:
            lost_offsets = {
                partition: range(divergent.offset, position)
                for partition, divergent in _convert_keys(error.divergent_offsets).items()
                if divergent is not None and (position := self.get_position(partition)) is not None
            }
            message = format_transient_error(error, self._settings)
            raise LogTruncationError(message, lost_offsets) from None

    def get_position(self, partition: Partition) -> int | None:
        # The library's `position` method may block, and raises once the partition is revoked.
        state = self._consumer._subscription.assignment.get(partition)
        return state.position.offset if state and state.position else None

    def get_end_offset(self, partition: Partition) -> int | None:
        state = self._consumer._subscription.assignment.get(partition)
        return state.highwater if state else None

    def fetch_position(self, partition: Partition) -> int | None:
        offset: int | None = self._consumer.position(TopicPartition(*partition), REQUEST_TIMEOUT_MS)
        return offset

    def fetch_earliest_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return _fetch_offsets(self._consumer.beginning_offsets, partitions)

    def fetch_end_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return _fetch_offsets(self._consumer.end_offsets, partitions)

    def fetch_group_offsets(
        self, partitions: Collection[Partition], skip_pending: bool = False
    ) -> dict[Partition, GroupOffset | None]:
        timeout_ms = _PENDING_OFFSET_TIMEOUT_MS if skip_pending else REQUEST_TIMEOUT_MS
        offsets = {}
        for partition in partitions:
            try:
                found = self._consumer.committed(TopicPartition(*partition), True, timeout_ms)
                offsets[partition] = GroupOffset(found.offset, found.metadata) if found else None
            except errors.KafkaTimeoutError:
                if not skip_pending:
                    raise
        return offsets

    def clear_offset_cache(self) -> None:
        # The library caches the response to a request that outlasted a poll, even once it is stale.
        self._consumer._coordinator._offset_fetch_futures.clear()

    def commit_offsets(self, offsets: Mapping[Partition, GroupOffset]) -> bool:
        try:
            self._consumer.commit(convert_offsets(offsets), REQUEST_TIMEOUT_MS)
        except (errors.CommitFailedError, errors.RebalanceInProgressError):
            return False
        return True

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)


def open_group_consumer(settings: Settings, max_record_bytes: int) -> KafkaPythonConsumer:
    options = build_client_options(
        KafkaConsumer,
        settings,
        group_id=settings.group,
        partition_assignment_strategy=[CooperativeStickyAssignor],
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        metadata_max_age_ms=30_000,  # how soon added partitions are noticed
        session_timeout_ms=int(settings.session_timeout * 1000),
        heartbeat_interval_ms=min(int(settings.session_timeout * 250), 1000),
        max_partition_fetch_bytes=2 << 20,
        fetch_max_bytes=16 << 20,
        receive_message_max_bytes=1 << 30,
        fetch_max_wait_ms=100,
        retry_backoff_ms=20,
        metrics_enabled=False,
    )
    consumer = KafkaConsumer(**options)
    install_decoder(consumer, max_record_bytes)
    # Only `seek_partition` sets positions. The library would raise for a partition without one.
    consumer._refresh_committed_offsets = lambda **_: True
    # The library does not propagate this option, so a join would wait 100 ms for metadata.
    consumer._cluster.config["retry_backoff_ms"] = options["retry_backoff_ms"]
    return KafkaPythonConsumer(consumer, settings, _MAX_POLL_RECORDS)


def open_standalone_consumer(settings: Settings, from_start: bool) -> KafkaPythonConsumer:
    options = build_client_options(
        KafkaConsumer,
        settings,
        isolation_level="read_committed",
        auto_offset_reset="earliest" if from_start else "latest",
        allow_auto_create_topics=False,
    )
    return KafkaPythonConsumer(KafkaConsumer(**options), settings, max_poll_records=None)


def convert_offsets(offsets: Mapping[Partition, GroupOffset]) -> dict[Any, Any]:
    """Return `offsets` in the library's types."""
    return {TopicPartition(*key): OffsetAndMetadata(*offset) for key, offset in offsets.items()}


def _convert_partitions(partitions: Collection[Partition]) -> list[Any]:
    return [TopicPartition(*partition) for partition in partitions]


def _convert_keys(values_by_partition: Mapping[Any, Any]) -> dict[Partition, Any]:
    return {Partition(*partition): value for partition, value in values_by_partition.items()}


def _fetch_offsets(list_offsets: Any, partitions: Collection[Partition]) -> Offsets:
    if not partitions:
        return {}
    return _convert_keys(list_offsets(_convert_partitions(partitions), REQUEST_TIMEOUT_MS))
