"""The batch loop for files, Kafka and memory: read, parse, analyze, decide, write and commit."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Generic, Literal

from streamdedup.connectors.interfaces import Batch, Raw, Sink, Source
from streamdedup.core.threads import map_parallel
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.engine import Engine
from streamdedup.engine.results import ResultBatch

Stage = Literal["parse", "analyse", "decide", "encode"]  # the labels of a worker's metric

_NO_TIMER = nullcontext()


def _skip_timing(_stage: Stage) -> AbstractContextManager[None]:
    return _NO_TIMER


def _call_once(operation: Callable[[], ResultBatch]) -> ResultBatch:
    return operation()


@dataclass(slots=True)
class Pipeline(Generic[Raw, Batch]):
    """Moves batches from `source` through `engine` to `sink`."""

    engine: Engine
    source: Source[Raw, Batch]
    sink: Sink[Batch]
    thread_count: int = 1  # above 1, later batches are read, parsed and analyzed ahead
    prefetch_extra: bool = True  # see `map_parallel`
    check_only: bool = False  # compare with the state, and store nothing
    time_stage: Callable[[Stage], AbstractContextManager[None]] = _skip_timing
    retry_decision: Callable[[Callable[[], ResultBatch]], ResultBatch] = _call_once

    def process_all(self) -> None:
        """Process batches until the source ends."""
        if self.thread_count == 1:  # two fewer generators, which a call with one document notices
            batches = map(self._analyze_batch, self.source.read_batches())
            deque(map(self._finish_batch, batches), maxlen=0)
        else:
            deque(self.process_lazily(), maxlen=0)

    def process_lazily(self) -> Generator[None, None, None]:
        """Process one raw batch for each item that the caller takes."""
        analyzed_batches = map_parallel(
            self._analyze_batch, self.source.read_batches(), self.thread_count, self.prefetch_extra
        )
        with closing(analyzed_batches):
            # A loop variable would keep each batch in memory until the next one arrives.
            yield from map(self._finish_batch, analyzed_batches)

    def _analyze_batch(self, raw: Raw) -> list[tuple[Batch, AnalyzedBatch]]:
        """Run the steps that need no state."""
        with self.time_stage("parse"):
            parts = self.source.parse_batch(raw)
        with self.time_stage("analyse"):
            return [(part, self.engine.analyze_batch(part.documents)) for part in parts]

    def _finish_batch(self, parts: list[tuple[Batch, AnalyzedBatch]]) -> None:
        for batch, analyzed in parts:
            # 1. Append to the log. After a crash, the same records get their stored results.
            results = self.retry_decision(partial(self._decide_batch, batch, analyzed))
            with self.time_stage("encode"):
                self.sink.write_results(batch, results)
        # 2. Commit the results together with the source's positions.
        if positions := self.sink.commit_batch():
            # 3. Those records will not be read again, so their entries may leave with the window.
            self.engine.release_positions(positions)

    def _decide_batch(self, batch: Batch, analyzed: AnalyzedBatch) -> ResultBatch:
        with self.time_stage("decide"):
            analyzed, progress, tombstones, validates = self.source.prepare_input(batch, analyzed)
            if self.check_only:
                return self.engine.check_batch(analyzed)
            if tombstones:
                self.engine.apply_tombstones(tombstones, progress)
            return self.engine.add_batch(analyzed, progress, validates)
