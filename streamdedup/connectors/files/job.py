"""Assigns origins to the records of a run, so that a state can detect replayed records.

An origin is a hash of a record's bytes, its number and a seed. A file's own seed comes from its
path, size and mtime, and a pipe's is random. Two kinds of earlier seeds apply as well, without
which records would be dropped as copies of themselves:

- those in the manifest of the output directory, for an input whose records are all unchanged;
- those of unfinished runs, which the state pins until a later run has output their records.
"""

import re
import secrets
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest as hash64

from streamdedup.connectors.files.fingerprints import (
    Fingerprints,
    compute_input_digest,
    format_digest,
    spool_pipes,
)
from streamdedup.connectors.files.manifest import InputDigest, Manifest, read_manifest
from streamdedup.connectors.files.run_lock import RunLock, is_run_active
from streamdedup.connectors.interfaces import EngineInput
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.engine import Engine
from streamdedup.formats import Input
from streamdedup.formats.inputs import COLLECTION
from streamdedup.kernels.types import U64
from streamdedup.state.format import Head
from streamdedup.state.log import SourceProgress
from streamdedup.state.retention import END_POSITION

# In the head, an input is "run <hash> <hash of its path>". Its position is its seed. Its identity
# is "<lock token> <stored count> <resumed seed>", or empty if release 0.1.0 wrote it.
_SOURCE_NAME = re.compile(r"run [0-9a-f]+ ([0-9a-f]+)")
_SOURCE_IDENTITY = re.compile(r"(?:([0-9a-f]+) ([0-9]+) ([0-9]+))?")
_PROBE_RECORD_COUNT = 8  # leading records that are looked up under the seeds of other paths
_MAX_PINNED_INPUTS = 256  # every append rewrites the head, so it cannot list every input


class _UnfinishedInput(NamedTuple):
    source_name: str
    seed: int
    path_hash: int
    stored_count: int
    resumed_seed: int  # of the unfinished input whose records precede these, or 0
    is_pinned: bool


@dataclass
class _InputProgress:
    path_hash: int
    seeds: list[int]  # in order of precedence; new records get the first; empty if they get none
    record_count: int = 0
    stored_count: int = 0  # of the records whose origin has the first seed
    digest: int = 0
    probe_seeds: set[int] = field(default_factory=set)  # of unfinished runs
    replay_counts: Counter[int] = field(default_factory=Counter)  # by seed, in order of first use

    @property
    def source_name(self) -> str:
        return f"run {self.seeds[0]:x} {self.path_hash:x}"


class Job:
    """One run on a persistent state. Callers read `inputs`, where pipes may be spooled to files."""

    def __init__(
        self, engine: Engine, inputs: list[Input], output_directory: Path | None, cleanup: ExitStack
    ) -> None:
        self._engine, self._lock = engine, cleanup.enter_context(closing(RunLock()))
        self._unfinished = _list_unfinished_inputs(engine.get_head())
        self._progress: dict[Input, _InputProgress] = {}
        self._started_inputs: list[Input] = []
        manifest = read_manifest(output_directory) if output_directory else Manifest({})
        self._has_earlier_results = bool(manifest.file_sizes)
        seed_by_input = {source: _compute_seed(source) for source in inputs}
        digest_by_seed = {entry.seeds[0]: entry for entry in manifest.inputs}
        claimed_seeds = set(seed_by_input.values())
        unclaimed = [entry for seed, entry in digest_by_seed.items() if seed not in claimed_seeds]
        for source, seed in seed_by_input.items():
            path_hash, entry = _hash_value(source.path), digest_by_seed.get(seed)
            rereadable_source = source
            if entry is None and unclaimed and source.version != COLLECTION:
                rereadable_source = spool_pipes(source, cleanup)
                digest = compute_input_digest(rereadable_source, engine.settings)
                if entry := next((other for other in unclaimed if other.digest == digest), None):
                    unclaimed.remove(entry)
            # Without an output directory, a pipe may be unbounded, and pinning its entries would
            # disable the window.
            seeds = [seed] if source.version or output_directory else []
            self._progress[rereadable_source] = _InputProgress(
                path_hash, entry.seeds if entry else seeds
            )
        self.inputs = list(self._progress)

    def assign_origins(
        self, source: Input, analyzed: AnalyzedBatch, accepted: Fingerprints, digest: int
    ) -> EngineInput:
        """Assign origins to the next batch from `source`, and note how far the run has come.

        `accepted` has the fingerprints of the records in `analyzed`. `digest` also covers the
        rejected records.
        """
        progress, progress_by_source = self._progress[source], {}
        if source not in self._started_inputs[-1:]:
            self._start_input(source)
        origins = np.zeros(len(accepted.values), np.uint64)
        if progress.seeds:
            origins = accepted.compute_origins(progress.seeds[0])
        new_origins = origins
        if self._unfinished or self._has_earlier_results:
            stored_origins = self._find_stored_origins(source, analyzed, accepted)
            origins = np.where(stored_origins > 0, stored_origins, origins)
        progress.record_count += len(origins)
        progress.stored_count += int(np.count_nonzero(origins == new_origins))
        progress.digest += digest
        if progress.seeds:
            resumed_seed = next(iter(progress.replay_counts), 0)
            identity = f"{self._lock.token} {progress.stored_count} {resumed_seed}"
            progress_by_source[progress.source_name] = SourceProgress(
                progress.seeds[0], identity=identity
            )
        analyzed.documents.columns["origin"] = origins.tolist()
        return EngineInput(
            analyzed._replace(origins=origins), progress_by_source, validates_replay=True
        )

    def list_input_digests(self) -> list[InputDigest]:
        return [
            InputDigest(
                format_digest(progress.digest),
                list(dict.fromkeys([*progress.seeds, *progress.replay_counts])),
            )
            for source, progress in self._progress.items()
            if progress.seeds and progress.record_count and source.version != COLLECTION
        ]

    def release_inputs(self) -> None:
        """Remove this run from the head, and the unfinished inputs whose records it has output."""
        names = [progress.source_name for progress in self._progress.values() if progress.seeds]
        replay_counts = Counter[int]()
        for progress in self._progress.values():
            replay_counts.update(progress.replay_counts)
        for unfinished in self._unfinished:
            # Require a majority, since the input may have been corrected. One shared record is
            # not enough, since an unrelated input may start with the same record.
            if 2 * replay_counts[unfinished.seed] > unfinished.stored_count:
                # Release 0.1.0 also stored the whole run, under the first two words of the name.
                names += [unfinished.source_name, unfinished.source_name.rpartition(" ")[0]]
        self._engine.release_positions(dict.fromkeys(names, END_POSITION))

    def _start_input(self, source: Input) -> None:
        if len(self._started_inputs) > _MAX_PINNED_INPUTS:
            previous = self._started_inputs[-1]
            if previous.version:  # its seed can be recomputed, and earlier inputs pin the log
                self._engine.release_positions({self._progress[previous].source_name: END_POSITION})
        self._started_inputs.append(source)
        progress = self._progress[source]
        progress.probe_seeds = {
            unfinished.seed
            for unfinished in self._unfinished
            if unfinished.path_hash == progress.path_hash and unfinished.is_pinned
        }

    def _find_stored_origins(
        self, source: Input, analyzed: AnalyzedBatch, accepted: Fingerprints
    ) -> U64:
        """Return the first candidate origin of each record that is in the state, or 0."""
        progress = self._progress[source]
        if progress.record_count < _PROBE_RECORD_COUNT:
            count = _PROBE_RECORD_COUNT
            leading = Fingerprints(accepted.record_numbers[:count], accepted.values[:count])
            progress.probe_seeds.update(
                unfinished.seed
                for unfinished in self._unfinished
                for seed in {unfinished.seed, unfinished.resumed_seed or unfinished.seed}
                if self._engine.find_stored_seqs(leading.compute_origins(seed)).any()
            )
        stored_origins = np.zeros(len(accepted.values), np.uint64)
        for seed in dict.fromkeys([*progress.seeds, *sorted(progress.probe_seeds)]):
            origins = accepted.compute_origins(seed)
            if source.version == COLLECTION and (self._has_earlier_results or progress.probe_seeds):
                # A file's fingerprint includes its mtime, so a touched file is found by its id.
                is_stored = self._engine.find_stored_seqs(origins) > 0
                origins = np.where(
                    is_stored, origins, self._engine.find_unchanged_origins(analyzed)
                )
            is_stored = self._engine.find_stored_seqs(origins) > 0
            if is_stored.any():
                stored_origins = np.where(
                    is_stored & (stored_origins == 0), origins, stored_origins
                )
                progress.replay_counts[seed] += int(np.count_nonzero(is_stored))
        return stored_origins


def _list_unfinished_inputs(head: Head) -> list[_UnfinishedInput]:
    inputs = []
    for name, source in head.sources.items():
        name_match = _SOURCE_NAME.fullmatch(name)
        if name_match and (identity_match := _SOURCE_IDENTITY.fullmatch(source.identity)):
            token, stored_count, resumed_seed = identity_match.groups("0")
            if not is_run_active(token):
                unfinished = _UnfinishedInput(
                    name, source.position, int(name_match[1], 16), int(stored_count),
                    int(resumed_seed), source.pinned_from_entry > 0,
                )  # fmt: skip
                inputs.append(unfinished)
    return inputs


def _compute_seed(source: Input) -> int:
    return _hash_value(source.version) if source.version else secrets.randbits(62)


def _hash_value(value: object) -> int:
    return hash64(ascii(value).encode()) >> 2  # a position lies below ENDED
