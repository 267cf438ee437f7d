"""Rows a second and peak memory of `run` on shards, beside datatrove. Use a million rows.

Every figure is of whole processes, from start to exit, on all available cores.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pyarrow
from pyarrow import dataset, feather, parquet

from benchmarks.common import read_records
from benchmarks.processes import measure_process
from tests import corpus
from tests.topics import CLI_COMMAND

SHARD_COUNT = 8
PEER_SCRIPT = Path(__file__).with_name("datatrove_script.py")
NO_TAGS = ["--keywords=0"]
CASES = [
    ("jsonl", NO_TAGS),
    ("parquet", NO_TAGS),
    ("arrow", NO_TAGS),
    ("jsonl", [*NO_TAGS, "--annotate"]),
    ("parquet", [*NO_TAGS, "--annotate"]),
    ("jsonl", [*NO_TAGS, "--keep=longest"]),
    ("parquet", [*NO_TAGS, "--keep=longest"]),
    ("jsonl", []),
    ("parquet", []),
]


def write_shards(records, directory):
    """Write `records` as one directory of shards per format. Only Parquet is compressed."""
    shard_length = -(-len(records) // SHARD_COUNT)
    for suffix in ("jsonl", "parquet", "arrow"):
        (directory / suffix).mkdir(parents=True)
    for index in range(SHARD_COUNT):
        rows = [
            {"id": str(record["id"]), "text": f"{record.get('title') or ''}\n{record['text']}"}
            for record in records[index * shard_length : (index + 1) * shard_length]
        ]
        table = pyarrow.Table.from_pylist(rows)
        corpus.write_jsonl(directory / f"jsonl/{index}.jsonl", rows)
        parquet.write_table(table, directory / f"parquet/{index}.parquet")
        feather.write_feather(table, directory / f"arrow/{index}.arrow", "uncompressed", None, 1000)


def measure_run(input_directory, flags, output_directory):
    shutil.rmtree(output_directory, ignore_errors=True)
    return measure_process(
        [*CLI_COMMAND, "run", input_directory, "--out", output_directory, *flags]
    )


def read_tree_memory(pid):
    """Return the resident bytes of a process and its descendants, with shared pages once."""
    with contextlib.suppress(OSError, StopIteration):  # it has exited
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own_bytes = next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
        children = " ".join(p.read_text() for p in Path(f"/proc/{pid}/task").glob("*/children"))
        return own_bytes + sum(map(read_tree_memory, children.split()))
    return 0


def measure_peer(python, input_directory, output_directory):
    os.sync()
    start, peak_bytes = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        command = [python, PEER_SCRIPT, input_directory, output_directory]
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, read_tree_memory(process.pid))
            time.sleep(0.1)
        log.seek(0)
        assert process.returncode == 0, log.read()[-2000:]
    return time.perf_counter() - start, peak_bytes


def print_measurement(label, row_count, seconds, peak_bytes, note=""):
    rate, megabytes = row_count / seconds, peak_bytes / 1e6
    print(f"  {label:<38} {rate:9,.0f} rows/s {megabytes:6,.0f} MB  {note}", flush=True)


def compare_formats(directory, row_count, round_count):
    print(f"{row_count:,} rows in {SHARD_COUNT} shards, best of {round_count}")
    rounds = [
        [measure_run(directory / suffix, flags, directory / "out") for suffix, flags in CASES]
        for _ in range(round_count)
    ]
    for (suffix, flags), *measurements in zip(CASES, *rounds, strict=True):
        print_measurement(" ".join([suffix, *flags]), row_count, *min(measurements))


def compare_with_peer(python, directory, row_count):
    print(f"{row_count:,} rows in {SHARD_COUNT} Parquet shards")
    shards, own_output, peer_output = (directory / name for name in ("parquet", "out", "peer"))
    measurements = {
        "run --keywords=0": (own_output, measure_run(shards, NO_TAGS, own_output)),
        "datatrove": (peer_output, measure_peer(python, shards, peer_output)),
    }
    for label, (output_directory, measurement) in measurements.items():
        dropped_count = row_count - dataset.dataset(output_directory / "unique").count_rows()
        print_measurement(label, row_count, *measurement, f"{dropped_count:,} dropped")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", help="JSON Lines with id, text and optional title")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--peer-python", help="a Python that has datatrove[processing] and pyarrow")
    parser.add_argument(
        "--peer-rows", type=int, help="compare with the peer on the first rows only"
    )
    arguments = parser.parse_args()
    if arguments.corpus:
        records = read_records(arguments.corpus)
    else:
        records = corpus.generate_documents(20_000, duplicate_rate=0.03)
    row_count, peer_row_count = len(records), len(records[: arguments.peer_rows])
    with tempfile.TemporaryDirectory() as name:
        directory = peer_directory = Path(name)
        write_shards(records, directory)
        if peer_row_count < row_count:
            write_shards(records[:peer_row_count], peer_directory := directory / "sample")
        del records
        measure_run(directory / "jsonl/0.jsonl", [], directory / "out")  # compiles the kernels
        compare_formats(directory, row_count, arguments.rounds)
        if arguments.peer_python:
            compare_with_peer(arguments.peer_python, peer_directory, peer_row_count)


if __name__ == "__main__":
    main()
