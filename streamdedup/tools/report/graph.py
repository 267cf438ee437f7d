"""The graph of a report: its documents, and a pair for each match, with the figures of both."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamdedup.core.results import SCORE_DIGITS
from streamdedup.tools.report.alerts import Alert
from streamdedup.tools.report.coverage import ShingleSets
from streamdedup.tools.report.diff import PassageOffsets
from streamdedup.tools.report.resolver import DocumentResolver, ResolvedDocument
from streamdedup.tools.report.run_context import RunContext
from streamdedup.tools.report.tokenizer import ContentTokenizer, Spans

_SCORE_TOLERANCE = 1.5 * 10**-SCORE_DIGITS  # a score may be rounded up to the threshold


class ReportPair(msgspec.Struct, array_like=True, gc=False):
    """One match of an alert. assets/data.js reads these fields by position."""

    copy_index: int  # into `MatchGraph.documents`, as is `source_index`
    source_index: int
    score: float
    containment: float | None  # the fraction of the copy's shingles that the source has
    is_duplicate: bool  # whether this match dropped the copy
    passages: list[PassageOffsets]
    field_scores: dict[str, float] | None
    source_containment: float | None = None
    differences: tuple[Spans, Spans] | None = None  # None if the texts were not diffed

    def get_indices(self) -> tuple[int, int]:
        return self.copy_index, self.source_index


@dataclass
class MatchGraph:
    documents: list[ResolvedDocument] = field(default_factory=list)
    pairs: list[ReportPair] = field(default_factory=list)
    coverages: dict[int, float] = field(default_factory=dict)  # by document index
    dropped_indices: set[int] = field(default_factory=set)


def build_graph(alerts: list[Alert], resolver: DocumentResolver) -> MatchGraph:
    """Build the graph with the figures that `alerts` have."""
    graph, index_by_key = MatchGraph(), dict[object, int]()
    for alert in alerts:
        copy_index = len(graph.documents)
        index_by_key[str(alert.id), alert.seq] = copy_index
        graph.documents.append(resolver.resolve_alert(alert))
        if alert.coverage is not None:
            graph.coverages[copy_index] = alert.coverage
        if alert.status == "duplicate":
            graph.dropped_indices.add(copy_index)
    for copy_index, alert in enumerate(alerts):
        dropping_match = resolver.find_dropping_match(alert)
        for match in alert.matches:
            source_index = index_by_key.setdefault((str(match.id), match.seq), len(graph.documents))
            if source_index == len(graph.documents):
                graph.documents.append(resolver.resolve_match(alert, match))
            pair = ReportPair(
                copy_index, source_index, match.score, match.containment, match is dropping_match,
                sorted([*msgspec.structs.astuple(passage)] for passage in match.passages or ()),
                match.fields,
            )  # fmt: skip
            graph.pairs.append(pair)
    return graph


def add_overlaps(graph: MatchGraph, tokenizer: ContentTokenizer, run: RunContext) -> None:
    """Add the figures that need both texts, and detect changed documents that have no digest."""
    documents, pairs = graph.documents, graph.pairs
    contents = [document.content for document in documents]
    shingle_sets = ShingleSets(contents, tokenizer, run.settings)
    indices = np.array(
        [[pair.copy_index for pair in pairs], [pair.source_index for pair in pairs]], np.int64
    )
    overlaps = shingle_sets.compute_overlaps(contents, indices)
    changed_documents = _find_changed_documents(graph, overlaps.scores.tolist())
    if changed_documents and not run.has_ignored_additions:
        for document in changed_documents:
            document.resolution = "changed"
        contents = [document.content for document in documents]
        overlaps = shingle_sets.compute_overlaps(contents, indices)

    has_later_match = set[int]()
    containments = overlaps.containments.round(SCORE_DIGITS).T.tolist()
    coverages = overlaps.coverages.round(SCORE_DIGITS).tolist()
    for pair, (containment, source_containment) in zip(pairs, containments, strict=True):
        if contents[pair.copy_index] and contents[pair.source_index]:
            pair.source_containment = source_containment
            has_later_match.add(pair.source_index)
            if pair.copy_index not in graph.coverages:  # results of a release without coverage
                pair.containment = containment
    for index, coverage in enumerate(coverages):
        if index in has_later_match or (coverage and index not in graph.coverages):
            graph.coverages[index] = max(coverage, graph.coverages.get(index, 0))


def _find_changed_documents(graph: MatchGraph, scores: list[float]) -> list[ResolvedDocument]:
    """Return the unverified documents of the pairs for which `scores` differs from the alert."""
    reproduced_indices, suspects_by_pair = set[int](), []
    for pair, score in zip(graph.pairs, scores, strict=True):
        sides = pair.get_indices()
        if abs(score - pair.score) <= _SCORE_TOLERANCE:
            reproduced_indices.update(sides)
        elif all(graph.documents[index].content for index in sides):
            suspects_by_pair.append(
                {index for index in sides if graph.documents[index].resolution != "verified"}
            )
    # A document that reproduces another score is the less likely of the two to have changed.
    return [
        graph.documents[index]
        for suspects in suspects_by_pair
        for index in suspects - reproduced_indices or suspects
    ]
