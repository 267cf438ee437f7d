"""Finds candidates for edit distance by Pass-Join, applied recursively to common segments.

Split a span that has at most `k` edits into `k + 1` segments. For some `i`, segment `i` is
unchanged, with at most `i` edits before it and `k - i` after it. A *node* is one such case: the
hash of the segments that are assumed unchanged, and the remaining spans with their edit limits.

A text is indexed under the key of each node of its first split. If a key is saturated, as that of
a shared prefix is, the text splits one of that node's spans in turn, and posts to the key's
*marker* instead. A search reads each key's whole list, and descends wherever a marker is inside
the window. So it misses no pair, whichever nodes a text was indexed under.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.index.posting_table import (
    NO_POSTING,
    PREVIOUS_COLUMN,
    ROW_COLUMN,
    PostingTable,
    find_latest_posting,
    insert_posting,
    prefetch_slot,
)
from streamdedup.index.search import Search, can_rows_match
from streamdedup.kernels.arrays import Ragged, get_row
from streamdedup.kernels.compiler import inline, subroutine
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, mix_bits
from streamdedup.kernels.methods import method
from streamdedup.kernels.types import I32, I64, U32, U64, Array, Flags
from streamdedup.similarity.edit import (
    SCOPE_WORDS,
    EditDistance,
    SegmentKeys,
    compute_max_edits,
    count_segments,
)
from streamdedup.similarity.measure import PairFilter

_SATURATION_COUNT = 8  # postings under one key
_MAX_DEPTH = 32
# A marker is its key plus this Fibonacci number, which Fibonacci hashing maps to a nearby slot.
_MARKER_OFFSET = np.uint64(39_088_169)
_SATURATED_COST = 1 << 40  # exceeds any row index

# A span's columns: its bounds in the text at hand, its length in the indexed text, its edit limit.
# A node has a fixed number of spans, and an unused one has an edit limit of 0.
_START, _STOP, _LENGTH, _MAX_EDITS = range(4)


class _Nodes(NamedTuple):
    """Scratch space for a stack or a queue of nodes. Node 0 is the one being split."""

    hashes: U64
    depths: I32
    spans: I32  # [nodes, spans, 4]


class SegmentSearcher(NamedTuple):
    """The `CandidateSearcher` of the edit measure.

    If a document's first search finds no candidate before the batch, its second search reads only
    the postings of the batch.
    """

    table: PostingTable
    measure: EditDistance
    payloads: Ragged
    max_keys: int  # per document
    first_row: int
    window_start_rows: I64
    inserted_keys: Ragged
    has_no_candidates: Flags  # per document
    # The remaining fields are scratch space, of which each thread has a copy.
    candidate_rows: I32
    is_collected: Flags  # per row: all False between searches
    nodes: _Nodes
    work_counts: I64  # the keys looked up and the postings read by all searches

    @classmethod
    def from_table(
        cls, table: PostingTable, index_keys: SegmentKeys, search: Search
    ) -> "SegmentSearcher":
        measure, quotas = index_keys.measure, index_keys.quotas
        max_keys = int(quotas.max(initial=0))
        return cls(
            table, measure, index_keys.keys, max_keys, search.first_row, search.window_start_rows,
            Ragged.allocate(quotas.sum(), np.uint32, len(quotas)), np.zeros(len(quotas), np.bool_),
            *_allocate_buffers(search.first_row + len(quotas), measure.max_edits, max_keys),
        )  # fmt: skip

    def copy_for_threads(self, thread_count: int) -> list["SegmentSearcher"]:
        searchers, row_count = [self], len(self.candidate_rows)
        for _ in range(thread_count - 1):
            buffers = _allocate_buffers(row_count, self.measure.max_edits, self.max_keys)
            searchers.append(SegmentSearcher._make(self[: -len(buffers)] + buffers))
        return searchers

    def export_keys(self) -> Ragged:
        return self.inserted_keys

    @method
    def find_candidates(self, search: Search, measure: PairFilter, document: int) -> int:
        query_row, count = search.rows[search.first_row + document], 0
        for index in range(_collect_rows(self, document)):
            row = np.uint32(self.candidate_rows[index])
            candidate_row = search.rows[row]
            self.candidate_rows[count], self.is_collected[row] = row, False
            count += (
                can_rows_match(search, measure, query_row, candidate_row, 1.0)
                and not candidate_row["forgotten"]
            )
        self.has_no_candidates[document] = count == 0
        return count

    @method
    def is_truncated(self) -> bool:
        return False

    @method
    def insert_document(self, document: int, row: int, is_indexed: bool) -> None:
        offset = self.inserted_keys.offsets[document]
        if is_indexed:
            offset = _insert_text(self, document, row, offset)
        self.inserted_keys.offsets[document + 1] = offset


def _allocate_buffers(
    row_count: int, max_edits: int, max_keys: int
) -> tuple[Array, Array, _Nodes, Array]:
    """Return the scratch fields of `SegmentSearcher`."""
    # A node has at most (max_edits + 1) ** 2 children, and a search has one root per length.
    capacity = max_keys + (2 * max_edits + 2 + _MAX_DEPTH) * (max_edits + 1) ** 2
    spans = np.empty((capacity, max(max_edits, 1), 4), np.int32)
    nodes = _Nodes(np.empty(capacity, np.uint64), np.empty(capacity, np.int32), spans)
    return (
        np.empty(row_count + 1, np.int32), np.zeros(row_count, np.bool_), nodes,
        np.zeros(2, np.int64),
    )  # fmt: skip


@subroutine
def _collect_rows(searcher: SegmentSearcher, document: int) -> int:
    """Write the distinct rows under the probes of `document` to `candidate_rows`; count them."""
    table, nodes, measure = searcher.table, searcher.nodes, searcher.measure
    payload, node_count, row_count = get_row(searcher.payloads, document), 1, 0
    size, is_batch_only = len(payload) - SCOPE_WORDS, searcher.has_no_candidates[document]
    min_row = max(searcher.window_start_rows[document], searcher.first_row * is_batch_only)
    for length in range(max(size - measure.max_edits, 1), size + measure.max_edits + 1):
        if abs(size - length) <= compute_max_edits(measure, max(size, length)):
            _write_root(nodes, measure, payload, length)
            node_count = _append_children(table, nodes, payload, 0, True, node_count)
    lookup_count = posting_count = 0
    while node_count > 1:
        node_count, lookup_count = node_count - 1, lookup_count + 1
        key = _get_key(nodes, node_count)
        posting = find_latest_posting(table, key)
        while _is_in_window(table, posting, min_row):
            row = np.uint32(table.postings[np.uint32(posting), ROW_COLUMN])
            searcher.candidate_rows[row_count] = row
            row_count += not searcher.is_collected[row]
            searcher.is_collected[row], posting_count = True, posting_count + 1
            posting = table.postings[np.uint32(posting), PREVIOUS_COLUMN]
        marker_posting = find_latest_posting(table, _get_marker(key))
        if _is_in_window(table, marker_posting, min_row) and nodes.depths[node_count] < _MAX_DEPTH:
            _copy_node(nodes, node_count, 0)
            for span in range(nodes.spans.shape[1]):
                if _is_splittable(nodes, span):
                    node_count = _append_children(table, nodes, payload, span, True, node_count)
    searcher.work_counts[0] += lookup_count
    searcher.work_counts[1] += posting_count
    return row_count


@subroutine
def _insert_text(searcher: SegmentSearcher, document: int, row: int, offset: int) -> int:
    """Index `document`, append its keys to `inserted_keys` at `offset`, and return the new offset.

    Each node takes one key. They are split breadth first, until `max_keys` is reached.
    """
    table, nodes, payload = searcher.table, searcher.nodes, get_row(searcher.payloads, document)
    min_row, max_children = searcher.window_start_rows[document], searcher.measure.max_edits + 1
    _write_root(nodes, searcher.measure, payload, len(payload) - SCOPE_WORDS)
    node, node_count = 1, _append_children(table, nodes, payload, 0, False, 1)
    while node < node_count:
        key = _get_key(nodes, node)
        if (
            node_count + max_children <= searcher.max_keys
            and nodes.depths[node] < _MAX_DEPTH
            and _compute_key_cost(table, key, min_row) > _SATURATION_COUNT
        ):
            _copy_node(nodes, node, 0)
            span = _choose_span(table, nodes, payload, min_row, node_count)
            if span >= 0:
                node_count = _append_children(table, nodes, payload, span, False, node_count)
                key = _get_marker(key)
        searcher.inserted_keys.values[offset] = key
        offset, node = offset + insert_posting(table, key, row), node + 1
    return offset


@inline
def _choose_span(
    table: PostingTable, nodes: _Nodes, text: U32, min_row: int, node_count: int
) -> int:
    """Return the span of node 0 whose segments are rarest, or -1 if none can be split."""
    best_span, best_cost = -1, 0
    for span in range(nodes.spans.shape[1]):
        if _is_splittable(nodes, span):
            cost = 0
            for child in range(
                node_count, _append_children(table, nodes, text, span, False, node_count)
            ):
                cost += _compute_key_cost(table, _get_key(nodes, child), min_row)
            if best_span < 0 or cost < best_cost:
                best_span, best_cost = span, cost
    return best_span


@inline
def _compute_key_cost(table: PostingTable, key: np.uint64, min_row: int) -> int:
    """Return the posting count of `key`, or if saturated, a large cost: the earlier, the larger."""
    posting = latest_posting = find_latest_posting(table, key)
    for posting_count in range(_SATURATION_COUNT):
        if not _is_in_window(table, posting, min_row):
            return posting_count
        posting = table.postings[posting, PREVIOUS_COLUMN]
    return _SATURATED_COST - int(table.postings[latest_posting, ROW_COLUMN])


@subroutine
def _append_children(
    table: PostingTable, nodes: _Nodes, text: U32, span: int, is_probe: bool, node_count: int
) -> int:
    """Split `span` of node 0, write the children from `node_count`, and return the new count.

    If `is_probe`, a segment has a child for each shift that the edits on its two sides allow.
    """
    start, stop = nodes.spans[0, span, _START], nodes.spans[0, span, _STOP]
    length, max_edits = nodes.spans[0, span, _LENGTH], nodes.spans[0, span, _MAX_EDITS]
    seed, final_shift = nodes.hashes[0] + np.uint64(span << 32), stop - start - length
    for edits_before in range(max_edits + 1):
        edits_after, offset = max_edits - edits_before, edits_before * length // (max_edits + 1)
        width = (edits_before + 1) * length // (max_edits + 1) - offset
        length_after = length - offset - width
        min_shift = max(-edits_before, final_shift - edits_after, -offset) * is_probe
        max_shift = min(edits_before, final_shift + min(edits_after, length_after)) * is_probe
        for position in range(start + offset + min_shift, start + offset + max_shift + 1):
            _copy_node(nodes, 0, node_count)
            hash_value = mix_bits(seed + np.uint64(length << 8 | edits_before))
            for index in range(position, position + width):
                hash_value = (hash_value + text[np.uint64(index)]) * GOLDEN_RATIO
            nodes.hashes[node_count] = mix_bits(hash_value)
            nodes.depths[node_count] += 1
            # A span with `k` edits owns `k` consecutive elements, which its two parts divide.
            if edits_before:
                _write_span(nodes, node_count, span, start, position, offset, edits_before)
            if edits_after:
                _write_span(
                    nodes, node_count, span + edits_before, position + width, stop, length_after,
                    edits_after,
                )  # fmt: skip
            prefetch_slot(table, _get_key(nodes, node_count))
            node_count += 1
    return node_count


@inline
def _write_root(nodes: _Nodes, measure: EditDistance, payload: U32, length: int) -> None:
    """Make node 0 align the whole text of `payload` with an indexed text of `length`."""
    size = len(payload) - SCOPE_WORDS
    nodes.hashes[0] = np.uint64(payload[size + 1]) << HALF_WORD_BITS | np.uint64(payload[size])
    nodes.depths[0] = 0
    for span in range(nodes.spans.shape[1]):
        nodes.spans[0, span, _MAX_EDITS] = 0
    _write_span(nodes, 0, 0, 0, size, length, count_segments(measure, length) - 1)


@inline
def _write_span(
    nodes: _Nodes, node: int, span: int, start: int, stop: int, length: int, max_edits: int
) -> None:
    nodes.spans[node, span, _START], nodes.spans[node, span, _STOP] = start, stop
    nodes.spans[node, span, _LENGTH], nodes.spans[node, span, _MAX_EDITS] = length, max_edits


@inline
def _copy_node(nodes: _Nodes, source: int, target: int) -> None:
    nodes.hashes[target], nodes.depths[target] = nodes.hashes[source], nodes.depths[source]
    for span in range(nodes.spans.shape[1]):
        for column in range(4):
            nodes.spans[target, span, column] = nodes.spans[source, span, column]


@inline
def _is_splittable(nodes: _Nodes, span: int) -> bool:
    """Return whether `span` of node 0 is in use, and would have no empty segment."""
    return bool(0 < nodes.spans[0, span, _MAX_EDITS] < nodes.spans[0, span, _LENGTH])


@inline
def _is_in_window(table: PostingTable, posting: int, min_row: int) -> bool:
    return posting != NO_POSTING and table.postings[np.uint32(posting), ROW_COLUMN] >= min_row


@inline
def _get_key(nodes: _Nodes, node: int) -> np.uint64:
    return np.uint64(nodes.hashes[node] >> HALF_WORD_BITS)


@inline
def _get_marker(key: np.uint64) -> np.uint64:
    return np.uint64(np.uint32(key + _MARKER_OFFSET))
