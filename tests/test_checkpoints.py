"""Term counters on real Redis servers are written and loaded in pages, during other writes."""

import itertools
import math
import random
import secrets
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamdedup import Detector
from streamdedup.settings import parse_settings
from streamdedup.state.backends.factory import open_backend
from streamdedup.state.backends.interface import CheckpointConflictError
from streamdedup.state.backends.redis import checkpoints
from streamdedup.state.follower import Follower
from tests.services.common import wait_until
from tests.support import read_stored_counts

WINDOW_SIZE = 40  # documents with over 512 terms in total, or HSCAN would return them all at once


class SimulatedCrash(BaseException):
    pass


@pytest.fixture(autouse=True)
def _use_small_pages(monkeypatch):
    for name, value in [("TERMS_PER_CHUNK", 20), ("TERMS_PER_PAGE", 40), ("CHUNKS_PER_PART", 2)]:
        monkeypatch.setattr(checkpoints, f"_{name}", value)


@pytest.fixture(params=["redis_server", "redis_cluster"])
def settings(request):
    url = request.getfixturevalue(request.param).url
    return {"state": url, "namespace": f"test-{secrets.token_hex(4)}"}


class ModelledWriter:
    """Changes a state, and counts its terms independently after each change."""

    def __init__(self, settings, seed=0):
        self.detector = Detector(window=WINDOW_SIZE, **settings)
        self.backend, self.counts_by_entry = self.detector._engine._follower.backend, {}
        self._random, self._documents = random.Random(seed), []
        self.detector._engine._next_maintenance_time = math.inf  # only the test writes checkpoints
        self.add_documents(WINDOW_SIZE)
        self.write_checkpoint()

    def add_documents(self, document_count):
        records = []
        for _ in range(document_count):
            # Stemming leaves these terms unchanged.
            terms = {f"q{self._random.randrange(3000)}x" for _ in range(20)}
            records.append({"id": len(self._documents), "text": " ".join(sorted(terms))})
            self._documents.append(terms)
        self.detector.add(records)
        self.record_counts(WINDOW_SIZE + document_count)  # the next entry moves the window
        self.detector._engine._log.apply_retention()
        self.record_counts()

    def forget_document(self):
        document_id = len(self._documents) - self._random.randint(1, WINDOW_SIZE)
        self._documents[document_id] = set()
        self.detector.forget([document_id])
        self.record_counts()

    def change_state(self):
        if self._random.random() < 0.3:
            self.forget_document()
        else:
            self.add_documents(4)
            self.write_checkpoint(is_final=False)

    def write_checkpoint(self, is_final=True):
        self.detector._engine._checkpointer.write_checkpoint(is_final)

    def record_counts(self, document_count=WINDOW_SIZE):
        self.counts_by_entry[self.detector._engine._follower.head.last_entry] = self.count_terms(
            document_count
        )

    def count_terms(self, document_count=WINDOW_SIZE):
        documents = self._documents[-document_count:]
        return dict(Counter(term.encode() for terms in documents for term in terms))


def open_existing_backend(settings):
    return closing(open_backend(parse_settings(settings), create=False))


def intercept_scripts(backend, on_script):
    """Call `on_script(name, values)` before each checkpoint script. Return the list of calls."""
    run_script, calls = backend._checkpoints._run_script, []

    def run_intercepted_script(name, *values):
        calls.append((name, values))
        on_script(name, values)
        return run_script(name, *values)

    backend._checkpoints._run_script = run_intercepted_script
    return calls


def count_scans(calls):
    return sum(name == "scan_counters" and values[1] == 0 for name, values in calls)


def count_temporary_keys(backend):
    return backend._connection.execute_command(
        "EXISTS", *backend._format_keys("journal", "loaders")
    )


def get_counts(follower):
    terms = follower.counters.get_terms()
    pairs = zip(terms.to_bytes(), follower.counters.get_counts(terms).tolist(), strict=True)
    return {term: count for term, count in pairs if count}


def start_follower(backend, writer):
    return Follower(backend, writer.detector._engine._follower._keys_per_document)


def assert_snapshot_matches(backend, writer):
    entry_number, counts = backend.read_checkpoint()
    assert counts == writer.counts_by_entry[entry_number]


def assert_hash_is_current(writer):
    stored = writer.backend._connection.execute_command(
        "HGETALL", *writer.backend._format_keys("df")
    )
    assert {term: int(count) for term, count in stored.items()} == writer.count_terms()
    assert count_temporary_keys(writer.backend) == 0


def test_load_is_consistent_during_writes_expiry_and_forget(settings, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEASE_MS", 60_000)
    writer, stop_event, snapshots = ModelledWriter(settings), threading.Event(), []

    def write_until_stopped():
        while not stop_event.is_set():
            writer.change_state()

    def wait_for_staged_chunks(_, values):
        if values[1] == 3:
            wait_until(
                lambda: count_temporary_keys(backend) == 2, 30, "a checkpoint during the scan"
            )

    with open_existing_backend(settings) as backend, ThreadPoolExecutor(1) as pool:
        calls = intercept_scripts(backend, wait_for_staged_chunks)
        future = pool.submit(write_until_stopped)
        try:
            for _ in range(6):
                snapshots.append(backend.read_checkpoint())
            assert count_scans(calls) == len(snapshots)  # no write restarts a scan
            for _ in range(3):
                follower = start_follower(backend, writer)
                snapshots.append((follower.head.last_entry, get_counts(follower)))
        finally:
            stop_event.set()
        future.result()
    for entry_number, counts in snapshots:
        assert counts == writer.counts_by_entry[entry_number]
    writer.write_checkpoint()
    assert_hash_is_current(writer)


def test_load_is_consistent_when_every_request_is_sent_twice(settings, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEASE_MS", 60_000)
    writer = ModelledWriter(settings)
    send_writer_script = writer.backend._checkpoints._run_script
    intercept_scripts(writer.backend, lambda name, values: send_writer_script(name, *values))

    def write_and_resend(name, values):
        if count_scans(calls) == 1 and 0 < values[1] < 10:
            send_loader_script(name, *values)
            writer.add_documents(4)
            writer.write_checkpoint(is_final=False)

    with open_existing_backend(settings) as backend:
        send_loader_script = backend._checkpoints._run_script
        calls = intercept_scripts(backend, write_and_resend)
        assert backend.read_checkpoint()[1] == writer.count_terms()
        assert count_scans(calls) == 1
    assert_hash_is_current(writer)


def test_crash_at_each_checkpoint_request_leaves_consistent_counters(settings, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEASE_MS", 20)
    writer, crashed_scripts = ModelledWriter(settings), []

    def crash_at_request_limit(name, _):
        if len(calls) > request_limit:
            crashed_scripts.append(name)
            raise SimulatedCrash

    calls = intercept_scripts(writer.backend, crash_at_request_limit)
    with open_existing_backend(settings) as backend:
        for request_limit in itertools.count(1):
            writer.add_documents(3)
            calls.clear()
            try:
                writer.write_checkpoint()
                break
            except SimulatedCrash:
                assert_snapshot_matches(backend, writer)
            if request_limit % 2:  # otherwise the next crash follows an abandoned checkpoint
                Detector(**settings).close()
                assert backend.read_checkpoint()[1] == writer.count_terms()
    assert set(crashed_scripts) == {"write_checkpoint", "apply_checkpoint"}
    assert_hash_is_current(writer)


def test_writer_with_lease_excludes_other_checkpoints(settings, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEASE_MS", 60_000)
    writer, pending_checkpoints = ModelledWriter(settings), []
    writer.add_documents(10)
    write_checkpoint = writer.backend.write_checkpoint
    writer.backend.write_checkpoint = lambda checkpoint: (
        pending_checkpoints.append(checkpoint) or write_checkpoint(checkpoint)
    )

    def write_competing_checkpoint(name, values):
        if name == "write_checkpoint" and values[5] == 1:
            with pytest.raises(CheckpointConflictError):
                backend.write_checkpoint(pending_checkpoints.pop())

    with open_existing_backend(settings) as backend:
        intercept_scripts(writer.backend, write_competing_checkpoint)
        writer.write_checkpoint()
    assert not pending_checkpoints
    assert_hash_is_current(writer)


def test_forget_erases_terms_although_a_loader_has_stalled(settings, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEASE_MS", 100)
    writer = ModelledWriter(settings)

    def forget_during_first_scan(_, values):
        if count_scans(calls) == 1 and values[1] == 2:
            writer.forget_document()
            assert_hash_is_current(writer)

    with open_existing_backend(settings) as backend:
        calls = intercept_scripts(backend, forget_during_first_scan)
        assert backend.read_checkpoint()[1] == writer.count_terms()
    assert count_scans(calls) == 2


def test_load_is_complete_after_redis_restart_invalidates_cursor(dedicated_redis, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEASE_MS", 60_000)
    writer = ModelledWriter({"state": dedicated_redis.url})

    def restart_during_first_scan(_, values):
        if count_scans(calls) == 1 and values[1] == 8:
            dedicated_redis.stop()
            dedicated_redis.start()

    with open_existing_backend({"state": dedicated_redis.url}) as backend:
        calls = intercept_scripts(backend, restart_during_first_scan)
        assert backend.read_checkpoint()[1] == writer.count_terms()


def test_follower_starts_although_forget_drops_deltas_during_each_load(persistent_state_settings):
    writer = ModelledWriter(persistent_state_settings)
    with open_existing_backend(persistent_state_settings) as backend:
        read_counters, snapshots = backend.read_checkpoint, []

        def read_counters_and_forget():
            snapshots.append(read_counters())
            assert len(snapshots) == 1
            writer.forget_document()
            return snapshots[0]

        backend.read_checkpoint = read_counters_and_forget
        writer.add_documents(4)
        follower = start_follower(backend, writer)
    assert get_counts(follower) == writer.counts_by_entry[follower.head.last_entry]
    assert read_stored_counts(persistent_state_settings) == writer.count_terms()
