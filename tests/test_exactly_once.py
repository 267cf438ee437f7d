"""Exactly-once delivery under a fault at each batch step and under Kafka and Redis outages."""

import os
import random
import signal
import sys
from contextlib import closing

import pytest
import redis
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaError
from kafka.future import Future

from streamdedup import Detector
from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.connectors.kafka.clients.types import GroupOffset, Message, Partition
from streamdedup.connectors.kafka.member import GroupMember
from streamdedup.connectors.kafka.reader import Reader
from streamdedup.settings import parse_settings
from tests import chaos, corpus
from tests.fault_injection import ClusterFaultInjector, SingleServerFaultInjector
from tests.services.common import wait_until
from tests.support import build_output_streams, read_stored_counts
from tests.topics import encode_json

RECORDS = corpus.generate_documents(120, max_distance=15)
FAST_SETTINGS = {"batch_size": 20, "session_timeout": 2}


def build_fault_command(fault):
    return (sys.executable, "-m", "tests.crash_runner", fault)


def create_member(settings):
    def resolve_start_offset(_partition, committed, earliest_offset):
        return committed or GroupOffset(earliest_offset)

    return GroupMember(settings, resolve_start_offset, lambda *loss: pytest.fail(str(loss)))


def assert_exactly_once(pipeline, tmp_path, **settings):
    reference_settings = {"state": tmp_path / "reference.db"}
    with Detector(**reference_settings, **settings, batch_size=20) as detector:
        keywords, alerts = build_output_streams(detector.add(RECORDS))
    assert pipeline.read_json_messages("duplicates") == alerts
    assert pipeline.read_json_messages("keywords") == keywords
    assert read_stored_counts(pipeline.settings) == read_stored_counts(reference_settings)


def dump_keys(client):
    return {key: client.dump(key) for key in client.scan_iter()}


def restore_keys(client, snapshot):
    with client.pipeline() as transaction:
        transaction.flushall()
        for key, dump in snapshot.items():
            transaction.restore(key, 0, dump)
        transaction.execute()


@pytest.fixture
def loaded_pipeline(pipeline):
    pipeline.create_topic("input")
    pipeline.produce_records(RECORDS)
    return pipeline


@pytest.mark.parametrize("step", ["append", "send", "offsets", "commit"])
def test_worker_killed_after_any_step_delivers_exactly_once(step, loaded_pipeline, tmp_path):
    assert (
        loaded_pipeline.start_worker(
            command=build_fault_command(f"kill-after-{step}"), **FAST_SETTINGS
        ).process.wait(120)
        == -9
    )
    loaded_pipeline.drain_input(**FAST_SETTINGS)
    assert_exactly_once(loaded_pipeline, tmp_path)


def test_uncommitted_results_are_retained_beyond_window(loaded_pipeline, cli):
    loaded_pipeline.start_worker(
        command=build_fault_command("kill-after-append"), window="0.2s", **FAST_SETTINGS
    ).process.wait(120)
    state_settings = {name: loaded_pipeline.settings[name] for name in ("state", "namespace")}
    Detector(**state_settings).set_window(1)
    loaded_pipeline.drain_input(**FAST_SETTINGS)
    assert [line["seq"] for line in loaded_pipeline.read_json_messages("keywords")] == list(
        range(1, 121)
    )


@pytest.mark.parametrize("fault", ["fail-after-offsets", "fail-after-commit", "hang-after-offsets"])
def test_failed_or_hung_transaction_resumes_from_committed_offsets(
    fault, loaded_pipeline, tmp_path
):
    assert (
        "Kafka is available again"
        in loaded_pipeline.drain_input(
            command=build_fault_command(fault), **FAST_SETTINGS
        ).read_log()
    )
    assert_exactly_once(loaded_pipeline, tmp_path)


@pytest.mark.parametrize("step", ["read", "append", "send", "offsets"])
def test_worker_resumed_after_rebalance_emits_no_duplicates(step, loaded_pipeline, tmp_path):
    paused_worker = loaded_pipeline.start_worker(
        command=build_fault_command(f"pause-after-{step}"), **FAST_SETTINGS
    )
    os.waitpid(paused_worker.process.pid, os.WUNTRACED)
    loaded_pipeline.drain_input(**FAST_SETTINGS)
    paused_worker.process.send_signal(signal.SIGCONT)
    paused_worker.wait_for_log_message("Kafka is available again")
    paused_worker.stop_process()
    assert_exactly_once(loaded_pipeline, tmp_path)


def test_worker_paused_beyond_window_does_not_append_batch_again(loaded_pipeline):
    paused_worker = loaded_pipeline.start_worker(
        command=build_fault_command("pause-after-read"), window=5, **FAST_SETTINGS
    )
    os.waitpid(paused_worker.process.pid, os.WUNTRACED)
    loaded_pipeline.drain_input(**FAST_SETTINGS)
    paused_worker.process.send_signal(signal.SIGCONT)
    paused_worker.wait_for_log_message("Kafka is available again")
    paused_worker.stop_process()
    assert [line["seq"] for line in loaded_pipeline.read_json_messages("keywords")] == list(
        range(1, 121)
    )
    with Detector(
        state=loaded_pipeline.settings["state"], namespace=loaded_pipeline.name
    ) as detector:
        assert detector.add(["next"])[0].seq == 121


def test_shutdown_does_not_wait_for_hung_batch(loaded_pipeline):
    worker = loaded_pipeline.start_worker(
        command=build_fault_command("hang-after-offsets"), batch_size=20, session_timeout=100
    )
    worker.wait_for_log_message("hanging")
    worker.stop_process()
    assert "Shutdown timed out" in worker.read_log()


def test_send_raises_if_broker_rejects_message(pipeline):
    pipeline.create_topic("keywords", configs={"max.message.bytes": "1000"})
    topic = pipeline.get_topic_name("keywords")
    client = create_client(parse_settings({"brokers": pipeline.brokers}))
    producer = client.open_producer({topic: 1 << 20})
    with pytest.raises(KafkaError):
        producer.send_messages([Message(topic, b"key", bytes(2000))])
    producer.close()


def test_fenced_producer_raises_on_commit(pipeline):
    pipeline.create_topic("keywords")
    topic = pipeline.get_topic_name("keywords")
    client = create_client(parse_settings({"brokers": pipeline.brokers}))
    fenced_producer = client.open_producer({topic: 1 << 20}, pipeline.name)
    current_producer = client.open_producer({topic: 1 << 20}, pipeline.name)
    offsets = {Partition(topic, 0): GroupOffset(1)}
    with pytest.raises(KafkaError):
        fenced_producer.commit_batch([Message(topic, b"key", b'"old"')], offsets, pipeline.name)
    current_producer.commit_batch([Message(topic, b"key", b'"new"')], offsets, pipeline.name)
    assert pipeline.read_json_messages("keywords") == ["new"]
    fenced_producer.close()
    current_producer.close()


@pytest.mark.parametrize("stale_data", ["fetch positions", "offset fetch response"])
def test_member_evicted_during_join_resumes_from_committed_offset(stale_data, loaded_pipeline):
    names = ("brokers", "input_topic", "group")
    settings = parse_settings(
        {name: loaded_pipeline.settings[name] for name in names} | {"batch_size": 10}
    )
    with closing(create_member(settings)) as member, closing(Reader(settings)) as other_reader:
        partition = TopicPartition(loaded_pipeline.get_topic_name("input"), 0)
        coordinator = member.consumer._consumer._coordinator
        assert wait_until(member.read_batch)[0].offset == 0
        coordinator.rejoining = True  # hides the loss of its partitions from the client
        coordinator.maybe_leave_group()
        assert other_reader.consumer.commit_offsets({Partition(*partition): GroupOffset(50)})
        if stale_data != "fetch positions":
            stale_response = Future().success({partition: OffsetAndMetadata(10)})
            coordinator._offset_fetch_futures[frozenset([partition])] = stale_response
        assert wait_until(member.read_batch)[0].offset == 50


def test_member_completes_rejoin_interrupted_by_poll_timeout(loaded_pipeline):
    settings = parse_settings(
        {name: loaded_pipeline.settings[name] for name in ("brokers", "input_topic", "group")}
    )
    with closing(create_member(settings)) as member:
        coordinator = member.consumer._consumer._coordinator
        wait_until(member.read_batch)

        def is_join_interrupted():
            coordinator._assignment_snapshot = {}  # simulates partitions added to the topic
            member.consumer.poll_records(1)
            return coordinator.rejoining

        wait_until(is_join_interrupted)
        wait_until(lambda: coordinator._join_task.is_done)
        assert wait_until(member.read_batch)[0].offset == 0


def test_workers_joining_busy_group_each_process_records(pipeline, tmp_path):
    records = chaos.generate_records(12_000, seed=2)
    pipeline.create_topic("input", 6)
    pipeline.produce_records(
        (encode_json(record), None, None, index % 6) for index, record in enumerate(records)
    )
    workers = [pipeline.start_worker(batch_size=size) for size in (10, 10, 20)]
    pipeline.wait_for_commits()
    for worker in workers:
        worker.stop_process()
        assert " original " in worker.read_log()
        assert "Waiting" not in worker.read_log()
    assert chaos.count_inconsistencies(pipeline, records, tmp_path) == {}


def test_worker_retries_while_redis_is_stopped_or_out_of_memory(
    pipeline, dedicated_redis, tmp_path
):
    pipeline.settings["state"] = dedicated_redis.url
    pipeline.create_topic("input")
    worker = pipeline.start_worker()
    worker.wait_for_log_message("Reading")
    dedicated_redis.stop()
    pipeline.produce_records(RECORDS[:60])
    worker.wait_for_log_message("Waiting to retry, with no data lost: cannot reach Redis")
    dedicated_redis.start()
    pipeline.wait_for_commits()
    client = redis.Redis.from_url(dedicated_redis.url)
    client.config_set("maxmemory", 1)
    pipeline.produce_records(RECORDS[60:])
    worker.wait_for_log_message("is full")
    client.config_set("maxmemory", 0)
    pipeline.wait_for_commits()
    worker.stop_process()
    assert_exactly_once(pipeline, tmp_path)


def test_idle_worker_logs_kafka_outage_and_recovers(pipeline, kafka_server, tmp_path):
    pipeline.create_topic("input")
    pipeline.produce_records(RECORDS[:60])
    worker = pipeline.start_worker(session_timeout=3)
    pipeline.wait_for_commits()
    kafka_server.stop()
    try:
        worker.wait_for_log_message("Waiting to retry, with no data lost: cannot reach Kafka")
    finally:
        kafka_server.start()
    pipeline.produce_records(RECORDS[60:])
    pipeline.wait_for_commits()
    worker.stop_process()
    assert_exactly_once(pipeline, tmp_path)


def test_blocked_join_is_logged_and_retried(pipeline, kafka_server, tmp_path):
    pipeline.create_topic("input")
    # This member sends heartbeats but stops polling, so a rebalance waits for it.
    blocked_member = KafkaConsumer(
        f"{pipeline.name}-input",
        bootstrap_servers=kafka_server.address,
        group_id=pipeline.name,
        enable_auto_commit=False,
        partition_assignment_strategy=[CooperativeStickyAssignor],
    )
    with closing(blocked_member):
        wait_until(lambda: blocked_member.poll(1000) or blocked_member.assignment())
        pipeline.produce_records(RECORDS)
        worker = pipeline.start_worker(session_timeout=3)
        worker.wait_for_log_message(f"could not join group {pipeline.name} within 23 s")
    pipeline.wait_for_commits()
    worker.stop_process()
    assert_exactly_once(pipeline, tmp_path)


@pytest.mark.parametrize("loss", ["flush", "failover"])
def test_lost_writes_stop_worker_and_rebuild_emits_no_duplicates(
    loss, pipeline, dedicated_redis, tmp_path
):
    pipeline.settings["state"] = dedicated_redis.url
    client = redis.Redis.from_url(dedicated_redis.url)
    pipeline.create_topic("input")
    pipeline.produce_records(RECORDS[:40])
    pipeline.drain_input()
    snapshot = dump_keys(client) if loss == "failover" else {}
    pipeline.produce_records(RECORDS[40:80])
    running_worker = pipeline.start_worker()
    pipeline.wait_for_commits()
    premature_rebuild = pipeline.start_worker("--rebuild")
    assert premature_rebuild.process.wait(120) == 1
    assert "stop them all" in premature_rebuild.read_log()

    restore_keys(client, snapshot)
    assert running_worker.process.wait(120) == 1
    assert ("seq 41 on" if snapshot else "the whole state") in running_worker.read_log()
    pipeline.produce_records(RECORDS[80:])
    restarted_worker = pipeline.start_worker()
    assert restarted_worker.process.wait(120) == 1
    assert "partition 0 before offset 80" in restarted_worker.read_log()

    assert (
        f"Restored {40 if snapshot else 80} documents"
        in pipeline.drain_input("--rebuild").read_log()
    )
    assert_exactly_once(pipeline, tmp_path)


def test_failover_stops_worker_only_if_committed_results_depend_on_lost_writes(
    loaded_pipeline, sentinels
):
    primary, replica = sentinels.nodes
    loaded_pipeline.settings["state"], client = primary.url, primary.create_client()
    worker = loaded_pipeline.start_worker(
        command=build_fault_command("pause-after-commit"), replicas=1, batch_size=20
    )
    os.waitpid(worker.process.pid, os.WUNTRACED)
    snapshot = dump_keys(client)
    replica.stop()
    worker.process.send_signal(signal.SIGCONT)
    worker.wait_for_log_message("only 0 of 1 replicas")
    restore_keys(client, snapshot)
    replica.start()
    loaded_pipeline.wait_for_commits()
    assert "Reloaded the state" in worker.read_log()
    assert [line["seq"] for line in loaded_pipeline.read_json_messages("keywords")] == list(
        range(1, 121)
    )
    restore_keys(client, snapshot)
    assert worker.process.wait(120) == 1
    assert "seq 61 on" in worker.read_log()


def test_fault_injection_on_single_redis_preserves_results(kafka_server, dedicated_redis, tmp_path):
    faults = chaos.choose_faults(SingleServerFaultInjector, 0, random.Random(1))
    report = chaos.run_fault_test(
        SingleServerFaultInjector, kafka_server, dedicated_redis, tmp_path, 10_000, faults, seed=1
    )
    assert len(report.faults) == len(SingleServerFaultInjector.FAULT_WEIGHTS)
    assert report.problems == {}


def test_fault_injection_on_redis_cluster_preserves_results(
    kafka_server, dedicated_cluster, tmp_path
):
    faults = ["reshard_cluster", "kill_worker", "fail_over_log_shard", "fail_over_page_shard"]
    report = chaos.run_fault_test(
        ClusterFaultInjector, kafka_server, dedicated_cluster, tmp_path, 15_000, faults, seed=1
    )
    assert report.problems == {}
    assert report.statistics["shard_size_ratio"] < 1.5
