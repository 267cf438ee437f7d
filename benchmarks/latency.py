"""Latency from producing a document to reading its alert with `read_committed`, at a fixed rate."""

import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from benchmarks.common import load_corpus, start_servers
from tests.topics import encode_json

DOCUMENTS_PER_SECOND, DURATION_SECONDS, WARM_UP_SECONDS = 2000, 30, 5


def produce_records(brokers, topic, records):
    """Use each record's scheduled send time as its id, so that producer lag counts as latency."""
    with KafkaProducer(bootstrap_servers=brokers, linger_ms=5, batch_size=1 << 18) as producer:
        producer.partitions_for(topic)
        start = time.time()
        for index in range(DOCUMENTS_PER_SECOND * (DURATION_SECONDS + WARM_UP_SECONDS)):
            scheduled_time = start + index / DOCUMENTS_PER_SECOND
            if scheduled_time > time.time():
                time.sleep(0.002)
            record = records[index % len(records)]
            producer.send(topic, encode_json(record | {"id": min(scheduled_time, time.time())}))


def measure_alert_latencies(pipeline, producer_future):
    latencies = []
    with KafkaConsumer(
        bootstrap_servers=pipeline.brokers,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
    ) as consumer:
        consumer.assign([TopicPartition(pipeline.get_topic_name("duplicates"), 0)])
        while (fetched := consumer.poll(1000, 10_000)) or not producer_future.done():
            now = time.time()
            send_times = [
                json.loads(message.value)["id"]
                for messages in fetched.values()
                for message in messages
            ]
            latencies += [(send_time, now - send_time) for send_time in send_times]
    producer_future.result()
    return [
        latency for send_time, latency in latencies if send_time > latencies[0][0] + WARM_UP_SECONDS
    ]


def main():
    records = load_corpus(
        __doc__, synthetic_count=DOCUMENTS_PER_SECOND * (DURATION_SECONDS + WARM_UP_SECONDS)
    )
    with start_servers() as create_pipeline, create_pipeline() as pipeline:
        pipeline.start_worker().wait_for_log_message("Reading")
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            producer_future = pool.submit(
                produce_records, pipeline.brokers, pipeline.get_topic_name("input"), records
            )
            latencies = measure_alert_latencies(pipeline, producer_future)
    median, p99, maximum = np.percentile(latencies, [50, 99, 100]) * 1000
    print(f"{len(latencies):,} alerts at {DOCUMENTS_PER_SECOND:,} documents/s")
    print(f"median {median:.0f} ms, p99 {p99:.0f} ms, slowest {maximum:.0f} ms")


if __name__ == "__main__":
    main()
