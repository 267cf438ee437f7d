"""What the batch loop in `pipeline.py` requires of a source of records and a sink of results."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol, TypeVar

from streamdedup.core.documents import DocumentBatch
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.results import ResultBatch
from streamdedup.state.log import SourceProgress


class SourceBatch(Protocol):
    """Parsed records. Only a source and its sink look at more than the documents."""

    @property
    def documents(self) -> DocumentBatch: ...


class EngineInput(NamedTuple):
    """What the engine is to store for one batch."""

    analyzed: AnalyzedBatch
    progress_by_source: Mapping[str, SourceProgress] = MappingProxyType({})
    tombstones: Mapping[int, int] = MappingProxyType({})  # id hashes to forget, by origin
    validates_replay: bool = False  # refuse a replayed record whose content has changed


Raw = TypeVar("Raw")
Batch = TypeVar("Batch", bound=SourceBatch)
SinkBatch = TypeVar("SinkBatch", bound=SourceBatch, contravariant=True)


class Source(Protocol[Raw, Batch]):
    def read_batches(self) -> Iterable[Raw]:
        """Yield raw records in batches, blocking as needed. One thread calls this."""

    def parse_batch(self, raw: Raw) -> Sequence[Batch]:
        """Parse `raw`, split wherever order matters, as at tombstones. Any thread may call this.

        An invalid record becomes a rejection in its batch, and raises nothing.
        """

    def prepare_input(self, batch: Batch, analyzed: AnalyzedBatch) -> EngineInput:
        """Add what depends on earlier batches. It is called in order, and again on each retry."""


class Sink(Protocol[SinkBatch]):
    def write_results(self, batch: SinkBatch, results: ResultBatch) -> None:
        """Write or buffer the results of `batch.documents`, and the batch's rejections."""

    def commit_batch(self) -> Mapping[str, int]:
        """End one raw batch, and return the source positions that have become durable."""
