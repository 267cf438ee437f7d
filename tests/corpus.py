"""Seeded synthetic documents with Zipf-distributed words and planted near-duplicates."""

import json
import random
from itertools import accumulate, product

# No English stemmer or stop word list changes a word with this letter pattern.
WORDS = [
    "".join(parts) for parts in product("bdfgkmnprtvz", "aiou", "bdgkmnprtvz", "aou", "kmnpxz")
]
random.Random(0).shuffle(WORDS)
_ZIPF_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def sample_words(rng, word_count):
    return rng.choices(WORDS, cum_weights=_ZIPF_CUMULATIVE_WEIGHTS, k=word_count)


def generate_text(rng, word_count=120):
    return " ".join(sample_words(rng, word_count))


def edit_text(rng, original_text, edit_count=1):
    """Return `original_text` after `edit_count` random word substitutions."""
    tokens = original_text.split()
    for _ in range(edit_count if tokens else 0):
        tokens[rng.randrange(len(tokens))] = rng.choice(WORDS)
    return " ".join(tokens)


def generate_documents(count, seed=0, length=120, duplicate_rate=0.1, max_distance=1000):
    """Return `count` records with distinct ids and about `length` words each.

    With probability `duplicate_rate`, a record is an edited copy of one of the preceding
    `max_distance` records.
    """
    rng, records = random.Random(seed), []
    for index in range(count):
        if records and rng.random() < duplicate_rate:
            source = records[-rng.randint(1, min(max_distance, len(records)))]
            body = edit_text(rng, source["text"], rng.randint(0, length // 20))
        else:
            body = generate_text(rng, rng.randint(length // 2, length * 3 // 2))
        records.append({"id": f"d{index}", "text": body})
    return records


def generate_edge_case_records(rng, count):
    """Return `count` records drawn from small pools of ids and texts.

    They include repeats, revisions, scopes, owners, empty texts and records without an id.
    """
    texts, records = ["", "?!", WORDS[0], " ".join(WORDS[:2])], []
    for _ in range(count):
        if records and rng.random() < 0.25:
            records.append(
                dict(reversed(rng.choice(records[-30:]).items())) | {"fetched_at": len(records)}
            )
            continue
        if rng.random() < 0.3:
            texts.append(generate_text(rng, rng.choice([5, 12, 30, 36, 60])))
        elif rng.random() < 0.6:
            texts.append(edit_text(rng, rng.choice(texts[-15:]), rng.randint(1, 3)))
        record = {"text": rng.choice(texts[-12:] + texts[:1]), "site": rng.choice("ab")}
        if rng.random() < 0.2:
            record["text"] += rng.choice([" 1", " 2", " 1 2", " 2 1", " 1.2"])
        if rng.random() < 0.7:
            record["author"] = rng.choice("xyz")
        if rng.random() < 0.85:
            record["id"] = rng.choice([int, str])(rng.randrange(40))
        if rng.random() < 0.1:
            record["title"] = generate_text(rng, 2)
        if rng.random() < 0.03:
            record["partly_read"] = True
        records.append(record)
    return records


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
