"""Extracts the features of all of a join's documents, using collection-wide frequencies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from streamdedup.core.documents import DocumentBatch
from streamdedup.core.results import Id, Pair, name_field_scores, round_scores
from streamdedup.core.threads import map_parallel, resolve_thread_count
from streamdedup.engine.analysis import AnalyzedBatch, Analyzer
from streamdedup.engine.ignored_files import read_ignored_texts
from streamdedup.engine.ignored_history import IgnoredTextHistory
from streamdedup.engine.outcome import fill_missing_ids
from streamdedup.index.search import Search
from streamdedup.kernels.arrays import Ragged, concatenate_rows
from streamdedup.kernels.tables import HashInterner, hash_strings
from streamdedup.kernels.types import F64, I32, I64, Array
from streamdedup.keywords.weights import compute_idf
from streamdedup.parser.field_usage import FieldUsage
from streamdedup.settings import Settings
from streamdedup.similarity.edit import SegmentKeys
from streamdedup.similarity.fields import FieldSimilarity
from streamdedup.similarity.ignored_text import hash_ignored_texts
from streamdedup.similarity.measure import Features, IndexKeys, Measure
from streamdedup.similarity.registry import MEASURES, choose_measure
from streamdedup.state.format import ROW

Batches = Iterable[DocumentBatch]
ProgressCallback = Callable[[int], object]  # receives the number of newly searched documents


class Collection(NamedTuple):
    measure: Measure
    ids: list[Id | None]
    input_positions: I64  # 1-based position of each document in its input
    rows: Array
    payloads: Ragged
    index_keys: IndexKeys
    left_count: int  # number of documents in the first input

    def create_search(self, settings: Settings) -> Search:
        window_start_rows, has_owners = (
            np.zeros(len(self.rows), np.int64),
            bool(settings.owner_field),
        )
        return Search(self.rows, 0, 0, window_start_rows, has_owners, True, settings.revisions)

    def build_pairs(
        self, lefts: I32, rights: I32, scores: F64, settings: Settings,
        field_scores: F64 | None = None,
    ) -> list[Pair]:  # fmt: skip
        """Convert pairs of rows. `field_scores` replaces those of the measure `fields`."""
        ids = self._get_ids(lefts), self._get_ids(rights)
        rounded_scores = round_scores(scores, settings.threshold)
        if not isinstance(self.measure, FieldSimilarity):
            return list(map(Pair, *ids, rounded_scores))
        if field_scores is None:
            sizes = self.rows["size"]
            field_scores = self.measure.score_fields(
                self.payloads.take_rows(rights), sizes[rights].astype(np.int64),
                self.payloads.take_rows(lefts), sizes[lefts].astype(np.int64),
            )  # fmt: skip
        named_scores = name_field_scores(field_scores, settings.field_names)
        return list(map(Pair, *ids, rounded_scores, named_scores))

    def _get_ids(self, indices: Array) -> Sequence[Id]:
        """Return the ids at `indices`. A missing id is derived from the input position."""
        return fill_missing_ids(
            list(map(self.ids.__getitem__, indices.tolist())),
            self.input_positions[indices].tolist(),
        )


class _BatchFeatures(NamedTuple):
    ids: Sequence[Id | None]
    rows: Array
    features: Features


def build_collection(
    inputs: list[Batches], settings: Settings, measure: Measure | None = None
) -> Collection:
    settings = replace(settings, keywords=0, passages=False, protect_numbers=False)
    measure = measure or choose_measure(settings, for_join=True)
    analyzer = Analyzer(
        settings,
        measure,
        IgnoredTextHistory(hash_ignored_texts(read_ignored_texts(settings), settings)),
    )
    document_counts, repeats, usage = [0] * len(inputs), list[int](), FieldUsage(settings)

    def iter_input_batches() -> Iterator[DocumentBatch]:
        for input_index, source in enumerate(inputs):
            has_repeats = settings.revisions and len(inputs) == 1
            for batch in _drop_repeats(source, repeats) if has_repeats else source:
                document_counts[input_index] += len(batch)
                usage.add_batch(batch)
                yield batch
        usage.validate_named_fields()
        yield DocumentBatch([])  # concatenation needs at least one part

    analyzed_batches = map_parallel(
        analyzer.analyze_batch, iter_input_batches(), resolve_thread_count(settings.threads)
    )
    if measure.requirements.needs_vectors:
        parts = list(_apply_final_idf(list(analyzed_batches), settings))
    else:
        parts = [
            _build_batch_features(batch, batch.features)
            for batch in analyzed_batches
            if batch.features
        ]
    select_keys = MEASURES[settings.measure].select_join_keys
    key_batches = select_keys([part.features.index_keys for part in parts])
    rows = np.concatenate([part.rows.view(np.uint8) for part in parts]).view(ROW)
    if len(inputs) > 1:
        rows["id_hash"] = 0
    payloads = concatenate_rows([part.features.payloads for part in parts])
    ids = list(chain.from_iterable(part.ids for part in parts))
    positions = np.concatenate([np.arange(1, size + len(repeats) + 1) for size in document_counts])
    return Collection(
        measure,
        ids,
        np.delete(positions, repeats),
        rows,
        payloads,
        _concatenate_index_keys(key_batches),
        document_counts[0],
    )


def _drop_repeats(batches: Batches, repeats: list[int]) -> Iterator[DocumentBatch]:
    """Yield `batches` without repeats, and append each repeat's index to `repeats`."""
    latest_digests: dict[int, int] = {}

    def is_new(index: int, id_hash: int, digest: int) -> bool:
        previous_digest, latest_digests[id_hash] = latest_digests.get(id_hash), digest
        if is_repeat := bool(id_hash) and previous_digest == digest:
            repeats.append(index)
        return not is_repeat

    offset = 0
    for batch in batches:
        columns = count(offset), batch.get_column("id_hash"), batch.get_column("digest")
        offset += len(batch)
        yield batch.filter_documents(list(map(is_new, *columns))) if any(columns[1]) else batch


def _build_batch_features(batch: AnalyzedBatch, features: Features) -> _BatchFeatures:
    rows = np.empty(len(batch.ids), ROW)
    batch.fill_rows(rows, features)
    return _BatchFeatures(batch.ids, rows, features)


def _apply_final_idf(batches: list[AnalyzedBatch], settings: Settings) -> Iterator[_BatchFeatures]:
    interner, term_ids_by_batch = HashInterner(), []
    for terms in filter(None, (batch.terms for batch in batches)):
        vocabulary_ids, *_ = interner.intern_hashes(hash_strings(terms.vocabulary))
        term_ids_by_batch.append(vocabulary_ids[terms.lists.values])
    document_count = sum(len(batch.documents) for batch in batches)
    idf = compute_idf(document_count, np.bincount(np.concatenate(term_ids_by_batch)), settings)
    for batch, term_ids in zip(batches, term_ids_by_batch, strict=True):
        yield _build_batch_features(batch, batch.compute_weighted_features(idf[term_ids], settings))


def _concatenate_index_keys(key_batches: list[IndexKeys]) -> IndexKeys:
    keys = concatenate_rows([batch.keys for batch in key_batches])
    if isinstance(key_batches[0], SegmentKeys):
        return SegmentKeys.from_payloads(keys, key_batches[0].measure)
    probes_are_keys = all(batch.probes is batch.keys for batch in key_batches)
    probes = keys if probes_are_keys else concatenate_rows([batch.probes for batch in key_batches])
    weights = [batch.weights[: batch.probes.offsets[-1]] for batch in key_batches]
    return IndexKeys(keys, probes, np.concatenate(weights), keys.get_sizes())
