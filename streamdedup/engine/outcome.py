"""The decision for a batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamdedup.core.results import Id
from streamdedup.kernels.types import F64, I64, Array, Flags
from streamdedup.state.format import ROW, Alert

Alerts = dict[int, Alert]  # by index in the batch


class PriorCounts(NamedTuple):
    """The counts before a batch, from which each of its documents' running IDF follows."""

    is_counted: Flags  # per document of the batch
    document_frequencies: I64  # per term of the batch's vocabulary
    document_count: int


class BatchDecision(NamedTuple):
    seqs: I64 | None  # None for documents that were only checked
    rows: Array
    alerts: Alerts
    # One value per element of `Terms.lists`, or the counts for computing them after the lease.
    idf: F64 | PriorCounts | None
    candidate_count: int = 0  # pairs that were scored exactly


EMPTY_DECISION = BatchDecision(None, np.empty(0, ROW), {}, None)


def fill_missing_ids(ids: Sequence[Any], seqs: list[int]) -> Sequence[Id]:
    """Return `ids` with each None replaced by `#` and the corresponding element of `seqs`."""
    if None not in ids:
        return ids
    if ids.count(None) == len(ids):  # plain texts: one encoder call beats a format per document
        return ("#" + msgspec.json.encode(seqs)[1:-1].replace(b",", b",#").decode()).split(",")
    return [f"#{seq}" if id_ is None else id_ for id_, seq in zip(ids, seqs, strict=True)]
