"""A batch's results, and their conversion to each output type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from streamdedup.core.results import (
    EMPTY_LIST,
    AlertLine,
    Id,
    Keyword,
    KeywordsLine,
    Match,
    Result,
    Summary,
)
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.outcome import Alerts, BatchDecision, PriorCounts, fill_missing_ids
from streamdedup.kernels.types import I64, Array
from streamdedup.keywords.tagger import Tagger
from streamdedup.keywords.weights import compute_running_idf
from streamdedup.state.format import DUPLICATE, STATUSES


@dataclass
class ResultBatch:
    """Results by column. A list is built on first use, since a table needs no object per row."""

    given_ids: Sequence[Id | None]
    seq_array: I64 | None  # None for documents that were only checked
    rows: Array
    alerts: Alerts  # by ascending index
    keywords: list[list[Keyword]]

    @classmethod
    def from_decision(
        cls, analysis: AnalyzedBatch, decision: BatchDecision, tagger: Tagger | None
    ) -> "ResultBatch":
        tags: list[list[Keyword]] = [EMPTY_LIST] * len(decision.rows)
        if tagger and analysis.terms is not None and (idf := decision.idf) is not None:
            if isinstance(idf, PriorCounts):
                idf = compute_running_idf(analysis.terms.lists, *idf, tagger.settings)
            tags = tagger.rank_keywords(analysis.terms, idf)
        return cls(analysis.ids, decision.seqs, decision.rows, decision.alerts, tags)

    @classmethod
    def merge_parts(
        cls, first: "ResultBatch", second: "ResultBatch", mask: list[bool]
    ) -> "ResultBatch":
        """Interleave two parts of a batch. `mask` is true for each document in `first`."""
        indices = np.argsort(np.logical_not(mask), kind="stable").tolist()
        order, count = np.argsort(indices).tolist(), len(first.rows)

        def merge_column(name: str) -> list[Any]:
            values = [*getattr(first, name), *getattr(second, name)]
            return [values[index] for index in order]

        alerts = [(indices[index], alert) for index, alert in first.alerts.items()]
        alerts += [(indices[count + index], alert) for index, alert in second.alerts.items()]
        return cls(
            merge_column("given_ids"), np.array(merge_column("seqs")),
            np.concatenate([first.rows, second.rows])[order], dict(sorted(alerts)),
            merge_column("keywords"),
        )  # fmt: skip

    @cached_property
    def seqs(self) -> list[Any]:
        return [None] * len(self.rows) if self.seq_array is None else self.seq_array.tolist()

    @cached_property
    def ids(self) -> Sequence[Id]:
        return fill_missing_ids(self.given_ids, self.seqs)

    @cached_property
    def statuses(self) -> list[Any]:
        return [STATUSES[status] for status in self.rows["status"].tolist()]

    @cached_property
    def clusters(self) -> list[Id]:
        clusters = list(self.ids)
        for index, alert in self.alerts.items():
            if alert.cluster is not None:
                clusters[index] = alert.cluster
        return clusters

    @cached_property
    def matches(self) -> dict[int, list[Match]]:
        return {index: alert.matches for index, alert in self.alerts.items()}

    def __iter__(self) -> Iterator[Result]:
        results = list(map(
            Result, self.ids, self.seqs, self.statuses, self.clusters, repeat(EMPTY_LIST),
            self.keywords, self.rows["revision"].tolist(), self.rows["cut_short"].tolist(),
        ))  # fmt: skip
        for index, alert in self.alerts.items():
            results[index].matches, results[index].coverage = alert.matches, alert.coverage
        return iter(results)

    def get_kept_mask(self) -> list[bool]:
        return (self.rows["status"] < DUPLICATE).tolist()  # type: ignore[no-any-return]

    def build_keywords_lines(self) -> list[KeywordsLine]:
        columns = self.ids, self.seqs, self.statuses, self.clusters, self.keywords
        return list(map(KeywordsLine, *columns))

    def build_alert_lines(self) -> list[AlertLine]:
        return [
            AlertLine(
                self.ids[index],
                self.seqs[index],
                self.statuses[index],
                self.clusters[index],
                match_list,
                self.alerts[index].coverage,
            )
            for index, match_list in self.matches.items()
            if match_list or self.statuses[index] == "repeat"
        ]

    def build_summary(self, rejected_count: int) -> Summary:
        counts = np.bincount(self.rows["status"], minlength=len(STATUSES)).tolist()
        revisions, cut_short = (int(self.rows[name].sum()) for name in ("revision", "cut_short"))
        return Summary(
            **dict(zip(STATUSES, counts, strict=True)),
            rejected=rejected_count, revisions=revisions, cut_short=cut_short,
        )  # fmt: skip
