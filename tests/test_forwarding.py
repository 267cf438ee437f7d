"""Undecodable and unforwardable records, permanent Kafka errors, and topic creation."""

import base64
import json
import random
import sys
import time
from contextlib import closing

import jsonschema
import pytest
from kafka import KafkaAdminClient, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType

from streamdedup.cli.alert_view import format_alert
from streamdedup.connectors.kafka.clients.factory import create_client
from streamdedup.connectors.kafka.clients.kafka_python import decoding
from streamdedup.connectors.kafka.clients.types import Message, Partition, TruncatedValue
from streamdedup.connectors.kafka.reader import Reader
from streamdedup.connectors.kafka.schemas import build_schema
from streamdedup.connectors.kafka.topics import prepare_topics
from streamdedup.connectors.kafka.transactions import check_transactions_ended
from streamdedup.core.errors import StreamdedupError
from streamdedup.settings import parse_settings
from tests import corpus
from tests.metrics_client import fetch_endpoint, get_metric_values
from tests.services import local
from tests.services.common import reserve_port, wait_until
from tests.topics import INVALID_HEADER_KEY, encode_json

DOCUMENTS = [encode_json({"text": corpus.generate_text(random.Random(seed))}) for seed in range(4)]
COMPACTED = {"cleanup.policy": "compact"}
DAY_MS = 86_400_000


def parse_pipeline_settings(pipeline, **settings):
    names = ("brokers", "input_topic", "unique_topic", "group")
    return parse_settings({name: pipeline.settings[name] for name in names} | settings)


def alter_topic(pipeline, role, configs):
    with KafkaAdminClient(bootstrap_servers=pipeline.brokers) as admin:
        admin.alter_configs(
            [ConfigResource(ConfigResourceType.TOPIC, pipeline.get_topic_name(role), configs)]
        )
    wait_until(lambda: configs.items() <= describe_topic(pipeline, role).items())


def describe_topic(pipeline, role):
    topic = pipeline.get_topic_name(role)
    with KafkaAdminClient(bootstrap_servers=pipeline.brokers) as admin:
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic)]
        configs = admin.describe_configs(resources, config_filter="all")["topic"][topic]
    return {name: config["value"] for name, config in configs.items()}


def assert_matches_schema(stream, line):
    schema = build_schema(stream, parse_settings({}))
    jsonschema.validate(line, schema)
    assert line.keys() <= schema["$defs"][schema["$ref"].split("/")[-1]]["properties"].keys()


def test_unforwardable_records_are_rejected_with_key_and_headers(pipeline):
    pipeline.create_topic("input")
    pipeline.create_topic("unique")
    pipeline.produce_records([(DOCUMENTS[0],)])
    worker = pipeline.start_worker()
    pipeline.wait_for_commits()
    alter_topic(pipeline, "unique", COMPACTED)  # after the worker has read the configuration
    headers = [(INVALID_HEADER_KEY, b"\xfe"), ("trace", b"1")]
    pipeline.produce_records(
        [(DOCUMENTS[1],), (DOCUMENTS[2], b"\xff", headers), (DOCUMENTS[3], b"key")]
    )
    pipeline.wait_for_commits()
    worker.stop_process()
    assert [message.value for message in pipeline.read_messages("unique")] == DOCUMENTS[::3]
    keyless_rejection, invalid_header = pipeline.read_json_messages("rejected")
    assert "has no key" in keyless_rejection["reason"]
    assert "header key is not UTF-8" in invalid_header["reason"]
    assert invalid_header["record"].encode() == DOCUMENTS[2]
    assert base64.b64decode(invalid_header["key_base64"]) == b"\xff"
    assert invalid_header["headers"] == [
        {"key_base64": "/w==", "value_base64": "/g=="},
        {"key": "trace", "value": "1"},
    ]
    assert_matches_schema("rejected", invalid_header)


def test_tombstones_and_timestamps_are_forwarded_in_order(pipeline):
    pipeline.create_topic("input", configs={"message.timestamp.after.max.ms": str(9 * DAY_MS)})
    pipeline.create_topic("unique", configs=COMPACTED)
    now_ms = int(time.time() * 1000)
    expected = [
        (DOCUMENTS[0], b"a", [], 0, now_ms - DAY_MS),
        (None, b"a", [("reason", b"erasure")], 0, now_ms - 2 * DAY_MS),
        (DOCUMENTS[1], b"a", [], 0, now_ms - 5),
    ]
    pipeline.produce_records([*expected, (DOCUMENTS[2], b"future", [], 0, now_ms + DAY_MS)])
    pipeline.drain_input(id_field="@key")
    *forwarded, future = pipeline.read_messages("unique")
    assert [(m.value, m.key, m.headers, m.partition, m.timestamp) for m in forwarded] == expected
    assert now_ms <= future.timestamp < now_ms + DAY_MS  # the topic rejects future timestamps


def test_shortened_lines_are_marked_truncated(pipeline):
    pipeline.create_topic("input")
    for role in ("duplicates", "rejected"):
        pipeline.create_topic(role, configs={"max.message.bytes": "2000"})
    duplicates = [{"id": name * 500, "text": "cocoa"} for name in "ab"]
    pipeline.produce_records(
        [*duplicates, {"id": "c", "text": "cocoa"}, (b"{", b"k", [("h", bytes(3000))])]
    )
    pipeline.drain_input()
    shortened, complete = pipeline.read_json_messages("duplicates")
    assert (shortened["truncated"], shortened["matches"]) == (True, [])
    assert "truncated" not in complete
    assert_matches_schema("duplicates", shortened)
    [rejection] = pipeline.read_json_messages("rejected")
    assert (rejection["record"], rejection["key"], rejection["truncated"]) == ("{", "k", True)


def test_permanent_error_ends_worker_with_its_cause(pipeline):
    pipeline.create_topic("input")
    pipeline.create_topic("keywords", configs={"max.message.bytes": "300"})
    pipeline.produce_records([{"id": "a" * 400, "text": "cocoa"}])
    worker = pipeline.start_worker()
    assert worker.process.wait(120) == 1
    assert (
        f"MessageSizeTooLargeError: topic {pipeline.get_topic_name('keywords')}"
        in worker.read_log()
    )


def test_recovery_is_reported_only_after_commit(pipeline, tmp_path):
    pipeline.create_topic("input")
    pipeline.produce_records([(DOCUMENTS[0],)])
    port, repair_marker_path = reserve_port(), tmp_path / "repaired"
    script = f"""
import os, kafka
from streamdedup.cli.main import main
commit_transaction = kafka.KafkaProducer.commit_transaction
def fail_until_repaired(producer):
    if not os.path.exists({str(repair_marker_path)!r}):
        print("injected failure", flush=True)
        raise kafka.errors.NotEnoughReplicasError()
    commit_transaction(producer)
kafka.KafkaProducer.commit_transaction = fail_until_repaired
main()
"""
    worker = pipeline.start_worker(command=(sys.executable, "-c", script), metrics_port=port)
    worker.wait_for_log_message("Waiting")
    while worker.read_log().count("injected failure") < 4:
        assert get_metric_values(port, "waiting")["kafka"] == 1
        time.sleep(0.02)
    assert "is available again" not in worker.read_log()
    repair_marker_path.touch()
    worker.wait_for_log_message("Kafka is available again")
    assert len(pipeline.read_messages("keywords")) == 1


def test_partition_with_pending_offset_commit_is_exported_as_unstarted(pipeline):
    pipeline.create_topic("input", partitions=2)
    port, partition = reserve_port(), TopicPartition(pipeline.get_topic_name("input"), 0)
    with KafkaProducer(bootstrap_servers=pipeline.brokers, transactional_id="pending") as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send_offsets_to_transaction({partition: OffsetAndMetadata(0)}, pipeline.name)
        pipeline.start_worker(metrics_port=port)
        wait_until(lambda: fetch_endpoint(port, "/readyz") == (200, "ok"))
        wait_until(lambda: get_metric_values(port, "unstarted_partitions") == {None: 1})
        producer.abort_transaction()
    wait_until(lambda: get_metric_values(port, "unstarted_partitions") == {None: 0})


@pytest.mark.parametrize("codec", [None, "gzip", "lz4", "snappy", "zstd"])
def test_reader_bounds_decoded_bytes_per_poll(codec, pipeline, monkeypatch):
    monkeypatch.setattr(decoding, "_POLL_BYTES", 200_000)
    pipeline.create_topic("input", partitions=2, configs={"max.message.bytes": str(1 << 25)})
    rng = random.Random(0)
    expected = [
        (bytes([index % 256]) * rng.choice([0, 1, 130, 20_000]), rng.choice([None, b"key"]),
         rng.choice([[], [("é", b"1")], [(INVALID_HEADER_KEY, b"")]]), index % 2, index + 1)
        for index in range(600)
    ]  # fmt: skip
    expected[300] = (b"oversized" * 200_000, b"key", [], 0, 301)
    pipeline.produce_records(expected, compression_type=codec, batch_size=1 << 24, linger_ms=1000)
    records, poll_sizes = [], []
    with closing(Reader(parse_pipeline_settings(pipeline, max_document_bytes=30_000))) as reader:
        partitions = [Partition(pipeline.get_topic_name("input"), index) for index in range(2)]
        reader.consumer.assign_partitions(partitions)
        for partition in partitions:
            reader.start_partition(partition, 0)
        poll = reader.consumer.poll_records

        def record_poll_size(*arguments):
            fetched = poll(*arguments)
            poll_sizes.append(sum(len(r.value) for part in fetched.values() for r in part))
            return fetched

        reader.consumer.poll_records = record_poll_size
        wait_until(lambda: records.extend(reader.read_batch()) or len(records) >= len(expected))
    actual = [(r.value, r.key, r.headers, r.partition, r.timestamp) for r in records]
    actual.sort(key=lambda record: record[-1])
    truncated = actual[300][0]
    assert type(truncated) is TruncatedValue
    assert expected[300][0].startswith(truncated)
    expected[300] = (truncated, *expected[300][1:])
    assert actual == expected
    assert max(poll_sizes) < 200_000 + 20_000 + len(truncated)


def test_record_too_large_to_decompress_is_rejected(pipeline):
    pipeline.create_topic("input")
    pipeline.produce_records(
        [(b"a " * 2_000_000, b"key"), (DOCUMENTS[0],)], compression_type="zstd"
    )
    pipeline.drain_input(input_format="text", max_document_bytes=1_000_000)
    [rejection] = pipeline.read_json_messages("rejected")
    assert (rejection["key"], rejection["truncated"]) == ("key", True)
    assert len(pipeline.read_messages("keywords")) == 1


@pytest.mark.parametrize(
    ("window", "expected_ms"), [("30d", 30 * DAY_MS), ("1h", 7 * DAY_MS), ("none", -1), (100, -1)]
)
def test_created_topics_retain_documents_for_window(window, expected_ms, pipeline):
    roles = ("input", "unique", "keywords")
    prepare_topics(
        parse_pipeline_settings(pipeline, window=window), list(map(pipeline.get_topic_name, roles))
    )
    retentions = [int(describe_topic(pipeline, role)["retention.ms"]) for role in roles]
    assert retentions == [expected_ms, expected_ms, 7 * DAY_MS]


def test_created_topics_have_one_replica_per_broker(kafka_server, tmp_path):
    if not isinstance(kafka_server, local.Kafka):
        pytest.skip("only local processes can form a cluster of two brokers")
    with (
        local.Kafka(tmp_path / "first", fast_startup=True) as first,
        local.Kafka(tmp_path / "second", fast_startup=True, controller=first),
        KafkaAdminClient(bootstrap_servers=first.address) as admin,
    ):
        wait_until(lambda: len(admin.describe_cluster()["brokers"]) == 2)
        prepare_topics(parse_settings({"brokers": first.address}), ["documents", "keywords"])
        wait_until(lambda: len(admin.list_topics()) == 2)
        topics = admin.describe_topics(["documents", "keywords"])
    assert [len(topic["partitions"][0]["replica_nodes"]) for topic in topics] == [2, 2]


def test_hanging_transaction_prevents_reuse_of_transactional_id(pipeline):
    """As with KAFKA-20734, the coordinator ends a transaction without a marker on one partition."""
    pipeline.create_topic("keywords")
    topic, settings = pipeline.get_topic_name("keywords"), parse_pipeline_settings(pipeline)

    client = create_client(settings)

    def abandon_transaction(registers_partition):
        with closing(client.open_producer({topic: 1 << 20}, pipeline.name)) as producer:
            manager = producer._producer._transaction_manager
            producer._producer.begin_transaction()
            if not registers_partition:
                manager._partitions_in_transaction.add(TopicPartition(topic, 0))
            producer.send_messages([Message(topic, b"key", b"1")])
        with closing(client.open_producer({topic: 1 << 20}, pipeline.name)) as producer:
            return check_transactions_ended(settings, [topic], producer.producer_id)

    def set_verification(value):
        name = "transaction.partition.verification.enable"
        with KafkaAdminClient(bootstrap_servers=pipeline.brokers) as admin:
            admin.alter_configs([ConfigResource(ConfigResourceType.BROKER, "1", {name: value})])
            resources = [ConfigResource(ConfigResourceType.BROKER, "1")]
            wait_until(
                lambda: (
                    admin.describe_configs(resources)["broker"]["1"].get(name, {}).get("value")
                    == value
                )
            )

    assert abandon_transaction(registers_partition=True)
    set_verification("false")
    try:
        with pytest.raises(StreamdedupError, match=f"{topic} partition 0 from offset 2"):
            abandon_transaction(registers_partition=False)
    finally:
        set_verification("true")


@pytest.mark.parametrize("as_json_line", [False, True])
def test_watch_escapes_c1_and_bidirectional_controls(as_json_line):
    for control in "\x7f\x85\x9b\u061c\u200e\u200f\u2028\u202a\u202e\u2066\u2069":
        match = {"id": f"a{control}", "seq": 1, "score": 1.0}
        alert = {"id": control, "seq": 2, "status": "duplicate", "cluster": control}
        alert_json = json.dumps(alert | {"matches": [match]}, ensure_ascii=False)
        for value in (alert_json, f"not JSON {control}"):
            assert format_alert(0, value.encode(), as_json_line).isprintable()
