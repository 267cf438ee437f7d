"""The engine on a real Redis, with lost replies, lost writes, memory exhaustion and failover."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from streamdedup import Detector, LostWritesError, StateError, UnavailableError
from streamdedup.settings import parse_settings
from streamdedup.state.backends.factory import open_backend
from tests import corpus, services
from tests.proxy import LossyProxy
from tests.services import common
from tests.support import get_statuses, read_stored_counts


def test_counters_are_a_hash_and_keys_have_namespace_prefix(dedicated_redis):
    with Detector(state=dedicated_redis.url, namespace="news") as detector:
        detector.add(["Cocoa prices, cocoa", "the price"])
    client = redis.Redis.from_url(dedicated_redis.url)
    assert client.hgetall("news:{news}:df") == {b"cocoa": b"1", b"price": b"2"}
    assert client.keys("news:*") == client.keys()


@pytest.mark.parametrize("has_concurrent_append", [False, True])
def test_append_with_lost_reply_is_applied_once(has_concurrent_append, dedicated_redis):
    other_detector = Detector(state=dedicated_redis.url)
    with LossyProxy(dedicated_redis.url) as proxy, Detector(state=proxy.url) as detector:
        proxy.drop_next_append_reply(
            lambda: has_concurrent_append and other_detector.add(["sugar"])
        )
        assert [(r.seq, r.status) for r in detector.add(["cocoa"])] == [(1, "original")]
        assert [(r.seq, r.status) for r in detector.add(["cocoa"])] == [
            (2 + has_concurrent_append, "duplicate")
        ]
        assert proxy.dropped_reply_count == 1
    assert read_stored_counts({"state": dedicated_redis.url})[b"cocoa"] == 2


def test_writer_recomputes_batch_after_lease_expiry(dedicated_redis, monkeypatch):
    monkeypatch.setattr("streamdedup.state.log._LEASE_TIMEOUT_SECONDS", 0.05)
    slow_detector, fast_detector = (
        Detector(state=dedicated_redis.url),
        Detector(state=dedicated_redis.url),
    )
    backend = slow_detector._engine._follower.backend

    def append_after_competitor(request):
        del backend.compare_and_append
        assert get_statuses(fast_detector.add([{"id": "quick", "text": "cocoa"}])) == ["original"]
        return backend.compare_and_append(request)

    backend.compare_and_append = append_after_competitor
    results = slow_detector.add([{"id": "slow", "text": "cocoa"}, "sugar", "sugar"])
    assert [(r.seq, r.cluster) for r in results] == [(2, "quick"), (3, "#3"), (4, "#3")]


def test_write_lease_is_granted_in_fifo_order(dedicated_redis):
    client, acquisition_order = redis.Redis.from_url(dedicated_redis.url), []

    def open_writer_backend():
        return open_backend(
            parse_settings({"state": dedicated_redis.url, "namespace": "x"}), create=True
        )

    def acquire_lease(writer_index):
        with open_writer_backend().acquire_write_lease(30):
            acquisition_order.append(writer_index)

    with ThreadPoolExecutor(5) as pool, open_writer_backend().acquire_write_lease(30):
        for writer_index in range(5):
            pool.submit(acquire_lease, writer_index)
            common.wait_until(lambda n=writer_index: client.llen("x:{x}:queue") == n + 2)
    assert acquisition_order == list(range(5))


def test_flush_is_detected_after_state_is_recreated(dedicated_redis):
    client, detector = (
        redis.Redis.from_url(dedicated_redis.url),
        Detector(state=dedicated_redis.url),
    )
    detector.add(["cocoa"])
    client.flushall()
    with pytest.raises(LostWritesError, match="has lost the whole state"):
        detector.add(["cocoa"])
    Detector(state=dedicated_redis.url, batch_size=1).add(["one", "two", "three"])
    with pytest.raises(LostWritesError):
        detector.add(["cocoa"])


@pytest.mark.parametrize("later_entry_count", [0, 1, 2])
def test_rollback_is_detected_when_entry_numbers_are_reused(later_entry_count, dedicated_redis):
    client, detector = (
        redis.Redis.from_url(dedicated_redis.url),
        Detector(state=dedicated_redis.url),
    )
    detector.add(["cocoa"])
    backup = {key: client.dump(key) for key in client.scan_iter()}
    detector.add(["sugar"])
    client.flushall()
    for key, dump in backup.items():
        client.restore(key, 0, dump)
    Detector(state=dedicated_redis.url, batch_size=1).add(["coffee"] * later_entry_count)
    with pytest.raises(LostWritesError, match=r"seq 2 on|log entry 2"):
        detector.add(["sugar"])
    detector.close()
    assert b"sugar" not in read_stored_counts({"state": dedicated_redis.url})


def test_allkeys_eviction_policy_is_rejected(dedicated_redis):
    client = redis.Redis.from_url(dedicated_redis.url)
    client.config_set("maxmemory-policy", "allkeys-lru")
    with pytest.raises(StateError, match="set maxmemory-policy to noeviction"):
        Detector(state=dedicated_redis.url)
    client.config_set("maxmemory-policy", "volatile-lru")
    Detector(state=dedicated_redis.url).add(["cocoa"])
    assert {client.ttl(key) for key in client.scan_iter()} == {-1}


def test_redis_at_maxmemory_rejects_appends_until_window_is_reduced(dedicated_redis):
    client, records = (
        redis.Redis.from_url(dedicated_redis.url),
        corpus.generate_documents(5000, duplicate_rate=0),
    )
    detector = Detector(state=dedicated_redis.url, batch_size=100)
    detector.add(records[:-1])
    client.config_set("maxmemory", client.info("memory")["used_memory"] - 2_000_000)
    with pytest.raises(UnavailableError, match="is full"):
        detector.add(records[-1:])
    Detector(state=dedicated_redis.url).set_window(10)
    assert [(r.seq, r.status) for r in detector.add(records[-1:])] == [(5000, "original")]


def test_add_waits_for_replica_acknowledgement(dedicated_redis, tmp_path, monkeypatch):
    monkeypatch.setattr("streamdedup.state.backends.redis.connection._REPLICA_WAIT_TIMEOUT_MS", 300)
    with pytest.raises(UnavailableError, match="only 0 of 1 replicas"):
        Detector(state=dedicated_redis.url, replicas=1).add(["cocoa"])
    monkeypatch.undo()
    redis.Redis.from_url(dedicated_redis.url).config_set("repl-diskless-sync-delay", 0)
    with services.create_redis_server(
        tmp_path / "replica", "--replicaof", *dedicated_redis.get_replication_address()
    ) as replica:
        replica_client = redis.Redis.from_url(replica.url)
        common.wait_until(lambda: replica_client.info("replication")["master_link_status"] == "up")
        Detector(state=dedicated_redis.url, replicas=1).add(["sugar"])
        dedicated_redis.stop()
        replica_client.replicaof("no", "one")
        assert get_statuses(Detector(state=replica.url).add(["sugar"])) == ["duplicate"]


def test_error_messages_omit_password(dedicated_redis):
    redis.Redis.from_url(dedicated_redis.url).config_set("requirepass", "right-secret")
    with Detector(state=dedicated_redis.url.replace("//", "//:right-secret@")) as detector:
        assert "secret" not in repr(detector.settings)
    for url in (dedicated_redis.url, f"redis://127.0.0.1:{common.reserve_port()}"):
        with pytest.raises((StateError, UnavailableError), match=r"Redis at 127\.0") as raised:
            Detector(state=url.replace("//", "//:wrong-secret@"))
        assert "secret" not in str(raised.value)


def test_conflicting_or_resent_append_leaves_pages_unchanged(dedicated_redis):
    client, requests = redis.Redis.from_url(dedicated_redis.url), []

    def read_pages():
        return {key: client.get(key) for key in client.keys("*:page:*")}

    with Detector(state=dedicated_redis.url, window=2) as detector:
        backend = detector._engine._follower.backend
        send_append = backend.compare_and_append
        backend.compare_and_append = lambda request: (
            requests.append(request) or send_append(request)
        )
        detector.add([{"id": "secret", "text": "cocoa"}])
        for change in (lambda: detector.forget(["secret"]), lambda: detector.add(["a", "b", "c"])):
            change()  # its page is rewritten, and then trimmed
            detector._engine.run_maintenance(is_final=True)
            expected_pages = read_pages()
            assert not send_append(requests[0])
            assert not send_append(requests[0]._replace(write_id=7))
            assert read_pages() == expected_pages != {}
