"""The documentation's shell commands run as written."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamdedup.cli.main import streamdedup
from streamdedup.settings import DECLARATIONS, parse_settings
from tests import formats, http_server
from tests.services.common import wait_until
from tests.test_docs import DOC_PAGES, REPOSITORY_ROOT, extract_code_blocks

GUIDE_PAGES = sorted(REPOSITORY_ROOT.glob("docs/guides/*.md"))
SERVER_COMMAND_PATTERN = re.compile(r"streamdedup (worker|send|watch|serve)\b")
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


@pytest.fixture(autouse=True)
def _working_directory_with_examples(tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_shell(script):
    process = subprocess.run(
        ["bash", "-ec", script], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def extract_commands(page):
    """Return the arguments of each `streamdedup` command on `page`, except synopses with `...`."""
    lines = "".join(extract_code_blocks("sh", [page])).replace("\\\n", " ").splitlines()
    command_lines = (
        line for line in lines if line.startswith("streamdedup ") and "..." not in line
    )
    return [shlex.split(line.removesuffix("&"), comments=True)[1:] for line in command_lines]


@pytest.mark.parametrize(
    "guide",
    [guide for guide in GUIDE_PAGES if extract_code_blocks("sh", [guide])],
    ids=lambda guide: guide.stem,
)
def test_guide_commands_print_documented_output(guide):
    blocks = extract_code_blocks("sh", [guide])
    script = "".join(block for block in blocks if not SERVER_COMMAND_PATTERN.search(block))
    output = run_shell(script)
    expected_blocks = extract_code_blocks("output", [guide])
    assert expected_blocks
    assert [block for block in expected_blocks if block not in output] == [], output


def test_news_guide_reports_duplicate_on_kafka(pipeline):
    [script] = filter(
        SERVER_COMMAND_PATTERN.search,
        extract_code_blocks("sh", [REPOSITORY_ROOT / "docs/guides/news.md"]),
    )
    setting_variables = {
        f"STREAMDEDUP_{name.upper()}": value for name, value in pipeline.settings.items()
    }
    script = script.replace("topic unique", f"topic {pipeline.get_topic_name('unique')}")
    pipeline.create_topic("duplicates")
    with Path("watched").open("w") as output_file:
        process = subprocess.Popen(
            ["bash", "-ec", script], env=ENVIRONMENT | setting_variables, stdout=output_file,
            start_new_session=True,
        )  # fmt: skip
    try:
        wait_until(lambda: "daily-12" in Path("watched").read_text() or process.poll() is not None)
        assert re.search(r"duplicate +daily-12 +matches wire-1", Path("watched").read_text())
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_http_page_curl_requests_report_duplicate():
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    first_block, *_ = extract_code_blocks("sh", [REPOSITORY_ROOT / "docs/http.md"])
    requests = "\n".join(line for line in first_block.splitlines() if line.startswith("curl"))
    with http_server.serve_in_process(state="seen.db") as (_, url):
        responses = run_shell(requests.replace("localhost:8080", f"--noproxy '*' {url}"))
    assert (
        '"status":"duplicate","cluster":"a","matches":[{"id":"a","seq":1,"score":1.0,' in responses
    )


@pytest.mark.parametrize(
    "page",
    [page for page in DOC_PAGES if page not in GUIDE_PAGES and extract_commands(page)],
    ids=lambda page: page.stem,
)
def test_reference_page_commands_run_on_sample_files(page, cli):
    """Commands that need a server are only parsed and validated."""
    text = "the river carries silt from the hills and drops it where the current slows"
    fields = {"text": text, "name": "silt", "address": "1 Delta Road", "category": "cocoa"}
    rows = [{"id": row_id} | fields for row_id in "ab"]
    for name in (
        "monday.jsonl",
        "tuesday.jsonl",
        "sample.jsonl",
        "people.csv",
        "ours.csv",
        "theirs.csv",
    ):
        formats.write_file(name, formats.encode_records(rows, Path(name).suffix[1:]))
    formats.write_file("library/book.txt", text)
    formats.write_file("essays/first.pdf", formats.encode_pdf(text))
    formats.write_file("prompt.docx", formats.encode_word("Explain how a river shapes the land"))
    for state in ("seen.db", "news.db"):
        assert cli("run", "sample.jsonl", "--state", state).status == 0
    for arguments in extract_commands(page):
        if SERVER_COMMAND_PATTERN.match(f"streamdedup {arguments[0]}"):
            command = streamdedup.get_command(None, arguments[0])
            parameters = command.make_context(arguments[0], arguments[1:]).params
            assert parse_settings(
                {
                    name: value
                    for name, value in parameters.items()
                    if name in DECLARATIONS and value not in (None, ())
                }
            )
        else:
            force_flag = ["--force"] * (arguments[0] in ("check", "report"))
            assert (result := cli(*arguments, *force_flag)).status == 0, (arguments, result.err)


def test_shell_completion_completes_flag_name():
    first_block = extract_code_blocks("sh", [REPOSITORY_ROOT / "docs/settings.md"])[0]
    setup_line = first_block.splitlines()[0]
    completion_script = (
        "COMP_WORDS=(streamdedup run --thresh); COMP_CWORD=2; _streamdedup_completion streamdedup"
    )
    assert (
        run_shell(f'{setup_line}\n{completion_script}\necho "${{COMPREPLY[@]}}"') == "--threshold\n"
    )
