"""Reloads a state after an exception, such as Ctrl-C, has left its replica inconsistent."""

from contextlib import closing

import numpy as np

from streamdedup.settings import Settings
from streamdedup.state.backends.factory import open_backend
from streamdedup.state.count_subtraction import subtract_term_counts
from streamdedup.state.follower import Follower


def reload_state(follower: Follower, settings: Settings, keys_per_document: int) -> Follower:
    """Return a replacement for `follower`. Safe to call again if it is interrupted."""
    follower.reset()  # or the index would be in memory twice
    follower.backend.abort_transaction()
    if follower.backend.needs_reopening:
        with closing(follower.backend):
            follower.backend = open_backend(settings, create=False)
    reloaded = Follower(follower.backend, keys_per_document)
    if not follower.backend.is_persistent:
        # It stores no counters, so they are summed from the term lists.
        head = reloaded.head
        _, change = subtract_term_counts(
            np.arange(head.window_start_seq, head.next_seq), reloaded.replica, reloaded.bodies
        )
        change.sign = 1
        reloaded.counters.apply_delta(head.last_entry, [change])
    return reloaded
