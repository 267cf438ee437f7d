"""Worker behaviour when Kafka loses input records, the group's offsets or the input topic."""

import os
import signal
import sys

import pytest
from kafka import KafkaAdminClient, KafkaProducer, OffsetAndMetadata, TopicPartition

from streamdedup.engine.engine import Engine
from streamdedup.settings import parse_settings
from streamdedup.state.log import SourceProgress
from tests import corpus
from tests.metrics_client import get_metric_values
from tests.services.common import reserve_port, wait_until
from tests.topics import encode_json

RECORDS = corpus.generate_documents(250, max_distance=15)
IDS = [record["id"] for record in RECORDS]
SMALL_BATCHES = {"batch_size": 20, "session_timeout": 2}


def get_result_ids(pipeline):
    return [line["id"] for line in pipeline.read_json_messages("keywords")]


def start_with_fault(pipeline, fault, **settings):
    command = (sys.executable, "-m", "tests.crash_runner", fault)
    return pipeline.start_worker(command=command, **SMALL_BATCHES, **settings)


def assert_failure(worker, message):
    assert worker.process.wait(120) == 1, worker.read_log()
    assert message in worker.read_log().splitlines()[-1]


def set_group_offset(pipeline, offset, metadata=""):
    offsets = {
        TopicPartition(pipeline.get_topic_name("input"), 0): OffsetAndMetadata(offset, metadata)
    }
    with KafkaAdminClient(bootstrap_servers=pipeline.brokers) as admin:
        admin.alter_group_offsets(pipeline.name, offsets)


def open_engine(pipeline):
    return Engine(
        parse_settings({name: pipeline.settings[name] for name in ("state", "namespace")})
    )


def recreate_input(pipeline, records):
    pipeline.delete_topic("input")
    pipeline.create_topic("input")
    pipeline.produce_records(records)


@pytest.fixture(autouse=True)
def _create_input(pipeline):
    pipeline.create_topic("input")


def test_deleted_input_stops_worker_until_skip_is_requested(pipeline):
    pipeline.produce_records(RECORDS[:10])
    pipeline.drain_input()
    pipeline.produce_records(RECORDS[10:110])
    pipeline.delete_records(before_offset=100)
    assert_failure(
        pipeline.start_worker(),
        f"offsets 10 to 99 of {pipeline.get_topic_name('input')} partition 0",
    )
    assert get_result_ids(pipeline) == IDS[:10]

    port = reserve_port()
    worker = pipeline.start_worker("--skip-lost-input", metrics_port=port)
    pipeline.wait_for_commits()
    assert get_metric_values(port, "skipped_offsets_total") == {None: 90}
    assert "Skipped offsets 10 to 99" in worker.read_log()
    assert get_result_ids(pipeline) == IDS[:10] + IDS[100:110]


def test_deleted_input_stops_running_worker_before_its_first_commit(pipeline):
    worker = pipeline.start_worker(session_timeout=60)
    worker.wait_for_log_message("Reading")
    with open_engine(pipeline) as engine:
        wait_until(lambda: engine.refresh_head().sources)
    worker.process.send_signal(signal.SIGSTOP)
    pipeline.produce_records(RECORDS[:1])  # completes any in-flight fetch
    pipeline.produce_records(RECORDS[1:30])
    pipeline.delete_records()
    worker.process.send_signal(signal.SIGCONT)
    assert_failure(worker, " to 29 of ")


def test_deleted_transaction_markers_are_not_lost_input(pipeline):
    pipeline.produce_records(RECORDS[:1])
    pipeline.delete_records()  # precedes the group's creation, so it is not lost input
    with KafkaProducer(bootstrap_servers=pipeline.brokers, transactional_id="source") as producer:
        producer.init_transactions()
        worker = pipeline.start_worker()
        for end_transaction in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.send(pipeline.get_topic_name("input"), encode_json(RECORDS[1]))
            producer.flush()
            end_transaction()
            wait_until(lambda: len(pipeline.read_messages("input")) == 1)
            pipeline.wait_for_commits()
    worker.stop_process()
    pipeline.delete_records()
    pipeline.produce_records(RECORDS[2:3])
    pipeline.drain_input()
    assert get_result_ids(pipeline) == IDS[1:3]


def test_offset_beyond_end_of_partition_stops_worker(pipeline):
    pipeline.produce_records(RECORDS[:10])
    set_group_offset(pipeline, 50)
    assert_failure(pipeline.start_worker(), "no longer has that log from offset 10 on")


def test_lost_group_offsets_are_restored_from_state(pipeline):
    pipeline.produce_records(RECORDS[:40])
    worker = pipeline.start_worker(window=5)
    pipeline.wait_for_commits()
    pipeline.produce_records([(b"rejected, and so in no log entry",)])
    pipeline.wait_for_commits()
    worker.stop_process()
    pipeline.delete_group()
    pipeline.produce_records(RECORDS[40:50])
    assert "Resuming at offset 41" in pipeline.drain_input().read_log()
    assert get_result_ids(pipeline) == IDS[:50]
    assert len(pipeline.read_messages("rejected")) == 1


def test_lost_group_offsets_with_unconfirmed_batch_stop_worker(pipeline, monkeypatch):
    pipeline.produce_records(RECORDS[:100])
    start_with_fault(pipeline, "kill-after-append").process.wait(120)
    pipeline.delete_group()
    monkeypatch.setattr("streamdedup.state.retention._PIN_TIMEOUT_SECONDS", 0)  # simulates expiry
    open_engine(pipeline).close()
    assert_failure(
        pipeline.start_worker(), "whether the results of offsets 40 to 59 were committed"
    )
    with KafkaAdminClient(bootstrap_servers=pipeline.brokers) as admin:
        group = pipeline.name
        wait_until(lambda: not admin.describe_groups([group])[group]["members"])
    set_group_offset(pipeline, 40)
    pipeline.drain_input()
    assert get_result_ids(pipeline) == IDS[:100]


def test_position_without_topic_id_is_trusted_only_with_group_offset(pipeline):
    """Version 2 stores no topic id, in the state or with the group's offsets."""
    pipeline.produce_records(RECORDS[:20])
    with open_engine(pipeline) as engine:
        source = f"{pipeline.name} {pipeline.get_topic_name('input')} 0"
        engine.store_positions({source: SourceProgress(10)})
        head, identity = engine._follower.head, engine.header.identity
    assert_failure(pipeline.start_worker(), "to 10 if the topic is the same")
    set_group_offset(pipeline, 10, f"streamdedup {identity} {head.last_entry} {head.write_id}")
    pipeline.drain_input()
    pipeline.delete_group()
    pipeline.drain_input()
    assert get_result_ids(pipeline) == IDS[10:20]


def test_topic_recreated_under_paused_worker_is_read_from_start(pipeline):
    pipeline.produce_records(RECORDS[:40])
    worker, total_count = pipeline.start_worker(session_timeout=60), 40
    for record_count in (60, 60, 20):  # beyond, at and before the previous position
        pipeline.wait_for_commits()
        worker.process.send_signal(signal.SIGSTOP)
        recreate_input(pipeline, RECORDS[total_count : total_count + record_count])
        total_count += record_count
        worker.process.send_signal(signal.SIGCONT)
    pipeline.wait_for_commits()
    assert worker.read_log().count("from offset 0: the topic was re-created") == 3
    assert get_result_ids(pipeline) == IDS[:total_count]


def test_offsets_committed_for_previous_topic_are_ignored(pipeline):
    pipeline.produce_records(RECORDS[:60])
    worker = pipeline.start_worker(
        command=(sys.executable, "-m", "tests.crash_runner", "pause-after-append"),
        batch_size=20, session_timeout=60,
    )  # fmt: skip
    os.waitpid(worker.process.pid, os.WUNTRACED)
    recreate_input(pipeline, RECORDS[60:160])
    worker.process.send_signal(signal.SIGCONT)
    pipeline.wait_for_commits()
    assert get_result_ids(pipeline) == IDS[:160]


def test_topic_recreated_with_unconfirmed_batch_stops_worker(pipeline):
    pipeline.produce_records(RECORDS[:60])
    start_with_fault(pipeline, "kill-after-append").process.wait(120)
    recreate_input(pipeline, RECORDS[60:70])
    assert_failure(pipeline.start_worker(), "offsets 40 to 59")
    assert "Skipped offsets 40 to 59" in pipeline.drain_input("--skip-lost-input").read_log()
    assert get_result_ids(pipeline) == IDS[:40] + IDS[60:70]
