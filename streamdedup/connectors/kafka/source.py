"""The `Source` of the batch loop for Kafka records."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from streamdedup.connectors.interfaces import EngineInput
from streamdedup.connectors.kafka.backlog import get_partition
from streamdedup.connectors.kafka.clients.interface import Membership
from streamdedup.connectors.kafka.clients.types import Message, Offsets, Partition, Record
from streamdedup.connectors.kafka.messages import Codec
from streamdedup.connectors.kafka.positions import PositionTracker
from streamdedup.core.documents import DocumentBatch
from streamdedup.engine.analysis import AnalyzedBatch


class FetchedBatch(NamedTuple):
    """The records of one transaction."""

    records: list[Record]
    consumed_offsets: Offsets  # they may be past records that a consumer never sees
    membership: Membership | None = None  # under which the records were fetched


class RecordRun(NamedTuple):
    """Consecutive parsed records of a `FetchedBatch`: either documents or tombstones."""

    documents: DocumentBatch
    records: Sequence[Record]  # the accepted ones
    rejections: list[Message]
    tombstones: dict[int, int]  # the hash of each id to erase, by origin
    end_offsets: Offsets
    is_last: bool
    fetched: FetchedBatch


def get_end_offsets(records: Sequence[Record]) -> Offsets:
    """Return, for each partition in `records`, the offset after its last record."""
    last_records = dict(zip(map(get_partition, records), records, strict=True))
    return {Partition(*partition): record.offset + 1 for partition, record in last_records.items()}


class KafkaSource:
    """It needs a pipeline of one thread: `batches` resumes only once a batch is committed."""

    def __init__(
        self,
        batches: Iterable[FetchedBatch],
        codec: Codec,
        positions: PositionTracker,
        on_documents: Callable[[DocumentBatch], None] = lambda _: None,
    ) -> None:
        self._batches, self._codec = batches, codec
        self._positions, self._on_documents = positions, on_documents

    def read_batches(self) -> Iterable[FetchedBatch]:
        return self._batches

    def parse_batch(self, fetched: FetchedBatch) -> list[RecordRun]:
        """Split `fetched` into runs. Without records, one empty run carries it to the sink."""
        runs = []
        for are_tombstones, group in groupby(fetched.records, self._codec.is_tombstone):
            records = list(group)
            if are_tombstones:
                parsed, tombstones = self._codec.parse_tombstones(records)
            else:
                parsed, tombstones = self._codec.parse_documents(records), {}
                self._on_documents(parsed.documents)
            is_last = records[-1] is fetched.records[-1]
            runs.append(RecordRun(*parsed, tombstones, get_end_offsets(records), is_last, fetched))
        return runs or [RecordRun(DocumentBatch([]), [], [], {}, {}, False, fetched)]

    def prepare_input(self, run: RecordRun, analyzed: AnalyzedBatch) -> EngineInput:
        offsets = run.end_offsets
        if run.is_last:  # in the same log entry, which saves an append
            offsets = offsets | self._positions.select_unstored(run.fetched.consumed_offsets)
        return EngineInput(analyzed, self._positions.build_source_progress(offsets), run.tombstones)
