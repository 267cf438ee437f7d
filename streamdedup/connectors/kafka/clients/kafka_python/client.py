"""Opens kafka-python's admin client, consumers and producer."""

from contextlib import AbstractContextManager

from streamdedup.connectors.kafka.clients.interface import Admin, Consumer, Producer
from streamdedup.connectors.kafka.clients.kafka_python import consumer
from streamdedup.connectors.kafka.clients.kafka_python.admin import KafkaPythonAdmin
from streamdedup.connectors.kafka.clients.kafka_python.connection_probe import probe_brokers
from streamdedup.connectors.kafka.clients.kafka_python.errors import translate_errors
from streamdedup.connectors.kafka.clients.kafka_python.producer import KafkaPythonProducer
from streamdedup.settings import Settings


class KafkaPythonClient:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def translate_errors(self) -> AbstractContextManager[None]:
        return translate_errors(self._settings)

    def probe_brokers(self) -> None:
        probe_brokers(self._settings)

    def open_admin(self, timeout_ms: int | None = None) -> Admin:
        return KafkaPythonAdmin(self._settings, timeout_ms)

    def open_group_consumer(self, max_record_bytes: int) -> Consumer:
        return consumer.open_group_consumer(self._settings, max_record_bytes)

    def open_standalone_consumer(self, from_start: bool) -> Consumer:
        return consumer.open_standalone_consumer(self._settings, from_start)

    def open_producer(
        self, max_bytes_by_topic: dict[str, int], transactional_id: str | None = None
    ) -> Producer:
        return KafkaPythonProducer(self._settings, max_bytes_by_topic, transactional_id)
