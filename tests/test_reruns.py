"""What `run` does with an output directory or a state that an earlier run has used."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from xxhash import xxh3_64_intdigest as hash64

from streamdedup import Detector
from streamdedup.connectors.files import outputs
from streamdedup.connectors.files.manifest import MANIFEST_NAME, PROVENANCE_NAME
from streamdedup.settings import parse_settings
from streamdedup.state.backends.factory import open_backend
from streamdedup.state.format import Head, decode_value, encode_value
from tests import corpus
from tests.formats import write_file
from tests.services.common import wait_until
from tests.support import build_output_streams
from tests.topics import CLI_COMMAND

RECORDS = corpus.generate_documents(200)
EXPECTED_COUNT = len(RECORDS)
STATE = ("--state", "state.db", "--batch-size", 20)


def encode_records(records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def read_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def read_statuses(directory):
    return [line["status"] for line in corpus.read_jsonl(Path(directory, "keywords.jsonl"))]


def read_head():
    with closing(open_backend(parse_settings({"state": "state.db"}), create=False)) as store:
        return decode_value(store.read_head().head, Head)


@pytest.fixture
def run_piped(cli, monkeypatch):
    def run_with_stdin(data, *arguments):
        with Path(write_file("piped", data)).open("rb") as stdin, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", stdin)
            return cli("run", "-", *arguments)

    return run_with_stdin


@pytest.fixture
def fail_next_run(monkeypatch):
    """Makes the next run fail as on a full disk, after it has stored every record."""

    def raise_disk_full(*_):
        monkeypatch.setattr(outputs, "sync_files", original_sync)
        raise OSError(28, "No space left on device")

    original_sync = outputs.sync_files
    return lambda: monkeypatch.setattr(outputs, "sync_files", raise_disk_full)


@pytest.mark.parametrize("earlier", ["none", "with manifest", "without manifest", "killed"])
@pytest.mark.parametrize("input_count", [1, 2])
@pytest.mark.parametrize("name", ["unique/notes.txt", "unique.csv"])
def test_force_refuses_user_file_before_any_work(name, input_count, earlier, cli):
    inputs = [write_file(f"{n}.jsonl", encode_records(RECORDS[:3])) for n in range(input_count)]
    if earlier == "killed":
        write_file("out/.unfinished-abcd1234/keywords.jsonl", b"")
    elif earlier != "none":
        assert cli("run", *inputs, "--out", "out").status == 0
    if earlier == "without manifest":
        Path("out", MANIFEST_NAME).unlink()
        time.sleep(0.02)  # longer than the resolution of file timestamps
    write_file(f"out/{name}", b"mine")
    before = read_files("out")
    for force in ([], ["--force"]):
        status, _, error = cli("run", *inputs, "--out", "out", *STATE, *force)
        assert (status, f"out/{name} is not as an earlier run wrote it" in error) == (2, True)
    assert read_files("out") == before
    assert not Path("state.db").exists()


def test_force_refuses_foreign_summary_edited_result_and_link(cli):
    run = ["run", write_file("in.jsonl", encode_records(RECORDS[:3])), "--force", "--out"]
    write_file("foreign/summary.json", b'{"title": "mine"}')
    assert cli(*run, "edited").status == cli(*run, "linked").status == 0
    write_file("edited/unique.jsonl", b"mine")
    Path("linked/unique").symlink_to(Path("foreign").resolve())
    for path in ("foreign/summary.json", "edited/unique.jsonl", "linked/unique"):
        assert f"{path} is not as" in cli(*run, Path(path).parent).err


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("input_count", [1, 2])
def test_force_replaces_copied_results_and_keeps_other_files(input_count, has_manifest, cli):
    inputs = [write_file(f"{n}.jsonl", encode_records(RECORDS[:3])) for n in range(input_count)]
    assert cli("run", *inputs, "--out", "first").status == 0
    shutil.copytree("first", "out")
    if not has_manifest:
        Path("out", MANIFEST_NAME).unlink()
    others = {"notes.txt": b"mine", ".unfinished-thoughts/draft": b"mine"}
    for name, data in others.items():
        write_file(f"out/{name}", data)
    run = ["run", write_file("new.csv", b"text\none\n"), "--out"]
    assert "exists: add --force" in cli(*run, "out").err
    assert cli(*run, "out", "--force").status == cli(*run, "expected").status == 0
    assert read_files("out") == read_files("expected") | others


@pytest.mark.parametrize("has_ids", [True, False])
def test_unchanged_content_reproduces_results(has_ids, cli, run_piped):
    data = encode_records(RECORDS if has_ids else [{"text": r["text"]} for r in RECORDS])
    data += b"not JSON\n"
    flags = [*STATE, "--out", "out", "--force"]
    assert cli("run", write_file("in.jsonl", data), *flags).status == 0
    expected, statuses = read_files("out"), read_statuses("out")
    os.utime("in.jsonl", (1, 1))
    assert cli("run", "in.jsonl", *flags).status == 0
    assert read_files("out") == expected
    for rerun in (
        lambda: cli("run", write_file("copy.jsonl.gz", gzip.compress(data)), *flags),
        lambda: run_piped(data, *flags),
        lambda: run_piped(data, *flags),
    ):
        assert rerun().status == 0
        assert read_statuses("out") == statuses
        assert read_files("out")["unique.jsonl"] == expected["unique.jsonl"]
    assert (read_head().next_seq, read_head().sources) == (EXPECTED_COUNT + 1, {})


def test_changed_content_and_other_output_directory_are_new_arrivals(run_piped):
    data = encode_records(RECORDS[:5])
    assert run_piped(data, *STATE, "--out", "out").status == 0
    assert run_piped(data, *STATE, "--out", "other").status == 0
    assert read_statuses("other") == ["repeat"] * 5
    assert run_piped(data + b'{"text": "new"}', *STATE, "--out", "out", "--force").status == 0
    assert read_statuses("out") == ["repeat"] * 5 + ["original"]


def test_touched_inputs_with_equal_content_keep_their_own_results(cli):
    names = [write_file(name, encode_records(RECORDS[:5])) for name in ("a.jsonl", "b.jsonl")]
    names += [write_file(f"{name}.txt", b"one two three") for name in "cd"]
    run = ["run", *names, *STATE, "--out", "out", "--force"]
    assert cli(*run).status == 0
    expected = read_files("out")
    for mtime, touched in enumerate((names[1:3], names)):
        for name in touched:
            os.utime(name, (mtime, mtime))
        assert cli(*run).status == 0
        assert read_files("out") == expected


@pytest.mark.parametrize("rerun_source", ["pipe", "file"])
@pytest.mark.parametrize("first_source", ["pipe", "file"])
def test_unfinished_records_get_first_results_in_any_output_directory(
    first_source, rerun_source, cli, run_piped, fail_next_run
):
    def run_from_source(source, records, output_directory):
        data, flags = encode_records(records), [*STATE, "--window", 1000, "--out", output_directory]
        if source == "pipe":
            return run_piped(data, *flags).status
        return cli("run", write_file(f"{output_directory}.jsonl", data), *flags).status

    for count in (50, 120):
        fail_next_run()
        assert run_from_source(first_source, RECORDS[:count], "full") == 1
    assert run_from_source(rerun_source, RECORDS, "out") == 0
    assert (
        corpus.read_jsonl(Path("out/keywords.jsonl"))
        == build_output_streams(Detector().add(RECORDS))[0]
    )
    expected = read_files("out")
    assert run_piped(encode_records(RECORDS), *STATE, "--out", "out", "--force").status == 0
    assert read_files("out") == expected
    assert read_head().sources == {}


def test_unrelated_run_does_not_end_unfinished_pipe(run_piped, fail_next_run):
    fail_next_run()
    assert run_piped(encode_records(RECORDS), *STATE, "--out", "out").status == 1
    unrelated = encode_records([RECORDS[0], {"text": "other"}])
    assert run_piped(unrelated, *STATE, "--out", "out").status == 0
    assert run_piped(encode_records(RECORDS), *STATE, "--out", "again").status == 0
    assert (
        corpus.read_jsonl(Path("again/keywords.jsonl"))
        == build_output_streams(Detector().add(RECORDS))[0]
    )


def test_unfinished_directory_gets_first_results_after_touch(cli, fail_next_run):
    names = [write_file(f"in/{n}.txt", text) for n, text in enumerate([b"one", b"two", b"one"])]
    fail_next_run()
    assert cli("run", "in", *STATE, "--out", "full").status == 1
    for name in names:
        os.utime(name, (1, 1))
    assert cli("run", "in", *STATE, "--out", "out").status == 0
    assert read_statuses("out") == ["original", "original", "duplicate"]


def test_unfinished_run_of_format_version_2_is_resumed(run_piped, fail_next_run):
    fail_next_run()
    assert run_piped(encode_records(RECORDS), *STATE, "--out", "full").status == 1
    head = read_head()
    [source] = head.sources.values()
    source.identity = ""
    head.sources = {"run abc": source, f"run abc {hash64(b'None') >> 2:x}": source}
    with closing(sqlite3.connect("state.db")) as database, database:
        database.execute("UPDATE state SET head = ?", (encode_value(head),))
    assert run_piped(encode_records(RECORDS), *STATE, "--out", "out").status == 0
    assert (
        corpus.read_jsonl(Path("out/keywords.jsonl"))
        == build_output_streams(Detector().add(RECORDS))[0]
    )
    assert read_head().sources == {}


def test_active_pipe_is_not_resumed_until_it_is_killed(run_piped):
    data = encode_records(RECORDS[:1]) * 3
    Detector(state="state.db").close()
    command = [
        *CLI_COMMAND,
        "run",
        "-",
        "--format",
        "jsonl",
        "--state",
        "state.db",
        "--out",
        "active",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as active:
        active.stdin.write(data)
        active.stdin.flush()
        wait_until(lambda: read_head().next_seq == 4)
        assert run_piped(data, *STATE, "--out", "concurrent").status == 0
        active.kill()
    assert read_statuses("concurrent") == ["repeat"] * 3
    assert run_piped(data, *STATE, "--out", "out").status == 0
    assert read_statuses("out") == ["original", "repeat", "repeat"]


@pytest.mark.parametrize("measure", ["jaccard", "cosine", "edit"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_rerun_with_other_compared_fields_is_refused(has_ids, measure, cli):
    records = [
        {"text": "the same standard notice", "body": record["text"][:200], "key": index}
        | ({"id": index} if has_ids else {})
        for index, record in enumerate(RECORDS[:30])
    ]
    run = [
        "run",
        write_file("in.jsonl", encode_records(records)),
        *STATE,
        "--out",
        "out",
        "--force",
    ]
    assert cli(*run, "--measure", measure).status == 0
    expected = read_files("out")
    for flags in (["--text-field", "body"], ["--title-field", "body"], ["--id-field", "key"]):
        if flags[0] != "--id-field" or not has_ids:  # with ids, `key` has the same values
            status, _, error = cli(*run, *flags)
            assert (status, "give text-field, id-field" in error) == (2, True)
        os.utime("in.jsonl", (1, 1))
    assert cli(*run, "--text-field", "text").status == 0
    # The provenance records the explicit `text_field`, and the manifest records its size.
    hidden_files = dict.fromkeys([MANIFEST_NAME, PROVENANCE_NAME])
    assert read_files("out") | hidden_files == expected | hidden_files
    assert read_head().next_seq == len(records) + 1


def test_id_column_is_not_an_identity_without_state_or_id_field(cli):
    records = [{"id": "sport", "text": text} for text in ("one two", "three four", "one two")]
    run = ["run", write_file("in.jsonl", encode_records(records)), "--force", "--out", "out"]
    assert cli(*run).status == 0
    assert read_statuses("out") == ["original", "original", "duplicate"]
    assert cli(*run, "--id-field", "id").status == 0
    assert read_statuses("out") == ["original"] * 3
