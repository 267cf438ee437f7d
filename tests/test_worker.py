"""Workers as real processes, on real Kafka and real Redis."""

import random
import time

import pytest

from streamdedup import Detector
from tests import corpus
from tests.services.common import reserve_port
from tests.support import build_output_streams, read_stored_counts
from tests.topics import build_flags, encode_json

RECORDS = corpus.generate_documents(150) + [
    r for r in corpus.generate_edge_case_records(random.Random(0), 90) if "id" in r
]
TEXT = corpus.generate_text(random.Random(0))


def read_statuses(pipeline):
    return [(line["id"], line["status"]) for line in pipeline.read_json_messages("keywords")]


@pytest.mark.parametrize("batch_size", [1, 17, 5000])
def test_worker_matches_library_on_sent_files_across_restart(batch_size, pipeline, cli, tmp_path):
    topic_flags = build_flags(
        {name: pipeline.settings[name] for name in ("brokers", "input_topic")}
    )
    for half in (RECORDS[:120], RECORDS[120:]):
        send_result = cli("send", corpus.write_jsonl(tmp_path / "in.jsonl", half), *topic_flags)
        assert send_result == (
            0,
            "",
            f"Sent {len(half)} records to {pipeline.get_topic_name('input')}\n",
        )
        assert f"{len(half)} records in" in pipeline.drain_input(batch_size=batch_size).read_log()
    reference_settings = {"state": tmp_path / "state.db"}
    with Detector(**reference_settings) as detector:
        results = detector.add(RECORDS)
    assert (
        pipeline.read_json_messages("keywords"),
        pipeline.read_json_messages("duplicates"),
    ) == build_output_streams(results)
    assert [m.key.decode() for m in pipeline.read_messages("keywords")] == [
        str(r.id) for r in results
    ]
    kept = [encode_json(record) for record, r in zip(RECORDS, results, strict=True) if r.kept]
    assert [message.value for message in pipeline.read_messages("unique")] == kept
    assert read_stored_counts(pipeline.settings) == read_stored_counts(reference_settings)


def test_worker_rejects_invalid_records_and_forwards_kept_records_unchanged(pipeline):
    pipeline.create_topic("input")
    valid_value = encode_json({"text": TEXT})
    headers = [("trace", b"\x00\xff")]
    pipeline.produce_records(
        [(b"\xff\x00",), (valid_value, b"site", headers), (None, b"site"), (valid_value, b"site")]
    )
    pipeline.drain_input()
    origin_prefix = f"{pipeline.get_topic_name('input')}:0:"
    assert read_statuses(pipeline) == [
        (f"{origin_prefix}1", "original"),
        (f"{origin_prefix}3", "duplicate"),
    ]
    [binary, tombstone] = pipeline.read_json_messages("rejected")
    assert (binary["origin"], binary["record_base64"]) == (f"{origin_prefix}0", "/wA=")
    assert "has no value" in tombstone["reason"]
    assert [(m.key, m.value, m.headers) for m in pipeline.read_messages("unique")] == [
        (b"site", valid_value, headers)
    ]


def test_worker_warns_once_of_named_field_that_no_record_has(pipeline):
    pipeline.create_topic("input")
    pipeline.produce_records([(b"rejected",), *RECORDS[:3]])
    log = pipeline.drain_input(batch_size=1, category_field="sectoin", id_field="id").read_log()
    assert log.count("no record has the field sectoin (category-field):") == 1
    assert len(pipeline.read_messages("keywords")) == 3


def test_worker_supports_plain_text_key_ids_and_tombstones(pipeline):
    pipeline.create_topic("input")
    text = TEXT.encode()
    pipeline.produce_records([(text, b"a"), (text, b"a"), (None, b"a"), (text, b"b"), (text, b"a")])
    expected = [("a", "original"), ("a", "repeat"), ("b", "original"), ("a", "duplicate")]
    pipeline.drain_input(input_format="text", id_field="@key")
    assert read_statuses(pipeline) == expected
    # A second group replays the same offsets: statuses are equal and the tombstone is a no-op.
    pipeline.produce_records([(text, b"a")])
    pipeline.settings["group"] += "-again"
    pipeline.drain_input(input_format="text", id_field="@key")
    assert read_statuses(pipeline) == [*expected, *expected, ("a", "repeat")]


def test_oversized_outputs_do_not_block_partition(pipeline):
    pipeline.create_topic("input", configs={"max.message.bytes": str(8 << 20)})
    for role in ("keywords", "rejected"):
        pipeline.create_topic(role, configs={"max.message.bytes": "5000"})
    pipeline.create_topic("unique")
    large_record = {"id": "wordy", "text": ", ".join(corpus.WORDS[:900])}
    pipeline.produce_records([(b"\x01" * 900_000,), {"text": "long " * 900_000}, large_record])
    pipeline.drain_input(keywords=900)
    rejected = pipeline.read_json_messages("rejected")
    assert [line["truncated"] for line in rejected] == [True, True]
    assert "raise max.message.bytes" in rejected[1]["reason"]
    [line] = pipeline.read_json_messages("keywords")
    assert 50 < len(line["keywords"]) < 900


def test_backlog_is_processed_in_timestamp_order_across_partitions(pipeline):
    pipeline.create_topic("input", partitions=3)
    pipeline.create_topic("keywords", partitions=3)
    records, rng = corpus.generate_documents(15_000), random.Random(1)
    start_ms = int(time.time() * 1000) - len(records)
    pipeline.produce_records(
        (encode_json(record), None, None, rng.choice([0, 0, 0, 1, 2]), start_ms + index)
        for index, record in enumerate(records)
    )
    pipeline.drain_input()
    lines = sorted(pipeline.read_json_messages("keywords"), key=lambda line: line["seq"])
    assert [line["id"] for line in lines] == [record["id"] for record in records]


def test_recreated_topic_is_not_treated_as_replay(pipeline):
    for _ in range(2):
        pipeline.create_topic("input")
        pipeline.produce_records([{"id": "a", "text": TEXT}])
        pipeline.drain_input()
        pipeline.delete_topic("input")
    assert read_statuses(pipeline) == [("a", "original"), ("a", "repeat")]


@pytest.mark.parametrize(
    ("invalid_settings", "status", "message"),
    [
        ({"brokers": f"127.0.0.1:{reserve_port()}"}, 1, "cannot reach Kafka at 127.0.0.1"),
        ({"state": f"redis://127.0.0.1:{reserve_port()}"}, 1, "cannot reach Redis at 127.0.0.1"),
        ({"brokers": "kafka://me:secret@host"}, 2, "brokers must be host:port pairs"),
        ({"input_topic": "same", "unique_topic": "same"}, 2, "both input and output"),
        ({"input_topic": "no spaces"}, 2, "input-topic cannot be"),
        ({"session_timeout": 0.1}, 2, "session-timeout cannot be"),
    ],
)
def test_startup_failure_logs_single_line(invalid_settings, status, message, pipeline):
    worker = pipeline.start_worker(**invalid_settings)
    assert worker.process.wait(120) == status
    assert worker.read_log().count("\n") == 1
    assert message in worker.read_log()
