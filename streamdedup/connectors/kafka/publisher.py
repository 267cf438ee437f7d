"""Produces records to the input topic: JSON Lines unchanged, and other formats as JSON."""

import logging
from collections.abc import Iterable
from contextlib import closing

from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.connectors.kafka.clients.types import MESSAGE_OVERHEAD_BYTES, Message
from streamdedup.connectors.kafka.topics import prepare_topics
from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats import RawBatch
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import Settings

_log = logging.getLogger(__name__)


def send_batches(batches: Iterable[RawBatch], settings: Settings) -> tuple[int, int]:
    """Return the counts of records sent and skipped (too large or not convertible).

    Each message is keyed by its id, so that revisions stay in order. A message without a valid
    document is sent too: the worker writes it to the rejected topic.
    """
    topic, parser = settings.single_input_topic, DocumentParser(settings)
    max_bytes_by_topic = {topic: prepare_topics(settings, [topic])[topic].max_message_bytes}

    def build_message(value: bytes) -> Message:
        if len(value) > settings.max_document_bytes:
            raise InvalidRecordError("raise max-document-bytes to send it")
        key = parser.extract_key(value)
        if len(value) + len(key or b"") + MESSAGE_OVERHEAD_BYTES > max_bytes_by_topic[topic]:
            raise InvalidRecordError("raise the topic's max.message.bytes")
        return Message(topic, key, value)

    sent_count = skipped_count = 0
    client = create_client(settings)
    with client.translate_errors(), closing(client.open_producer(max_bytes_by_topic)) as producer:
        for file_format, record_numbers, records, _ in batches:
            messages = []
            for record_number, record in zip(record_numbers, records, strict=True):
                try:
                    messages.append(build_message(file_format.encode_message(record)))
                except InvalidRecordError as error:
                    location = file_format.format_location(record_number, record)
                    _log.warning("Left out %s: %s.", location, error)
            producer.send_messages(messages)
            sent_count += len(messages)
            skipped_count += len(records) - len(messages)
    return sent_count, skipped_count
