"""Ranks terms by how well they distinguish one category from the others."""

import functools
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from streamdedup.core.errors import SettingError
from streamdedup.kernels.arrays import sort_unique
from streamdedup.kernels.types import F64, I64, Array

RankingMethod = Literal["usefulness", "ctd"]
TermRecord = dict[str, str | int | float]

_SCORE_DIGITS = 8
_MAX_LISTED_CATEGORIES = 30  # in an error message


class TermFrequencies(NamedTuple):
    """The number of counted documents, and the document frequency of each term."""

    document_count: int
    terms: list[str]  # sorted
    document_frequencies: I64

    def sort_by_frequency(self) -> I64:
        return np.argsort(-self.document_frequencies, kind="stable")

    def list_most_frequent(self, max_terms: int) -> list[TermRecord]:
        top_indices = self.sort_by_frequency()[:max_terms].tolist()
        return [
            {"term": self.terms[index], "documents": int(self.document_frequencies[index])}
            for index in top_indices
        ]


class Category(NamedTuple):
    document_count: int
    terms: I64  # indices into `TermFrequencies.terms`, ascending
    document_frequencies: I64
    occurrence_counts: I64


class RankedTerms(NamedTuple):
    """Terms by descending score. Ties are in alphabetical order."""

    terms: I64
    scores: F64
    document_frequencies: I64  # within the category


@dataclass(frozen=True)
class CategoryCounts:
    """A state's term counts, overall and per category."""

    overall: TermFrequencies
    categories: dict[str, Category]

    def rank_terms(self, name: str, by: RankingMethod, max_terms: int) -> RankedTerms:
        """Return the top `max_terms` terms of the category `name`, scored by the method `by`.

        Raises `SettingError` if the method or the category is unknown.
        """
        if by not in get_args(RankingMethod):
            raise SettingError(f"terms cannot be ranked by {by!r}: choose usefulness or ctd")
        if name not in self.categories:
            raise self._build_unknown_category_error(name)
        category = self.categories[name]
        score_terms = self._score_usefulness if by == "usefulness" else self._score_ctd
        terms, frequencies, scores = score_terms(category, max_terms)
        top_indices = np.argsort(-scores.round(12), kind="stable")[:max_terms]
        return RankedTerms(terms[top_indices], scores[top_indices], frequencies[top_indices])

    def list_top_terms(self, name: str, by: RankingMethod, max_terms: int) -> list[TermRecord]:
        """Return the top terms, with their document frequencies in and outside the category."""
        ranked, (_, terms, frequencies) = self.rank_terms(name, by, max_terms), self.overall
        return [
            {
                "term": terms[index],
                "score": round(score, _SCORE_DIGITS),
                "documents": inside_count,
                "elsewhere": int(frequencies[index]) - inside_count,
            }
            for index, score, inside_count in zip(
                *(column.tolist() for column in ranked), strict=True
            )
        ]

    def select_top_terms(self, max_terms: int, by: RankingMethod, name: str | None) -> I64:
        """Return the sorted indices of the top `max_terms` terms of the category `name`.

        If `name` is None, all categories contribute round-robin, so small ones are represented.
        """
        if name is None and not self.categories:
            raise self._build_unknown_category_error("")
        rankings = [
            self.rank_terms(category_name, by, max_terms)
            for category_name in (self.categories if name is None else [name])
        ]
        terms = np.concatenate([ranking.terms for ranking in rankings])
        scores = np.concatenate([ranking.scores for ranking in rankings])
        ranks = np.concatenate([np.arange(len(ranking.terms)) for ranking in rankings])
        interleaved = terms[np.lexsort((terms, -scores, ranks))]
        first_indices = np.sort(np.unique(interleaved, return_index=True)[1])
        return np.sort(interleaved[first_indices[:max_terms]])

    def _score_usefulness(self, category: Category, max_terms: int) -> tuple[I64, I64, F64]:
        """Score terms by |P(term | category) − P(term | any other document)|."""
        # A term absent from the category scores by its overall frequency, so only the most
        # frequent of those terms can be in the result.
        most_frequent = self._terms_by_frequency[: max_terms + len(category.terms)]
        terms = sort_unique(np.concatenate([category.terms, most_frequent]))
        inside_counts = np.zeros(len(terms), np.int64)
        inside_counts[terms.searchsorted(category.terms)] = category.document_frequencies
        other_document_count = max(self.overall.document_count - category.document_count, 1)
        outside_counts = self.overall.document_frequencies[terms] - inside_counts
        difference: Array = (
            inside_counts / category.document_count - outside_counts / other_document_count
        )
        return terms, inside_counts, np.abs(difference)

    def _score_ctd(self, category: Category, _max_terms: int) -> tuple[I64, I64, F64]:
        """Score terms by How and Narayanan's Category Term Descriptor."""
        document_idf = np.log(category.document_count / category.document_frequencies)
        category_idf = np.log(len(self.categories) / self._category_frequencies[category.terms])
        scores: Array = category.occurrence_counts * document_idf * category_idf
        return category.terms, category.document_frequencies, scores

    @functools.cached_property
    def _terms_by_frequency(self) -> I64:
        return self.overall.sort_by_frequency()

    @functools.cached_property
    def _category_frequencies(self) -> I64:
        return np.bincount(
            np.concatenate([category.terms for category in self.categories.values()])
        )

    def _build_unknown_category_error(self, name: str) -> SettingError:
        if not self.categories:
            return SettingError(
                f"the state has no categories (documents: {self.overall.document_count:,}, terms: "
                f"{len(self.overall.terms):,}): add documents that have a category, and set "
                "category-field if their category field has a different name"
            )
        by_size = sorted(self.categories.items(), key=lambda pair: -pair[1].document_count)
        listed = [
            f"{known_name} ({category.document_count:,})"
            for known_name, category in by_size[:_MAX_LISTED_CATEGORIES]
        ]
        suffix = f" and {len(by_size) - len(listed):,} more" if len(by_size) > len(listed) else ""
        return SettingError(
            f"the state has no category {name!r}: its categories, with their numbers of "
            f"documents, are {', '.join(listed)}{suffix}"
        )
