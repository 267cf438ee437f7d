"""Converts Kafka records to documents, and results to Kafka messages. It does no I/O."""

import time
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import cast

import msgspec
from xxhash import xxh3_64_intdigest as hash64

from streamdedup.connectors.kafka.clients.types import (
    MESSAGE_OVERHEAD_BYTES,
    InvalidHeaderKey,
    Message,
    Record,
    TopicConfig,
    TruncatedValue,
)
from streamdedup.connectors.kafka.output_lines import Header, KafkaRejection, encode_bytes
from streamdedup.core.documents import DocumentBatch
from streamdedup.core.results import AlertLine, KeywordsLine
from streamdedup.engine.results import ResultBatch
from streamdedup.parser.decoders.schema_registry import read_json, read_text
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.parser.parsed_batch import ParsedBatch, build_parsed_batch
from streamdedup.parser.record_errors import RecordErrors
from streamdedup.settings import Settings
from streamdedup.settings.fields import KAFKA_KEY

ParsedRecords = ParsedBatch[Record, Message]

_FIELD_BYTES = 400  # upper bound on a rejection's origin and field names
_TIMESTAMP_MARGIN_MS = 60_000  # for clock skew, and the time until the broker has a message

_encode_json = msgspec.json.Encoder().encode


class Codec:
    def __init__(self, settings: Settings, topics: dict[str, TopicConfig]) -> None:
        self._settings, self._parser = settings, DocumentParser(settings)
        self._max_payload_bytes = {
            name: topic.max_message_bytes - MESSAGE_OVERHEAD_BYTES for name, topic in topics.items()
        }
        self._unique_topic = topics.get(settings.unique_topic, TopicConfig())
        self._parse_values = read_json if settings.input_format == "json" else read_text

    def is_tombstone(self, record: Record) -> bool:
        """Return whether `record` is a valid request to erase the document with its key."""
        return record.value is None and self._get_tombstone_error(record) is None

    def parse_documents(self, records: list[Record]) -> ParsedRecords:
        values = [record.value or b"" for record in records]
        parsed = self._parse_values(self._parser, values, [record.key for record in records])
        for index, record in enumerate(records):
            if record.value is None:
                parsed.errors[index] = self._get_tombstone_error(record) or ""
            elif type(record.value) is TruncatedValue:
                parsed.errors[index] = (
                    f"the message is over {self._settings.max_document_bytes:,} bytes: "
                    "raise max-document-bytes"
                )
            elif self._settings.unique_topic and (error := self._get_forwarding_error(record)):
                parsed.errors[index] = error
        return build_parsed_batch(
            parsed,
            records,
            lambda index, reason: self._build_rejection(records[index], reason),
            locations=map(_format_location, records),
            hash_origin=_hash_origin,
        )

    def parse_tombstones(self, records: list[Record]) -> tuple[ParsedRecords, dict[int, int]]:
        """Return a batch without documents, and the hash of each id to erase by origin."""
        errors, keys = RecordErrors(), [record.key for record in records]
        hashes = errors.map_records(self._parser.hash_key, keys, default=0)
        accepted = list(compress(records, hashes))
        rejections = [
            self._build_rejection(records[index], reason)
            for index, reason in sorted(errors.items())
        ]
        id_hashes = dict(zip(map(get_origin, accepted), filter(None, hashes), strict=True))
        return ParsedBatch(DocumentBatch([]), accepted, rejections), id_hashes

    def encode_results(self, records: Sequence[Record], results: ResultBatch) -> list[Message]:
        settings = self._settings
        messages = self._encode_lines(settings.keywords_topic, results.build_keywords_lines())
        messages += self._encode_lines(settings.duplicates_topic, results.build_alert_lines())
        return messages + self.build_forwarded_messages(compress(records, results.get_kept_mask()))

    def build_forwarded_messages(self, records: Iterable[Record]) -> list[Message]:
        """Return `records` as messages for `unique_topic`, with their timestamps if it allows."""
        if not (topic := self._settings.unique_topic):
            return []
        now_ms = int(time.time() * 1000)
        before_ms = self._unique_topic.timestamp_before_max_ms
        after_ms = self._unique_topic.timestamp_after_max_ms
        min_ms = max(now_ms - before_ms + min(before_ms // 2, _TIMESTAMP_MARGIN_MS), 0)
        max_ms = now_ms + after_ms - min(after_ms // 2, _TIMESTAMP_MARGIN_MS)
        messages = []
        for record in records:
            # The client cannot send a header whose value is null.
            headers = [(name, value or b"") for name, value in record.headers]
            timestamp_ms = record.timestamp if min_ms <= record.timestamp <= max_ms else None
            messages.append(Message(topic, record.key, record.value, headers, timestamp_ms))
        return messages

    def _encode_lines(
        self, topic: str, lines: list[AlertLine] | list[KeywordsLine]
    ) -> list[Message]:
        return [self._encode_line(topic, line) for line in lines]

    def _encode_line(self, topic: str, line: AlertLine | KeywordsLine) -> Message:
        """Encode `line`, dropping its weakest matches or tags until it fits the topic's limit."""
        key, value = str(line.id).encode(), _encode_json(line)
        while len(key) + len(value) > self._max_payload_bytes[topic]:
            ranked_items = line.matches if isinstance(line, AlertLine) else line.keywords
            if not ranked_items:
                break
            del ranked_items[len(ranked_items) // 2 :]
            value = _encode_json(msgspec.structs.asdict(line) | {"truncated": True})
        return Message(topic, key, value)

    def _build_rejection(self, record: Record, reason: str) -> Message:
        location, raw_value = _format_location(record), record.value or b""
        topic, key, quoted_bytes = self._settings.rejected_topic, location.encode(), len(raw_value)
        max_bytes = self._max_payload_bytes[topic] - len(key)
        record_key, key_base64 = encode_bytes(record.key)
        headers = [Header(*encode_bytes(k.encode()), *encode_bytes(v)) for k, v in record.headers]
        is_truncated = type(raw_value) is TruncatedValue
        # The value is shortened first, unless the headers or the key alone are too large.
        if len(_encode_json([reason, record_key, key_base64, headers])) > max_bytes - _FIELD_BYTES:
            headers, is_truncated = [], True
        if len(_encode_json([reason, record_key, key_base64])) > max_bytes - _FIELD_BYTES:
            record_key = key_base64 = None
        while True:
            line = cast(
                KafkaRejection,
                KafkaRejection.from_record(location, reason, raw_value, quoted_bytes),
            )
            line.key, line.key_base64, line.headers = record_key, key_base64, headers
            line.tombstone = record.value is None
            line.truncated = is_truncated or quoted_bytes < len(raw_value)
            value = _encode_json(line)
            if len(value) <= max_bytes or not quoted_bytes:
                return Message(topic, key, value)
            quoted_bytes = min(quoted_bytes // 2, self._max_payload_bytes[topic])

    def _get_tombstone_error(self, record: Record) -> str | None:
        if self._settings.id_field != KAFKA_KEY or not record.key:
            return f"the message has no value: a tombstone needs a key, and id-field {KAFKA_KEY}"
        if self._settings.scope_field:
            return "a tombstone has no scope: use streamdedup forget --scope"
        return self._get_forwarding_error(record) if self._settings.unique_topic else None

    def _get_forwarding_error(self, record: Record) -> str | None:
        topic = self._settings.unique_topic
        if record.key is None and self._unique_topic.is_compacted:
            return f"the message has no key, which the compacted topic {topic} requires: set one"
        size_bytes = len(record.value or b"") + len(record.key or b"")
        for name, value in record.headers:
            if type(name) is InvalidHeaderKey:  # it would block consumers of that topic
                return f"a header key is not UTF-8, so it cannot be forwarded to {topic}: rename it"
            size_bytes += len(name.encode()) + len(value or b"") + 10
        if size_bytes > self._max_payload_bytes[topic]:
            return f"the message is too large for {topic}: raise max.message.bytes"
        return None


def _format_location(record: Record) -> str:
    return f"{record.topic}:{record.partition}:{record.offset}"


def get_origin(record: Record) -> int:
    """Return the hash by which the state recognizes a redelivered record."""
    return _hash_origin(record, _format_location(record))


def _hash_origin(record: Record, location: str) -> int:
    """Hash timestamp and content too, because a re-created topic reuses the same offsets."""
    return hash64(record.value or record.key or b"", hash64(location.encode(), record.timestamp))
