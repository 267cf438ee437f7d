"""Builds a report's data: every pair, and as many document texts as the size limit allows."""

from collections import Counter
from itertools import count
from typing import NamedTuple

import msgspec

from streamdedup.tools.report.alerts import ResultFiles
from streamdedup.tools.report.diff import DiffInput, find_differences
from streamdedup.tools.report.graph import MatchGraph, ReportPair
from streamdedup.tools.report.resolver import Resolution
from streamdedup.tools.report.spool import SpooledContent
from streamdedup.tools.report.tokenizer import ContentTokenizer, Spans

# A text in many pairs is stored once but diffed once per pair, so diffing has its own limit.
_DIFF_BYTES_PER_TEXT_BYTE = 8


class ReportDocument(msgspec.Struct, array_like=True, gc=False):
    """A document in the report. assets/data.js reads these fields by position."""

    id: str
    title: str
    owner: str
    tags: tuple[str, ...]
    resolution: Resolution
    is_listed: bool  # whether the lists by document and by owner have it
    is_dropped: bool
    coverage: float | None
    text_index: int | None  # into `ReportContents.texts`
    is_excerpt: bool = False  # whether only its shared text is included


class ReportText(msgspec.Struct, array_like=True, gc=False):
    text: str
    ignored_spans: Spans
    field_spans: Spans


class ReportContents(NamedTuple):
    """The field names are the JSON keys that assets/data.js reads."""

    documents: list[ReportDocument]
    pairs: list[ReportPair]
    texts: list[ReportText]


def build_contents(
    graph: MatchGraph, results: ResultFiles, tokenizer: ContentTokenizer, ids: set[str],
    max_text_bytes: int,
) -> ReportContents:  # fmt: skip
    """Add texts and diffs to `graph`. List the documents with `ids` or, if none, the run's."""
    contents = [document.content for document in graph.documents]
    selected_contents = [document.content for document in graph.documents if document.id in ids]
    pairs_to_diff, included = _select_texts(
        _sort_by_priority(graph), contents, selected_contents, max_text_bytes
    )
    texts = list(tokenizer.tokenize_for_display(included))
    diff_inputs = dict[SpooledContent | None, DiffInput](
        zip(included, map(DiffInput.from_text, texts), strict=True)
    )
    for pair in pairs_to_diff:
        copy, source = (diff_inputs[contents[i]] for i in pair.get_indices())
        pair.differences = find_differences(copy, source, pair.passages)
    text_indices = dict[SpooledContent | None, int](zip(included, count()))
    tags_by_index = {} if ids else _read_cluster_tags(graph, results)
    documents = [
        ReportDocument(
            id=document.id,
            title=document.spooled.title if document.spooled and contents[index] else "",
            owner=document.spooled.owner if document.spooled else "",
            tags=tags_by_index.get(index, ()),
            resolution=document.resolution,
            is_listed=document.id in ids if ids else document.is_in_run,
            is_dropped=index in graph.dropped_indices,
            coverage=graph.coverages.get(index) if not ids or document.id in ids else None,
            text_index=text_indices.get(contents[index]),
        )
        for index, document in enumerate(graph.documents)
    ]
    report_texts = [ReportText(text.text, text.ignored_spans, text.field_spans) for text in texts]
    return ReportContents(documents, graph.pairs, report_texts)


def _read_cluster_tags(graph: MatchGraph, results: ResultFiles) -> dict[int, tuple[str, ...]]:
    """Return the tags that clusters display, by document index.

    A cluster displays its source's tags, or a copy's if the source is from an earlier run.
    """
    documents = graph.documents
    displayed_indices = {
        pair.source_index if documents[pair.source_index].is_in_run else pair.copy_index
        for pair in graph.pairs
        if pair.is_duplicate
    }
    index_by_key = {(documents[i].id, documents[i].seq): i for i in displayed_indices}
    return {
        index: line.decode_tags()
        for line in results.read_keyword_lines()
        if (index := index_by_key.get((str(line.id), line.seq))) is not None
    }


def _select_texts(
    pairs: list[ReportPair], contents: list[SpooledContent | None],
    selected_contents: list[SpooledContent | None], max_text_bytes: int,
) -> tuple[list[ReportPair], list[SpooledContent]]:  # fmt: skip
    """Return the pairs to diff, and the contents to include, of which `selected_contents` lead."""
    pairs_to_diff, included = [], dict[SpooledContent, None]()
    text_budget, diff_budget = max_text_bytes, _DIFF_BYTES_PER_TEXT_BYTE * max_text_bytes
    for content in selected_contents:
        if content and content not in included and content.size_bytes <= text_budget:
            included[content], text_budget = None, text_budget - content.size_bytes
    for pair in pairs:
        sides = [side for side in (contents[pair.copy_index], contents[pair.source_index]) if side]
        new_sides = dict.fromkeys(side for side in sides if side not in included)
        text_bytes = sum(side.size_bytes for side in new_sides)
        passage_sizes = [
            end - start + source_end - source_start
            for start, end, source_start, source_end in pair.passages
        ]
        diff_bytes = sum(passage_sizes or [side.size_bytes for side in sides])
        if text_bytes <= text_budget and diff_bytes <= diff_budget:
            text_budget, diff_budget = text_budget - text_bytes, diff_budget - diff_bytes
            included |= new_sides
            if len(sides) == 2:
                pairs_to_diff.append(pair)
    return pairs_to_diff, list(included)


def _sort_by_priority(graph: MatchGraph) -> list[ReportPair]:
    """Order the pairs so that the first entries of the report's initial tab have their texts.

    With passages, that is by coverage. Otherwise it is round-robin over the sources, largest
    cluster and strongest pair first; in each round, pairs that dropped a document lead.
    """
    pairs = graph.pairs
    if any(pair.passages for pair in pairs):
        coverages = [
            graph.coverages.get(index, 0) * document.is_in_run
            for index, document in enumerate(graph.documents)
        ]
        return sorted(pairs, key=lambda pair: -max(coverages[i] for i in pair.get_indices()))
    by_strength = sorted(pairs, key=lambda pair: -max(pair.score, pair.containment or 0))
    cluster_sizes = Counter(pair.source_index for pair in pairs if pair.is_duplicate)
    pair_counts = Counter[tuple[int, bool]]()

    def assign_priority(pair: ReportPair) -> tuple[int, bool, int]:
        group = pair.source_index, pair.is_duplicate
        pair_counts[group] += 1
        return pair_counts[group], not pair.is_duplicate, -cluster_sizes[pair.source_index]

    return sorted(by_strength, key=assign_priority)
