"""Creates missing topics, and reads their configuration."""

import math
from contextlib import closing

from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.connectors.kafka.clients.types import DEFAULT_MAX_MESSAGE_BYTES, TopicConfig
from streamdedup.settings import Settings
from streamdedup.settings.window import Window

_MAX_REPLICA_COUNT = 3


def get_max_record_bytes(settings: Settings) -> int:
    """Return `max_document_bytes` plus an allowance for a record's key and headers."""
    return settings.max_document_bytes + DEFAULT_MAX_MESSAGE_BYTES


def prepare_topics(settings: Settings, topics: list[str]) -> dict[str, TopicConfig]:
    """Create the missing `topics`, and return the configuration of each by name.

    Input topics and `unique_topic` are created to retain their records for at least the window.
    """
    client, window = create_client(settings), Window.from_setting(settings.window)
    retention_ms = math.ceil(window.seconds * 1000) if window.seconds else -1
    with client.translate_errors():
        client.probe_brokers()
        with closing(client.open_admin()) as admin:
            for topic in sorted(set(topics) - admin.list_topics()):
                # Forwarded records keep their timestamps, so they expire on the input's schedule.
                if topic in (*settings.input_topics, settings.unique_topic):
                    max_bytes = get_max_record_bytes(settings)
                    admin.create_topic(topic, _MAX_REPLICA_COUNT, retention_ms, max_bytes)
                else:
                    admin.create_topic(topic, _MAX_REPLICA_COUNT)
            return admin.fetch_topic_configs(topics)
