"""Keeps each input partition's position in the state, and reconciles it with the group's offset."""

import logging
import re
from typing import NamedTuple

from streamdedup.connectors.kafka.clients.types import GroupOffset, Offsets, Partition, TopicConfig
from streamdedup.core.errors import LostWritesError, StreamdedupError
from streamdedup.engine.engine import Engine, LogEntryId, ProgressBySource
from streamdedup.monitoring.events import build_event_fields
from streamdedup.monitoring.worker_stats import WorkerStats
from streamdedup.state.format import SourcePosition
from streamdedup.state.log import SourceProgress

# The state's identity, an entry number, its write id and, unless it is unknown, the topic id.
_METADATA_FORMAT = "streamdedup {} {} {} {}"
_METADATA_PATTERN = re.compile(r"streamdedup (\S+) (-?\d+) (-?\d+) ?(.*)")

_log = logging.getLogger(__name__)


class OffsetMetadata(NamedTuple):
    """What a worker commits with each offset."""

    entry_id: LogEntryId  # the last log entry at the time of the commit
    topic_id: str


def parse_offset_metadata(committed: GroupOffset) -> OffsetMetadata | None:
    """Return None if no log entry is named, as in an offset that an operator's tool has set."""
    if not (match := _METADATA_PATTERN.fullmatch(committed.metadata)):
        return None
    identity, entry_number, write_id, topic_id = match.groups()
    return OffsetMetadata(LogEntryId(identity, int(entry_number), int(write_id)), topic_id)


class PositionTracker:
    """Tracks the stored position of each input partition.

    An instance is valid only for the ids of `topics`: a re-created topic needs a new instance.
    """

    def __init__(self, engine: Engine, topics: dict[str, TopicConfig], stats: WorkerStats) -> None:
        self._engine, self._settings, self._stats = engine, engine.settings, stats
        self.topic_ids = {name: topic.id for name, topic in topics.items()}
        # For each started partition, the positions that the log may contain unless another worker
        # advanced it.
        self._expected_positions: dict[Partition, set[int]] = {}

    def get_source_name(self, partition: Partition) -> str:
        """Return the name under which the state stores the position of `partition`."""
        return f"{self._settings.group} {partition.topic} {partition.number}"

    def to_source_positions(self, end_offsets: Offsets) -> dict[str, int]:
        return {self.get_source_name(partition): end for partition, end in end_offsets.items()}

    def build_commit_offsets(self, end_offsets: Offsets) -> dict[Partition, GroupOffset]:
        """Return offsets to commit, with the last log entry's id and the topic id as metadata."""
        entry_id, topic_ids = self._engine.get_last_entry_id(), self.topic_ids
        return {
            partition: GroupOffset(
                end, _METADATA_FORMAT.format(*entry_id, topic_ids[partition.topic])
            )
            for partition, end in end_offsets.items()
        }

    def get_stored_position(self, partition: Partition) -> SourcePosition | None:
        """Return the stored position, or None if it is absent or from a deleted topic."""
        stored = self._get_source(partition)
        is_current = stored and stored.identity in ("", self.topic_ids[partition.topic])
        return stored if is_current else None

    def resolve_start_offset(
        self, partition: Partition, committed: GroupOffset | None, earliest_offset: int
    ) -> GroupOffset:
        """Take ownership of `partition`, and return the offset to read it from.

        If that is not `committed`, the caller must commit it before it reads. Otherwise a failed
        first batch would look like an unconfirmed one whose group has lost its offsets.

        Raises `LostWritesError` if the log lacks what was committed, and `StreamdedupError` if no
        offset is certain to neither skip nor repeat a result.
        """
        self._engine.refresh_head()
        stored = self._get_source(partition)
        self._expected_positions[partition] = {stored.position} if stored else set()
        if committed is not None and self._validate_offset(partition, committed):
            self._store_committed_offset(partition, committed.offset)
            return committed
        offset = self._recover_offset(partition) if stored else earliest_offset
        self._store_committed_offset(partition, offset)
        if stored and offset:
            return self.build_commit_offsets({partition: offset})[partition]
        return GroupOffset(offset)  # it depends on no log entry

    def handle_lost_input(self, partition: Partition, offsets: range, cause: str) -> None:
        """Raise, or with `skip_lost_input` count and log, unless all `offsets` were committed."""
        self._engine.refresh_head()
        if stored := self.get_stored_position(partition):
            self._report_loss(
                partition, range(max(offsets.start, stored.committed), offsets.stop), cause
            )
            self._store_committed_offset(partition, offsets.stop)

    def select_unstored(self, end_offsets: Offsets) -> Offsets:
        """Return the `end_offsets` that exceed the stored position or lack a stored topic id."""
        return {
            partition: end
            for partition, end in end_offsets.items()
            if (stored := self._get_source(partition)) is None
            or stored.identity != self.topic_ids[partition.topic]
            or stored.position < end
        }

    def build_source_progress(self, end_offsets: Offsets) -> ProgressBySource:
        progress_by_source = {}
        for partition, end in end_offsets.items():
            stored, position = self._get_source(partition), end
            if stored and stored.pinned_from_entry and self.get_stored_position(partition):
                position = max(end, stored.position)  # a partial replay must not unpin entries
            expected = self._expected_positions.get(partition)
            if expected is not None:
                expected &= {stored.position} if stored else set()  # the others are obsolete
                self._expected_positions[partition] = expected | {position}
            topic_id = self.topic_ids[partition.topic]
            progress_by_source[self.get_source_name(partition)] = SourceProgress(
                position, expected, topic_id
            )
        return progress_by_source

    def _get_source(self, partition: Partition) -> SourcePosition | None:
        return self._engine.get_head().sources.get(self.get_source_name(partition))

    def _validate_offset(self, partition: Partition, committed: GroupOffset) -> bool:
        """Return False if `committed` belongs to an earlier topic of the same name.

        Raises `LostWritesError` if the state lacks the log entry that its metadata refers to.
        """
        if (metadata := parse_offset_metadata(committed)) is None:
            return True
        if not self._engine.has_entry(metadata.entry_id):
            raise LostWritesError(
                self._engine.backend_name,
                f"documents that group {self._settings.group} read from "
                f"{partition} before offset {committed.offset}",
            )
        return metadata.topic_id in ("", self.topic_ids[partition.topic])

    def _recover_offset(self, partition: Partition) -> int:
        """Return the start offset of a partition with a stored position and no group offset."""
        self._engine.store_positions({})  # this worker's latest commits may not be stored yet
        stored = self._engine.get_head().sources[self.get_source_name(partition)]
        name, group = str(partition), self._settings.group
        fields = {"topic": partition.topic, "partition": partition.number}
        if self.get_stored_position(partition) is None:
            unconfirmed = range(stored.committed, stored.position)
            self._report_loss(partition, unconfirmed, "the topic was re-created")
            _log.warning(
                "Reading %s from offset 0: the topic was re-created. "
                "The previous one was read up to offset %d.", name, stored.position,
                extra=build_event_fields("topic_recreated", **fields, offset=stored.position),
            )  # fmt: skip
            return 0
        remedy = "set its offset with kafka-consumer-groups.sh --reset-offsets"
        if not stored.identity:
            raise StreamdedupError(
                f"group {group} has no offset for {name}, and the state's position has no topic "
                f"id: {remedy}, to {stored.position} if the topic is the same and its results "
                "up to there are in the output topics, or to 0 if it was re-created"
            )
        if stored.committed < stored.position:
            raise StreamdedupError(
                f"group {group} has no offset for {name}, and the state cannot tell whether the "
                f"results of offsets {stored.committed} to {stored.position - 1} were committed: "
                f"{remedy}, to {stored.position} if the output topics have them, or else to "
                f"{stored.committed}"
            )
        if stored.position:
            _log.warning(
                "Group %s has no offset for %s. Resuming at offset %d, from the state.",
                group, name, stored.position,
                extra=build_event_fields("offset_restored", **fields, offset=stored.position),
            )  # fmt: skip
        return stored.position

    def _store_committed_offset(self, partition: Partition, offset: int) -> None:
        """Record that no result is outstanding before `offset`."""
        end_offsets = {partition: offset}
        if unstored := self.select_unstored(end_offsets):
            self._engine.store_positions(self.build_source_progress(unstored))
        self._engine.release_positions(self.to_source_positions(end_offsets))
        self._engine.store_positions({})

    def _report_loss(self, partition: Partition, offsets: range, cause: str) -> None:
        if not offsets:
            return
        loss = f"offsets {offsets[0]} to {offsets[-1]} of {partition} ({cause})"
        if not self._settings.skip_lost_input:
            raise StreamdedupError(
                f"Kafka no longer has {loss}, for which group {self._settings.group} has no "
                "confirmed results: send those records again, and start with --skip-lost-input"
            )
        self._stats.skipped_offset_count += len(offsets)
        fields = build_event_fields(
            "skipped", topic=partition.topic, partition=partition.number,
            first_offset=offsets[0], last_offset=offsets[-1],
        )  # fmt: skip
        _log.warning("Skipped %s.", loss, extra=fields)
