"""Chains the token runs that a document shares with a source into passages.

Dynamic programming selects the sequence of passages with the highest score: the weights of their
runs, less a cost for each passage and for each gap within one. Each passage follows one of three
cost models. The constants were tuned on half of the PAN 2013 training pairs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.tables import ABSENT
from streamdedup.kernels.types import I64, U32, Array
from streamdedup.similarity.passages.shared_runs import RUN_DTYPE, SeedIndex, find_shared_runs


class _CostModel(NamedTuple):
    """Costs are in shared tokens. Drift is the difference of a gap's lengths in the documents."""

    passage_cost: float
    run_cost: float  # per run after the first
    gap_cost: float  # per token of the document between two runs
    drift_cost: float  # times log2(1 + drift / drift_scale)
    drift_scale: float
    max_predecessors: int  # how many earlier runs a run may be chained to
    min_source_ratio: float  # of the passage's length in the source to that in the document
    min_short_fraction: float  # of its shared tokens, in runs shorter than `min_passage`


_COST_MODELS = (
    # Verbatim: one run. Its low cost keeps chance runs nearby from moving its bounds.
    _CostModel(4.9, 0.0, 0.0, 0.0, 1.0, 0, 0.0, 0.0),
    # Reworded: the runs keep their spacing, unlike the stock phrases of two texts on one topic.
    _CostModel(8.8, 0.3, 0.03, 1.25, 9.0, 16, 0.0, 0.0),
    # Summary: the runs come from all over a much longer text, and not all are whole quotations.
    _CostModel(20.0, 0.1, 0.09, 0.7, 160.0, 16, 3.0, 0.2),
)
_MODEL_COUNT = len(_COST_MODELS)
_MAX_GAP_TOKENS = 45  # of the document, between two runs of a passage
_MIN_SHARED_FRACTION = 0.3  # of the document's tokens from a passage's first run to its last
# A margin has at most this factor times the passage's ratio of unshared to shared tokens.
_MARGIN_FACTOR, _MAX_MARGIN_TOKENS = 60, 15
_UNPUNCTUATED_MARGIN_DIVISOR = 6

# The best chain that ends at a run under a model. Its `score` includes all earlier passages, the
# last of which is the chain at `previous_index`.
_CHAIN_DTYPE = np.dtype([
    ("score", "f8"), ("start", "i4"), ("stop", "i4"), ("source_start", "i4"), ("source_stop", "i4"),
    ("shared_count", "i4"), ("short_count", "i4"), ("previous_index", "i4"),
])  # fmt: skip


class AlignmentBuffers(NamedTuple):
    """The minimum shared tokens of a passage, and scratch arrays for aligning one pair."""

    min_passage: int
    seed_index: SeedIndex
    runs: Array
    chains: Array  # `_MODEL_COUNT` per run

    @classmethod
    def allocate_buffers(cls, min_passage: int, max_positions_length: int) -> "AlignmentBuffers":
        """Allocate for token position arrays of up to `max_positions_length` words."""
        max_tokens = max_positions_length // 3
        return cls(
            min_passage, SeedIndex.allocate_buffers(max_tokens), np.empty(max_tokens, RUN_DTYPE),
            np.empty(_MODEL_COUNT * max_tokens, _CHAIN_DTYPE),
        )  # fmt: skip


@inline
def align_passages(
    positions: U32, source_positions: U32, buffers: AlignmentBuffers, spans: I64
) -> int:
    """Write each passage's character bounds in both documents to `spans` [passages, 4].

    Returns their count. Requires a previous `index_seeds(positions, buffers.seed_index)`.
    """
    run_count = find_shared_runs(
        positions, source_positions, buffers.min_passage, buffers.seed_index, buffers.runs
    )
    chain_index = last_index = _chain_runs(buffers.runs[:run_count], buffers)
    span_count = 0
    while chain_index != ABSENT:
        chain_index, span_count = buffers.chains[chain_index]["previous_index"], span_count + 1
    for span_index in range(span_count - 1, -1, -1):
        chain, span = buffers.chains[last_index], spans[span_index]
        span[0], span[1] = _compute_bounds(
            positions, chain["start"], chain["stop"], chain["shared_count"]
        )
        span[2], span[3] = _compute_bounds(
            source_positions, chain["source_start"], chain["source_stop"], chain["shared_count"]
        )
        last_index = chain["previous_index"]
    return span_count


@inline
def _chain_runs(runs: Array, buffers: AlignmentBuffers) -> int:
    """Fill `buffers.chains`, and return the index of the last passage's chain, or `ABSENT`."""
    best_index, best_score, token_count = ABSENT, 0.0, 0
    for run in runs:
        token_count += run["stop"] - run["start"]
    if token_count < buffers.min_passage:
        return ABSENT
    for run_index in range(len(runs)):
        run, previous_index, previous_score = runs[run_index], best_index, best_score
        for model_index in range(_MODEL_COUNT):
            model, chain_index = _COST_MODELS[model_index], _MODEL_COUNT * run_index + model_index
            chain = buffers.chains[chain_index]
            chain["score"] = previous_score + run["weight"] - model.passage_cost
            chain["start"], chain["stop"] = run["start"], run["stop"]
            chain["source_start"], chain["source_stop"] = run["source_start"], run["source_stop"]
            chain["shared_count"] = run_length = run["stop"] - run["start"]
            chain["short_count"] = run_length * (run_length < buffers.min_passage)
            chain["previous_index"] = previous_index
            _extend_best_chain(run_index, model_index, buffers, chain)
            if chain["score"] > best_score and _is_passage(chain, model, buffers.min_passage):
                best_index, best_score = chain_index, chain["score"]
    return best_index


@inline
def _extend_best_chain(
    run_index: int, model_index: int, buffers: AlignmentBuffers, chain: Any
) -> None:
    """Replace `chain` with the best extension of an earlier chain by the run, if it scores more."""
    run, model = buffers.runs[run_index], _COST_MODELS[model_index]
    run_length = run["stop"] - run["start"]
    is_short = run_length < buffers.min_passage
    for index in range(run_index - 1, max(run_index - model.max_predecessors, 0) - 1, -1):
        earlier_run = buffers.runs[index]
        earlier_chain = buffers.chains[_MODEL_COUNT * index + model_index]
        gap = run["start"] - earlier_run["stop"]
        if gap > _MAX_GAP_TOKENS:
            break
        drift = abs(run["source_start"] - earlier_run["source_stop"] - gap)
        source_overlap = min(run["source_stop"], earlier_run["source_stop"]) - max(
            run["source_start"], earlier_run["source_start"]
        )
        added_count = run_length - max(-gap, source_overlap, 0)
        score = (
            earlier_chain["score"] + run["weight"] * added_count / run_length - model.run_cost
            - model.gap_cost * max(gap, 0)
            - model.drift_cost * math.log2(1 + drift / model.drift_scale)
        )  # fmt: skip
        if score > chain["score"]:
            chain["score"], chain["start"] = score, earlier_chain["start"]
            chain["source_start"] = min(earlier_chain["source_start"], run["source_start"])
            chain["source_stop"] = max(earlier_chain["source_stop"], run["source_stop"])
            chain["shared_count"] = earlier_chain["shared_count"] + added_count
            chain["short_count"] = earlier_chain["short_count"] + added_count * is_short
            chain["previous_index"] = earlier_chain["previous_index"]
        if earlier_run["stop"] - earlier_run["start"] >= buffers.min_passage:
            break  # it is a passage by itself, so no chain may skip it


@inline
def _is_passage(chain: Any, model: _CostModel, min_passage: int) -> bool:
    length = chain["stop"] - chain["start"]
    return bool(
        chain["shared_count"] >= max(min_passage, _MIN_SHARED_FRACTION * length)
        and chain["source_stop"] - chain["source_start"] >= model.min_source_ratio * length
        and chain["short_count"] >= model.min_short_fraction * chain["shared_count"]
    )


@inline
def _compute_bounds(positions: U32, start: int, stop: int, shared_count: int) -> tuple[int, int]:
    """Return the character bounds of tokens `start` to `stop`, with a margin if any is unshared.

    A rewording rarely begins or ends with a shared run, so its true bounds lie further out.
    """
    size, unshared_count = len(positions) // 3, max(stop - start - shared_count, 0)
    max_margin = min(_MARGIN_FACTOR * unshared_count // shared_count, _MAX_MARGIN_TOKENS)
    start = _find_clause_boundary(positions, start, -1, max_margin)
    stop = _find_clause_boundary(positions, stop, 1, max_margin)
    return int(positions[size + start]), int(positions[2 * size + stop - 1])


@inline
def _find_clause_boundary(positions: U32, index: int, step: int, max_margin: int) -> int:
    """Return the first token boundary from `index`, in the direction `step`, that has punctuation.

    If none is within `max_margin` tokens, returns a boundary near `index`. No text is stored, so
    punctuation is inferred from a separator that is wider than the one between the run's words.
    """
    size = len(positions) // 3
    word_separator_width = min(_get_separator_width(positions, index - step), 1)
    for boundary in range(index, index + step * (max_margin + 1), step):
        if not 0 < boundary < size:
            return boundary
        if _get_separator_width(positions, boundary) > word_separator_width:
            return boundary
    return index + step * (max_margin // _UNPUNCTUATED_MARGIN_DIVISOR)


@inline
def _get_separator_width(positions: U32, index: int) -> int:
    """Return the number of characters between tokens `index - 1` and `index`."""
    size = len(positions) // 3
    return int(np.int64(positions[size + index]) - np.int64(positions[2 * size + index - 1]))
