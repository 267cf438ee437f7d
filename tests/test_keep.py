"""`run --keep` decides documents in sorted order, and writes them in the input's order."""

import contextlib
import json
import os
import random
import threading
from pathlib import Path

import numpy as np
import pytest

from streamdedup import Detector
from streamdedup.connectors.files import external_sort, sorted_run
from tests import corpus, formats
from tests.formats import write_file
from tests.support import build_output_streams

_generator = random.Random(1)
RECORDS = [
    {
        "id": f"{index:03}",
        "text": record["text"] + "!" * _generator.randint(0, 3),
        "stars": _generator.choice([None, 2, 9, 10]),
        "date": f"2024-{_generator.randint(1, 12):02}-01",
    }
    for index, record in enumerate(corpus.generate_documents(120, duplicate_rate=0.5))
]
SORT_KEYS = {
    "last": lambda record: -int(record["id"]),
    "longest": lambda record: -len(record["text"]),
    "max:stars": lambda record: -(record["stars"] or 0),
    "min:stars": lambda record: record["stars"] or 99,
    "min:date": lambda record: record["date"],
}
TWO_COPIES = '{"id": 1, "text": "one two three"}\n{"id": 2, "text": "One, two, three!"}\n'


@pytest.mark.parametrize(
    ("keep", "suffix"),
    [
        *((keep, "jsonl") for keep in SORT_KEYS),
        *(("max:stars", suffix) for suffix in ("json", "csv", "xlsx", "parquet", "arrow")),
    ],
)
def test_results_equal_those_of_sorted_input(keep, suffix, cli, monkeypatch):
    monkeypatch.setattr(external_sort, "_WINDOW_BYTES", 10_000)
    shards = {f"0.{suffix}": RECORDS[:50], f"1.{suffix}": RECORDS[50:]}
    for name, records in shards.items():
        write_file(f"data/{name}", formats.encode_records(records, suffix))
    assert cli("run", "data", "--keep", keep, "--out", "out", "--batch-size", 17).status == 0
    results = Detector().add(sorted(RECORDS, key=SORT_KEYS[keep]))
    keywords, alerts = build_output_streams(sorted(results, key=lambda result: result.id))
    assert corpus.read_jsonl(Path("out/keywords.jsonl")) == keywords
    assert corpus.read_jsonl(Path("out/duplicates.jsonl")) == alerts
    kept_ids = {result.id for result in results if result.kept}
    assert kept_ids != {result.id for result in Detector().add(RECORDS) if result.kept}
    for name in shards:
        expected = [r for r in formats.read_records(f"data/{name}") if r["id"] in kept_ids]
        assert formats.read_records(f"out/unique/{name}") == expected


def test_spooled_documents_keep_every_attribute(cli):
    """With equal sort values, the results are those of a run without `keep`."""
    page = "<h1>Bridge</h1><p>The old bridge closes to <b>heavy traffic</b> next week.</p>"
    records = [
        {"id": 10**30, "text": "one two three", "title": "A", "site": "x", "category": "\ud800"},
        {"id": 0, "text": "one two three", "title": "A", "site": "x"},
        {"id": 1.5, "text": "one two three", "title": "A", "site": "y", "partly_read": True},
        {"text": "one two three", "title": "A"},
        {"body": "rejected"},
        *({"tokens": ["a", "b"]}, {"html": page}, {"text": ""}) * 2,
        {"id": 0, "text": "one two three", "title": "A", "site": "x"},
    ]
    write_file("in.jsonl", formats.encode_records([r | {"n": 1} for r in records], "jsonl"))
    run = ["run", "in.jsonl", "--owner-field", "site", "--id-field", "id", "--out"]
    assert cli(*run, "expected").status == cli(*run, "out", "--keep", "max:n").status == 0
    for path in Path("expected").iterdir():
        assert Path("out", path.name).read_bytes() == path.read_bytes()


def test_pipe_and_partition_column_are_sorted(cli):
    os.mkfifo("pipe")
    threading.Thread(target=write_file, args=("pipe", TWO_COPIES), daemon=True).start()
    assert json.loads(cli("run", "pipe", "--keep", "last").out)["cluster"] == 2
    names = [write_file(f"data/year={year}/a.txt", "one two") for year in (1999, 2024, 999)]
    assert cli("run", "data", "--keep", "max:year", "--out", "out").status == 0
    assert Path("out/unique.txt").read_text() == f"{names[1]}\n"


def test_warning_is_logged_once_and_empty_input_is_accepted(cli):
    write_file("data/a.csv", "unrelated\n1")
    write_file("data/b.jsonl", "")
    status, _, errors = cli("run", "data", "--keep", "longest", "--out", "out")
    assert (status, errors.count("Left out data/a.csv")) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--keep best", 2, "keep cannot be 'best'"),
        ("--keep last --state seen.db", 2, "keep last cannot be combined with state"),
        ("--keep last --window 10", 2, "keep last cannot be combined with window"),
        ("--keep last --id-field id", 2, "the id 1 has several: add --no-revisions"),
        ("--keep max:stars", 1, "no record has the field stars (keep)"),
        ("--keep max:text", 1, "in in.jsonl, keep max:text cannot order the value 'one two"),
    ],
)
def test_invalid_use_is_refused_and_writes_nothing(arguments, status, message, cli):
    write_file("in.jsonl", TWO_COPIES.replace('"id": 2', '"id": 1'))
    result = cli("run", "in.jsonl", "--out", "out", *arguments.split())
    assert (result.status, message in result.err) == (status, True), result.err
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["in.jsonl"]


@pytest.mark.parametrize("command", ["check in.jsonl --state seen.db", "worker"])
def test_command_that_cannot_sort_refuses_keep(command, cli, monkeypatch):
    monkeypatch.setattr("streamdedup.cli.kafka_commands._install_stop_handlers", threading.Event)
    monkeypatch.setenv("STREAMDEDUP_KEEP", "longest")
    monkeypatch.setattr("streamdedup.connectors.kafka.worker._Worker", None)  # no connection
    status, _, errors = cli(*command.split())
    assert (status, "keep longest does not apply to" in errors) == (2, True)


@pytest.mark.parametrize("new_content", [TWO_COPIES * 2, TWO_COPIES.replace("three", "four"), ""])
def test_input_that_changes_between_passes_fails(new_content, cli, monkeypatch):
    monkeypatch.setattr(
        sorted_run.SortedRun, "commit_batch", lambda _: write_file("in.jsonl", new_content) and {}
    )
    write_file("in.jsonl", TWO_COPIES)
    status, _, errors = cli("run", "in.jsonl", "--keep", "last", "--out", "out")
    assert (status, "changed during the run" in errors) == (1, True)
    assert list(Path("out").iterdir()) == []


@pytest.mark.parametrize("seed", range(20))
def test_external_sorter_returns_items_in_any_order(seed, monkeypatch):
    generator, items = np.random.default_rng(seed), []
    monkeypatch.setattr(external_sort, "_WINDOW_BYTES", int(generator.integers(1, 5000)))
    with contextlib.closing(external_sort.ExternalSorter()) as sorter:
        for count in generator.integers(0, 30, seed % 5):
            items += (run := list(map(generator.bytes, generator.choice([0, 1, 300], count))))
            sorter.append_run(run, generator.permutation(count))
        order = generator.permutation(len(items))
        assert list(sorter.iterate_items(order)) == [items[index] for index in order]
