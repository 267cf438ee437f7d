"""A conventional worker as a baseline: datasketch on Redis, and one HINCRBY pipeline per document.

It accepts the worker's flags. It uses no transactions and does not verify its candidates.
"""

import argparse
import json
import math
from collections import Counter

import redis
from datasketch import MinHash, MinHashLSH
from kafka import KafkaConsumer, KafkaProducer

from benchmarks.shingling import THRESHOLD, compute_shingles, get_text


def extract_top_words(text, client, namespace):
    counts = Counter(text.lower().split())
    pipeline = client.pipeline(transaction=False)
    pipeline.incr(f"{namespace}:documents")
    for word in counts:
        pipeline.hincrby(f"{namespace}:df", word, 1)
    document_count, *document_frequencies = pipeline.execute()
    weights = {
        word: count * (math.log((1 + document_count) / (1 + document_frequency)) + 1)
        for (word, count), document_frequency in zip(
            counts.items(), document_frequencies, strict=True
        )
    }
    return Counter(weights).most_common(10)


def main():
    parser = argparse.ArgumentParser()
    for name in ("brokers", "state", "namespace", "group"):
        parser.add_argument(f"--{name}")
    for name in ("input", "keywords", "duplicates"):
        parser.add_argument(f"--{name}-topic")
    flags, _ = parser.parse_known_args()

    client = redis.Redis.from_url(flags.state)
    address = {name: client.get_connection_kwargs()[name] for name in ("host", "port")}
    storage = {"type": "redis", "redis": address, "basename": flags.namespace.encode()}
    index, empty_signature = MinHashLSH(THRESHOLD, storage_config=storage), MinHash()
    producer = KafkaProducer(bootstrap_servers=flags.brokers, linger_ms=100)
    consumer = KafkaConsumer(
        flags.input_topic,
        bootstrap_servers=flags.brokers,
        group_id=flags.group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    print("Reading", flush=True)
    while True:
        for messages in consumer.poll(1000).values():
            for record in map(json.loads, (message.value for message in messages)):
                document_id = str(record["id"])
                text = get_text(record)
                signature = empty_signature.copy()
                signature.update_batch([shingle.encode() for shingle in compute_shingles(text)])
                if matches := index.query(signature):
                    producer.send(
                        flags.duplicates_topic, json.dumps(matches).encode(), document_id.encode()
                    )
                else:
                    index.insert(document_id, signature, check_duplication=False)
                tags = extract_top_words(text, client, flags.namespace)
                producer.send(flags.keywords_topic, json.dumps(tags).encode(), document_id.encode())
            producer.flush()
            consumer.commit()


if __name__ == "__main__":
    main()
