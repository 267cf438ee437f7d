"""The Redis backend on a real Redis Cluster and a real Sentinel deployment."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.crc import key_slot

from streamdedup import Detector, LostWritesError, SettingError, UnavailableError
from streamdedup.state.backends.redis.cluster import ClusterConnection
from streamdedup.state.backends.redis.connection import RedisConnection
from streamdedup.state.backends.redis.scripts import load_lua_source
from tests import corpus
from tests.services.common import wait_until
from tests.support import get_statuses, read_stored_counts

RECORDS = corpus.generate_documents(900, max_distance=200)
SENSITIVE_RECORD = {
    "id": "whistleblower",
    "text": "aardvark " + corpus.generate_text(random.Random(5)),
}


class SimulatedCrash(BaseException):
    pass


@pytest.fixture
def settings(redis_cluster):
    return {"state": redis_cluster.url, "namespace": f"test-{secrets.token_hex(4)}"}


def format_state_key(settings, name="head"):
    return f"{settings['namespace']}:{{{settings['namespace']}}}:{name}"


def read_stored_pages(cluster, settings):
    return {
        key: page
        for shard in cluster.read_pages(settings["namespace"])
        for key, page in shard.items()
    }


def assert_pages_match_log(cluster, settings):
    with Detector(**settings) as detector:
        follower = detector._engine._follower
        entry_numbers = range(follower.head.first_entry, follower.head.last_entry + 1)
        expected_keys = {
            follower.backend._format_page_key(key)
            for number in entry_numbers
            for key in follower.bodies.list_page_keys(number)
        }
    assert read_stored_pages(cluster, settings).keys() == expected_keys
    client = cluster.get_key_owner(format_state_key(settings)).create_client()
    assert not client.exists(format_state_key(settings, "chores"))


def intercept_requests(detector, action):
    """Call `action(commands)` before `detector` sends each nonempty pipeline."""
    connection = detector._engine._follower.backend._connection

    def execute_intercepted(commands, *arguments, **options):
        if commands:
            action(commands)
        return RedisConnection.execute_pipeline(connection, commands, *arguments, **options)

    connection.execute_pipeline = execute_intercepted


def run_before_first_match(detector, predicate, action):
    pending = [action]
    intercept_requests(
        detector, lambda commands: pending and predicate(commands[0]) and pending.pop()()
    )
    return pending


def run_with_crash(operation, detector, request_limit):
    """Run `operation`, crashing after `request_limit` requests. Return True if it crashed."""
    requests = iter(range(request_limit))

    def crash_at_request_limit(_):
        if next(requests, None) is None:
            raise SimulatedCrash

    intercept_requests(detector, crash_at_request_limit)
    try:
        operation(detector)
    except SimulatedCrash:
        return True
    return False


def test_cluster_matches_sqlite_with_expiry_and_forget(settings, redis_cluster, tmp_path):
    sqlite_settings, outcomes = {"state": tmp_path / "state.db"}, []
    for backend_settings in (settings, sqlite_settings):
        with (
            Detector(window=400, batch_size=70, **backend_settings) as first,
            Detector(**backend_settings) as second,
        ):
            results = first.add(RECORDS[:600])
            forgotten = second.forget([record["id"] for record in RECORDS[300:600:7]])
            outcomes.append(
                (results, forgotten, first.add(RECORDS[500:]), second.add(RECORDS[:100]))
            )
    assert outcomes[0] == outcomes[1]
    assert read_stored_counts(settings) == read_stored_counts(sqlite_settings)
    assert all(redis_cluster.read_pages(settings["namespace"]))
    assert_pages_match_log(redis_cluster, settings)


def test_trimming_append_leaks_no_pages_after_crash_at_any_request(settings, redis_cluster):
    Detector(window=30, **settings).add(RECORDS[:30])
    step = 0
    while run_with_crash(
        lambda detector: detector.add(RECORDS[30:90]), Detector(**settings), step := step + 1
    ):
        redis_cluster.get_key_owner(format_state_key(settings)).create_client().delete(
            format_state_key(settings, "deadlines")
        )
        with Detector(**settings) as detector:
            assert (
                detector.add([*RECORDS[:29], SENSITIVE_RECORD, SENSITIVE_RECORD])[-1].status
                == "repeat"
            )
        assert_pages_match_log(redis_cluster, settings)
    assert step > 8


def test_forget_is_atomic_after_crash_at_any_request(settings, redis_cluster):
    step, has_crashed, outcomes = 0, True, set()
    while has_crashed:
        step, step_settings = step + 1, settings | {"namespace": f"{settings['namespace']}-{step}"}
        with Detector(**step_settings) as detector:
            detector.add([*RECORDS[:40], SENSITIVE_RECORD])
        has_crashed = run_with_crash(
            lambda detector: detector.forget([SENSITIVE_RECORD["id"]]),
            Detector(**step_settings),
            step,
        )
        redis_cluster.get_key_owner(format_state_key(step_settings)).create_client().delete(
            format_state_key(step_settings, "deadlines")
        )
        with Detector(**step_settings) as detector:
            is_known = detector.check([SENSITIVE_RECORD])[0].status == "duplicate"
            detector.add(["next"])
        stored = b"".join(read_stored_pages(redis_cluster, step_settings).values())
        assert (b"whistleblower" in stored, b"aardvark" in stored) == (is_known, is_known)
        assert (b"aardvark" in read_stored_counts(step_settings)) == is_known
        outcomes.add((has_crashed, is_known))
    assert outcomes == {(True, True), (True, False), (False, False)}


def test_term_counts_are_subtracted_once_with_pending_rewrite(settings):
    Detector(**settings).add([SENSITIVE_RECORD, "aardvark"])
    crashing_detector = Detector(**settings)
    run_before_first_match(
        crashing_detector,
        lambda command: command[1] == load_lua_source("rewrite_page"),
        raise_crash,
    )
    with pytest.raises(SimulatedCrash):
        crashing_detector.forget([SENSITIVE_RECORD["id"]])
    with Detector(**settings) as detector:
        detector.set_window(1)
        assert detector.add(["aardvark"])[0].status == "duplicate"
    assert read_stored_counts(settings) == {b"aardvark": 1}


def raise_crash():
    raise SimulatedCrash


@pytest.mark.parametrize("step", ["SET", "append"])
def test_conflicting_writer_deletes_its_staged_pages(step, settings, redis_cluster, monkeypatch):
    monkeypatch.setattr("streamdedup.state.log._LEASE_TIMEOUT_SECONDS", 0.05)
    slow_detector, fast_detector = Detector(**settings), Detector(**settings)
    pending = run_before_first_match(
        slow_detector,
        lambda command: command[0] == "SET" if step == "SET" else "add_entry" in command[1],
        lambda: fast_detector.add([SENSITIVE_RECORD]),
    )
    assert slow_detector.add([SENSITIVE_RECORD, *RECORDS[:50]])[0].status == "repeat"
    assert not pending
    assert_pages_match_log(redis_cluster, settings)


def test_late_pages_of_suspended_writer_are_deleted(settings, redis_cluster, monkeypatch):
    monkeypatch.setattr("streamdedup.state.log._LEASE_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr("streamdedup.state.backends.redis.sharded._REPEAT_DELETE_DELAY_SECONDS", 0)
    suspended_detector, other_detector = Detector(**settings), Detector(**settings)

    def suspend_then_crash(commands):
        if commands[0][0] == "SET":
            other_detector.add(["sugar"])
        elif "add_entry" in commands[0][1]:
            raise SimulatedCrash

    intercept_requests(suspended_detector, suspend_then_crash)
    with pytest.raises(SimulatedCrash):
        suspended_detector.add(RECORDS[:50])
    other_detector.add(["coffee"])
    assert_pages_match_log(redis_cluster, settings)


def test_delayed_duplicate_requests_are_idempotent(settings, redis_cluster):
    detector, sent_commands = Detector(**settings), []
    intercept_requests(detector, sent_commands.extend)
    detector.add([{"id": "first", "text": "cocoa"}, SENSITIVE_RECORD, *RECORDS[:50]])
    detector.forget(["first"])
    delayed_commands = [
        command
        for command in sent_commands
        if command[0] == "EVAL" and command[1] != load_lua_source("acquire_lease")
    ]
    detector.forget([SENSITIVE_RECORD["id"]])
    detector._engine._follower.backend._connection.execute_pipeline(delayed_commands)
    detector.add(["next"])
    assert b"whistleblower" not in b"".join(read_stored_pages(redis_cluster, settings).values())
    assert_pages_match_log(redis_cluster, settings)


def test_shard_at_maxmemory_rejects_appends_and_allows_trimming(settings, redis_cluster):
    detector = Detector(batch_size=100, **settings)
    detector.add(RECORDS[:300])
    log_node = redis_cluster.get_key_owner(format_state_key(settings))
    full_client = next(
        node for node in redis_cluster.get_primaries() if node is not log_node
    ).create_client()
    full_client.config_set("maxmemory", 1)
    try:
        with pytest.raises(UnavailableError, match="is full"):
            Detector(**settings).add(RECORDS[300:])
        assert_pages_match_log(redis_cluster, settings)
        Detector(**settings).set_window(1)
        assert_pages_match_log(redis_cluster, settings)
    finally:
        full_client.config_set("maxmemory", 0)
    assert detector.add(["next"])[0].seq == 301


def test_missing_page_raises_lost_writes_error(settings, redis_cluster):
    Detector(**settings).add([SENSITIVE_RECORD])
    [key] = read_stored_pages(redis_cluster, settings)
    redis_cluster.get_key_owner(key).create_client().delete(key)
    with pytest.raises(LostWritesError, match="the records of log entry 1"):
        Detector(**settings).add([SENSITIVE_RECORD["text"]])


def test_resharding_preserves_results(settings, redis_cluster):
    def run_workload(detector, reshard):
        results = detector.add(RECORDS[:300])
        reshard(lambda: results.extend(detector.add(RECORDS[200:500])))
        return results + detector.add(RECORDS[400:])

    def migrate_pages_then_log(on_midpoint):
        log_slot = key_slot(format_state_key(settings).encode())
        slots = {key_slot(key.encode()) for key in read_stored_pages(redis_cluster, settings)}
        redis_cluster.reshard(slots - {log_slot}, on_midpoint)
        redis_cluster.reshard([log_slot])

    expected = run_workload(Detector(), lambda on_midpoint: on_midpoint())
    assert run_workload(Detector(**settings), migrate_pages_then_log) == expected
    assert_pages_match_log(redis_cluster, settings)


def test_append_retries_during_log_slot_migration(settings, redis_cluster, monkeypatch):
    detector, attempts, futures = Detector(**settings), [], []
    detector.add([SENSITIVE_RECORD])
    execute_once = ClusterConnection._execute_once
    monkeypatch.setattr(
        ClusterConnection,
        "_execute_once",
        lambda *arguments: attempts.append(arguments[1]) or execute_once(*arguments),
    )
    with ThreadPoolExecutor(1) as pool:

        def add_during_migration():
            futures.append(pool.submit(detector.add, [SENSITIVE_RECORD]))
            wait_until(lambda: len(attempts) > 3 and attempts[-1] is attempts[-3])

        redis_cluster.reshard([key_slot(format_state_key(settings).encode())], add_during_migration)
    assert get_statuses(futures[0].result()) == ["repeat"]


def test_detector_reconnects_after_sentinel_failover(sentinels, tmp_path):
    (tmp_path / "password").write_text(f"{sentinels.PASSWORD}\n")
    settings = {"state": sentinels.url, "sentinel_password_file": tmp_path / "password"}
    with pytest.raises(UnavailableError, match=r"cannot find Redis main .*sentinel-password"):
        Detector(state=sentinels.url, sentinel_password="wrong")
    with pytest.raises(SettingError, match=r"is a sentinel: write state as redis\+sentinel"):
        Detector(state=sentinels.sentinel_url)
    with Detector(replicas=1, **settings) as replicated_detector:
        results = replicated_detector.add(RECORDS[:300])
    with Detector(**settings) as detector, ThreadPoolExecutor(1) as pool:
        sentinels.nodes[0].stop()
        future = pool.submit(detector.add, RECORDS[300:])
        sentinels.fail_over()
        assert results + future.result() == Detector().add(RECORDS)


def test_unreplicated_entry_lost_in_failover_raises_unavailable_error(sentinels):
    primary = sentinels.nodes[0].create_client()
    detector = Detector(state=sentinels.nodes[0].url, replicas=1)
    key = format_state_key({"namespace": "streamdedup"})
    head = primary.get(key)
    run_before_first_match(
        detector,
        lambda command: load_lua_source("release_lease") in command,
        lambda: primary.set(key, head),
    )
    with pytest.raises(UnavailableError, match="failed over"):
        detector.add(["cocoa"])


def test_multiple_hosts_require_cluster(redis_server):
    with pytest.raises(SettingError, match="is not part of a cluster"):
        Detector(state=f"{redis_server.url},{redis_server.url.removeprefix('redis://')}")
