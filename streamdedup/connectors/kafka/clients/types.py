"""The values and errors that cross the `KafkaClient` interface."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from streamdedup.core.errors import StreamdedupError, UnavailableError

DEFAULT_MAX_MESSAGE_BYTES = 1 << 20
MESSAGE_OVERHEAD_BYTES = 200  # bytes that Kafka adds to one message, at most


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic} partition {self.number}"


Offsets = dict[Partition, int]


class GroupOffset(NamedTuple):
    """A consumer group's offset in one partition."""

    offset: int
    metadata: str = ""


class Record(Protocol):
    """A consumed record. It is a protocol, so that a client need not copy its library's records."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # Unix time, in milliseconds
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class TruncatedValue(bytes):
    """The prefix of the value of a record that was too large to decompress."""


class InvalidHeaderKey(str):
    """A header key that is not UTF-8. `encode` returns its original bytes."""

    def encode(self, encoding: str = "utf-8", errors: str = "surrogateescape") -> bytes:
        return super().encode(encoding, errors)


class Message(NamedTuple):
    """A record to produce."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None
    timestamp_ms: int | None = None  # None: the time of sending


class TopicConfig(NamedTuple):
    """A topic's id and configuration. Without DescribeConfigs permission, the defaults apply."""

    id: str = ""
    max_message_bytes: int = DEFAULT_MAX_MESSAGE_BYTES
    is_compacted: bool = False
    timestamp_before_max_ms: int = (1 << 63) - 1
    timestamp_after_max_ms: int = 3_600_000


class PermanentKafkaError(StreamdedupError):
    """An error that a retry repeats, unless a topic's configuration changed after it was read."""


class OffsetOutOfRangeError(UnavailableError):
    """The leader of `partition` does not have `offset`, the consumer's position."""

    def __init__(self, message: str, partition: Partition, offset: int) -> None:
        super().__init__(message)
        self.partition, self.offset = partition, offset


class LogTruncationError(UnavailableError):
    """A new leader's log diverges from the records that were fetched."""

    def __init__(self, message: str, lost_offsets: dict[Partition, range]) -> None:
        """`lost_offsets` has only the partitions whose first divergent offset is known."""
        super().__init__(message)
        self.lost_offsets = lost_offsets
