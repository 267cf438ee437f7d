"""`--annotate` writes every record with its status and cluster, in the input's format."""

import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from streamdedup import Detector
from tests import corpus, formats
from tests.formats import write_file

RECORDS = [
    {"id": f'={index},\t"\n' if index % 2 else f"{index:03}", "text": record["text"]}
    for index, record in enumerate(corpus.generate_documents(40, duplicate_rate=0.4))
]
ADDED_NAMES = "dedup_status,dedup_cluster,dedup_score"


def run_annotated(cli, *arguments):
    status, _, errors = cli("run", *arguments, "--annotate", "--out", "out", "--force")
    assert status == 0, errors


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx", "parquet", "arrow"])
def test_annotations_equal_library_results(suffix, keep, cli):
    records = [r | {"id": r["id"].lstrip("=")} for r in RECORDS] if suffix == "xlsx" else RECORDS
    records = formats.read_records(
        write_file(f"in.{suffix}", formats.encode_records(records, suffix))
    )
    run_annotated(cli, f"in.{suffix}", "--batch-size", 7, "--keep", keep)
    step = 1 if keep == "first" else -1
    results = Detector().add(records[::step])[::step]
    rows = formats.read_records(f"out/annotated.{suffix}")
    if suffix in ("csv", "tsv", "xlsx"):
        for row in rows:
            row["dedup_keywords"] = json.loads(row["dedup_keywords"])
            row["dedup_score"] = float(row["dedup_score"]) if row["dedup_score"] else None
    assert {result.status for result in results} == {"original", "duplicate"}
    assert rows == [
        record | {
            "dedup_status": result.status,
            "dedup_cluster": result.cluster,
            "dedup_score": next((m.score for m in result.matches if m.id == result.cluster), None),
            "dedup_keywords": [keyword.term for keyword in result.keywords],
        }
        for record, result in zip(records, results, strict=True)
    ]  # fmt: skip
    assert not list(Path("out").glob("unique*"))
    status, _, errors = cli("run", f"out/annotated.{suffix}", "--annotate", "--out", "again")
    assert (status, "already has the annotation columns dedup_status" in errors) == (1, True)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "in.jsonl",
            '{ "text" : "caf\\u00e9 {" } \r\n{}\n{"text": \n{"id":7,"text":"dedup_score"}',
            '{ "text" : "caf\\u00e9 {","dedup_status":"original","dedup_cluster":"in.jsonl:1",'
            '"dedup_score":null } \r\n'
            '{"dedup_status":"rejected","dedup_cluster":null,"dedup_score":null}\n'
            '{"id":7,"text":"dedup_score","dedup_status":"original","dedup_cluster":7,'
            '"dedup_score":null}\n',
        ),
        (
            "in.json",
            '["one"]',
            '[\n{"text":"one","dedup_status":"original","dedup_cluster":"in.json:1",'
            '"dedup_score":null}\n]\n',
        ),
        (
            "in.csv",
            'Title\r\nid;text;note\r\n"a";one\r\nb;"one";x;;\r\nc;too;many;cells\r\n"d";two;',
            f"Title\r\nid;text;note;{ADDED_NAMES.replace(',', ';')}\r\na;one;;original;a;\r\n"
            'b;one;x;duplicate;a;1.0\r\n"d";two;;original;d;\n',
        ),
        ("in.csv", "text\none, two\n", f'text,{ADDED_NAMES}\n"one, two",original,in.csv:2,\n'),
        ("in.csv", "text\n", f"text,{ADDED_NAMES}\n"),
        ("in.csv", "", ""),
    ],
    ids=["jsonl", "strings", "irregular rows", "one column", "header only", "empty"],
)
def test_text_formats_keep_the_bytes_of_regular_records(name, content, expected, cli):
    run_annotated(cli, write_file(name, content), "--keywords", 0)
    assert Path("out", name.replace("in", "annotated")).read_bytes().decode() == expected


def test_csv_keeps_its_encoding_if_a_cluster_is_outside_it(cli):
    name = write_file("北.csv", "n,text\n1,café\n".encode("cp1252"))
    run_annotated(cli, name, "--encoding", "cp1252")
    [row] = csv.DictReader(io.StringIO(Path("out/annotated.csv").read_text("cp1252")))
    assert (row["text"], row["dedup_cluster"]) == ("café", "\\u5317.csv:2")


def test_workbook_keeps_cells_beyond_header_and_writes_no_formula(cli):
    name = write_file("=in.xlsx", formats.encode_workbook(A=[["n", "text"], [1, "one", "note"]]))
    run_annotated(cli, name, "--keywords", 0)
    row = openpyxl.load_workbook("out/annotated.xlsx").active[2]
    assert [cell.value for cell in row] == [1, "one", "original", "=in.xlsx:2", None, "note"]
    assert row[3].data_type == "s"


def test_shards_have_every_row_and_one_schema(cli):
    texts = pyarrow.array([b"one", b"caf\xe9", b"one"]).view(pyarrow.string())
    table = pyarrow.table({"id": [1, 2, 3], "text": texts})
    for name, shard in (("year=1/0.parquet", table), ("year=2/0.parquet", table[:0])):
        write_file(f"data/{name}", formats.encode_parquet(shard))
    run_annotated(cli, "data")
    first, second = map(parquet.read_schema, sorted(Path("out/annotated").glob("*/0.parquet")))
    assert first.equals(second)
    annotated = parquet.read_table("out/annotated")
    assert annotated["dedup_status"].to_pylist() == ["original", "rejected", "duplicate"]
    assert annotated["dedup_cluster"].to_pylist() == ["1", None, "1"]


def test_formats_without_columns_are_written_as_json_lines(cli):
    warc = formats.encode_records([{"id": "http://a.example/", "text": "one two"}], "warc")
    write_file("data/crawl.warc.gz", gzip.compress(warc))
    write_file("data/note.txt", "One, two!")
    run_annotated(cli, "data")
    page = json.loads(gzip.decompress(Path("out/annotated/crawl.jsonl.gz").read_bytes()))
    [note] = corpus.read_jsonl(Path("out/annotated/data.jsonl"))
    assert (note["id"], note["dedup_cluster"]) == ("data/note.txt", page["id"])
    run_annotated(cli, "data/note.txt", "--format", "lines")
    assert corpus.read_jsonl(Path("out/annotated.jsonl"))[0]["text"] == "One, two!"


def test_only_annotated_files_of_a_run_are_replaced(cli):
    name = write_file("out/annotated.csv", "text\none\n")
    run = ["run", write_file("in.jsonl", '{"text": "one"}'), "--force", "--out"]
    assert cli("run", name, "--out", "out").status == cli(*run, "out").status == 0
    assert "annotated.csv is not as an earlier run wrote it" in cli(*run, "out", "--annotate").err
    assert Path(name).read_text() == "text\none\n"
    assert cli(*run, "other", "--annotate").status == cli(*run, "other").status == 0
    assert not Path("other/annotated.jsonl").exists()
    assert "add --out" in cli("run", "in.jsonl", "--annotate").err


def test_check_annotates_against_state(cli):
    assert cli("run", write_file("old.csv", "id,text\na,one two"), "--state", "s.db").status == 0
    name = write_file("new.csv", "id,text\nb,one two\nc,three\n")
    assert cli("check", name, "--state", "s.db", "--annotate", "--out", "out").status == 0
    rows = [list(row.values())[2:5] for row in formats.read_records("out/annotated.csv")]
    assert rows == [["duplicate", "a", "1.0"], ["original", "c", ""]]
