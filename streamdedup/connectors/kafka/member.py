"""A reader whose partitions are assigned by the consumer group.

The client's positions are not trusted across a rebalance: a member that is evicted during a join
keeps its old positions, although other members have advanced. In each new generation, every
partition therefore restarts from its committed offset, which only this member can change within
that generation.
"""

from collections.abc import Callable

from streamdedup.connectors.kafka.clients.interface import Membership
from streamdedup.connectors.kafka.clients.types import GroupOffset, Offsets, Partition, Record
from streamdedup.connectors.kafka.reader import Reader
from streamdedup.settings import Settings

_JOIN_TIMEOUT_MS = 1000


class GroupMember(Reader):
    def __init__(
        self,
        settings: Settings,
        resolve_start_offset: Callable[[Partition, GroupOffset | None, int], GroupOffset],
        handle_lost_input: Callable[[Partition, range, str], None],
        topic_ids: dict[str, str] | None = None,
    ) -> None:
        """`resolve_start_offset` receives a partition and its committed and earliest offsets."""
        super().__init__(settings, topic_ids)
        self._resolve_start_offset, self._on_lost_input = resolve_start_offset, handle_lost_input
        self._committed_offsets: Offsets = {}
        self._generation: Membership | None = None
        self.consumer.subscribe_topics(settings.input_topics)

    def get_generation(self) -> Membership | None:
        """Return the membership if the partitions were started under it, and otherwise None."""
        return self._generation if self.consumer.get_membership() == self._generation else None

    def get_uncommitted_offsets(self) -> Offsets:
        """Return the consumed offsets that differ from the group's committed offsets."""
        return dict(self.get_consumed_offsets().items() - self._committed_offsets.items())

    def confirm_commit(self, offsets: Offsets) -> None:
        self._committed_offsets |= offsets

    def count_unstarted_partitions(self) -> int:
        return len(self.consumer.get_assignment() - self.get_started_partitions())

    def is_caught_up(self) -> bool:
        """Return whether every readable record of the assigned partitions is consumed. Blocks."""
        partitions, offsets = self.consumer.get_assignment(), self.get_consumed_offsets()
        if not partitions <= offsets.keys():
            return False
        end_offsets = self.consumer.fetch_end_offsets(partitions)
        return all(offsets[partition] >= end for partition, end in end_offsets.items())

    def _handle_lost_input(self, partition: Partition, offsets: range, cause: str) -> None:
        # After a rebalance, the partition's next owner checks it from the committed offset.
        if self.get_generation():
            self._on_lost_input(partition, offsets, cause)
        else:
            self._begin_generation(None)

    def _take_batch(self) -> list[Record]:
        return super()._take_batch() if self.get_generation() else []

    def _fetch_records(self, timeout_ms: int) -> dict[Partition, list[Record]]:
        fetched = super()._fetch_records(timeout_ms)
        # A join that ends between two polls is started again, so stay in the poll while joining.
        if not fetched and self.consumer.get_membership() is None:
            self.consumer.request_rejoin()
            fetched = super()._fetch_records(_JOIN_TIMEOUT_MS)
        membership = self.consumer.get_membership()
        if membership is None or membership != self._generation:
            self._begin_generation(membership)
            fetched = {}
        if membership is not None:
            self._start_partitions()
        return fetched

    def _begin_generation(self, generation: Membership | None) -> None:
        self._generation = generation
        for partition in self.get_started_partitions():
            self.stop_partition(partition)
        self.consumer.clear_offset_cache()

    def _start_partitions(self) -> None:
        consumer = self.consumer
        # A partition stays unstarted while its previous owner's transaction is open.
        committed = consumer.fetch_group_offsets(
            consumer.get_assignment() - self.get_started_partitions(), skip_pending=True
        )
        if not committed:
            return
        new_partitions = [partition for partition, offset in committed.items() if offset is None]
        earliest_offsets = consumer.fetch_earliest_offsets(new_partitions)
        self._check_topic_ids()  # a re-created topic's missing offsets are not expired ones
        start_offsets = {
            partition: self._resolve_start_offset(
                partition, offset, earliest_offsets.get(partition, 0)
            )
            for partition, offset in committed.items()
        }
        changed_offsets = dict(start_offsets.items() - committed.items())
        if changed_offsets and not consumer.commit_offsets(changed_offsets):
            return  # they are started in the next generation
        for partition, start in start_offsets.items():
            self._committed_offsets[partition] = start.offset
            self.start_partition(partition, start.offset)
