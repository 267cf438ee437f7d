"""Read-only statistics of a state."""

import time
from typing import NamedTuple

import numpy as np

from streamdedup.state.follower import Follower
from streamdedup.state.format import STATUSES
from streamdedup.state.retention import compute_window_start


class StateStats(NamedTuple):
    document_count: int  # in the window, including forgotten ones
    term_count: int
    size_bytes: int  # in the backend
    body_bytes: int  # the part of that which holds payloads, results and term lists
    posting_count: int  # in this process's indexes with a varying number of keys per document
    posting_bytes: int


def compute_stats(follower: Follower) -> StateStats:
    """Describe the state as `follower` last saw it. Asks the backend for its size."""
    head, replica = follower.head, follower.replica
    body_bytes = int(replica.entries["body_size"][head.first_entry - replica.first_entry :].sum())
    index_stats = [index.get_posting_stats() for index in replica.indexes]
    posting_count, posting_bytes = np.sum(index_stats, axis=0).tolist()
    return StateStats(
        head.next_seq - head.window_start_seq, len(follower.counters),
        follower.backend.size(body_bytes), body_bytes, posting_count, posting_bytes,
    )  # fmt: skip


def count_statuses(follower: Follower) -> dict[str, int]:
    """Count the documents of each status that are now in the window and not forgotten."""
    replica = follower.replica
    start_seq = compute_window_start(follower.head, replica, time.time())
    rows = replica.rows[start_seq - replica.base_seq : replica.row_count]
    counts = np.bincount(rows["status"][~rows["forgotten"]], minlength=len(STATUSES))
    return dict(zip(STATUSES, counts.tolist(), strict=True))
