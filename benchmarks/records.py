"""Preset `records` beside Splink trained without labels, and its growth in time with the rows.

Both are timed from rows in memory to a cluster for each row, on all cores. Splink runs in the
interpreter given by `--splink-python`, through `benchmarks/splink_script.py`.
"""

import argparse
import itertools
import json
import random
import string
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.common import read_records, time_implementations
from streamdedup import Detector, join

PERSON_COLUMNS = ["first_name", "surname", "birth_date", "address", "city", "phone"]
DUPLICATE_RATE, TYPO_RATE, MISSING_RATE = 0.3, 0.2, 0.05
SYLLABLES = [a + b + c for a in "bcdfghjklmnprstvwz" for b in "aeiou" for c in ("", "n", "r", "l")]


def create_word_sampler(rng, word_count):
    """Return a function that samples from `word_count` words with Zipf-Mandelbrot frequencies."""
    words = [
        "".join(rng.choices(SYLLABLES, k=rng.randint(2, 3))).title() for _ in range(word_count)
    ]
    weights = list(itertools.accumulate(1 / (rank + 10) for rank in range(word_count)))
    return lambda: rng.choices(words, cum_weights=weights)[0]


def corrupt_value(rng, value):
    """Return `value`, None, or `value` with a character inserted, deleted, replaced or swapped."""
    if (draw := rng.random()) >= TYPO_RATE + MISSING_RATE:
        return value
    if draw < MISSING_RATE:
        return None
    index = rng.randrange(len(value) - 1)
    first, second = value[index : index + 2]
    new = rng.choice(string.digits if first.isdigit() else string.ascii_lowercase)
    replacement = rng.choice([new + first + second, second, new + second, second + first])
    return value[:index] + replacement + value[index + 2 :]


def generate_people(count):
    rng, originals, records = random.Random(0), [], []
    first_name, surname, street, city = (
        create_word_sampler(rng, word_count) for word_count in (3_000, 50_000, 10_000, 1_000)
    )
    for index in range(count):
        if originals and rng.random() < DUPLICATE_RATE:
            cluster = rng.randrange(len(originals))
            values = [corrupt_value(rng, value) for value in originals[cluster]]
        else:
            cluster, values = len(originals), [
                first_name(), surname(),
                f"{rng.randint(1935, 2005)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
                f"{rng.randint(1, 999)} {street()} {rng.choice(['Street', 'Road', 'Avenue'])}",
                city(), f"{rng.randint(200, 999)}-{rng.randrange(10**7):07}",
            ]  # fmt: skip
            originals.append(values)
        columns = dict(zip(PERSON_COLUMNS, values, strict=True))
        records.append({"id": index, "cluster": cluster, **columns})
    return records


def generate_parts(count):
    numbers = random.Random(0).sample(range(10**8), count)
    return [
        {"name": f"Hex bolt, zinc plated, part {number:08}", "maker": "Acme"} for number in numbers
    ]


def generate_urls(count):
    rng, alphabet = random.Random(0), string.ascii_lowercase + string.digits
    prefix = "https://www.example.com/catalog/products/item/"
    return [prefix + "".join(rng.choices(alphabet, k=10)) for _ in range(count)]


def compute_pairwise_scores(expected_clusters, clusters):
    """Return the precision, recall and F1 of the pairs of rows that `clusters` puts together."""
    correct_count, expected_count, found_count = (
        sum(size * (size - 1) // 2 for size in Counter(labels).values())
        for labels in (zip(expected_clusters, clusters, strict=True), expected_clusters, clusters)
    )
    return (
        correct_count / max(found_count, 1),
        correct_count / max(expected_count, 1),
        2 * correct_count / max(found_count + expected_count, 1),
    )


def find_clusters(records, **settings):
    results = Detector(keywords=0, **settings).add(records)
    return [result.cluster or -index for index, result in enumerate(results)]


def count_pairs(records, **settings):
    return sum(1 for _ in join(records, **settings))


def count_links(records, **settings):
    """Link the first half of `records` with a sample of the same size."""
    others = random.Random(0).sample(records, len(records) // 2)
    return sum(1 for _ in join(records[: len(others)], others, one_to_one=True, **settings))


def run_splink(rows, python):
    """Return Splink's seconds, without its imports and input, and its cluster of each row."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "rows.json"), Path(directory, "result.json")
        input_path.write_text(json.dumps(rows))
        script = Path(__file__).with_name("splink_script.py")
        subprocess.run([python, script, input_path, output_path], check=True)
        return json.loads(output_path.read_text())


def compare_with_splink(records, columns, python):
    rows = [{column: record.get(column) or None for column in columns} for record in records]
    run = partial(find_clusters, rows, preset="records", text_field=columns)
    timings = time_implementations({"streamdedup": run}, rounds=3)
    timings["Splink"] = min((run_splink(rows, python) for _ in range(2)), key=lambda run: run[0])
    print(f"{f'{len(rows):,} rows':<16}{'seconds':>9}{'precision':>11}{'recall':>11}{'F1':>11}")
    for name, (seconds, clusters) in timings.items():
        scores = compute_pairwise_scores([record["cluster"] for record in records], clusters)
        print(f"{name:<16}{seconds:9.2f}" + "".join(f"{score:11.3f}" for score in scores))


def print_growth(row_count):
    people = {"preset": "records", "text_field": PERSON_COLUMNS}
    parts = {"preset": "records", "text_field": ["name", "maker"]}
    print(f"{'seconds for rows:':<28}{row_count // 10:>11,}{row_count:>11,}{'growth':>8}")
    for title, generate_records, settings, functions in (
        ("People", generate_people, people, {"stream": find_clusters, "one to one": count_links}),
        ("Parts", generate_parts, parts, {"stream": find_clusters, "one to one": count_links}),
        (
            "URLs",
            generate_urls,
            {"measure": "edit"},
            {"stream": find_clusters, "join": count_pairs},
        ),
    ):
        records = generate_records(row_count)
        for name, function in functions.items():
            runs = {
                count: partial(function, records[:count], **settings)
                for count in (row_count // 10, row_count)
            }
            (small, _), (large, _) = time_implementations(runs, rounds=2).values()
            print(f"{f'{title}, {name}':<28}{small:11.2f}{large:11.2f}{large / small:8.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", help="JSON Lines with a gold cluster column")
    parser.add_argument("--columns", nargs="+", default=PERSON_COLUMNS, help="those to compare")
    parser.add_argument("--rows", type=int, default=100_000, help="of synthetic people")
    parser.add_argument("--splink-python", default=sys.executable, help="has splink and pandas")
    parser.add_argument(
        "--growth", type=int, nargs="?", const=1_000_000, metavar="ROWS",
        help="instead, time a tenth of this many rows and all of them",
    )  # fmt: skip
    arguments = parser.parse_args()
    if arguments.growth:
        print_growth(arguments.growth)
    else:
        path = arguments.corpus
        records = read_records(path) if path else generate_people(arguments.rows)
        compare_with_splink(records, arguments.columns, arguments.splink_python)


if __name__ == "__main__":
    main()
