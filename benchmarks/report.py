"""Time to generate a report of 100,000 alerts, to open it, and to respond to its controls."""

import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.common import load_corpus
from tests import corpus
from tests.topics import CLI_COMMAND

COPIES_PER_RECORD, MAX_COPIES = 5, 100_000


def add_copies(records):
    rng = random.Random(0)
    copy_count = min(COPIES_PER_RECORD * len(records), MAX_COPIES)
    copies = (
        record | {"id": f"copy-{index}", "text": f"{record['text']} {index}"}
        for index, record in enumerate(rng.choices(records, k=copy_count))
    )
    return [*records, *copies]


def time_step(label, action):
    start = time.perf_counter()
    action()
    print(f"{label:<18} {time.perf_counter() - start:6.2f} s", flush=True)


def main():
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        directory = Path(name)
        corpus.write_jsonl(directory / "in.jsonl", add_copies(load_corpus(__doc__)))

        def run_cli(*arguments):
            subprocess.run(
                [*CLI_COMMAND, *arguments], cwd=directory, check=True, capture_output=True
            )

        time_step("run", lambda: run_cli("run", "in.jsonl", "--out", "out"))
        time_step("report", lambda: run_cli("report", "out", "in.jsonl"))
        report_path = directory / "report.html"
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def run_search():
            page.fill("#search", "no such words")
            page.wait_for_selector("text=passes the search")

        time_step("opening", lambda: page.goto(report_path.as_uri()))
        print(f"{page.text_content('#passing')} in {report_path.stat().st_size / 1e6:.0f} MB")
        time_step("moving the slider", lambda: page.fill("#threshold", "95"))
        time_step("listing documents", lambda: page.click(".tab >> text=Documents"))
        time_step("searching", run_search)


if __name__ == "__main__":
    main()
