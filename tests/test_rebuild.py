"""A rebuild into a new state preserves erasures, the window and `seq`."""

import json
import secrets

from streamdedup import Detector
from streamdedup.settings import parse_settings
from streamdedup.state.backends.redis.namespaces import find_namespace
from tests.topics import build_flags

RECORDS = [{"id": index, "text": f"word{index} term{index}"} for index in range(31)]


def test_rebuild_preserves_erasures_window_and_seq(pipeline, cli, tmp_path):
    def verify_restored_state(state_settings, last_seq):
        stats = json.loads(cli("stats", *build_flags(state_settings)).out)
        assert (stats["window"], stats["last_seq"]) == ("25", last_seq)
        with Detector(**state_settings) as detector:
            results = detector.check(RECORDS)
        return [result.id for result in results if result.status == "duplicate"]

    old_settings = {"state": pipeline.settings["state"], "namespace": pipeline.name}
    pipeline.create_topic("input")
    pipeline.produce_records(RECORDS[:30])
    pipeline.drain_input(window=25, batch_size=5)
    with Detector(**old_settings) as detector:
        assert detector.forget([5, 20]) == 2
        detector.add(["from the library"])  # record 5 leaves the window, like 0 to 4
    expected_ids = [index for index in range(6, 31) if index != 20]

    new_settings = old_settings | {"namespace": f"{pipeline.name}-new"}
    pipeline.produce_records(RECORDS[30:])
    log = pipeline.drain_input("--rebuild", threshold=0.9, **new_settings).read_log()
    assert "Restored 23 documents" in log
    assert "Left out 2 forgotten and 5 expired records" in log
    assert "Not restored: 1 of the 24 documents" in log
    assert verify_restored_state(new_settings, 55) == expected_ids
    assert [line["seq"] for line in pipeline.read_json_messages("keywords")] == [*range(1, 31), 55]

    sqlite_settings = {"state": tmp_path / "state.db"}
    Detector(state=tmp_path / "other.db").close()
    misconfigured_worker = pipeline.start_worker(
        "--rebuild", rebuild_from=tmp_path / "other.db", **sqlite_settings
    )
    assert misconfigured_worker.process.wait(120) == 2
    assert "rebuild-from does not have the state" in misconfigured_worker.read_log()
    worker = pipeline.start_worker(
        "--rebuild", rebuild_from=old_settings["state"], **sqlite_settings
    )
    worker.wait_for_log_message("Restored 24 documents")
    worker.stop_process()
    assert verify_restored_state(sqlite_settings, 79) == expected_ids

    unrelated_settings = old_settings | {"namespace": f"{pipeline.name}-last"}
    worker = pipeline.start_worker("--rebuild", **unrelated_settings)
    worker.wait_for_log_message("Restored 31 documents")
    worker.stop_process()
    assert (
        "forgotten ids come back, the window is none, and seq continues at 1" in worker.read_log()
    )
    assert len(pipeline.read_json_messages("keywords")) == len(RECORDS)


def test_find_namespace_searches_every_shard(redis_cluster):
    identities = {}
    for _ in range(8):
        namespace = f"test-{secrets.token_hex(4)}"
        with Detector(state=redis_cluster.url, namespace=namespace) as detector:
            identities[namespace] = detector._engine.header.identity
    settings = parse_settings({"state": redis_cluster.url})
    for namespace, identity in identities.items():
        assert find_namespace(settings, {identity}) == namespace
    assert find_namespace(settings, {"unknown"}) is None
