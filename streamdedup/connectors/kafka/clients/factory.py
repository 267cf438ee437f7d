"""Selects the `KafkaClient` implementation."""

from streamdedup.connectors.kafka.clients.interface import KafkaClient
from streamdedup.connectors.kafka.clients.kafka_python.client import KafkaPythonClient
from streamdedup.settings import Settings


def create_client(settings: Settings) -> KafkaClient:
    """Return a client for `settings.brokers`. This opens no connection."""
    return KafkaPythonClient(settings)
