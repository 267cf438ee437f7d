"""The `StateBackend` contract, which every backend must satisfy."""

import random
import secrets
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from streamdedup.kernels.arrays import Ragged, compute_offsets
from streamdedup.settings import parse_settings
from streamdedup.state.backends.factory import open_backend
from streamdedup.state.backends.interface import (
    MAX_READ_BYTES,
    AppendRequest,
    Checkpoint,
    EntryBody,
    MissingPageError,
    PageKey,
)
from streamdedup.state.format import PAGE_BYTES

PERSISTENT_BACKENDS = ["sqlite", "redis_server", "redis_cluster"]

persistent_only = pytest.mark.parametrize("state_settings", PERSISTENT_BACKENDS, indirect=True)


@pytest.fixture(params=["temporary", *PERSISTENT_BACKENDS])
def state_settings(request, tmp_path):
    if request.param == "temporary":
        return {}
    if request.param == "sqlite":
        return {"state": tmp_path / "state.db"}
    server = request.getfixturevalue(request.param)
    return {"state": server.url, "namespace": f"test-{secrets.token_hex(4)}"}


@pytest.fixture
def connect_backend(state_settings):
    """A function that opens the backend, which is closed after the test."""
    with ExitStack() as stack:
        settings = parse_settings(state_settings)
        yield lambda: stack.enter_context(closing(open_backend(settings, create=True)))


@pytest.fixture
def backend(connect_backend):
    """A backend with a state whose log is empty."""
    new_backend = connect_backend()
    new_backend.create_state(b"header", format_head(0))
    return new_backend


def format_head(entry_number):
    return b"head %d" % entry_number


def compute_write_id(entry_number):
    return 1000 + entry_number


def append_entry(backend, entry_number, body=b"", **overrides):
    """Append on top of entry `entry_number - 1`, and return whether the backend accepted it."""
    request = AppendRequest(
        expected_head=format_head(entry_number - 1),
        head=format_head(entry_number),
        entry_number=entry_number,
        write_id=compute_write_id(entry_number),
        entry=b"entry %d" % entry_number,
        delta=b"delta %d" % entry_number,
        body=body,
        rewritten_bodies=[],
        first_retained_entry=1,
        deleted_pages=[],
    )
    with backend.acquire_write_lease(5):
        backend.read_head()
        return backend.compare_and_append(request._replace(**overrides))


def read_ranges(backend, ranges):
    """Return the bytes of each (entry number, start, stop) in `ranges`."""
    entry_numbers, starts, stops = np.array(ranges, np.int64).reshape(-1, 3).T
    offsets = compute_offsets(stops - starts)
    output = Ragged(np.empty(offsets[-1], np.uint8), offsets)
    backend.read_ranges(entry_numbers, compute_write_id(entry_numbers), starts, output)
    return output.to_bytes()


def write_checkpoint(backend, base_entry, entry_number, counts):
    write_id = compute_write_id(entry_number)
    backend.write_checkpoint(Checkpoint(base_entry, entry_number, write_id, counts, entry_number))


def test_create_state_keeps_existing_state(connect_backend):
    backend = connect_backend()
    assert backend.read_header() is None
    backend.create_state(b"first header", b"first head")
    backend.create_state(b"second header", b"second head")
    assert backend.read_header() == b"first header"
    assert backend.read_head() == (b"first head", 0)


def test_write_lease_yields_unix_time_and_is_released_on_error(backend):
    with pytest.raises(ZeroDivisionError), backend.acquire_write_lease(3600) as backend_time:
        raise ZeroDivisionError
    assert backend_time == pytest.approx(time.time(), abs=60)
    backend.abort_transaction()
    assert append_entry(backend, 1)


def test_read_log_returns_inclusive_range(backend):
    assert all(append_entry(backend, entry_number) for entry_number in range(1, 5))
    assert backend.read_head().head == format_head(4)
    assert backend.read_log("entries", 2, 3) == [(2, b"entry 2"), (3, b"entry 3")]
    assert backend.read_log("entries", 4, 9) == [(4, b"entry 4")]


def test_read_log_returns_oversized_entry(backend):
    entry = bytes(MAX_READ_BYTES + 1)
    assert append_entry(backend, 1, entry=entry) and append_entry(backend, 2)
    assert backend.read_log("entries", 1, 2)[0] == (1, entry)


def test_append_with_stale_head_changes_nothing(backend):
    assert append_entry(backend, 1, b"first")
    assert not append_entry(backend, 1, b"other", head=b"other", write_id=7, entry=b"other")
    assert backend.read_head().head == format_head(1)
    assert backend.read_log("entries", 1, 2) == [(1, b"entry 1")]
    assert read_ranges(backend, [(1, 0, 5)]) == [b"first"]


def test_read_ranges_returns_body_slices_in_request_order(backend):
    rng = random.Random(0)
    sizes = [1, PAGE_BYTES, PAGE_BYTES + 1, 5 * PAGE_BYTES - 1]
    bodies = dict(enumerate(map(rng.randbytes, sizes), 1))
    assert all(append_entry(backend, *item) for item in bodies.items())
    ranges = [(2, PAGE_BYTES, PAGE_BYTES), (3, PAGE_BYTES - 1, PAGE_BYTES + 1), (4, 0, sizes[3])]
    for number in rng.choices(list(bodies), k=1200):  # enough for several requests
        ranges.append((number, *sorted(rng.choices(range(len(bodies[number]) + 1), k=2))))
    expected = [bodies[number][start:stop] for number, start, stop in ranges]
    assert read_ranges(backend, ranges) == expected
    assert read_ranges(backend, []) == []


def test_append_rewrites_earlier_body(backend):
    size = PAGE_BYTES + 10
    assert append_entry(backend, 1, b"x" * size)
    rewritten_bodies = [EntryBody(1, compute_write_id(1), bytes(size))]
    assert append_entry(backend, 2, b"next", rewritten_bodies=rewritten_bodies)
    assert read_ranges(backend, [(1, 0, size), (2, 0, 4)]) == [bytes(size), b"next"]


def test_size_includes_bodies(backend):
    body = bytes(20 * PAGE_BYTES)
    assert append_entry(backend, 1, body)
    assert backend.size(len(body)) >= len(body)


def test_trimming_keeps_later_entries(backend):
    assert append_entry(backend, 1, b"first") and append_entry(backend, 2, b"second")
    deleted_pages = [PageKey(1, compute_write_id(1), 0)]
    assert append_entry(backend, 3, first_retained_entry=2, deleted_pages=deleted_pages)
    assert backend.read_log("entries", 2, 3) == [(2, b"entry 2"), (3, b"entry 3")]
    assert read_ranges(backend, [(2, 0, 6)]) == [b"second"]


@persistent_only
def test_trimmed_entry_is_reported_missing(backend):
    assert append_entry(backend, 1, b"first")
    deleted_pages = [PageKey(1, compute_write_id(1), 0)]
    assert append_entry(backend, 2, first_retained_entry=2, deleted_pages=deleted_pages)
    assert backend.read_log("entries", 1, 2) == [(2, b"entry 2")]
    with pytest.raises(MissingPageError, match="the records of log entry 1"):
        read_ranges(backend, [(1, 0, 5)])


@persistent_only
def test_second_connection_shares_state(backend, connect_backend):
    other_backend = connect_backend()
    assert backend.is_persistent and other_backend.read_header() == b"header"
    assert append_entry(backend, 1, b"first") and append_entry(other_backend, 2, b"second")
    assert read_ranges(other_backend, [(1, 0, 5)]) == [b"first"]
    assert backend.read_log("deltas", 1, 2) == [(1, b"delta 1"), (2, b"delta 2")]


@persistent_only
def test_checkpoint_updates_counts_and_drops_deltas(backend):
    assert all(append_entry(backend, entry_number) for entry_number in range(1, 4))
    assert backend.read_checkpoint() == (0, {})
    write_checkpoint(backend, 0, 1, {b"kept": 1, b"changed": 2, b"deleted": 3})
    write_checkpoint(backend, 1, 2, {b"changed": 5, b"deleted": 0})
    assert backend.read_checkpoint() == (2, {b"kept": 1, b"changed": 5})
    assert backend.read_head().checkpoint_entry == 2
    assert backend.read_log("deltas", 1, 3) == [(3, b"delta 3")]


@persistent_only
def test_older_checkpoint_is_ignored(backend):
    assert append_entry(backend, 1) and append_entry(backend, 2)
    write_checkpoint(backend, 0, 2, {b"term": 2})
    write_checkpoint(backend, 0, 1, {b"term": 1})
    assert backend.read_checkpoint() == (2, {b"term": 2})
