"""Follows an output topic without joining a consumer group."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from operator import attrgetter

from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.connectors.kafka.clients.types import Record
from streamdedup.core.errors import InputError
from streamdedup.settings import Settings

_POLL_TIMEOUT_MS = 500
_PROBE_INTERVAL_SECONDS = 15

_log = logging.getLogger(__name__)


def follow_topic(settings: Settings, topic: str, from_start: bool) -> Iterator[list[Record]]:
    """Yield batches of committed records indefinitely. Raise `UnavailableError` in an outage."""
    client = create_client(settings)
    with client.translate_errors():
        client.probe_brokers()
        with closing(client.open_standalone_consumer(from_start)) as consumer:
            if topic not in consumer.list_topics():
                raise InputError(
                    f"Kafka has no topic {topic} that this client may see: start a worker, "
                    "or check duplicates-topic"
                )
            partitions = consumer.list_partitions(topic)
            consumer.assign_partitions(partitions)
            for partition in partitions:
                consumer.fetch_position(partition)  # fixes the start offset now
            _log.info("Watching %s. Ctrl-C stops.", topic)
            last_probe_time = time.monotonic()
            while True:
                if fetched := consumer.poll_records(_POLL_TIMEOUT_MS):
                    records = (record for records in fetched.values() for record in records)
                    yield sorted(records, key=attrgetter("timestamp"))
                elif time.monotonic() - last_probe_time > _PROBE_INTERVAL_SECONDS:
                    client.probe_brokers()  # a poll cannot tell an outage from an idle topic
                    last_probe_time = time.monotonic()
