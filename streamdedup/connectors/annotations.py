"""The columns that `streamdedup.annotate` and `run --annotate` add to each row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamdedup.core.errors import InputError
from streamdedup.engine.results import ResultBatch
from streamdedup.kernels.types import F64, Array
from streamdedup.state.format import STATUSES

# The prefix avoids a data set's own columns, where `status` and `score` are common.
STATUS_COLUMN = "dedup_status"
CLUSTER_COLUMN = "dedup_cluster"  # the id of the cluster's kept row
SCORE_COLUMN = "dedup_score"  # of a duplicate, against that row
KEYWORDS_COLUMN = "dedup_keywords"  # a list of terms, best first
REASON_COLUMN = "dedup_reason"  # why a row was rejected
COLUMN_NAMES = (STATUS_COLUMN, CLUSTER_COLUMN, SCORE_COLUMN, KEYWORDS_COLUMN, REASON_COLUMN)
REJECTED = "rejected"

Annotations = dict[str, Array]  # by column name; a null is None, or NaN for a score

_STATUS_NAMES = np.array(STATUSES, object)


def build_annotations(
    results: ResultBatch, rejected_indices: Sequence[int] = (), *, with_keywords: bool,
    with_clusters: bool = True,
) -> Annotations:  # fmt: skip
    """Return the annotation columns of a batch, with one element per record.

    `rejected_indices` are the indices in the batch of the records that `results` lacks. Those
    have the status `rejected`, and nulls. Only clusters and keywords need an object per row.
    """
    columns = {STATUS_COLUMN: _STATUS_NAMES[results.rows["status"]]}
    if with_clusters:
        columns[CLUSTER_COLUMN] = np.fromiter(results.clusters, object)
    columns[SCORE_COLUMN] = _collect_scores(results)
    if with_keywords:
        terms = ([keyword.term for keyword in keywords] for keywords in results.keywords)
        columns[KEYWORDS_COLUMN] = np.fromiter(terms, object)
    if not len(rejected_indices):
        return columns
    positions = np.sort(rejected_indices) - np.arange(len(rejected_indices))
    fill_values = {STATUS_COLUMN: REJECTED, SCORE_COLUMN: np.nan}
    return {
        name: np.insert(column, positions, np.array(fill_values.get(name)))
        for name, column in columns.items()
    }


def allocate_annotations(row_count: int, with_keywords: bool, with_clusters: bool) -> Annotations:
    """Return the columns that `build_annotations` returns, uninitialized."""
    names = [STATUS_COLUMN, *[CLUSTER_COLUMN] * with_clusters, *[KEYWORDS_COLUMN] * with_keywords]
    return {name: np.empty(row_count, object) for name in names} | {
        SCORE_COLUMN: np.empty(row_count)
    }


def convert_to_lists(annotations: Annotations) -> dict[str, list[Any]]:
    """Return each column as JSON values."""
    scores = annotations[SCORE_COLUMN]
    columns = annotations | {SCORE_COLUMN: np.where(np.isnan(scores), np.array(None), scores)}
    return {name: column.tolist() for name, column in columns.items()}


def convert_to_arrow(annotations: Annotations) -> dict[str, Any]:
    """Return each column as an Arrow array of a fixed type. A cluster becomes a string."""
    import pyarrow

    types = {SCORE_COLUMN: pyarrow.float64(), KEYWORDS_COLUMN: pyarrow.list_(pyarrow.string())}
    if (clusters := annotations.get(CLUSTER_COLUMN)) is not None:
        strings = (None if cluster is None else str(cluster) for cluster in clusters)
        annotations = annotations | {CLUSTER_COLUMN: np.fromiter(strings, object)}
    return {
        name: pyarrow.array(column, types.get(name, pyarrow.string()), from_pandas=True)
        for name, column in annotations.items()
    }


def validate_column_names(column_names: Iterable[object], source_name: str) -> None:
    """Raise `InputError` if an annotation would replace one of `column_names`."""
    if conflicts := [str(name) for name in column_names if name in COLUMN_NAMES]:
        raise InputError(
            f"{source_name} already has the annotation column{'s' * (len(conflicts) > 1)} "
            f"{', '.join(conflicts)}: drop or rename the earlier annotations"
        )


def _collect_scores(results: ResultBatch) -> F64:
    scores, cluster_seqs = np.full(len(results.rows), np.nan), results.rows["representative_seq"]
    for index, matches in results.matches.items():
        cluster_seq = cluster_seqs.item(index)
        for match in matches:
            if match.seq == cluster_seq:
                scores[index] = match.score
                break
    return scores
