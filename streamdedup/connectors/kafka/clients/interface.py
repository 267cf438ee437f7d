"""What the Kafka connector requires of a client library.

A method named `get_...` does no I/O. Any other method may block, and may raise an error of the
library, so call it inside `KafkaClient.translate_errors`. After such an error, only `close` may be
called on the object that raised it.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from streamdedup.connectors.kafka.clients.types import (
    GroupOffset,
    Message,
    Offsets,
    Partition,
    Record,
    TopicConfig,
)

REQUEST_TIMEOUT_MS = 5000

Membership = object  # a library's group metadata, which is equal within one generation


class Admin(Protocol):
    def list_topics(self) -> set[str]: ...

    def create_topic(
        self,
        topic: str,
        max_replica_count: int,
        min_retention_ms: int | None = None,
        max_message_bytes: int | None = None,
    ) -> None:
        """Create `topic` unless it exists, with one replica per broker up to `max_replica_count`.

        None selects the broker's default. A `min_retention_ms` of -1 is unlimited.
        """

    def fetch_topic_configs(self, topics: Sequence[str]) -> dict[str, TopicConfig]:
        """Wait for newly created `topics`. Raises `UnavailableError` if one was deleted."""

    def fetch_topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        """Return the id of each existing topic by name, or "" if the broker has no topic ids."""

    def find_open_transactions(self, topics: Sequence[str], producer_id: int) -> Offsets | None:
        """Return the first offsets of open transactions, or None without Read permission."""

    def close(self) -> None: ...


class Consumer(Protocol):
    """A `read_committed` consumer that never commits by itself."""

    def list_topics(self) -> set[str]: ...

    def list_partitions(self, topic: str) -> list[Partition]: ...

    def assign_partitions(self, partitions: Collection[Partition]) -> None:
        """Read `partitions` without joining the group."""

    def subscribe_topics(self, topics: Sequence[str]) -> None:
        """Join the group, during later polls."""

    def get_assignment(self) -> set[Partition]: ...

    def get_membership(self) -> Membership | None:
        """Return the metadata that fences this member's commits, or None if it is not stable."""

    def request_rejoin(self) -> None:
        """Ensure that a consumer without a membership joins during the next poll."""

    def seek_partition(self, partition: Partition, offset: int | None) -> None:
        """Set the position of `partition` to `offset`, or to its earliest if None."""

    def set_active_partitions(self, partitions: Collection[Partition]) -> None:
        """Resume `partitions`, and pause the rest of the assignment."""

    def poll_records(self, timeout_ms: int) -> dict[Partition, list[Record]]:
        """Raises `OffsetOutOfRangeError` or `LogTruncationError` for an invalid position."""

    def get_position(self, partition: Partition) -> int | None:
        """Return the next offset to poll, or None if it is unknown or `partition` was revoked."""

    def get_end_offset(self, partition: Partition) -> int | None:
        """Return the high watermark as of the last fetch, or None if it is unknown."""

    def fetch_position(self, partition: Partition) -> int | None:
        """Return the next offset to poll, after resolving an earliest or latest position."""

    def fetch_earliest_offsets(self, partitions: Collection[Partition]) -> Offsets: ...

    def fetch_end_offsets(self, partitions: Collection[Partition]) -> Offsets: ...

    def fetch_group_offsets(
        self, partitions: Collection[Partition], skip_pending: bool = False
    ) -> dict[Partition, GroupOffset | None]:
        """With `skip_pending`, omit a partition whose offset is in an open transaction."""

    def clear_offset_cache(self) -> None:
        """Ensure that `fetch_group_offsets` uses no response to an earlier request."""

    def commit_offsets(self, offsets: Mapping[Partition, GroupOffset]) -> bool:
        """Return False if the group refuses, because this is not one of its current members."""

    def close(self) -> None: ...


class Producer(Protocol):
    @property
    def producer_id(self) -> int: ...

    def send_messages(self, messages: list[Message]) -> None:
        """Send `messages`, partitioned by murmur2 of the key, and wait for all acknowledgements."""

    def commit_batch(
        self,
        messages: list[Message],
        offsets: Mapping[Partition, GroupOffset],
        membership: Membership,
    ) -> None:
        """Send `messages` and commit `offsets` in one transaction, fenced by `membership`.

        It fails after `session_timeout`. After any failure, the outcome is unknown.
        """

    def close(self) -> None:
        """Discard unsent messages, and leave any transaction open."""


class KafkaClient(Protocol):
    """Opens connections to the cluster that the settings name."""

    def translate_errors(self) -> AbstractContextManager[None]:
        """Convert the library's errors: a transient one becomes `UnavailableError`."""

    def probe_brokers(self) -> None:
        """Raise an error that names the cause, unless a broker accepts a connection."""

    def open_admin(self, timeout_ms: int | None = None) -> Admin: ...

    def open_group_consumer(self, max_record_bytes: int) -> Consumer:
        """Open a consumer of `group` whose positions only `seek_partition` sets.

        A poll decodes a bounded number of bytes, and may pause a partition to do so. A record over
        `max_record_bytes` gets a `TruncatedValue`.
        """

    def open_standalone_consumer(self, from_start: bool) -> Consumer:
        """Open a consumer without a group, which starts at the earliest or the latest offsets."""

    def open_producer(
        self, max_bytes_by_topic: dict[str, int], transactional_id: str | None = None
    ) -> Producer:
        """With a `transactional_id`, end any transaction that was left open under that id."""
