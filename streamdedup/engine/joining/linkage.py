"""One-to-one joins, in which each record is linked to at most one record of the other input."""

from collections.abc import Iterator

import numpy as np

from streamdedup.core.batching import iter_slices
from streamdedup.core.errors import SettingError
from streamdedup.core.results import Pair
from streamdedup.core.threads import resolve_thread_count
from streamdedup.engine.joining.assignment import (
    Graph,
    assign_greedily,
    compute_best_scores,
    select_links,
)
from streamdedup.engine.joining.collection import (
    Batches,
    Collection,
    ProgressCallback,
    build_collection,
)
from streamdedup.engine.joining.link_candidates import find_link_candidates
from streamdedup.engine.joining.link_features import KeyStatistics, LinkMeasure, score_fields
from streamdedup.engine.joining.pairs import iter_row_pairs
from streamdedup.kernels.types import F64, Array, Flags
from streamdedup.settings import Settings
from streamdedup.settings.validation import validate_combination

_CHUNK_SIZE = 20_000  # pairs per list
_TRAINING_ROUNDS = 2
# Each field's statistics start from this many pseudo-counts, which decide for a tiny input.
_PRIOR_COUNT, _PRIOR_LINK_MEAN, _PRIOR_RUNNER_UP_MEAN = 5, 0.8, 0.2
_MIN_SEPARATION, _MIN_VARIANCE = 0.01, 0.02
_DISCRIMINANT_EXPONENT = 0.65  # at 1, false provisional links can give one field all the weight
_MAX_LENGTH_WEIGHT = 2.0  # that of a full name, so that a description does not outweigh one
_MIN_COMPARED_FRACTION = 0.5  # a pair with less of a typical link's weight scores lower
# If only one of this many compared fields reaches this score, as a birth date can, it is chance.
_MANY_FIELD_COUNT, _MIN_AGREEMENT = 4, 0.1
_MAX_TIE_OFFSET = 1e-7
_MAX_SCORE_GAP = 0.4  # a pair this far below the best of both of its records is discarded


def find_links(
    left: Batches,
    right: Batches | None,
    settings: Settings,
    on_progress: ProgressCallback = lambda _: None,
) -> Iterator[list[Pair]]:
    """Read all input, and return lists of pairs ordered by right document."""
    validate_combination(settings)
    if right is None:
        raise SettingError("one-to-one links two inputs: give a second input, or omit one-to-one")
    if settings.measure == "fields":
        return _link_records(left, right, settings, on_progress)
    collection = build_collection([left, right], settings)
    if not (
        chunks := list(iter_row_pairs(collection, collection.left_count, settings, on_progress))
    ):
        return iter(())
    lefts, rights, scores = map(np.concatenate, zip(*chunks, strict=True))
    graph = Graph(lefts, rights, scores, collection.left_count, len(collection.rows))
    return _build_pair_lists(collection, graph.take_pairs(assign_greedily(graph)), None, settings)


def _link_records(
    left: Batches, right: Batches, settings: Settings, on_progress: ProgressCallback
) -> Iterator[list[Pair]]:
    measure = LinkMeasure._make(LinkMeasure.from_settings(settings))
    collection = build_collection([left, right], settings, measure)
    left_count, row_count = collection.left_count, len(collection.rows)
    if not 0 < left_count < row_count:
        return iter(())
    statistics = KeyStatistics.from_collection(collection, len(measure.weights))
    thread_count, search = (
        resolve_thread_count(settings.threads),
        collection.create_search(settings),
    )
    lefts, rights = find_link_candidates(collection, statistics, search, thread_count, on_progress)
    field_scores, length_weights = score_fields(
        collection, statistics, measure, lefts, rights, thread_count
    )
    del statistics
    graph = Graph(lefts, rights, np.empty(0), left_count, row_count)
    prior_weights = measure.weights * np.minimum(length_weights, _MAX_LENGTH_WEIGHT)
    graph = _combine_field_scores(graph, field_scores, prior_weights)

    best_scores = compute_best_scores(graph)
    min_scores = np.minimum(best_scores[lefts], best_scores[rights]) - _MAX_SCORE_GAP
    indices = np.flatnonzero(graph.scores > np.maximum(min_scores, 0))
    if not len(indices):
        return iter(())
    threshold = settings.threshold if "threshold" in settings.explicit_names else None
    # Sequential numbers also give equal scores. After these offsets, only copies of a record tie.
    offsets = collection.rows["sketch"][:, 0] * (_MAX_TIE_OFFSET / 2**64)
    untied_graph = graph._replace(scores=graph.scores - offsets[lefts] - offsets[rights])
    indices = indices[select_links(untied_graph.take_pairs(indices), threshold)]
    return _build_pair_lists(collection, graph.take_pairs(indices), field_scores[indices], settings)


def _combine_field_scores(graph: Graph, field_scores: Array, prior_weights: F64) -> Graph:
    """Return `graph` with a weighted mean of `field_scores` as its scores.

    `prior_weights` are multiplied by Fisher's discriminant between provisional links and their
    records' runners-up, which cannot also be links.
    """
    is_present, values = ~np.isnan(field_scores), np.nan_to_num(field_scores)
    has_many_fields = is_present.sum(1) >= _MANY_FIELD_COUNT
    values[has_many_fields & ((values >= _MIN_AGREEMENT).sum(1) < 2)] = 0

    def score_pairs(weights: F64, link_means: F64, presence_rates: F64) -> Graph:
        # Dividing by the expected scores keeps a pair from gaining by lacking a low-scoring field.
        expected = weights * link_means
        typical_total = expected @ presence_rates + 1e-12
        totals = np.maximum(
            _sum_columns(is_present, expected), _MIN_COMPARED_FRACTION * typical_total
        )
        typical_score = typical_total / (weights @ presence_rates + 1e-12)
        scores = np.minimum(_sum_columns(values, weights) / totals * typical_score, 1)
        return graph._replace(scores=scores)

    def describe_fields(mask: Flags, prior_mean: float) -> tuple[F64, F64, F64]:
        """Return each field's mean, variance and rate of presence among the pairs of `mask`."""
        counts, selected = is_present[mask].sum(0), values[mask].astype(np.float64)
        means, squares = (
            ((selected**power).sum(0) + _PRIOR_COUNT * prior_mean**power) / (counts + _PRIOR_COUNT)
            for power in (1, 2)
        )
        return means, squares - means**2, counts / max(len(selected), 1)

    graph = score_pairs(
        prior_weights, np.ones_like(prior_weights), is_present.sum(0) / max(len(values), 1)
    )
    for _ in range(_TRAINING_ROUNDS):
        is_link, is_runner_up = _find_training_pairs(graph)
        means, variances, presence_rates = describe_fields(is_link, _PRIOR_LINK_MEAN)
        other_means, other_variances, _ = describe_fields(is_runner_up, _PRIOR_RUNNER_UP_MEAN)
        separations = np.maximum(means - other_means, _MIN_SEPARATION)
        discriminant = separations / (variances + other_variances + _MIN_VARIANCE)
        graph = score_pairs(
            prior_weights * discriminant**_DISCRIMINANT_EXPONENT, means, presence_rates
        )
    return graph


def _sum_columns(matrix: Array, weights: F64) -> F64:
    """Return `matrix @ weights`, with equal results for equal rows, which BLAS does not ensure."""
    sums: F64 = np.einsum("pf,f->p", matrix, weights)
    return sums


def _find_training_pairs(graph: Graph) -> tuple[Flags, Flags]:
    """Mask the pairs that are the best of both of their rows, and those rows' next best pairs."""
    best_scores = compute_best_scores(graph)
    is_link = graph.scores == np.maximum(best_scores[graph.lefts], best_scores[graph.rights])
    is_link &= graph.scores > 0
    next_scores = compute_best_scores(graph._replace(scores=graph.scores * ~is_link))
    is_linked = np.zeros(graph.row_count, np.bool_)
    is_linked[graph.lefts[is_link]] = is_linked[graph.rights[is_link]] = True
    next_scores[~is_linked | (next_scores == 0)] = np.nan
    return is_link, (graph.scores == next_scores[graph.lefts]) | (
        graph.scores == next_scores[graph.rights]
    )


def _build_pair_lists(
    collection: Collection, links: Graph, field_scores: Array | None, settings: Settings
) -> Iterator[list[Pair]]:
    for chunk in iter_slices(links.scores, _CHUNK_SIZE):
        yield collection.build_pairs(
            links.lefts[chunk], links.rights[chunk], links.scores[chunk], settings,
            None if field_scores is None else field_scores[chunk].astype(np.float64),
        )  # fmt: skip
