"""`deduplicate` and `annotate` on each table library, beside rensa: speed and peak memory.

Linux only. The memory is what a call adds to the peak of a process that already holds the table.
"""

import argparse
import gc
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import datasets
import pandas
import polars
import pyarrow
from pyarrow import feather

from benchmarks import peers
from benchmarks.common import read_process_memory, read_records, time_implementations
from benchmarks.shingling import get_text
from streamdedup import annotate, deduplicate

CONVERTERS = {
    "rensa": lambda table: list(map(get_text, table.to_pylist())),
    "pyarrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "pandas, objects": lambda table: pandas.DataFrame(table.to_pydict(), dtype=object),
    "Polars": polars.from_arrow,
    "Dataset": datasets.Dataset,
}
CALLS = {
    "deduplicate": partial(deduplicate, threads=1),
    "deduplicate, 2 threads": partial(deduplicate, threads=2),
    "annotate": partial(annotate, threads=1),
    "deduplicate, keep longest": partial(deduplicate, threads=1, keep="longest"),
    "deduplicate, keep max:rank": partial(deduplicate, threads=1, keep="max:rank"),
}
WARM_UP_ROWS = 200


def run_call(library, call_name, table):
    """Return the number of rows that the call drops."""
    if library == "rensa":
        return peers.run_rensa(table)
    return len(table) - len(CALLS[call_name](table))


def measure_peak_bytes(library, call_name, path):
    """Return the resident bytes that one call adds at its peak. Run it in a new process."""
    rows = feather.read_table(path, memory_map=False)
    run_call(library, call_name, CONVERTERS[library](rows[:WARM_UP_ROWS]))
    table = CONVERTERS[library](rows)
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    baseline_bytes = read_process_memory(os.getpid())
    run_call(library, call_name, table)
    return read_process_memory(os.getpid(), "VmHWM") - baseline_bytes


def read_table(path):
    """Return the corpus's id, title and text, and a column of scattered numbers to keep by."""
    table = pyarrow.Table.from_pylist(read_records(path))
    table = table.select([name for name in ("id", "title", "text") if name in table.column_names])
    return table.append_column("rank", pyarrow.compute.random(len(table), initializer=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON Lines with id, text and optional title")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each call; the best counts")
    parser.add_argument(
        "--library", action="append", choices=list(CONVERTERS)[1:], help="may repeat"
    )
    arguments = parser.parse_args()
    rows = read_table(arguments.corpus)
    cases = [("rensa", "RMinHashDeduplicator")]
    cases += [(name, call) for name in arguments.library or list(CONVERTERS)[1:] for call in CALLS]
    tables = {library: CONVERTERS[library](rows) for library in dict(cases)}
    run_call(*cases[1], CONVERTERS[cases[1][0]](rows[:WARM_UP_ROWS]))
    implementations = {case: partial(run_call, *case, tables[case[0]]) for case in cases}
    timings = time_implementations(implementations, arguments.rounds)
    del tables, implementations
    print(f"{len(rows):,} rows, {rows.nbytes / 1e6:,.0f} MB as Arrow")
    print(f"{'':<44}{'rows/s':>10}{'ratio':>7}{'added MB':>10}{'dropped':>9}")
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        feather.write_feather(rows, path := Path(directory, "rows.arrow"), "uncompressed")
        for (library, call_name), (seconds, dropped_count) in timings.items():
            peak_bytes = pool.submit(measure_peak_bytes, library, call_name, path).result()
            print(
                f"{library:<17}{call_name:<27}{len(rows) / seconds:>10,.0f}"
                f"{timings[cases[0]][0] / seconds:>7.2f}{peak_bytes / 1e6:>10,.0f}"
                f"{dropped_count:>9,}",
                flush=True,
            )


if __name__ == "__main__":
    main()
