"""Reads what a rebuild carries over from the state that it replaces."""

import time
from collections.abc import Set
from contextlib import closing
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.types import U64
from streamdedup.settings import Settings, parse_settings
from streamdedup.settings.state import StateSettings
from streamdedup.similarity.registry import choose_measure
from streamdedup.state.backends.factory import is_redis_url, open_backend
from streamdedup.state.follower import Follower
from streamdedup.state.format import Head
from streamdedup.state.header import open_state
from streamdedup.state.retention import compute_window_start


class Predecessor(NamedTuple):
    name: str  # for messages
    head: Head
    has_expired_documents: bool
    live_origins: U64  # sorted; 0 for a document that has none
    erased_origins: frozenset[int]


def read_predecessor(settings: Settings, identities: Set[str]) -> Predecessor | None:
    """Read the state with one of `identities`, from `rebuild_from` or else the same Redis.

    Returns None if there is none. If `identities` is empty, a file at `rebuild_from` is accepted
    unverified.
    """
    location = settings.get_values(field.name for field in fields(StateSettings))
    location |= {"state": settings.rebuild_from or settings.state, "replicas": 0}
    if is_redis_url(location["state"]):
        from streamdedup.state.backends.redis.namespaces import find_namespace  # slow to import

        location["namespace"] = find_namespace(parse_settings(location), identities)
        if location["namespace"] is None:
            return None
    elif not settings.rebuild_from:
        return None
    with closing(open_backend(parse_settings(location), create=False)) as backend:
        header, stored_settings = open_state(backend, parse_settings(location), create=False)
        if identities and header.identity not in identities:
            return None
        follower = Follower(backend, choose_measure(stored_settings).requirements.keys_per_document)
    window_start_seq = compute_window_start(follower.head, follower.replica, time.time())
    rows = follower.replica.rows[: follower.replica.row_count]
    live_rows = rows[window_start_seq - follower.replica.base_seq :]
    # An earlier rebuild stored the erasures that it carried over as tombstones.
    erased_origins = {*rows["origin"][rows["forgotten"]].tolist(), *follower.replica.tombstones} - {
        0
    }
    return Predecessor(
        f"namespace {location['namespace']}" if is_redis_url(location["state"]) else backend.name,
        follower.head, window_start_seq > 1, np.sort(live_rows["origin"][~live_rows["forgotten"]]),
        frozenset(erased_origins),
    )  # fmt: skip
