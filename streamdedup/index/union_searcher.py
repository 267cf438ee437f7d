"""Searches the measure's index and the index of containment samples as one."""

from typing import NamedTuple

import numpy as np

from streamdedup.index.sample_index import SampleSearcher
from streamdedup.index.search import CandidateSearcher, Search, group_postings
from streamdedup.kernels.arrays import Ragged, copy_array
from streamdedup.kernels.methods import method
from streamdedup.kernels.tables import allocate_scratch_slots
from streamdedup.kernels.types import F64, I32
from streamdedup.similarity.measure import PairFilter


class UnionSearcher(NamedTuple):
    """A `CandidateSearcher` that finds the candidates of both of its searchers."""

    measure_searcher: CandidateSearcher
    sample_searcher: SampleSearcher
    sample_filter: PairFilter
    candidate_rows: I32
    postings: I32
    counts: F64
    slots: I32

    @classmethod
    def from_searchers(
        cls, measure_searcher: CandidateSearcher, sample_searcher: SampleSearcher,
        sample_filter: PairFilter,
    ) -> "UnionSearcher":  # fmt: skip
        capacity = len(measure_searcher.candidate_rows) + len(sample_searcher.candidate_rows)
        return cls(
            measure_searcher, sample_searcher, sample_filter, np.empty(capacity, np.int32),
            np.empty(capacity, np.int32), np.empty(capacity), allocate_scratch_slots(capacity),
        )  # fmt: skip

    @method
    def find_candidates(self, search: Search, measure: PairFilter, document: int) -> int:
        first_count = self.measure_searcher.find_candidates(search, measure, document)
        second_count = self.sample_searcher.find_candidates(search, self.sample_filter, document)
        copy_array(self.measure_searcher.candidate_rows[:first_count], self.postings)
        copy_array(self.sample_searcher.candidate_rows[:second_count], self.postings[first_count:])
        postings = self.postings[: first_count + second_count]
        return group_postings(postings, self.slots, self.candidate_rows, self.counts)

    @method
    def is_truncated(self) -> bool:
        return self.measure_searcher.is_truncated() or self.sample_searcher.is_truncated()

    @method
    def insert_document(self, document: int, row: int, is_indexed: bool) -> None:
        self.measure_searcher.insert_document(document, row, is_indexed)
        self.sample_searcher.insert_document(document, row, is_indexed)

    def copy_for_threads(self, thread_count: int) -> list["UnionSearcher"]:
        return [self]

    def export_keys(self) -> Ragged:
        return self.measure_searcher.export_keys()
