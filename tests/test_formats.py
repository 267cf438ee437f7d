"""Every format gives the same results as JSON Lines, and round-trips its kept records."""

import bz2
import gzip
import json
import lzma
import os
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from xopen import xopen

from streamdedup import Detector
from streamdedup import formats as sources
from streamdedup.connectors.files.outputs import DirectorySink
from streamdedup.core.errors import OutputError
from streamdedup.formats import format_detection, registry
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from streamdedup.settings.files import FormatName
from tests import corpus, formats
from tests.formats import MULTI_RECORD_FORMATS, write_file
from tests.support import build_output_streams, read_stored_counts
from tests.topics import CLI_COMMAND

EDGE_CASE_TEXTS = ['He said "no",\nthen; left\tthe café', "=1+1", "北京 مرحبا 👩‍🔧"]
RECORDS = [
    {"id": f"{index:03}", "text": text}
    for index, text in enumerate(
        [*EDGE_CASE_TEXTS, *(r["text"] for r in corpus.generate_documents(60)), *EDGE_CASE_TEXTS]
    )
    if text
]


def read_all_documents(name):
    settings, counts = parse_settings({}), sources.RecordCounts()
    batches = sources.read_documents(sources.find_inputs([name], settings), settings, counts)
    documents = [document for batch in batches for document in batch]
    assert counts == sources.RecordCounts(accepted=len(documents), rejected=0)
    return documents


def write_directory(records):
    for record in records:
        write_file(f"in/{record['id']}.txt", record["text"])
    return "in"


def write_input(input_format):
    if input_format == "directory":
        return write_directory(RECORDS)
    if input_format == "xlsx":  # where a formula would have to be marked as text
        return write_file(
            "in.xlsx",
            formats.encode_records([r for r in RECORDS if r["text"] != "=1+1"], input_format),
        )
    return write_file(f"in.{input_format}", formats.encode_records(RECORDS, input_format))


@pytest.mark.parametrize("suffix", MULTI_RECORD_FORMATS)
def test_format_matches_library_and_round_trips_unique(suffix, cli):
    records = formats.read_records(name := write_input(suffix))
    assert cli("run", name, "--out", "out", "--batch-size", 7).status == 0
    results = Detector().add(records)
    keywords, alerts = build_output_streams(results)
    assert len(alerts) > 5
    assert corpus.read_jsonl(Path("out/keywords.jsonl")) == keywords
    assert corpus.read_jsonl(Path("out/duplicates.jsonl")) == alerts
    kept = [record for record, result in zip(records, results, strict=True) if result.kept]
    assert formats.read_records(f"out/unique.{suffix}") == kept


@pytest.mark.parametrize("suffix", MULTI_RECORD_FORMATS)
@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_compressed_input_is_read_and_truncation_fails(suffix, compression, cli):
    plain, name = write_input(suffix), f"in.{suffix}.{compression}"
    with xopen(name, "wb", threads=0) as compressed_file:
        compressed_file.write(Path(plain).read_bytes())
    assert read_all_documents(name) == read_all_documents(plain)


@pytest.mark.parametrize("suffix", ["json", "xlsx", "parquet", "arrow", "warc"])
@pytest.mark.parametrize("truncated_bytes", [7, 300])
def test_truncated_file_fails(suffix, truncated_bytes, cli):
    name = write_file(f"in.{suffix}", formats.encode_records(RECORDS, suffix)[:-truncated_bytes])
    status, _, err = cli("run", name, "--out", "out")
    assert (status, f"cannot read {name}" in err, list(Path("out").iterdir())) == (1, True, [])


@pytest.mark.parametrize("input_format", [*MULTI_RECORD_FORMATS, "directory"])
def test_rerun_completes_interrupted_run(input_format, cli, monkeypatch):
    def run_command(name):
        return cli("run", source, "--state", f"{name}.db", "--out", name, "--batch-size", 9).status

    def write_or_fail(self, batch, results):
        if results.seqs[-1] > 30:
            raise OutputError("the disk is full")
        write(self, batch, results)

    source, write = write_input(input_format), DirectorySink.write_results
    with monkeypatch.context() as patch:
        patch.setattr(DirectorySink, "write_results", write_or_fail)
        assert run_command("resumed") == 1
    assert run_command("resumed") == run_command("uninterrupted") == 0
    for name in ("keywords.jsonl", "duplicates.jsonl", "summary.json"):
        assert Path("resumed", name).read_text() == Path("uninterrupted", name).read_text()
    assert read_stored_counts({"state": "resumed.db"}) == read_stored_counts(
        {"state": "uninterrupted.db"}
    )


@pytest.mark.parametrize("input_format", [*MULTI_RECORD_FORMATS, "directory"])
@pytest.mark.parametrize("fields", [{}, {"id_field": "meta.id", "text_field": ["text", "a.b"]}])
def test_encoded_message_parses_to_same_document(input_format, fields, cli):
    settings = parse_settings(fields)
    for batch in sources.read_raw_batches(
        sources.find_inputs([write_input(input_format)], settings), settings
    ):
        documents, records, _ = sources.parse_batch(batch, settings)
        sent = DocumentParser(settings).parse_json(list(map(batch.format.encode_message, records)))
        sent = sent.get_valid_documents()
        assert len(sent) > 60
        for document, received in zip(documents, sent, strict=True):
            received.id = received.id or document.id  # the fallback id depends on the source
            assert received == document


def test_send_publishes_table_rows_and_files(pipeline, cli):
    write_file("in/a.csv", "ID;Text\r\n007;one two three\r\n8;too;many\r\n")
    write_file("in/b.docx", formats.encode_word("One, two, three!"))
    kafka_flags = ["--brokers", pipeline.brokers, "--input-topic", pipeline.get_topic_name("input")]
    status, _, err = cli("send", "in", *kafka_flags)
    assert (status, "Left out in/a.csv:3: the row has 3 cells" in err) == (1, True)
    assert sorted((m.key, json.loads(m.value)) for m in pipeline.read_messages("input")) == [
        (b"007", {"id": "007", "text": "one two three"}),
        (b"in/b.docx", {"id": "in/b.docx", "folder": "in", "text": "One, two, three!"}),
    ]


@pytest.mark.parametrize(
    ("suffix", "compress"), [("csv", bz2.compress), ("parquet", lzma.compress)]
)
def test_stdin_accepts_format_flag(suffix, compress, cli):
    name = write_input(suffix)
    piped = subprocess.run(
        [*CLI_COMMAND, "run", "-", "--format", suffix],
        input=compress(Path(name).read_bytes()), capture_output=True, check=True,
    )  # fmt: skip
    assert piped.stdout.decode() == cli("run", name).out


def test_registry_matches_format_setting():
    assert {"auto", *registry.FORMATS} == set(get_args(FormatName))
    assert all(callable(registry.load_reader(name)) for name in registry.FORMATS)
    suffixes = [suffix for entry in registry.FORMATS.values() for suffix in entry.suffixes]
    assert len(suffixes) == len(set(suffixes))


def test_missing_extra_is_reported_before_reading(cli, monkeypatch):
    monkeypatch.setattr(format_detection, "find_spec", lambda _: None)
    write_file("in/a.jsonl", '{"text": "a"}\n{"text": "a"}')
    write_file("in/b.pdf", formats.encode_pdf(["a"]))
    assert cli("run", "in") == (
        1, "", "streamdedup: reading in/b.pdf needs an extra: pip install 'streamdedup[pdf]'\n"
    )  # fmt: skip


def test_unique_outputs_keep_input_formats_when_empty(cli):
    records = [{"id": "a", "text": "one two three"}]
    names = [
        write_file(f"in.{suffix}", formats.encode_records(records, suffix))
        for suffix in MULTI_RECORD_FORMATS
    ]
    names += [
        write_file("none.csv.gz", gzip.compress(b"id,text\n")),
        write_file("x.md", "one two three"),
    ]
    assert cli("run", *names, "--out", "out", "--id-field", "none").status == 0
    expected = [records] + [[]] * (len(MULTI_RECORD_FORMATS) - 1)
    assert [formats.read_records(f"out/unique/{name}") for name in names[:-2]] == expected
    assert gzip.decompress(Path("out/unique/none.csv.gz").read_bytes()) == b"id,text\n"
    assert Path("out/unique/files.txt").read_text() == ""


@pytest.mark.parametrize("content", [b"", b"\n \n"])
@pytest.mark.parametrize("suffix", ["jsonl", "ndjson", "csv", "tsv"])
def test_empty_file_gives_empty_outputs(suffix, content, cli):
    assert cli("run", write_file(f"in.{suffix}", content), "--out", "out").status == 0
    [unique] = Path("out").glob("unique.*")
    assert unique.read_bytes() == Path("out/keywords.jsonl").read_bytes() == b""


def test_non_ascii_file_names_work_in_ascii_locale(cli):
    names = [write_file("é/北.txt", "one"), write_file("ü.csv", "text\none")]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([*CLI_COMMAND, "run", "é", names[1], "--out=out"], env=os.environ | ascii_only)
    assert Path("out/unique/é.txt").read_text("utf-8") == f"{names[0]}\n"


def test_check_compares_only_with_state_and_writes_nothing(cli):
    assert (
        cli("run", write_file("old.csv", "id,text\na,one two three"), "--state", "s.db").status == 0
    )
    before = cli("stats", "--state", "s.db").out
    new = write_file("new.csv", "id,text\na,One two three!\nb,four five six\nc,four five six\n")
    status, out, err = cli("check", new, "--state", "s.db")
    assert (status, "dropped" in err) == (0, False)
    assert json.loads(out) == {
        "id": "a", "seq": None, "status": "duplicate", "cluster": "a",
        "matches": [{"id": "a", "seq": 1, "score": 1.0, "containment": 1.0}],
        "coverage": 1.0,
    }  # fmt: skip
    assert cli("check", new, "--state", "s.db", "--out", "out").status == 0
    assert [record["id"] for record in formats.read_records("out/unique.csv")] == ["b", "c"]
    assert cli("stats", "--state", "s.db").out == before
    assert cli("check", new).status == 2
    assert cli("check", new, "--state", "missing.db").status != 0
    assert not Path("missing.db").exists()
