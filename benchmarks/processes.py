"""Whole-process time and memory of `run` against a rensa script, and startup time.

Use a corpus of a million documents.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import load_corpus, read_process_memory
from tests import corpus
from tests.topics import CLI_COMMAND

ROUNDS = 3


def measure_process(command, **options):
    """Run `command`, and return its wall-clock seconds and its peak resident bytes."""
    os.sync()  # so that writeback of the previous run's files is not timed
    start = time.perf_counter()
    redirects = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    process, peak_bytes = subprocess.Popen(command, **redirects, **options), 0
    while process.poll() is None:
        # Poll /proc, because the child's rusage includes this process's memory from before exec.
        with contextlib.suppress(StopIteration, OSError):
            peak_bytes = read_process_memory(process.pid, "VmHWM")
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak_bytes


def measure_run_command(path, directory, flags=(), **options):
    with tempfile.TemporaryDirectory(dir=directory) as output_directory:
        return measure_process(
            [*CLI_COMMAND, "run", path, "--out", output_directory, *flags], **options
        )


def compare_with_rensa(path, directory):
    script = [sys.executable, "-m", "benchmarks.rensa_script", path, directory / "unique.jsonl"]
    for _ in range(ROUNDS):
        peer_seconds, peer_bytes = measure_process(script)
        seconds, peak_bytes = measure_run_command(path, directory, ["--keywords=0"])
        print(
            f"rensa {peer_seconds:.1f} s, {peer_bytes / 1e6:,.0f} MB; "
            f"run --keywords 0 {seconds:.2f} s, {peak_bytes / 1e6:,.0f} MB: "
            f"{peer_seconds / seconds:.2f}x, in {peak_bytes / peer_bytes:.3f} of the memory",
            flush=True,
        )


def measure_startup(path, directory):
    cold_seconds, _ = measure_run_command(
        path, directory, env=os.environ | {"NUMBA_CACHE_DIR": str(directory / "new")}
    )
    warm_seconds, _ = min(measure_run_command(path, directory) for _ in range(ROUNDS))
    help_seconds, _ = min(measure_process([*CLI_COMMAND, "--help"]) for _ in range(ROUNDS))
    print(
        f"--help {help_seconds:.2f} s; ten documents {warm_seconds:.2f} s, "
        f"and {cold_seconds:.1f} s the first time"
    )


def main():
    records = load_corpus(__doc__, synthetic_count=200_000)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        small_path = corpus.write_jsonl(directory / "few.jsonl", records[:10])
        full_path = corpus.write_jsonl(directory / "whole.jsonl", records)
        del records
        measure_startup(small_path, directory)
        compare_with_rensa(full_path, directory)


if __name__ == "__main__":
    main()
