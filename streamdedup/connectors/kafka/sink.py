"""The `Sink`s of the batch loop for Kafka: a worker's emits results, and a rebuild's does not."""

from collections.abc import Callable, Mapping

from streamdedup.connectors.kafka.clients.interface import Producer
from streamdedup.connectors.kafka.clients.types import Message, Offsets
from streamdedup.connectors.kafka.member import GroupMember
from streamdedup.connectors.kafka.messages import Codec
from streamdedup.connectors.kafka.positions import PositionTracker
from streamdedup.connectors.kafka.source import FetchedBatch, RecordRun
from streamdedup.core.results import Summary
from streamdedup.engine.engine import Engine, LogEntryId
from streamdedup.engine.results import ResultBatch
from streamdedup.monitoring.worker_stats import WorkerStats

Retry = Callable[[Callable[[], None]], None]


class PositionSink:
    """Counts the results and discards them. A commit stores the batch's positions in the state."""

    def __init__(
        self, engine: Engine, positions: PositionTracker, retry: Retry = lambda store: store()
    ) -> None:
        self._engine, self._positions, self._retry = engine, positions, retry
        self._fetched = FetchedBatch([], {})
        self._end_offsets = Offsets()
        self.summary = Summary()  # of the latest batch

    def write_results(self, run: RecordRun, results: ResultBatch) -> None:
        if run.fetched is not self._fetched:
            self._fetched, self._end_offsets, self.summary = run.fetched, {}, Summary()
        self._end_offsets |= run.end_offsets
        self.summary.add_counts(results.build_summary(len(run.rejections)))

    def commit_batch(self) -> Mapping[str, int]:
        self.store_positions()
        return {}

    def store_positions(self) -> None:
        """Store the positions that are in no log entry: rejections and replays append nothing."""
        engine, positions, fetched = self._engine, self._positions, self._fetched
        # Selected outside the retry, so that a repeated attempt waits for the replicas too.
        unstored = positions.select_unstored(self._end_offsets | fetched.consumed_offsets)
        # The replicas must have the entry that the offset metadata refers to. Waiting for them
        # needs the write lease, which a batch of only rejections has not taken.
        if unstored or (engine.settings.replicas and self.summary.rejected == len(fetched.records)):
            self._retry(lambda: engine.store_positions(positions.build_source_progress(unstored)))


class KafkaSink(PositionSink):
    """Commits each batch's messages and offsets in one transaction. Discard it after an error."""

    def __init__(
        self,
        engine: Engine,
        positions: PositionTracker,
        retry: Retry,
        codec: Codec,
        producer: Producer,
        member: GroupMember,
        stats: WorkerStats,
    ) -> None:
        super().__init__(engine, positions, retry)
        self._codec, self._producer, self._member, self._stats = codec, producer, member, stats
        self._messages: list[Message] = []
        self.required_entry: LogEntryId | None = None  # that the latest results depend on

    def write_results(self, run: RecordRun, results: ResultBatch) -> None:
        super().write_results(run, results)
        self._messages += run.rejections
        if run.tombstones:
            self._messages += self._codec.build_forwarded_messages(run.records)
        else:
            self._messages += self._codec.encode_results(run.records, results)

    def commit_batch(self) -> Mapping[str, int]:
        _, offsets, membership = self._fetched
        messages, self._messages = self._messages, []
        # 1. Complete the log. After a crash, redelivered records get the same results.
        self.store_positions()
        self.required_entry = self._engine.get_last_entry_id()
        # 2. Commit the results and the offsets. The broker refuses if `membership` is obsolete.
        with self._stats.time_stage("commit"):
            group_offsets = self._positions.build_commit_offsets(offsets)
            self._producer.commit_batch(messages, group_offsets, membership)
        self._member.confirm_commit(offsets)
        # 3. These records will not be redelivered, so their stored results may expire.
        return self._positions.to_source_positions(offsets)
