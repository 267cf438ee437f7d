"""The stateless analysis of a batch: tokens, features and terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdedup.core.documents import DocumentBatch
from streamdedup.core.results import Id
from streamdedup.engine.ignored_history import IgnoredTextHistory
from streamdedup.engine.term_counts import TermCounter
from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import hash_strings
from streamdedup.kernels.types import F64, I64, U64, Array, Flags
from streamdedup.keywords.lexicon import Terms
from streamdedup.keywords.tagger import Tagger
from streamdedup.keywords.weights import compute_tf_idf
from streamdedup.settings import Settings
from streamdedup.similarity.containment import ContainmentFilter
from streamdedup.similarity.measure import Features, IndexKeys, Measure, TermVectors, TokenBatch
from streamdedup.similarity.numbers import extract_numbers
from streamdedup.similarity.passages.winnowing import Winnowing
from streamdedup.similarity.payload_extras import append_extras
from streamdedup.state.format import EMPTY, ORIGINAL
from streamdedup.text.folds import TextNormalizer
from streamdedup.text.notices import blank_links_and_notices, blank_spans
from streamdedup.text.tokens import Tokens, tokenize, tokenize_with_plain

_NO_OWNERS, _NO_COUNTS = np.empty(0, np.uint64), np.empty(0, np.int64)


class AnalyzedBatch(NamedTuple):
    documents: DocumentBatch
    ignored_version: int  # see `IgnoredTextHistory`
    ids: Sequence[Id | None]
    id_hashes: U64
    digests: U64
    record_digests: U64
    is_partial: Flags
    origins: U64
    owners: U64  # this is empty, and optional fields are None, if the settings do not need them
    token_offsets: I64
    terms: Terms | None
    term_counter: TermCounter | None
    measure: Measure
    token_batch: TokenBatch | None  # large, so kept only for `compute_weighted_features`
    numbers: Ragged | None
    title_number_counts: I64
    fingerprints: IndexKeys | None
    containment_filter: ContainmentFilter | None
    shingle_samples: IndexKeys | None
    features: Features | None  # None if they depend on the state's term counts

    def compute_weighted_features(self, idf: F64, settings: Settings) -> Features:
        """Compute the features from `idf`, which has one value per element of `terms.lists`."""
        assert self.terms is not None and self.token_batch is not None
        hashes, weights = (
            hash_strings(self.terms.vocabulary),
            compute_tf_idf(self.terms, idf, settings),
        )
        token_batch = self.token_batch._replace(
            vectors=TermVectors(hashes, self.terms.lists, weights)
        )
        return append_extras(self.measure.extract_features(token_batch), self.numbers, None)

    def fill_rows(self, rows: Array, features: Features) -> None:
        """Initialize `rows`, one per document, with the values known before comparison."""
        _fill_rows(
            rows, self.id_hashes, self.digests, self.origins, self.owners,
            self.token_offsets, features.sizes, features.sketches,
        )  # fmt: skip


class Analyzer:
    """Analyzes batches. It is thread-safe, and mostly runs without the GIL."""

    def __init__(self, settings: Settings, measure: Measure, ignored: IgnoredTextHistory) -> None:
        self._settings, self._measure = settings, measure
        self._ignored, self._folds = ignored, TextNormalizer(settings)
        self._needs_vectors = measure.requirements.needs_vectors
        self._containment_filter = None
        if threshold := settings.containment_threshold:
            self._containment_filter = ContainmentFilter.from_recall(threshold, settings.recall)
        self.tagger = Tagger(settings) if settings.keywords or self._needs_vectors else None

    def tokenize_documents(self, documents: DocumentBatch) -> Tokens:
        """Return the unfolded tokens that terms are built from, without the ignored tokens."""
        is_set = documents.get_array("is_set", np.bool_)
        ignored_filter = self._ignored.get_filter(self._ignored.latest_version)
        return ignored_filter.filter_tokens(tokenize(documents.contents, is_set), is_set)

    def analyze_batch(self, documents: DocumentBatch, version: int | None = None) -> AnalyzedBatch:
        """Analyze `documents` without the ignored text of `version`, by default the latest."""
        settings, measure = self._settings, self._measure
        version = self._ignored.latest_version if version is None else version
        ignored_filter = self._ignored.get_filter(version)
        contents, is_set = documents.contents, documents.get_array("is_set", np.bool_)
        terms = None
        if self.tagger:
            all_tokens, plain_tokens = tokenize_with_plain(contents, is_set, self._folds.table)
            terms = self.tagger.extract_terms(
                documents, ignored_filter.filter_tokens(plain_tokens, is_set)
            )
        else:
            all_tokens = tokenize(contents, is_set, self._folds.table)
        tokens = ignored_filter.filter_tokens(all_tokens, is_set)
        folded_tokens = self._folds.fold_tokens(tokens, is_set)
        token_batch = TokenBatch(
            contents, folded_tokens, is_set, documents.get_array("scope"), self._folds
        )
        numbers, title_number_counts = None, _NO_COUNTS
        if settings.protect_numbers:
            # Only a drop by containment allows for a new title.
            has_title = documents.get_array("has_title", np.bool_) & (settings.drop_containment > 0)
            numbers, title_number_counts = extract_numbers(
                _blank_unprotected_text(all_tokens, tokens), has_title
            )
        token_positions = fingerprints = features = samples = None
        if settings.passages:
            token_positions, fingerprints = Winnowing.from_min_passage(
                settings.min_passage
            ).extract_features(token_batch)
        if not self._needs_vectors:
            features = append_extras(
                measure.extract_features(token_batch), numbers, token_positions
            )
            if self._containment_filter:
                samples = self._containment_filter.sample_shingles(features)
        return AnalyzedBatch(
            documents, version, documents.get_column("id"), documents.get_array("id_hash"),
            documents.get_array("digest"), documents.get_array("record_digest"),
            documents.get_array("is_partial", np.bool_), documents.get_array("origin"),
            documents.get_array("owner") if settings.owner_field else _NO_OWNERS,
            folded_tokens.offsets, terms, terms and TermCounter.from_terms(terms),
            measure, None if features else token_batch, numbers, title_number_counts,
            fingerprints, self._containment_filter, samples, features,
        )  # fmt: skip


def _blank_unprotected_text(all_tokens: Tokens, kept_tokens: Tokens) -> Ragged:
    """Return a copy of the texts with links, notices and ignored tokens blanked."""
    texts = Ragged(all_tokens.text.copy(), all_tokens.bounds)
    blank_links_and_notices(texts)
    if kept_tokens is not all_tokens:
        is_ignored = ~np.isin(all_tokens.starts, kept_tokens.starts)
        blank_spans(texts.values, all_tokens.starts[is_ignored], all_tokens.stops[is_ignored])
    return texts


@kernel
def _fill_rows(
    rows: Array, id_hashes: U64, digests: U64, origins: U64, owners: U64,
    token_offsets: I64, sizes: I64, sketches: U64,
) -> None:  # fmt: skip
    for index in range(len(rows)):
        row, first, second = rows[index], sketches[index, 0], sketches[index, 1]
        if len(owners):
            first, second = first ^ second, owners[index]
        row["sketch"][0], row["sketch"][1] = first, second
        row["id_hash"], row["digest"], row["origin"] = (
            id_hashes[index],
            digests[index],
            origins[index],
        )
        row["size"], row["representative_seq"], row["start"], row["result_size"] = (
            sizes[index],
            0,
            0,
            0,
        )
        row["status"] = EMPTY if token_offsets[index] == token_offsets[index + 1] else ORIGINAL
        row["revision"] = row["cut_short"] = row["forgotten"] = False
