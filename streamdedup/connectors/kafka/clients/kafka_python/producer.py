"""The `Producer` for kafka-python."""

import contextlib
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.partitioner import murmur2

from streamdedup.connectors.kafka.clients.interface import Membership
from streamdedup.connectors.kafka.clients.kafka_python.config import build_client_options
from streamdedup.connectors.kafka.clients.kafka_python.consumer import convert_offsets
from streamdedup.connectors.kafka.clients.kafka_python.errors import PERMANENT_ERRORS
from streamdedup.connectors.kafka.clients.types import GroupOffset, Message, Partition
from streamdedup.settings import Settings


class KafkaPythonProducer:
    """Discard it after an error: it would commit an aborted transaction's offsets later."""

    def __init__(
        self,
        settings: Settings,
        max_bytes_by_topic: dict[str, int],
        transactional_id: str | None = None,
    ) -> None:
        self._timeout_seconds = settings.session_timeout
        options = build_client_options(
            KafkaProducer,
            settings,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(self._timeout_seconds * 1000),
            max_block_ms=int(self._timeout_seconds * 1000),
            allow_auto_create_topics=False,
            batch_size=min(512 << 10, *max_bytes_by_topic.values()),
            max_request_size=max(max_bytes_by_topic.values()),
            linger_ms=1000,  # every batch ends in a flush
            retry_backoff_ms=3,  # slept in full whenever a transaction closely follows another
            metrics_enabled=False,
        )
        self._producer = KafkaProducer(**options)
        for topic in max_bytes_by_topic:  # requested separately, each would wait 100 ms
            self._producer._sender.add_topic(topic)
        if transactional_id is not None:
            try:
                self._producer.init_transactions()
            except BaseException:
                self.close()
                raise

    @property
    def producer_id(self) -> int:
        return int(self._producer._transaction_manager.producer_id_and_epoch.producer_id)

    def send_messages(self, messages: list[Message]) -> None:
        futures: list[Any] = []
        try:
            self._produce_messages(messages, futures)
        except KafkaError:
            # After one batch fails, the others fail with errors that do not name the cause.
            for message, future in zip(messages, futures, strict=False):
                if isinstance(cause := future.exception, PERMANENT_ERRORS):
                    detail = " ".join(str(argument) for argument in cause.args if argument)
                    raise type(cause)(f"topic {message.topic}: {detail}") from None
            raise

    def _produce_messages(self, messages: list[Message], futures: list[Any]) -> None:
        """Append each message's future to `futures`, and wait for all of them."""
        producer, topics = self._producer, {message.topic for message in messages}
        partition_counts = {topic: len(producer.partitions_for(topic)) for topic in topics}
        append, now = producer._accumulator.append, time.monotonic()
        now_ms = int(time.time() * 1000)
        active_partitions = dict[tuple[str, int | None], TopicPartition]()
        for topic, key, value, headers, timestamp_ms in messages:
            timestamp = now_ms if timestamp_ms is None else timestamp_ms
            partition = _compute_partition(key, partition_counts[topic])
            # Most of what `send` does, such as adding to the transaction, is needed only once.
            if target := active_partitions.get((topic, partition)):
                futures.append(append(target, timestamp, key, value, headers, now)[0])
            else:
                futures.append(producer.send(topic, value, key, headers, partition, timestamp))
                if partition is not None:
                    active_partitions[topic, partition] = TopicPartition(topic, partition)
        producer.flush(self._timeout_seconds)
        # Neither a flush nor a commit reports a message that failed.
        for future in futures:
            if not future.succeeded():
                future.get(self._timeout_seconds)

    def commit_batch(
        self,
        messages: list[Message],
        offsets: Mapping[Partition, GroupOffset],
        membership: Membership,
    ) -> None:
        completion: Future[None] = Future()

        def run_transaction() -> None:
            try:
                self._producer.begin_transaction()
                self.send_messages(messages)
                self._producer.send_offsets_to_transaction(convert_offsets(offsets), membership)
                self._producer.commit_transaction()
                completion.set_result(None)
            except BaseException as error:
                completion.set_exception(error)

        # These client calls have no timeout, so they run on a thread that can be abandoned.
        threading.Thread(target=run_transaction, name="streamdedup-commit", daemon=True).start()
        try:
            completion.result(self._timeout_seconds)
        except TimeoutError:
            raise KafkaTimeoutError(
                f"the transaction timed out after {self._timeout_seconds:g} s"
            ) from None

    def close(self) -> None:
        # The public `close` flushes first, and leaves its thread running if that fails.
        self._producer._sender.force_close()
        with contextlib.suppress(KafkaError):
            self._producer.close(timeout=1)


def _compute_partition(key: bytes | None, partition_count: int) -> int | None:
    """Return the default partitioner's choice for `key`, faster than the client computes it."""
    if partition_count == 1:
        return 0
    return None if key is None else int((murmur2(key) & 0x7FFFFFFF) % partition_count)
