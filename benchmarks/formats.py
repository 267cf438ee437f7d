"""Throughput of `run` on each table format, relative to JSON Lines."""

import gc
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import load_corpus, time_implementations
from streamdedup.connectors.files import run
from streamdedup.engine.warmup import warm_up_kernels
from streamdedup.settings import parse_settings
from tests import formats

SUFFIXES = ("jsonl", "csv", "tsv", "parquet", "json")


def run_file(path, settings):
    output_directory = path.parent / "out"
    inputs = run.resolve_inputs([str(path)], output_directory, True, settings)
    return run.run_files(inputs, output_directory, settings, lambda *_: None).summary


def main():
    records = [
        {"id": str(record["id"]), "title": record.get("title") or "", "text": record["text"]}
        for record in load_corpus(__doc__)
    ]
    warm_up_kernels()
    with tempfile.TemporaryDirectory() as name:
        paths = {suffix: Path(name, f"in.{suffix}") for suffix in SUFFIXES}
        for suffix, path in paths.items():
            path.write_bytes(formats.encode_records(records, suffix))
        gc.freeze()  # the real command has no corpus in memory for the collector to traverse
        gc.set_threshold(100_000)
        sys.setswitchinterval(0.001)  # as the command does
        for overrides in ({}, {"keywords": 0}, {"threads": 1}):
            timings = time_implementations(
                {
                    suffix: partial(run_file, path, parse_settings(overrides))
                    for suffix, path in paths.items()
                }
            )
            print(overrides or "Defaults")
            for suffix, (seconds, summary) in timings.items():
                assert summary == timings["jsonl"][1]
                relative_speed = timings["jsonl"][0] / seconds
                rate = len(records) / seconds
                print(f"  {suffix:<8} {rate:9,.0f} documents/s {relative_speed:5.0%}")


if __name__ == "__main__":
    main()
