"""Selects pairs so that each row is in at most one, and estimates which of them are real."""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.types import F64, I32, I64, Array, Flags

_SHARPNESS = 25.0  # the log odds of a link per unit of score
_ITERATION_COUNT = 30
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.1, 0.85
_THRESHOLD_MARGIN = 0.05  # a pair at the threshold is this much better than no link
_DECOY_RANKS = 3  # a decoy is among this many best pairs of both of its rows
# Lowering the threshold below the prior must gain this many links per unit of score, plus this
# fraction of the records that could still be linked.
_PRIOR_THRESHOLD, _PRIOR_LINK_COUNT, _PRIOR_LINK_FRACTION = 0.68, 15, 0.15
# A link below this fraction of this quantile of the links' scores is an outlier.
_OUTLIER_RATIO, _LOW_QUANTILE = 0.5, 0.1


class Graph(NamedTuple):
    """Scored pairs of rows. The left rows are those below `left_count`."""

    lefts: I32
    rights: I32
    scores: F64
    left_count: int
    row_count: int

    def take_pairs(self, indices: Array) -> "Graph":
        lefts, rights, scores = self.lefts[indices], self.rights[indices], self.scores[indices]
        return Graph(lefts, rights, scores, self.left_count, self.row_count)


def assign_greedily(graph: Graph) -> Flags:
    """Select each pair in turn, by descending score, unless one of its rows is already selected."""
    is_selected = np.zeros(len(graph.scores), np.bool_)
    order = np.argsort(-graph.scores, kind="stable")
    _select_in_order(graph, order, np.zeros(graph.row_count, np.bool_), is_selected)
    return is_selected


def select_links(graph: Graph, threshold: float | None) -> Flags:
    """Select the pairs that are more likely than not. A `threshold` of None is estimated."""
    if threshold is None:
        threshold = _estimate_threshold(graph, _select_probable_pairs(graph, _MIN_THRESHOLD))
    return _select_probable_pairs(graph, threshold)


def compute_best_scores(graph: Graph) -> F64:
    """Return the highest score of each row's pairs, or 0."""
    best_scores = np.zeros(graph.row_count)
    np.maximum.at(best_scores, graph.lefts, graph.scores)
    np.maximum.at(best_scores, graph.rights, graph.scores)
    return best_scores


def _select_probable_pairs(graph: Graph, threshold: float) -> Flags:
    odds = np.exp(_SHARPNESS * (graph.scores - threshold + _THRESHOLD_MARGIN))
    probabilities = compute_marginals(graph, odds)
    is_link = assign_greedily(graph._replace(scores=probabilities))
    # Copies of a record divide its probability, so a link also counts that of its ties.
    tie_probabilities = []
    for rows in graph.lefts, graph.rights:
        is_tie = graph.scores == _get_link_scores(graph, is_link)[rows]
        tie_probabilities.append(np.bincount(rows, probabilities * is_tie)[rows])
    is_link &= (np.maximum(*tie_probabilities) > 0.5) & (graph.scores >= threshold - 1e-6)
    return is_link


def compute_marginals(graph: Graph, odds: F64) -> F64:
    """Return each pair's probability, if a matching is as likely as the product of its `odds`.

    This is loopy belief propagation, as in Williams and Lau's algorithm for data association.
    """
    messages, totals = np.ones(len(odds)), np.empty(graph.row_count)
    for _ in range(_ITERATION_COUNT):
        _update_messages(graph.lefts, odds, totals, messages)
        _update_messages(graph.rights, odds, totals, messages)
    beliefs = odds * messages
    marginals: F64 = beliefs / (1 + np.bincount(graph.lefts, beliefs)[graph.lefts])
    return marginals


def _estimate_threshold(graph: Graph, is_link: Flags) -> float:
    """Return the threshold at which the true links most outnumber the false ones.

    A *decoy* is a high-ranking pair that is not a link. It would have been a false link if neither
    of its rows had a counterpart, whose probability follows from the links that score higher.
    """
    order = np.argsort(-graph.scores, kind="stable")
    graph, is_link = graph.take_pairs(order), is_link[order]
    link_scores, is_decoy = _get_link_scores(graph, is_link), np.empty(len(order), np.bool_)
    _mark_top_pairs(graph, np.zeros(graph.row_count, np.int32), is_decoy)
    for rows in graph.lefts, graph.rights:
        is_decoy &= graph.scores != link_scores[rows]
    link_counts, right_count = np.cumsum(is_link), graph.row_count - graph.left_count
    unlinked_fractions = (1 - link_counts / graph.left_count) * (1 - link_counts / right_count)
    gains = link_counts - 2 * np.cumsum(is_decoy * unlinked_fractions)
    unlinked_counts = min(graph.left_count, right_count) - link_counts
    required_gains = _PRIOR_LINK_COUNT + _PRIOR_LINK_FRACTION * unlinked_counts
    gains -= required_gains * np.maximum(_PRIOR_THRESHOLD - graph.scores, 0)
    if gains.max(initial=0) == 0:
        return _MAX_THRESHOLD
    threshold = graph.scores[gains.argmax()]
    # If nearly all rows are linked, the rest have no decoys, but a link among them is an outlier.
    low_score = np.quantile(graph.scores[is_link & (graph.scores >= threshold)], _LOW_QUANTILE)
    return float(
        np.clip(max(threshold, _OUTLIER_RATIO * low_score), _MIN_THRESHOLD, _MAX_THRESHOLD)
    )


def _get_link_scores(graph: Graph, is_link: Flags) -> F64:
    """Return the score of each row's link, or NaN."""
    link_scores = np.full(graph.row_count, np.nan)
    link_scores[graph.lefts[is_link]] = link_scores[graph.rights[is_link]] = graph.scores[is_link]
    return link_scores


@kernel
def _update_messages(rows: I32, odds: F64, totals: F64, messages: F64) -> None:
    """Set each pair's message to the probability that no other pair takes its element of `rows`."""
    for row in range(len(totals)):
        totals[row] = 0
    for pair in range(len(rows)):
        totals[rows[pair]] += odds[pair] * messages[pair]
    for pair in range(len(rows)):
        messages[pair] = 1 / (1 + max(totals[rows[pair]] - odds[pair] * messages[pair], 0))


@kernel
def _select_in_order(graph: Graph, order: I64, is_row_used: Flags, is_selected: Flags) -> None:
    for pair in order:
        left, right = graph.lefts[pair], graph.rights[pair]
        if not (is_row_used[left] or is_row_used[right]):
            is_selected[pair] = is_row_used[left] = is_row_used[right] = True


@kernel
def _mark_top_pairs(graph: Graph, pair_counts: I32, is_top: Flags) -> None:
    """Mark the pairs that are among the first `_DECOY_RANKS` of both of their rows."""
    for pair in range(len(is_top)):
        left, right = graph.lefts[pair], graph.rights[pair]
        is_top[pair] = max(pair_counts[left], pair_counts[right]) < _DECOY_RANKS
        pair_counts[left] += 1
        pair_counts[right] += 1
