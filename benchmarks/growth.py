"""Time and memory of `run` per measure and preset, on a tenth of a corpus and on all of it.

Use a corpus of a million documents.
"""

import tempfile
from pathlib import Path

from benchmarks.common import load_corpus
from benchmarks.features import CONFIGURATIONS, SHORT_TEXT_CHARACTERS, SHORT_TEXT_CONFIGURATIONS
from benchmarks.processes import measure_run_command
from streamdedup.engine.warmup import warm_up_all_kernels
from streamdedup.settings.declaration import to_flag_name
from tests import corpus


def compare_corpus_sizes(records, configurations, directory):
    samples = records[: len(records) // 10], records
    paths = [corpus.write_jsonl(directory / f"{len(sample)}.jsonl", sample) for sample in samples]
    for name, (overrides, _) in configurations.items():
        flags = [
            f"--{to_flag_name(key)}={value}" for key, value in ({"keywords": 0} | overrides).items()
        ]
        (tenth_seconds, _), (full_seconds, peak_bytes) = (
            measure_run_command(path, directory, flags) for path in paths
        )
        print(
            f"{name:<12}{tenth_seconds:>12.1f} s{full_seconds:>12.1f} s"
            f"{peak_bytes / 1e6:>12,.0f} MB",
            flush=True,
        )


def main():
    records = load_corpus(__doc__, synthetic_count=200_000)
    warm_up_all_kernels()
    print(f"{'':<12}{len(records) // 10:>14,}{len(records):>14,}{'peak memory':>15}")
    with tempfile.TemporaryDirectory() as name:
        compare_corpus_sizes(records, CONFIGURATIONS, Path(name))
        short_records = [
            {"id": record["id"], "text": record["text"][:SHORT_TEXT_CHARACTERS]}
            for record in records
        ]
        compare_corpus_sizes(short_records, SHORT_TEXT_CONFIGURATIONS, Path(name))


if __name__ == "__main__":
    main()
