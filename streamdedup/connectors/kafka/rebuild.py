"""Restores a state from the input topics, up to the group's offsets, and emits nothing."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing

from streamdedup.connectors.kafka.backlog import get_partition
from streamdedup.connectors.kafka.carryover import Carryover
from streamdedup.connectors.kafka.clients.types import (
    GroupOffset,
    Offsets,
    Partition,
    Record,
    TopicConfig,
)
from streamdedup.connectors.kafka.messages import Codec
from streamdedup.connectors.kafka.positions import PositionTracker
from streamdedup.connectors.kafka.reader import Reader
from streamdedup.connectors.kafka.sink import PositionSink
from streamdedup.connectors.kafka.source import FetchedBatch, KafkaSource, get_end_offsets
from streamdedup.connectors.pipeline import Pipeline
from streamdedup.core.errors import StreamdedupError
from streamdedup.engine.engine import Engine
from streamdedup.monitoring.worker_stats import WorkerStats

_log = logging.getLogger(__name__)


def rebuild_state(
    engine: Engine, topics: dict[str, TopicConfig], stats: WorkerStats, stop_event: threading.Event
) -> None:
    """Replay the input topics into the state, up to the group's committed offsets.

    An interrupted rebuild can be restarted. Raises `StreamdedupError` if the group has a running
    worker.
    """
    settings, positions = engine.settings, PositionTracker(engine, topics, stats)
    with closing(Reader(settings)) as reader:
        consumer, input_topics = reader.consumer, settings.input_topics
        partitions = [
            partition for topic in input_topics for partition in consumer.list_partitions(topic)
        ]
        group_offsets = consumer.fetch_group_offsets(partitions)
        committed = {partition: offset for partition, offset in group_offsets.items() if offset}
        if not committed:
            return
        _commit_offsets(reader, committed)  # changes nothing, but is refused if a worker runs
        carryover = Carryover(engine, positions, committed.values())
        consumer.assign_partitions(committed)
        end_offsets = {partition: offset.offset for partition, offset in committed.items()}
        for partition in end_offsets:
            stored = positions.get_stored_position(partition)
            reader.start_partition(partition, stored.position if stored else None)

        def fetch_batches() -> Iterator[FetchedBatch]:
            for records in _read_records(reader, end_offsets, stop_event):
                yield FetchedBatch(carryover.select_records(records), {})
                # These offsets are committed, including those of the records that were left out.
                engine.release_positions(positions.to_source_positions(get_end_offsets(records)))

        source = KafkaSource(fetch_batches(), Codec(settings, topics), positions)
        sink = PositionSink(engine, positions)
        pipeline = Pipeline(engine, source, sink, time_stage=stats.time_stage)
        restored_count = sum(sink.summary.accepted_count for _ in pipeline.process_lazily())
        if reader.get_started_partitions():
            return  # interrupted by `stop_event`
        carryover.finish_rebuild(restored_count)
        _commit_offsets(reader, positions.build_commit_offsets(end_offsets))
    _log.info("Restored %s documents from %s.", f"{restored_count:,}", ", ".join(input_topics))


def _read_records(
    reader: Reader, end_offsets: Offsets, stop_event: threading.Event
) -> Iterator[list[Record]]:
    """Yield the records before `end_offsets`, and stop each partition that has reached its end."""
    while reader.get_started_partitions() and not stop_event.is_set():
        records = reader.read_batch()
        yield [record for record in records if record.offset < end_offsets[get_partition(record)]]
        for partition in reader.get_started_partitions():
            if reader.has_reached(partition, end_offsets[partition]):
                reader.stop_partition(partition)


def _commit_offsets(reader: Reader, offsets: dict[Partition, GroupOffset]) -> None:
    if not reader.consumer.commit_offsets(offsets):
        raise StreamdedupError(
            "the group has running workers: stop them all, then rebuild with one"
        )
