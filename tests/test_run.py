"""The `run` command, and how settings reach any command."""

import base64
import gzip
import json
import os
import pty
import resource
import subprocess
import sys

import pytest

from streamdedup import Detector
from streamdedup.connectors.files.manifest import MANIFEST_NAME
from tests import corpus
from tests.formats import write_file
from tests.services.common import wait_until
from tests.support import build_output_streams, read_stored_counts
from tests.topics import CLI_COMMAND

RECORDS = corpus.generate_documents(300)
FIRST_LINE, SECOND_LINE = (
    b'{"id": "a", "text": "one two three"}',
    b'{"text":"One, two, three!", "id":"b"}',
)
ALERT = {"id": "b", "seq": 2, "status": "duplicate", "cluster": "a",
         "matches": [{"id": "a", "seq": 1, "score": 1.0, "containment": 1.0}],
         "coverage": 1.0}  # fmt: skip


def read_files(directory):
    return {
        str(p.relative_to(directory)): p.read_bytes() for p in directory.rglob("*") if p.is_file()
    }


@pytest.mark.parametrize("batch_size", [1, 13, 5000])
def test_output_files_match_library_results(batch_size, cli, tmp_path):
    corpus.write_jsonl(tmp_path / "in.jsonl", RECORDS)
    status, out, err = cli("run", "in.jsonl", "--out", "out", "--batch-size", batch_size)
    results, directory = Detector().add(RECORDS), tmp_path / "out"
    keywords, alerts = build_output_streams(results)
    assert (status, out) == (0, "")
    assert f"{len(alerts)} duplicate" in err
    assert corpus.read_jsonl(directory / "keywords.jsonl") == keywords
    assert corpus.read_jsonl(directory / "duplicates.jsonl") == alerts
    kept = [record for record, result in zip(RECORDS, results, strict=True) if result.kept]
    assert corpus.read_jsonl(directory / "unique.jsonl") == kept
    assert json.loads((directory / "summary.json").read_text()) == {
        "compared_fields": ["text"],
        "original": len(kept), "duplicate": len(alerts), "repeat": 0, "empty": 0,
        "rejected": 0, "revisions": 0, "cut_short": 0,
    }  # fmt: skip


@pytest.mark.parametrize(
    "data",
    [
        FIRST_LINE + b"\n" + SECOND_LINE,
        b"\xef\xbb\xbf" + FIRST_LINE + b"\r\n \r\n" + SECOND_LINE + b"\r\n\r\n",
        gzip.compress(FIRST_LINE + b"\n" + SECOND_LINE),
    ],
    ids=["no last line feed", "as Windows saves it", "gzip"],
)
def test_file_and_stdin_accept_bom_crlf_and_gzip(data, cli):
    assert json.loads(cli("run", write_file("in.jsonl", data)).out) == ALERT
    piped = subprocess.run([*CLI_COMMAND, "run", "-"], input=data, capture_output=True, check=True)
    assert json.loads(piped.stdout) == ALERT


def test_alert_is_written_before_stdin_closes():
    with subprocess.Popen(
        [*CLI_COMMAND, "run", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.stdin.write(FIRST_LINE + b"\n" + SECOND_LINE + b"\n")
        run.stdin.flush()
        assert json.loads(run.stdout.readline()) == ALERT
        run.terminate()
        assert run.wait() == 130


def test_invalid_records_are_rejected_and_run_continues(cli, tmp_path):
    bad = [b'{"text": "cut', b"[1]", b'{"text": "caf\xe9"}', b"[" * 5000, b"x" * 5_000_000]
    lines = [FIRST_LINE, *bad, *[b'{"text": "one two three"}'] * 4]
    limit = ["--max-document-bytes", 6000]
    assert cli("run", write_file("in.jsonl", b"\n".join(lines)), "--out", "out", *limit).status == 0
    rejected = corpus.read_jsonl(tmp_path / "out/rejected.jsonl")
    assert [line["origin"] for line in rejected] == [f"in.jsonl:{n}" for n in range(2, 7)]
    causes = ["is not JSON", "is a list", "not UTF-8", "nested", "over 6,000 bytes"]
    assert all(cause in line["reason"] for cause, line in zip(causes, rejected, strict=True))
    assert rejected[0]["record"].encode() == bad[0]
    assert base64.b64decode(rejected[2]["record_base64"]) == bad[2]
    assert (rejected[4]["record"], rejected[4]["truncated"]) == ("x" * 6000, True)
    assert corpus.read_jsonl(tmp_path / "out/duplicates.jsonl")[0]["id"] == "in.jsonl:7"


def test_unique_files_preserve_bytes_of_each_input(cli, tmp_path):
    write_file("in/x/day.jsonl", FIRST_LINE + b"\r\n")
    write_file("in/y/day.jsonl.gz", gzip.compress(SECOND_LINE + b'\n{ "text" : "caf\\u00e9" }'))
    write_file("in/notes.log", b"hello")
    for extra_flags in ([], ["--force"]):
        status, _, err = cli("run", "in", "--out", "in/out", *extra_flags)
        assert status == 0
        assert "Left out 1 file" in err
        files = read_files(tmp_path / "in/out/unique")
        assert gzip.decompress(files.pop("y/day.jsonl.gz")) == b'{ "text" : "caf\\u00e9" }\n'
        assert files == {"x/day.jsonl": FIRST_LINE + b"\r\n"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("missing.jsonl", 1, "cannot read missing.jsonl: No such file"),
        ("cut.jsonl.gz --out out", 1, "damaged or cut short"),
        ("wide.jsonl", 1, "name its encoding with --encoding"),
        ("*.csv", 1, "no file matches *.csv"),
        ("old.xls", 1, "save it as .xlsx or .csv"),
        ("a.jsonl --encoding ansi-x", 2, "encoding cannot be"),
        ("a.jsonl --out a.jsonl", 1, "cannot write to a.jsonl"),
        ("a.jsonl --state no/such/state.db", 1, "check that its directory exists"),
        ("a.jsonl --state a.jsonl", 1, "not a streamdedup state"),
        ("a.jsonl ./a.jsonl", 2, "among the inputs twice"),
        ("a.jsonl --out done", 2, "add --force"),
        ("done/unique.jsonl --out done --force", 2, "would replace done/unique.jsonl"),
        ("a.jsonl --threshold 1.5", 2, "threshold cannot be '1.5'"),
        ("a.jsonl --treshold 1", 2, "--threshold"),
        ("a.jsonl --config wrong.toml", 2, "unknown setting max-match in wrong.toml: did you mean"),
        ("a.jsonl --config a.jsonl", 2, "is not TOML"),
        ("redis://:secret@host", 1, "cannot read redis://***@host"),
        ("", 2, "INPUT"),
    ],
)
def test_failure_prints_one_line_and_changes_no_file(arguments, status, message, cli, tmp_path):
    write_file("a.jsonl", FIRST_LINE)
    write_file("cut.jsonl.gz", gzip.compress(FIRST_LINE * 99)[:-9])
    write_file("wide.jsonl", FIRST_LINE.decode().encode("utf-16-le"))
    write_file("old.xls", b"")
    write_file("done/unique.jsonl", FIRST_LINE)
    write_file("wrong.toml", b"max-match = 1")
    before = read_files(tmp_path)
    finished = cli("run", *arguments.split())
    assert (finished.status, finished.out, finished.err.count("\n")) == (status, "", 1)
    assert message in finished.err
    assert read_files(tmp_path) == before


def test_run_fails_on_only_invalid_records_but_not_on_empty_input(cli):
    status, _, err = cli("run", write_file("in.jsonl", b'{"body\\u001b[2J": "a"}'))
    assert status == 1
    assert "its fields are: body\\x1b[2J" in err
    assert cli("run", write_file("empty.jsonl", b"")).status == 0


@pytest.mark.parametrize(("invalid_count", "expected_status"), [(2, 0), (3, 1)])
def test_run_fails_if_most_records_are_rejected(invalid_count, expected_status, cli, tmp_path):
    lines = [FIRST_LINE, SECOND_LINE, *[b'{"body": "a"}'] * invalid_count]
    status, _, err = cli("run", write_file("in.jsonl", b"\n".join(lines)), "--out", "out")
    assert (status, "most records were rejected (3 of 5)" in err) == (expected_status,) * 2
    assert len(corpus.read_jsonl(tmp_path / "out/rejected.jsonl")) == invalid_count


def test_run_without_tags_leaves_no_keywords_file(cli, tmp_path):
    run = ["run", write_file("in.jsonl", FIRST_LINE + b"\n" + SECOND_LINE), "--out", "out"]
    assert cli(*run).status == 0
    names = set(read_files(tmp_path / "out"))
    assert cli(*run, "--keywords", 0, "--force").status == 0
    assert names - set(read_files(tmp_path / "out")) == {"keywords.jsonl"}
    assert cli("report", "out", "in.jsonl").status == 0


def test_help_lists_input_and_matching_options_before_server_options(cli):
    help_text = cli("run", "--help").out
    flags = ["out", "text-field", "format", "threshold", "keywords", "state", "redis-password"]
    offsets = [help_text.index(f"\n  --{flag} ") for flag in flags]
    assert offsets == sorted(offsets)


def test_flags_override_the_environment_which_overrides_the_file(cli, monkeypatch):
    write_file("in.jsonl", b'{"a": 1, "b": 2, "c": 3, "text": "x"}\n' * 2)
    run = ["run", "in.jsonl", "--config", write_file("settings.toml", b'id-field = "a"')]
    assert json.loads(cli(*run).out)["id"] == 1
    monkeypatch.setenv("STREAMDEDUP_ID_FIELD", "b")
    assert json.loads(cli(*run).out)["id"] == 2
    assert json.loads(cli(*run, "--id-field", "c").out)["id"] == 3
    monkeypatch.setenv("STREAMDEDUP_TRESHOLD", "1")
    status, _, err = cli(*run)
    assert status == 2
    assert "did you mean STREAMDEDUP_THRESHOLD?" in err


def test_progress_bar_is_shown_on_terminal(tmp_path):
    master_fd, slave_fd = pty.openpty()
    command = [
        *CLI_COMMAND,
        "run",
        corpus.write_jsonl(tmp_path / "in.jsonl", RECORDS),
        "--out",
        tmp_path / "out",
    ]
    subprocess.run(command, stderr=slave_fd, check=True, env=os.environ | {"TERM": "xterm"})
    assert b"100%" in os.read(master_fd, 1 << 16)


def test_help_does_not_load_the_engine():
    code = "import sys, streamdedup.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_input_is_compared_with_earlier_runs(cli, tmp_path):
    def run_and_list_alerts(name):
        out = cli("run", name, "--state", "state.db").out
        return [(alert["id"], alert["status"]) for alert in map(json.loads, out.splitlines())]

    assert run_and_list_alerts(write_file("night.jsonl", FIRST_LINE)) == []
    assert run_and_list_alerts("night.jsonl") == []  # same origin, so the stored result is replayed
    assert run_and_list_alerts(write_file("night.jsonl", FIRST_LINE + b"\n" + SECOND_LINE)) == [
        ("a", "repeat"),
        ("b", "duplicate"),
    ]
    write_file("night.jsonl", b'{"text": "cocoa"}')
    assert run_and_list_alerts("night.jsonl") == run_and_list_alerts("night.jsonl") == []
    assert read_stored_counts({"state": "state.db"}) == {b"cocoa": 1}


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("in.jsonl", ""),
        ("in.jsonl", "--window=500"),
        ("-", ""),
        # A pipe's batch boundaries vary, and keywords at the window boundary depend on them.
        ("-", "--window=500 --keywords=0"),
    ],
)
def test_rerun_completes_interrupted_run(source, fault, settings, tmp_path):
    data = corpus.write_jsonl(tmp_path / "in.jsonl", corpus.generate_documents(4000)).read_bytes()

    def start_run(name, **options):
        flags = [f"--state={name}.db", f"--out={name}", "--batch-size=20", *settings.split()]
        with (tmp_path / "in.jsonl").open("rb") as stdin:
            return subprocess.Popen(
                [*CLI_COMMAND, "run", source, *flags], cwd=tmp_path, stdin=stdin, **options
            )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(data) // 3,) * 2)

    if fault == "kill":
        broken = start_run("broken")
        wait_until(lambda: any(p.stat().st_size for p in tmp_path.glob("broken/.*/unique.jsonl")))
        broken.kill()
    else:
        broken = start_run("broken", preexec_fn=limit_file_size, stderr=subprocess.PIPE)
        assert broken.stderr.read().count(b"\n") == 1
    assert broken.wait() == (-9 if fault == "kill" else 1)
    assert list(tmp_path.glob("broken/[a-z]*")) == []

    assert [run.wait() for run in [start_run("broken"), start_run("whole")]] == [0, 0]
    resumed, expected = read_files(tmp_path / "broken"), read_files(tmp_path / "whole")
    if source == "-":  # a pipe's seed is random
        del resumed[MANIFEST_NAME], expected[MANIFEST_NAME]
    assert resumed == expected
    broken, whole = ({"state": tmp_path / f"{name}.db"} for name in ("broken", "whole"))
    assert read_stored_counts(broken) == read_stored_counts(whole)


def test_concurrent_processes_keep_each_text_once(tmp_path):
    texts = [
        {"text": record["text"]} for record in corpus.generate_documents(1500, duplicate_rate=0)
    ]
    flags = ["--state", "state.db", "--batch-size", "10"]
    runs = [
        subprocess.Popen([*CLI_COMMAND, "run", path, "--out", path.stem, *flags], cwd=tmp_path)
        for path in (corpus.write_jsonl(tmp_path / f"{name}.jsonl", texts) for name in "xy")
    ]
    assert [run.wait() for run in runs] == [0, 0]
    x, y = (corpus.read_jsonl(tmp_path / name / "keywords.jsonl") for name in "xy")
    assert sorted(line["seq"] for line in x + y) == list(range(1, 3001))
    assert all(
        {a["status"], b["status"]} == {"original", "duplicate"} for a, b in zip(x, y, strict=True)
    )


def test_rerun_completes_after_truncated_input_is_fixed(cli, tmp_path):
    records = corpus.generate_documents(5000)
    whole = gzip.compress(corpus.write_jsonl(tmp_path / "b.jsonl", records[100:]).read_bytes(), 1)
    corpus.write_jsonl(tmp_path / "a.jsonl", records[:100])
    run = ["run", "a.jsonl", "b.jsonl.gz", "--state", "state.db", "--out", "out"]
    write_file("b.jsonl.gz", whole[:-1000])
    assert cli(*run).status == 1
    assert json.loads(cli("stats", "--state", "state.db").out)["documents"] > 1000
    write_file("b.jsonl.gz", whole)
    assert cli(*run).status == 0
    assert (
        corpus.read_jsonl(tmp_path / "out/keywords.jsonl")
        == build_output_streams(Detector().add(records))[0]
    )
    with Detector(state="state.db") as detector:
        assert detector._engine._follower.head.sources == {}


def test_shell_completion_lists_commands_and_flags(monkeypatch):
    monkeypatch.setenv("_STREAMDEDUP_COMPLETE", "bash_complete")
    for words, expected in (("jo", "join"), ("run --thresh", "--threshold")):
        monkeypatch.setenv("COMP_WORDS", f"streamdedup {words}")
        monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
        finished = subprocess.run(CLI_COMMAND, capture_output=True, text=True, check=True)
        assert finished.stdout == f"plain,{expected}\n"
