"""The `Admin` for kafka-python."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from streamdedup.connectors.kafka.clients.kafka_python.config import build_client_options
from streamdedup.connectors.kafka.clients.types import Offsets, Partition, TopicConfig
from streamdedup.core.errors import StreamdedupError, UnavailableError
from streamdedup.settings import Settings


class KafkaPythonAdmin:
    def __init__(self, settings: Settings, timeout_ms: int | None) -> None:
        options = {} if timeout_ms is None else {"request_timeout_ms": timeout_ms}
        self._admin = KafkaAdminClient(
            **build_client_options(KafkaAdminClient, settings, **options)
        )

    def list_topics(self) -> set[str]:
        return set(self._admin.list_topics())

    def create_topic(
        self,
        topic: str,
        max_replica_count: int,
        min_retention_ms: int | None = None,
        max_message_bytes: int | None = None,
    ) -> None:
        admin, configs = self._admin, {}
        try:
            replica_count = min(len(admin.describe_cluster()["brokers"]), max_replica_count)
            if min_retention_ms is not None:
                retention_ms = self._choose_retention_ms(topic, replica_count, min_retention_ms)
                configs["retention.ms"] = str(retention_ms)
            if max_message_bytes is not None:
                configs["max.message.bytes"] = str(max_message_bytes)
            admin.create_topics({topic: {"replication_factor": replica_count, "configs": configs}})
        except errors.TopicAlreadyExistsError:
            pass  # another worker created it first
        except errors.AuthorizationError:
            raise StreamdedupError(
                f"this client may neither see nor create topic {topic}: create it, and grant access"
            ) from None
        except errors.BrokerResponseError as error:
            raise StreamdedupError(
                f"Kafka refused to create topic {topic} ({type(error).__name__}): "
                "create it yourself"
            ) from None

    def fetch_topic_configs(self, topics: Sequence[str]) -> dict[str, TopicConfig]:
        self._admin.wait_for_topics(list(topics))
        topic_ids = self.fetch_topic_ids(topics)
        if missing_topics := set(topics) - topic_ids.keys():
            raise UnavailableError(f"topic {min(missing_topics)} was deleted")
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics]
        configs = self._admin.describe_configs(resources, config_filter="all").get("topic", {})
        return {topic: _parse_topic(topic_ids[topic], configs.get(topic, {})) for topic in topics}

    def fetch_topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        topic_ids = {}
        for topic in self._admin.describe_topics(list(topics)):
            if topic["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                continue
            if topic["error_code"]:
                raise errors.for_code(topic["error_code"])(topic["name"])
            topic_ids[topic["name"]] = str(topic.get("topic_id") or "")
        return topic_ids

    def find_open_transactions(self, topics: Sequence[str], producer_id: int) -> Offsets | None:
        partitions = [
            TopicPartition(topic["name"], partition["partition_index"])
            for topic in self._admin.describe_topics(list(topics))
            for partition in topic["partitions"]
        ]
        try:
            states = self._admin.describe_producers(partitions)
        except errors.TopicAuthorizationFailedError:
            return None
        return {
            Partition(*partition): start_offset
            for partition, state in states.items()
            for producer in state.active_producers
            if producer.producer_id == producer_id
            and (start_offset := producer.current_transaction_start_offset) >= 0
        }

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._admin.close()

    def _choose_retention_ms(self, topic: str, replica_count: int, min_retention_ms: int) -> int:
        """Return the longer of the broker's default and `min_retention_ms`. -1 is unlimited."""
        if min_retention_ms < 0:
            return -1
        request = {topic: {"replication_factor": replica_count}}
        [validated] = self._admin.create_topics(request, validate_only=True)["topics"]
        default = validated.get("configs", {}).get("retention.ms")  # absent without DescribeConfigs
        default_ms = int(default["value"]) if default else 7 * 86_400_000
        return -1 if default_ms < 0 else max(default_ms, min_retention_ms)


def _parse_topic(topic_id: str, configs: dict[str, Any]) -> TopicConfig:
    values, default = {name: config["value"] for name, config in configs.items()}, TopicConfig()
    return TopicConfig(
        topic_id,
        int(values.get("max.message.bytes", default.max_message_bytes)),
        "compact" in values.get("cleanup.policy", ""),
        int(values.get("message.timestamp.before.max.ms", default.timestamp_before_max_ms)),
        int(values.get("message.timestamp.after.max.ms", default.timestamp_after_max_ms)),
    )
