"""`Detector`, the public library interface."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from itertools import chain, count
from operator import length_hint
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streamdedup.connectors.memory import MemorySink, MemorySource, Record, validate_iterable
from streamdedup.connectors.pipeline import Pipeline
from streamdedup.core.documents import DocumentBatch, hash_ids
from streamdedup.core.errors import SettingError
from streamdedup.core.results import Id, Result
from streamdedup.engine.engine import Engine
from streamdedup.kernels.types import U32
from streamdedup.keywords.categories import RankingMethod
from streamdedup.keywords.lexicon import Terms
from streamdedup.keywords.tagger import Tagger
from streamdedup.keywords.vectors import build_tf_idf_matrix
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import Settings, parse_settings, validate_id_field
from streamdedup.settings.fields import FieldSettings
from streamdedup.settings.keywords import KeywordSettings
from streamdedup.settings.window import Window
from streamdedup.similarity import measure, minhash, sets
from streamdedup.similarity.shingles import ShingleConfig
from streamdedup.text.folds import TextNormalizer

if TYPE_CHECKING:
    from datasketch import LeanMinHash
    from scipy.sparse import csr_matrix

_MIN_RECORDS_FOR_THREADS = 500


class Detector:
    """Finds near-duplicates and keywords in a stream of documents. Thread-safe.

    Every setting is a keyword argument: `Detector(threshold=0.9, keywords=0, state="seen.db")`.
    """

    def __init__(self, **settings: Any) -> None:
        parsed = validate_id_field(parse_settings(settings))
        parsed.validate_arrival_order("a Detector")
        self._engine = Engine(parsed)
        self._parser = DocumentParser(self.settings)

    @property
    def settings(self) -> Settings:
        """The effective settings, with omitted ones taken from the state."""
        return self._engine.settings

    def add(self, documents: Iterable[Record]) -> list[Result]:
        """Compare each document with earlier ones, store it, and return one result for each.

        An invalid document gets the status `rejected` and a `reason`.
        """
        return self._collect_results(validate_iterable(documents, "add"))

    def check(self, documents: Iterable[Record]) -> list[Result]:
        """Compare each document with the state only, and return its result. Stores nothing.

        Equal ids are not treated as revisions, and no result has a `seq`.
        """
        fallback_ids = map("check:{}".format, count(1))
        return self._collect_results(validate_iterable(documents, "check"), fallback_ids)

    def stream(self, documents: Iterable[Record]) -> Iterator[Result]:
        """Add `documents` lazily and yield their results. The input may be unbounded.

        No result waits for a later document: an iterator is consumed on another thread, up to two
        batches ahead of the results. With `batch_size=1` it is consumed on the calling thread, one
        document per result.
        """
        records, batch_size = validate_iterable(documents, "stream"), self.settings.batch_size
        is_live = batch_size > 1 and not isinstance(records, Sized)
        source, sink = MemorySource(records, self._parser, batch_size, is_live), MemorySink()
        batches = Pipeline(self._engine, source, sink).process_lazily()
        return chain.from_iterable(sink.drain_results() for _ in batches)

    def forget(self, ids: Iterable[Id], scope: Id | Sequence[Id] = ()) -> int:
        """Remove every revision of `ids`, and return how many of them were in the state.

        With `scope_field`, `scope` must have one value for each of those fields.
        """
        ids = [ids] if isinstance(ids, str | int) else ids
        scope_values = [scope] if isinstance(scope, str | int | float) else scope
        return self._engine.forget_ids(hash_ids(ids, scope_values, self.settings.scope_field))

    def set_window(self, window: str | int) -> int:
        """Change the state's window, delete the documents outside it, and return their count."""
        expired_count = self._engine.set_window(Window.from_setting(window))
        self._engine.run_maintenance(is_final=True)
        return expired_count

    def vectors(
        self, documents: Iterable[Record], *, terms: Iterable[str] | None = None,
        best: int | None = None, by: RankingMethod = "usefulness",
        category: str | int | None = None,
    ) -> tuple["csr_matrix", list[str]]:  # fmt: skip
        """Return a TF-IDF matrix of shape [documents, terms] and each column's term.

        Nothing is stored. Document frequencies come from the state or, if it has none, from
        `documents`. The columns are all counted terms, or `terms`, or the `best` terms that rank
        highest by `by` at distinguishing the categories, or `category` from the others.
        """
        if best is None and (category is not None or by != "usefulness"):
            raise SettingError("by and category rank terms: set best to a number of terms")
        if best is not None and (terms is not None or best < 1):
            raise SettingError("best must be 1 or more, and cannot be given along with terms")
        records = list(validate_iterable(documents, "vectors"))
        with self._open_engine_with_counts(records) as engine:
            if best is None:
                frequencies = engine.get_term_frequencies()
                columns = frequencies.terms if terms is None else _validate_terms(terms)
            else:
                category_counts = engine.get_category_counts()
                term_indices = category_counts.select_top_terms(
                    best, by, None if category is None else str(category)
                )
                frequencies = category_counts.overall
                columns = [frequencies.terms[index] for index in term_indices]
        source = MemorySource(records, self._parser, self.settings.batch_size)
        batches = map(self._extract_terms, source.read_valid_batches())
        return build_tf_idf_matrix(batches, columns, frequencies, self.settings), columns

    def shingle_hashes(self, text: str) -> U32:
        """Return the 32-bit hashes of the distinct shingles of `text`: the input of MinHash."""
        folded, is_set = self._folds.tokenize_texts([text.encode()]), np.zeros(1, np.bool_)
        batch = measure.TokenBatch([], folded, is_set, np.zeros(1, np.uint64), self._folds)
        shingling = ShingleConfig(self.settings.shingle, self.settings.multiset)
        features = sets.extract_set_features(
            batch, shingling, sets.MemberKeyWriter(True), len(folded.hashes)
        )
        return features.index_keys.keys.values[: features.sizes[0]].copy()

    def minhash(self, text: str, num_perm: int = 128) -> "LeanMinHash":
        """Return the MinHash signature of `text`, for datasketch's indexes. Stores nothing."""
        from datasketch import LeanMinHash  # takes a second to import

        if num_perm < 1:
            raise SettingError(f"num_perm cannot be {num_perm}: give 1 or more")
        signature = minhash.compute_signature(self.shingle_hashes(text), num_perm)
        return LeanMinHash(seed=minhash.SEED, hashvalues=signature, scheme=minhash.SCHEME)

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _open_engine_with_counts(self, records: list[Record]) -> Iterator[Engine]:
        """Yield this engine if it has term counts, or else a temporary one holding `records`."""
        if self._engine.refresh_head().counted_documents:
            yield self._engine
            return
        names = [field.name for field in fields(KeywordSettings)]
        names += self.settings.explicit_names & {field.name for field in fields(FieldSettings)}
        with Detector(**self.settings.get_values(names) | {"keywords": 1}) as temporary_detector:
            temporary_detector.add(records)
            yield temporary_detector._engine

    def _extract_terms(self, documents: DocumentBatch) -> Terms:
        return self._tagger.extract_terms(
            documents, self._engine.analyzer.tokenize_documents(documents)
        )

    @cached_property
    def _folds(self) -> TextNormalizer:
        return TextNormalizer(self.settings)

    @cached_property
    def _tagger(self) -> Tagger:
        return self._engine.analyzer.tagger or Tagger(self.settings)

    def _collect_results(
        self, records: Iterable[Record], check_ids: Iterator[str] | None = None
    ) -> list[Result]:
        """Add `records` or, given the fallback ids of a check, only compare them."""
        # An iterator may be bound to the calling thread, like a database cursor.
        is_large = length_hint(records) > _MIN_RECORDS_FOR_THREADS and isinstance(records, Sequence)
        thread_count = self._engine.thread_count if is_large else 1
        source = MemorySource(records, self._parser, self.settings.batch_size, False, check_ids)
        sink = MemorySink()
        Pipeline(self._engine, source, sink, thread_count, check_only=bool(check_ids)).process_all()
        return sink.results


def _validate_terms(terms: Iterable[str]) -> list[str]:
    columns = list(terms)
    if isinstance(terms, str) or len(set(columns)) < len(columns):
        raise SettingError("terms must be a list of strings with no duplicates, as vectors returns")
    return columns
