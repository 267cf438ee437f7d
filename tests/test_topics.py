"""Interoperability with other Kafka clients, message schemas, and the `watch` command."""

import json
import random
import signal

import confluent_kafka
import jsonschema
import pytest

from streamdedup import Detector
from streamdedup.parser.decoders.schema_registry import read_json, read_text
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from tests import corpus
from tests.support import build_output_streams
from tests.topics import CLI_COMMAND, Worker, build_flags, encode_json

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
RECORDS = corpus.generate_documents(200, max_distance=30)
SCHEMA_REGISTRY_HEADER = b"\x00\x00\x00\x01\x07"
AVRO_PAYLOAD = b"\x02a\x16cocoa beans"  # a record of two strings
PROTOBUF_PAYLOAD = b"\x0a\x01a\x12\x0bcocoa beans"


@pytest.fixture
def create_validator(cli):
    def build_validator(stream, *settings):
        json_schema = json.loads(cli("schema", stream, *settings).out)
        jsonschema.Draft202012Validator.check_schema(json_schema)
        return jsonschema.Draft202012Validator(json_schema)

    return build_validator


def test_worker_reads_librdkafka_messages_in_every_codec_and_transaction_mode(
    pipeline, create_validator
):
    pipeline.create_topic("input")
    topic, chunks = (
        pipeline.get_topic_name("input"),
        (RECORDS[start : start + 20] for start in range(0, 200, 20)),
    )
    headers, expected_values = [("trace", b"\x00\xff"), ("trace", b"again"), ("null", None)], []

    def produce_values(producer, values):
        for value in values:
            producer.produce(topic, value, b"site", headers=headers)
        assert producer.flush(120) == 0

    for codec in CODECS:
        options = {"bootstrap.servers": pipeline.brokers, "compression.type": codec}
        plain_producer = confluent_kafka.Producer(options)
        transactional_producer = confluent_kafka.Producer(
            options | {"transactional.id": pipeline.name}
        )
        transactional_producer.init_transactions(120)
        transactional_producer.begin_transaction()
        produce_values(transactional_producer, [encode_json({"text": "aborted"})] * 20)
        transactional_producer.abort_transaction(120)
        framed = [SCHEMA_REGISTRY_HEADER + encode_json(record) for record in next(chunks)]
        transactional_producer.begin_transaction()
        produce_values(transactional_producer, framed)
        transactional_producer.commit_transaction(120)
        expected_values += framed + (unframed := list(map(encode_json, next(chunks))))
        produce_values(plain_producer, unframed)
    produce_values(plain_producer, [SCHEMA_REGISTRY_HEADER + AVRO_PAYLOAD, b"\xff"])
    pipeline.drain_input()

    results = Detector().add(RECORDS)
    assert (
        pipeline.read_json_messages("keywords"),
        pipeline.read_json_messages("duplicates"),
    ) == build_output_streams(results)
    forwarded = pipeline.read_messages("unique")
    kept = [value for value, result in zip(expected_values, results, strict=True) if result.kept]
    assert [message.value for message in forwarded] == kept
    assert forwarded[0].headers == [*headers[:2], ("null", b"")]
    assert "Avro and Protobuf" in pipeline.read_json_messages("rejected")[0]["reason"]
    for stream in ("keywords", "duplicates", "rejected"):
        lines, validator = pipeline.read_json_messages(stream), create_validator(stream)
        assert lines
        assert all(map(validator.is_valid, lines))
        assert not validator.is_valid(lines[0] | {"status": "new", "origin": 1})

    reader = confluent_kafka.Consumer({"bootstrap.servers": pipeline.brokers, "group.id": topic})
    reader.assign([confluent_kafka.TopicPartition(pipeline.get_topic_name("keywords"), 0, 0)])
    assert [json.loads(m.value()) for m in reader.consume(200, 120)] == build_output_streams(
        results
    )[0]
    reader.close()


@pytest.mark.parametrize(
    ("decode", "value", "reason"),
    [
        (
            read_json,
            SCHEMA_REGISTRY_HEADER + AVRO_PAYLOAD,
            "Schema Registry frame, and no JSON in it. Avro and Protobuf",
        ),
        (
            read_json,
            SCHEMA_REGISTRY_HEADER + b"\x00" + PROTOBUF_PAYLOAD,
            "Schema Registry frame, and no JSON",
        ),
        (
            read_json,
            SCHEMA_REGISTRY_HEADER + b"{" + AVRO_PAYLOAD,
            "Schema Registry frame, and no JSON",
        ),
        (read_json, b"\x00", "Schema Registry frame, and no JSON"),
        (read_json, AVRO_PAYLOAD, "is binary. Avro and Protobuf"),
        (read_json, b"Obj\x01\x04\x14avro.codec\xff", "is binary. Avro and Protobuf"),
        (read_json, PROTOBUF_PAYLOAD, "is binary. Avro and Protobuf"),
        (read_json, SCHEMA_REGISTRY_HEADER + b'{"body": "cocoa"}', "has no text"),
        (read_json, b'{"text": "caf\xe9"}', "not UTF-8"),
        (read_json, b"cocoa", "not JSON"),
        (read_text, SCHEMA_REGISTRY_HEADER + AVRO_PAYLOAD, "needs input-format json"),
    ],
)
def test_rejection_reason_identifies_payload_format(decode, value, reason):
    assert reason in decode(DocumentParser(parse_settings({})), [value], [None]).errors[0]


@pytest.mark.parametrize(
    "settings", [{}, {"text_field": ["a.body", "text"], "scope_field": "site", "id_field": "a.id"}]
)
def test_input_schema_agrees_with_parser(settings, create_validator):
    validator, reader = (
        create_validator("documents", *build_flags(settings)),
        DocumentParser(parse_settings(settings)),
    )
    rng, validation_results = random.Random(0), set()
    values = ["cocoa", "cocoa", "<p>cocoa</p>", 7, 0.5, True, None, ["a", 1], [[]], {}]
    for _ in range(1000):
        names = rng.sample(["id", "text", "title", "tokens", "html", "category", "site", "a"], 3)
        record = {name: rng.choice(values) for name in names}
        if "a" in record:
            record["a"] = {rng.choice(["body", "id"]): rng.choice(values)}
        is_parsed = not reader.parse_json([encode_json(record)]).errors
        # The parser ignores an invalid field that another overrides. The schema may reject it.
        has_single_content_field = len(record.keys() & {"text", "tokens", "html", "a"}) < 2
        is_valid = validator.is_valid(record)
        assert is_parsed or not is_valid, record
        if has_single_content_field and not {"tokens", "title"} <= record.keys():
            assert is_valid == is_parsed, record
        validation_results.add(is_valid)
    assert validation_results == {True, False}


def test_multiple_input_topics_share_state_and_are_rebuilt(pipeline):
    roles = ("input", "wire")
    for role, records in zip(roles, (RECORDS[:100], RECORDS[100:]), strict=True):
        pipeline.create_topic(role, partitions=2)
        pipeline.produce_records([*records, {"text": "In both topics"}], role)

    def drain_inputs(*arguments):
        worker = pipeline.start_worker(
            *arguments, input_topic=list(map(pipeline.get_topic_name, roles))
        )
        worker.wait_for_log_message("Reading")
        pipeline.wait_for_commits(roles=roles)
        worker.stop_process()
        return worker.read_log()

    drain_inputs()
    lines = sorted(pipeline.read_json_messages("keywords"), key=lambda line: line["seq"])
    assert [line["seq"] for line in lines] == list(range(1, 203))
    status_by_topic = {
        line["id"].split(":")[0]: line["status"] for line in lines if ":" in str(line["id"])
    }
    assert status_by_topic == {
        pipeline.get_topic_name("input"): "original",
        pipeline.get_topic_name("wire"): "duplicate",
    }
    pipeline.settings["namespace"] += "-rebuilt"
    assert "Restored 202 documents" in drain_inputs("--rebuild")
    assert len(pipeline.read_messages("keywords")) == 202


def test_watch_prints_committed_alerts_with_escaped_ids(pipeline, tmp_path, cli):
    topic_flags = build_flags(
        {name: pipeline.settings[name] for name in ("brokers", "duplicates_topic")}
    )
    assert "has no topic" in cli("watch", *topic_flags).err
    pipeline.create_topic("input")
    worker = pipeline.start_worker()
    pipeline.produce_records([{"id": name, "text": "cocoa"} for name in ("first", "old")])
    pipeline.wait_for_commits()
    latest_watcher = Worker([*CLI_COMMAND, "watch", *topic_flags], tmp_path / "now")
    earliest_watcher = Worker(
        [*CLI_COMMAND, "watch", "--from-start", "--json", *topic_flags], tmp_path / "start"
    )
    pipeline.workers += [latest_watcher, earliest_watcher]
    latest_watcher.wait_for_log_message("Watching")
    pipeline.produce_records([(b"[" * 5000,)], "duplicates")
    pipeline.produce_records([{"id": "new\x1b[2J\n", "text": "cocoa"}])
    for watcher in (latest_watcher, earliest_watcher):
        watcher.wait_for_log_message("new")
        watcher.process.send_signal(signal.SIGINT)
        assert watcher.process.wait(60) == 0
    worker.stop_process()
    _, non_alert, alert = latest_watcher.read_log().splitlines()
    assert non_alert.startswith("not an alert: '[[[")
    assert alert[8:] == r"  duplicate  'new\x1b[2J\n'  matches first 1.00"
    lines = list(map(json.loads, earliest_watcher.read_log().splitlines()[1:]))
    assert [line.get("id") for line in lines] == ["old", None, "new\x1b[2J\n"]
