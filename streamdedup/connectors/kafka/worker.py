"""The worker, which consumes the input topics and writes the output topics exactly once."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.connectors.kafka.clients.interface import Producer
from streamdedup.connectors.kafka.clients.types import PermanentKafkaError, TopicConfig
from streamdedup.connectors.kafka.member import GroupMember
from streamdedup.connectors.kafka.messages import Codec
from streamdedup.connectors.kafka.positions import PositionTracker
from streamdedup.connectors.kafka.rebuild import rebuild_state
from streamdedup.connectors.kafka.retry_policy import RetryPolicy, StoppedError
from streamdedup.connectors.kafka.sink import KafkaSink
from streamdedup.connectors.kafka.source import FetchedBatch, KafkaSource, get_end_offsets
from streamdedup.connectors.kafka.topics import prepare_topics
from streamdedup.connectors.kafka.transactions import check_transactions_ended
from streamdedup.connectors.pipeline import Pipeline
from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import (
    LostWritesError,
    SettingError,
    StateError,
    SupersededError,
    UnavailableError,
)
from streamdedup.core.results import Summary
from streamdedup.engine.engine import Engine, LogEntryId
from streamdedup.engine.warmup import warm_up_kernels
from streamdedup.monitoring.events import build_event_fields
from streamdedup.monitoring.exporters import monitor_worker
from streamdedup.monitoring.worker_stats import StateSize, WorkerStats
from streamdedup.parser.field_usage import FieldUsage
from streamdedup.settings import Settings

T = TypeVar("T")

_JOIN_MARGIN_SECONDS = 20

_log = logging.getLogger(__name__)


def run_worker(
    settings: Settings, stop_event: threading.Event, rebuild_first: bool = False
) -> Summary:
    """Process records until `stop_event` is set, and return the totals.

    An outage raises `UnavailableError` at startup, and is retried indefinitely afterwards.
    """
    settings.validate_arrival_order("a worker")
    for topic in set(settings.input_topics) & set(_get_output_topics(settings)):
        raise SettingError(f"{topic} is both input and output: use different topics")
    with monitor_worker(settings) as stats, closing(_Worker(settings, stop_event, stats)) as worker:
        worker.prepare_state(rebuild_first)
        with suppress(StoppedError):
            worker.run_until_stopped()
        return stats.summary


def _get_output_topics(settings: Settings) -> list[str]:
    topics = [settings.keywords_topic, settings.duplicates_topic, settings.rejected_topic]
    return [*topics, settings.unique_topic] if settings.unique_topic else topics


def _prepare_worker_topics(settings: Settings) -> dict[str, TopicConfig]:
    return prepare_topics(settings, [*settings.input_topics, *_get_output_topics(settings)])


class _Worker:
    def __init__(self, settings: Settings, stop_event: threading.Event, stats: WorkerStats) -> None:
        self._engine, self._stop_event, self._stats = Engine(settings), stop_event, stats
        self._settings = self._engine.settings
        self._client = create_client(self._settings)
        self._field_usage = FieldUsage(self._settings)
        self._transactional_id: str | None = None
        self._kafka_retry = RetryPolicy("kafka", stop_event, stats)
        self._state_retry = RetryPolicy("state", stop_event, stats)
        # The log entry that the latest results depend on.
        self._required_entry = LogEntryId(self._engine.header.identity, -1, 0)
        self._has_just_reloaded = False

    def prepare_state(self, rebuild_first: bool) -> None:
        settings = self._settings
        if settings.input_format == "text" and settings.scope_field:
            raise SettingError("plain text has no fields: with scope-field, send JSON objects")
        topics = _prepare_worker_topics(settings)
        warm_up_kernels(settings)
        if rebuild_first:
            with self._client.translate_errors():
                rebuild_state(self._engine, topics, self._stats, self._stop_event)

    def run_until_stopped(self) -> None:
        settings, state_name = self._settings, self._engine.backend_name
        _log.info(
            "Reading %s as group %s, with the state in %s.",
            ", ".join(settings.input_topics), settings.group, state_name,
            extra=build_event_fields(
                "started", topics=settings.input_topics, group=settings.group, state=state_name,
            ),
        )  # fmt: skip
        while not self._stop_event.is_set():
            try:
                self._kafka_retry.retry_operation(self._run_session)
            except LostWritesError as lost_writes_error:
                self._reload_state(lost_writes_error)

    def close(self) -> None:
        self._engine.close()

    def _run_session(self) -> None:
        """Consume from the committed offsets with new clients, until a stop or a failure."""
        topics = _prepare_worker_topics(self._settings)  # a topic may have caused the failure
        try:
            with self._client.translate_errors():
                self._consume_topics(topics)
        except PermanentKafkaError as error:
            if _prepare_worker_topics(self._settings) == topics:
                raise
            raise UnavailableError("the configuration of a topic has changed") from error

    def _consume_topics(self, topics: dict[str, TopicConfig]) -> None:
        engine, settings, stats = self._engine, self._settings, self._stats
        codec, positions = Codec(settings, topics), PositionTracker(engine, topics, stats)
        resolve_start_offset = partial(self._call_state, positions.resolve_start_offset)
        handle_lost_input = partial(self._call_state, positions.handle_lost_input)
        with (
            closing(self._open_producer(topics)) as producer,
            closing(
                GroupMember(settings, resolve_start_offset, handle_lost_input, positions.topic_ids)
            ) as member,
        ):
            sink = KafkaSink(engine, positions, self._call_state, codec, producer, member, stats)
            batches = self._fetch_batches(member, sink)
            source = KafkaSource(batches, codec, positions, self._warn_of_missing_fields)
            pipeline = Pipeline(
                engine, source, sink, time_stage=stats.time_stage, retry_decision=self._call_state
            )
            try:
                pipeline.process_all()
            finally:
                self._required_entry = sink.required_entry or self._required_entry

    def _fetch_batches(self, member: GroupMember, sink: KafkaSink) -> Iterator[FetchedBatch]:
        """Yield batches until a stop, and run the maintenance between them and while idle.

        An empty batch commits past transaction markers, whose deletion would look like lost input.
        """
        stats, last_membership_time = self._stats, time.monotonic()
        while not self._stop_event.is_set():
            with stats.time_stage("fetch"):
                records = member.read_batch()
            stats.unstarted_partition_count = member.count_unstarted_partitions()
            if records or (member.get_generation() and member.get_uncommitted_offsets()):
                # Captured before the append: if it changes, the broker rejects the commit.
                if (membership := member.get_generation()) is None:
                    raise UnavailableError("this worker was evicted from its group")
                offsets = get_end_offsets(records) | member.get_uncommitted_offsets()
                yield FetchedBatch(records, offsets, membership)  # resumes once it is committed
                if records:
                    stats.record_commit(sink.summary)
                self._has_just_reloaded = False
            if is_member := bool(member.consumer.get_membership()):
                # A successful join is not a recovery: the failed batch may fail again.
                if records or ("kafka" in stats.unavailable_dependencies and member.is_caught_up()):
                    self._kafka_retry.record_recovery()
                with stats.time_stage("upkeep"):
                    self._state_retry.retry_operation(self._engine.run_maintenance)
                    self._sample_state()
            if is_member or records:  # the batch may have outlasted the membership
                last_membership_time = time.monotonic()
            self._check_join_timeout(last_membership_time)
            stats.record_heartbeat(is_member, member.get_lag())

    def _check_join_timeout(self, start_time: float) -> None:
        """The client would wait silently for the whole rebalance timeout, or join indefinitely."""
        # A crashed member delays a join by `session_timeout`.
        timeout_seconds = self._settings.session_timeout + _JOIN_MARGIN_SECONDS
        if time.monotonic() - start_time > timeout_seconds:
            raise UnavailableError(
                f"could not join group {self._settings.group} within {timeout_seconds:g} s: "
                "check for a blocked member, and the group coordinator's log"
            )

    def _warn_of_missing_fields(self, documents: DocumentBatch) -> None:
        """Check the first batch with documents. Only warn: later ones may have the field."""
        if not self._field_usage.document_count:
            self._field_usage.add_batch(documents)
            if message := self._field_usage.describe_missing_fields():
                _log.warning(
                    "In the first batch, %s.", message, extra=build_event_fields("missing_fields")
                )

    def _sample_state(self) -> None:
        self._stats.lease_stopwatches = self._engine.lease_stopwatches
        if self._stats.is_state_sample_due():
            with suppress(UnavailableError):
                self._stats.state_size = StateSize(*self._engine.get_stats()[:3])

    def _open_producer(self, topics: dict[str, TopicConfig]) -> Producer:
        """Reuse the transactional id if that is safe, which ends its open transaction at once."""
        settings = self._settings
        max_bytes_by_topic = {
            name: topics[name].max_message_bytes for name in _get_output_topics(settings)
        }
        if self._transactional_id is not None:
            with ExitStack() as cleanup:
                producer = self._client.open_producer(max_bytes_by_topic, self._transactional_id)
                cleanup.callback(producer.close)
                if check_transactions_ended(
                    settings, list(max_bytes_by_topic), producer.producer_id
                ):
                    cleanup.pop_all()
                    return producer
        self._transactional_id = f"{settings.group}-{secrets.token_hex(8)}"
        return self._client.open_producer(max_bytes_by_topic, self._transactional_id)

    def _call_state(self, operation: Callable[..., T], *arguments: object) -> T:
        """Retry `operation` while the state is unavailable."""
        try:
            return self._state_retry.retry_operation(lambda: operation(*arguments))
        except SupersededError as error:
            raise UnavailableError(str(error)) from None

    def _reload_state(self, lost_writes_error: LostWritesError) -> None:
        """Reload the state after a failover that lost only unreplicated entries.

        No committed result depends on such entries. Any other loss is raised here, or is detected
        again before the next commit and then stops the worker.
        """
        if not self._settings.replicas or self._has_just_reloaded:
            raise lost_writes_error
        # Keep the stored window, since an operator may have changed it.
        settings = replace(
            self._settings, explicit_names=self._settings.explicit_names - {"window"}
        )
        self._engine.close()
        try:
            self._engine = self._state_retry.retry_operation(lambda: Engine(settings, create=False))
        except StateError:
            raise lost_writes_error from None
        if not self._engine.has_entry(self._required_entry):
            raise lost_writes_error
        self._has_just_reloaded = True
        _log.warning("Reloaded the state after a failover.", extra=build_event_fields("reloaded"))
