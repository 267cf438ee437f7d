"""The engine behind every interface: analyzes a batch, decides it and appends it to the log."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import SettingError, StateError, StreamdedupError, UnavailableError
from streamdedup.core.threads import resolve_thread_count
from streamdedup.engine.analysis import AnalyzedBatch, Analyzer
from streamdedup.engine.batch_decision import check_batch, decide_batch
from streamdedup.engine.ignored_files import read_ignored_texts
from streamdedup.engine.ignored_history import IgnoredTextHistory
from streamdedup.engine.outcome import EMPTY_DECISION, BatchDecision
from streamdedup.engine.replay import (
    find_stored_seqs,
    find_unchanged_origins,
    get_digests,
    replay_batch,
    validate_stored_content,
)
from streamdedup.engine.results import ResultBatch
from streamdedup.engine.statistics import StateStats, compute_stats, count_statuses
from streamdedup.kernels.types import I64, U64
from streamdedup.keywords.categories import CategoryCounts, TermFrequencies
from streamdedup.settings import Settings
from streamdedup.settings.window import Window
from streamdedup.similarity.ignored_text import hash_ignored_texts
from streamdedup.similarity.registry import choose_measure
from streamdedup.state.backends.factory import open_backend
from streamdedup.state.checkpointer import Checkpointer
from streamdedup.state.follower import Follower
from streamdedup.state.format import Head
from streamdedup.state.header import open_state
from streamdedup.state.log import Log, SourceProgress
from streamdedup.state.recovery import reload_state
from streamdedup.state.retention import compute_window_start, count_expiring_documents
from streamdedup.state.term_statistics import read_category_counts, read_term_frequencies

_MAINTENANCE_INTERVAL_SECONDS = 1.0

ProgressBySource = Mapping[str, SourceProgress]  # keyed by source name
P = ParamSpec("P")
T = TypeVar("T")


class LogEntryId(NamedTuple):
    """Identifies one log entry of one state."""

    identity: str
    entry_number: int
    write_id: int


def _run_exclusively(
    method: Callable[Concatenate["Engine", P], T],
) -> Callable[Concatenate["Engine", P], T]:
    """Run `method` under the engine's lock, after a reload if the last call was interrupted.

    This is not a context manager, because Ctrl-C can skip the exit of one written in Python.
    """

    @functools.wraps(method)
    def run_method(engine: "Engine", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with engine._lock:
            if engine._closed:
                raise StateError("this detector is closed: create a new one")
            if engine._needs_reload:
                engine._reload_state()
            engine._needs_reload = True
            try:
                result = method(engine, *args, **kwargs)
            except StreamdedupError as error:
                engine._read_only |= isinstance(error, StateError)  # never write to a damaged state
                engine._needs_reload = False
                raise
            except BaseException:
                engine._follower.backend.abort_transaction()
                raise
            engine._needs_reload = False
            return result

    return run_method


class Engine:
    """Processes batches against one state. Thread-safe.

    The `settings` attribute has the stored value of each setting that the caller omitted.
    """

    def __init__(self, settings: Settings, create: bool = True, read_only: bool = False) -> None:
        ignored_texts = read_ignored_texts(settings)
        self.thread_count = resolve_thread_count(settings.threads)
        self.candidate_count = 0  # pairs that `add_batch` has scored exactly
        self._lock = threading.Lock()
        self._closed, self._read_only, self._needs_reload = False, read_only, False
        with contextlib.ExitStack() as on_failure:
            backend = on_failure.enter_context(contextlib.closing(open_backend(settings, create)))
            self.header, self.settings = open_state(backend, settings, create, ignored_texts)
            self.backend_name = backend.name
            self.lease_stopwatches = backend.lease_wait_stopwatch, backend.lease_hold_stopwatch
            measure = choose_measure(self.settings)
            self.ignored_history = IgnoredTextHistory(self.header.ignored)
            self.analyzer = Analyzer(self.settings, measure, self.ignored_history)
            self._tagger = self.analyzer.tagger if self.settings.keywords else None
            self._keys_per_document = measure.requirements.keys_per_document
            self._attach_follower(Follower(backend, self._keys_per_document))
            self._next_maintenance_time = time.monotonic() + _MAINTENANCE_INTERVAL_SECONDS
            if "window" in settings.explicit_names and not read_only:
                self.set_window(Window.from_setting(settings.window), allow_expiry=False)
            elif self._follower.head.window != Window():
                self.settings = replace(self.settings, window=str(self._follower.head.window))
            self.ignored_history.load_additions(self._follower)
            if ignored_texts:
                self._add_ignored_ngrams(hash_ignored_texts(ignored_texts, self.settings))
            on_failure.pop_all()

    def analyze_batch(self, documents: DocumentBatch) -> AnalyzedBatch:
        """Compute tokens, features and terms. It needs no state, so calls may run in parallel."""
        return self.analyzer.analyze_batch(documents)

    def add_batch(
        self,
        batch: AnalyzedBatch,
        progress_by_source: ProgressBySource | None = None,
        validates_replay: bool = False,
    ) -> ResultBatch:
        """Store a batch and return its results. A replayed record gets its stored result.

        Regardless of the window, the entry is pinned until `release_positions` receives the
        positions in `progress_by_source`. With `validates_replay`, raises `SettingError` if a
        record was stored with different content.
        """
        if not batch.documents:
            return ResultBatch.from_decision(batch, EMPTY_DECISION, None)
        self.run_maintenance()
        batch, decision = self._append_batch(batch, progress_by_source or {}, validates_replay)
        if isinstance(decision, BatchDecision):  # keywords are ranked outside the lock and lease
            self.candidate_count += decision.candidate_count
            return ResultBatch.from_decision(batch, decision, self._tagger)
        is_first_part = decision
        first_part, second_part = (
            self.add_batch(
                self.analyze_batch(batch.documents.filter_documents(mask)),
                progress_by_source,
                validates_replay,
            )
            for mask in (is_first_part, [not flag for flag in is_first_part])
        )
        return ResultBatch.merge_parts(first_part, second_part, is_first_part)

    @_run_exclusively
    def _append_batch(
        self, batch: AnalyzedBatch, progress_by_source: ProgressBySource, validates_replay: bool
    ) -> tuple[AnalyzedBatch, BatchDecision | list[bool]]:
        """Decide and store `batch`. Return it as last analyzed, with the decision.

        If the batch must be split, return the mask of a part in place of the decision. New records
        are split from replays, and replays by the ignored text that they were stored with.
        """
        follower, settings = self._follower, self.settings
        decision: BatchDecision | list[bool]
        while True:
            # 1. Take the write lease, and catch up on the log.
            with self._log.begin_entry(len(batch.ids)) as pending:
                # 2. Decide the batch, unless the log already has records with these origins.
                has_origins = np.count_nonzero(batch.origins)
                seqs = find_stored_seqs(batch.origins, follower) if has_origins else None
                self.ignored_history.load_additions(follower)
                if seqs is None or not seqs.any():
                    batch = self._update_analysis(batch, self.ignored_history.latest_version)
                    pending.pin_entries(progress_by_source)
                    decision = decide_batch(batch, follower, pending, settings)
                elif not seqs.all():
                    decision = (seqs > 0).tolist()
                elif np.ptp(versions := self.ignored_history.find_versions(seqs)):
                    decision = (versions == versions[0]).tolist()
                else:
                    batch = self._update_analysis(batch, int(versions[0]))
                    if validates_replay:
                        validate_stored_content(batch, seqs, follower, settings)
                    decision = replay_batch(batch, seqs, follower, settings)
                # 3. Append, unless another writer has moved the head. Then start again.
                if self._log.try_append(pending):
                    return batch, decision

    def check_batch(self, batch: AnalyzedBatch) -> ResultBatch:
        """Compare each document, which must have an id, with the state only. Stores nothing."""
        if not batch.documents:
            return ResultBatch.from_decision(batch, EMPTY_DECISION, None)
        batch, decision = self._run_query(functools.partial(self._compare_with_state, batch))
        return ResultBatch.from_decision(batch, decision, self._tagger)

    @_run_exclusively
    def forget_ids(self, id_hashes: list[int]) -> int:
        """Remove every revision of `id_hashes`, and return how many of the ids were found."""
        while True:
            with self._log.begin_entry() as pending:
                replica, first_entry = self._follower.replica, pending.head.first_entry
                pending.forgotten, found_count = replica.find_revisions(id_hashes, first_entry)
                if self._log.try_append(pending):
                    break
        self._checkpointer.write_checkpoint(is_final=True, drop_all_deltas=True)  # erases the terms
        return found_count

    @_run_exclusively
    def apply_tombstones(
        self, id_hashes: Mapping[int, int], progress_by_source: ProgressBySource
    ) -> None:
        """Forget ids. `id_hashes` is keyed by tombstone origin; each origin is applied once."""
        while True:
            with self._log.begin_entry() as pending:
                replica, first_entry = self._follower.replica, pending.head.first_entry
                if origins := [origin for origin in id_hashes if origin not in replica.tombstones]:
                    new_hashes = [id_hashes[origin] for origin in origins]
                    pending.forgotten, _ = replica.find_revisions(new_hashes, first_entry)
                    pending.tombstones = origins
                    pending.pin_entries(progress_by_source)
                if self._log.try_append(pending):
                    return

    @_run_exclusively
    def store_tombstones(self, origins: Iterable[int]) -> None:
        """Record `origins` as applied tombstones, until the new entry leaves the window."""
        origins = set(origins)
        while True:
            with self._log.begin_entry() as pending:
                pending.tombstones = sorted(origins - self._follower.replica.tombstones.keys())
                if self._log.try_append(pending):
                    return

    @_run_exclusively
    def store_positions(self, progress_by_source: ProgressBySource) -> None:
        """Store source positions, and pending releases, in an entry without documents."""
        while True:
            with self._log.begin_entry() as pending:
                pending.pin_entries(progress_by_source)
                if self._log.try_append(pending):
                    return

    @_run_exclusively
    def release_positions(self, committed: Mapping[str, int]) -> None:
        """Unpin the entries before the `committed` position of each source, keyed by name."""
        self._log.release_positions(committed)

    @_run_exclusively
    def set_window(self, window: Window, allow_expiry: bool = True) -> int:
        """Store `window`, and return the number of documents that expire as a result.

        Without `allow_expiry`, raises `SettingError` if that number is not zero.
        """
        count, is_stored = 0, window == self._follower.catch_up().window
        while not is_stored:
            with self._log.begin_entry() as pending:
                head = pending.head
                count = count_expiring_documents(head, self._follower.replica, window, pending.now)
                if count and not allow_expiry:
                    raise SettingError(
                        f"window {window} would immediately delete {count:,} stored "
                        f"document{'s' * (count > 1)} from {self.backend_name}, whose "
                        f"window is {head.window}: omit window, or delete them with "
                        f"`streamdedup set-window {window}` or Detector.set_window"
                    )
                head.window = window
                is_stored = self._log.try_append(pending)
        if window != Window.from_setting(self.settings.window):
            self.settings = replace(self.settings, window=str(window))
        return count

    @_run_exclusively
    def start_at_seq(self, seq: int, window: Window) -> bool:
        """Set the first `seq` and the `window` of an empty log. Return False if not empty."""
        while True:
            with self._log.begin_entry() as pending:
                head = pending.head
                if is_empty := head.last_entry == 0:
                    head.next_seq, head.window_start_seq, head.window = seq, seq, window
                if self._log.try_append(pending):
                    return is_empty

    def run_maintenance(self, is_final: bool = False) -> None:
        """Catch up, apply retention and checkpoint the counters, at most once per second.

        With `is_final`, run immediately and until no work is left.
        """
        if is_final or time.monotonic() >= self._next_maintenance_time:
            self._maintain_state(is_final)

    @_run_exclusively
    def refresh_head(self) -> Head:
        """Apply the entries that other writers have appended, and return the head."""
        return self._follower.catch_up()

    def get_head(self) -> Head:
        """Return the head as last read: the window, the next seq and each source's position."""
        return self._follower.head

    def get_last_entry_id(self) -> LogEntryId:
        head = self._follower.head
        return LogEntryId(self.header.identity, head.last_entry, head.write_id)

    def has_entry(self, entry_id: LogEntryId) -> bool:
        """Return whether the log, as last read, contains the entry or has trimmed it."""
        identity, entry_number, write_id = entry_id
        return identity == self.header.identity and (
            entry_number < self._follower.head.first_entry
            or self._follower.get_write_id(entry_number) == write_id
        )

    def find_stored_seqs(self, origins: U64) -> I64:
        """Return the seq of the stored record with each origin, or 0."""
        return self._run_query(functools.partial(find_stored_seqs, origins))

    def get_digests(self, seqs: I64) -> U64:
        """Return the digest stored at each of `seqs`, or 0 if it has none or no id."""
        return self._run_query(functools.partial(get_digests, seqs))

    def find_unchanged_origins(self, batch: AnalyzedBatch) -> U64:
        """Return the origin of each document's latest revision if that has its digest, or 0."""
        return self._run_query(functools.partial(find_unchanged_origins, batch))

    @_run_exclusively
    def get_stats(self) -> StateStats:
        """Describe the state as last read. Raises `UnavailableError` if the backend is down."""
        return compute_stats(self._follower)

    def get_status_counts(self) -> dict[str, int]:
        return self._run_query(count_statuses)

    def get_term_frequencies(self) -> TermFrequencies:
        return self._run_query(read_term_frequencies)

    def get_category_counts(self) -> CategoryCounts:
        return self._run_query(read_category_counts)

    def close(self) -> None:
        """Finish the maintenance if possible, then release the backend and the replica."""
        follower = self._follower
        try:
            # Every batch is already in the log, and the next process can finish the maintenance.
            with contextlib.suppress(UnavailableError, StateError):
                if follower.backend.is_persistent and not (self._read_only or self._needs_reload):
                    self.run_maintenance(is_final=True)
        finally:
            with self._lock:
                self._closed = True
                follower.backend.close()
                follower.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @_run_exclusively
    def _run_query(self, query: Callable[[Follower], T]) -> T:
        return self._log.run_query(query)

    @_run_exclusively
    def _maintain_state(self, is_final: bool) -> None:
        while self._log.apply_retention() and is_final:
            pass
        self._checkpointer.write_checkpoint(is_final)
        self._next_maintenance_time = time.monotonic() + _MAINTENANCE_INTERVAL_SECONDS

    @_run_exclusively
    def _add_ignored_ngrams(self, ngrams: bytes) -> None:
        """Store those of `ngrams` that are new. Raises `SettingError` if that is not allowed."""
        while new_ngrams := self.ignored_history.select_new_ngrams(ngrams):
            if self._read_only:
                raise SettingError(
                    f"ignore has text that the state in {self.backend_name} does not ignore: "
                    "omit ignore, or add the text to the state with `streamdedup ignore`"
                )
            with self._log.begin_entry() as pending:
                pending.ignored_ngrams = new_ngrams
                self._log.try_append(pending)
            self.ignored_history.load_additions(self._follower)

    def _update_analysis(self, batch: AnalyzedBatch, ignored_version: int) -> AnalyzedBatch:
        """Return `batch`, analyzed again if that was done with other ignored text."""
        if batch.ignored_version == ignored_version:
            return batch
        updated = self.analyzer.analyze_batch(batch.documents, ignored_version)
        return updated._replace(ids=batch.ids, origins=batch.origins)

    def _compare_with_state(
        self, batch: AnalyzedBatch, follower: Follower
    ) -> tuple[AnalyzedBatch, BatchDecision]:
        self.ignored_history.load_additions(follower)
        batch = self._update_analysis(batch, self.ignored_history.latest_version)
        window_start_seq = compute_window_start(follower.head, follower.replica, time.time())
        return batch, check_batch(batch, follower, window_start_seq, self.settings)

    def _reload_state(self) -> None:
        self._attach_follower(reload_state(self._follower, self.settings, self._keys_per_document))

    def _attach_follower(self, follower: Follower) -> None:
        self._follower = follower
        self._log, self._checkpointer = Log(follower), Checkpointer(follower)
