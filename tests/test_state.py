"""Behaviour common to the persistent state backends, SQLite and Redis."""

import json
import random
import time
from functools import partial

import pytest
import redis

from streamdedup import Detector, SettingError
from streamdedup.state import header
from streamdedup.state.backends.factory import is_redis_url
from tests import corpus
from tests.formats import write_file
from tests.support import get_statuses, read_stored_counts
from tests.topics import build_flags

TEXT = corpus.generate_text(random.Random(0))


def read_all_stored_bytes(persistent_state_settings, tmp_path):
    if not is_redis_url(persistent_state_settings["state"]):
        return b"".join(path.read_bytes() for path in tmp_path.glob("state.db*"))
    client = redis.Redis.from_url(persistent_state_settings["state"])
    readers = {b"string": client.get, b"hash": client.hgetall, b"stream": client.xrange}
    keys = client.keys(f"{persistent_state_settings['namespace']}:*")
    return repr([readers[client.type(key)](key) for key in keys]).encode()


def test_omitted_settings_are_restored_and_conflicts_are_reported(persistent_state_settings):
    with Detector(
        threshold=0.5, shingle=1, scope_field="site", **persistent_state_settings
    ) as detector:
        detector.add([{"id": "a", "site": 1, "text": "one two three"}])
    with Detector(shingle=1, **persistent_state_settings) as detector:
        assert (detector.settings.threshold, detector.settings.scope_field) == (0.5, ("site",))
        assert detector.add([{"site": "1", "text": "three two four"}])[0].cluster == "a"
    with pytest.raises(SettingError, match=r"threshold is 0\.8, but the state .* made with 0\.5"):
        Detector(threshold=0.8, **persistent_state_settings)


def test_add_persists_documents_before_returning(persistent_state_settings):
    never_closed = Detector(**persistent_state_settings)
    never_closed.add([TEXT])
    assert Detector(**persistent_state_settings).add([TEXT]) == Detector().add([TEXT, TEXT])[1:]


def test_time_window_expires_by_arrival_and_clears_counters(persistent_state_settings):
    with Detector(window="0.5s", **persistent_state_settings) as detector:
        record = {"id": "a", "text": "cocoa", "date": "1987-02-26"}
        assert get_statuses(detector.add([record, record])) == ["original", "repeat"]
        time.sleep(0.6)
        assert get_statuses(detector.add([record])) == ["original"]
        time.sleep(0.6)
    assert read_stored_counts(persistent_state_settings) == {}


def test_larger_window_does_not_restore_expired_documents(persistent_state_settings):
    with Detector(window=2, **persistent_state_settings) as detector:
        detector.add(["one", "two", "three"])
    with Detector(window="none", **persistent_state_settings) as detector:
        assert get_statuses(detector.add(["one", "four", "two"])) == [
            "original",
            "original",
            "duplicate",
        ]


def test_window_bounds_state_and_replica_size(persistent_state_settings, cli):
    sizes = []
    with Detector(window=1000, batch_size=50, **persistent_state_settings) as detector:
        for seed in range(10):
            detector.add(record["text"] for record in corpus.generate_documents(1000, seed))
            detector.forget([])  # forces the checkpoint and delta removal, normally timed
            replica = detector._engine._follower.replica
            stored = json.loads(cli("stats", *build_flags(persistent_state_settings)).out)["bytes"]
            sizes.append((stored, replica.rows.nbytes + replica.measure_index._tables.words.nbytes))
    assert sizes[-1] == pytest.approx(sizes[2], rel=0.1)


def test_detector_idle_for_whole_window_catches_up(persistent_state_settings):
    with (
        Detector(window=3, batch_size=1, **persistent_state_settings) as idle_detector,
        Detector(**persistent_state_settings) as other,
    ):
        idle_detector.add(["early"])
        for number in range(20):
            other.add([f"word{number}"])
        assert get_statuses(idle_detector.add(["word19", "early"])) == ["duplicate", "original"]


def test_forget_erases_id_and_terms(persistent_state_settings, cli, tmp_path):
    private_records = [{"id": "private-id", "text": f"zanzibar cocoa {n}"} for n in range(2)]
    with Detector(**persistent_state_settings) as detector:
        detector.add([*private_records, {"id": "b", "text": "cocoa"}])
    assert b"zanzibar" in read_all_stored_bytes(persistent_state_settings, tmp_path)
    assert cli("forget", "private-id", "unknown", *build_flags(persistent_state_settings)) == (
        0,
        "",
        "Forgot 1 of 2 ids\n",
    )
    remaining_bytes = read_all_stored_bytes(persistent_state_settings, tmp_path)
    assert b"zanzibar" not in remaining_bytes
    assert b"private-id" not in remaining_bytes
    assert read_stored_counts(persistent_state_settings) == {b"cocoa": 1}
    with Detector(**persistent_state_settings) as detector:
        assert get_statuses(detector.add([private_records[0]["text"], "cocoa"])) == [
            "original",
            "duplicate",
        ]


def test_forget_requires_scope(persistent_state_settings):
    with Detector(scope_field="site", **persistent_state_settings) as detector:
        detector.add([{"id": 1, "site": site, "text": TEXT} for site in "ab"])
        with pytest.raises(SettingError, match="one scope value for each scope-field"):
            detector.forget([1])
        assert detector.forget(["1"], scope="a") == 1
        again = detector.add([{"id": 1, "site": site, "text": TEXT} for site in "ab"])
    assert get_statuses(again) == ["original", "repeat"]


def test_no_text_is_stored(persistent_state_settings, tmp_path):
    with Detector(keywords=0, **persistent_state_settings) as detector:
        detector.add(["zanzibar cocoa harvest"])
    assert b"zanzibar" not in read_all_stored_bytes(persistent_state_settings, tmp_path)


def test_stats_reports_counts_window_and_settings(persistent_state_settings, cli):
    assert cli("stats", *build_flags(persistent_state_settings))[:2] == (1, "")
    with Detector(window="36h", threshold=0.9, **persistent_state_settings) as detector:
        detector.add([TEXT, TEXT, ""])
    stats = json.loads(cli("stats", *build_flags(persistent_state_settings)).out)
    assert [stats[name] for name in ("documents", "original", "duplicate", "empty")] == [3, 1, 1, 1]
    assert (stats["window"], stats["settings"]["threshold"]) == ("36h", 0.9)
    assert stats["bytes"] > 400


@pytest.mark.parametrize("window", [5, "0.001s"])
def test_window_that_would_delete_documents_is_refused(
    window, persistent_state_settings, cli, monkeypatch
):
    def read_stats():
        stats = json.loads(cli("stats", *build_flags(persistent_state_settings)).out)
        return stats["documents"], stats["window"]

    with Detector(window=1000, **persistent_state_settings) as detector:
        detector.add([{"id": index, "text": f"word{index}"} for index in range(100)])
        detector.forget([0])
    time.sleep(0.01)
    count = 94 if window == 5 else 99
    with pytest.raises(SettingError, match=f"delete {count} stored documents .* set-window"):
        Detector(window=window, **persistent_state_settings)
    monkeypatch.setenv("STREAMDEDUP_WINDOW", str(window))
    name = write_file("in.jsonl", b'{"text": "word1"}')
    status, _, error = cli("run", name, *build_flags(persistent_state_settings))
    assert (status, f"`streamdedup set-window {window}`" in error) == (2, True)
    for command in (["forget", "unknown"], ["terms"], ["check", name]):
        assert cli(*command, *build_flags(persistent_state_settings)).status == 0
    assert read_stats() == (99, "1000")

    Detector(
        window=99, **persistent_state_settings
    ).close()  # only the forgotten document is outside it
    assert read_stats() == (99, "99")
    assert (
        f"Deleted {count} documents"
        in cli("set-window", window, *build_flags(persistent_state_settings)).err
    )
    assert read_stats() == (99 - count, str(window))
    assert len(read_stored_counts(persistent_state_settings)) == 99 - count


def test_set_window_returns_deleted_count():
    with Detector() as detector:
        detector.add(["one", "two", "three"])
        assert (detector.set_window(1), detector.settings.window) == (2, "1")
        assert get_statuses(detector.check(["two", "three"])) == ["original", "duplicate"]


def test_seqs_can_exceed_32_bits(persistent_state_settings, monkeypatch):
    start, records = 2**32 - 50, corpus.generate_documents(200, max_distance=20)
    expected = Detector(window=30, keywords=0).add(records)
    monkeypatch.setattr(
        header, "Head", partial(header.Head, next_seq=start + 1, window_start_seq=start + 1)
    )
    results = []
    for half in (records[:100], records[100:]):
        with Detector(window=30, batch_size=7, **persistent_state_settings) as detector:
            results += detector.add(half)
    assert [(r.seq - start, r.cluster, [m.seq - start for m in r.matches]) for r in results] == [
        (r.seq, r.cluster, [m.seq for m in r.matches]) for r in expected
    ]
