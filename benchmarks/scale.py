"""Time and memory as a state grows and as a window slides. Use a corpus of a million documents."""

import tempfile
import time
from pathlib import Path

from benchmarks.common import load_corpus, read_process_memory, start_servers
from benchmarks.processes import measure_run_command
from benchmarks.worker import measure_redis_bytes
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from streamdedup.tools.planning.forecast import compute_forecast
from streamdedup.tools.planning.samples import shuffle_tokens
from streamdedup.tools.planning.trial import run_trial
from tests import corpus


def measure_file_runs(records):
    with tempfile.TemporaryDirectory() as name:
        directory, counts = Path(name), (10, len(records) // 10, len(records))
        paths = [
            corpus.write_jsonl(directory / f"{count}.jsonl", records[:count]) for count in counts
        ]
        for flags in (["--keywords=0"], [], ["--threads=1"]):
            (startup_seconds, base_bytes), *runs = (
                min(measure_run_command(path, directory, flags) for _ in range(2)) for path in paths
            )
            tenth_microseconds, full_microseconds = (
                (seconds - startup_seconds) / count * 1e6
                for (seconds, _), count in zip(runs, counts[1:], strict=True)
            )
            print(
                f"run {' '.join(flags):<13} {tenth_microseconds:5.1f} µs a document "
                f"at {counts[1]:,}, {full_microseconds:5.1f} at {counts[2]:,} "
                f"({full_microseconds / tenth_microseconds:.2f}x); "
                f"peak memory grew {(runs[1][1] - base_bytes) / counts[2]:.0f} B a document",
                flush=True,
            )


def measure_worker_memory(create_pipeline, records):
    with create_pipeline() as pipeline:
        worker = pipeline.start_worker()
        worker.wait_for_log_message("Reading")
        base_bytes = read_process_memory(worker.process.pid)
        initial_redis_bytes = measure_redis_bytes(pipeline.settings["state"])
        pipeline.produce_records(records)
        pipeline.wait_for_commits(3600)
        growth_bytes = read_process_memory(worker.process.pid, "VmHWM") - base_bytes
        worker.stop_process()
        stored_bytes = measure_redis_bytes(pipeline.settings["state"]) - initial_redis_bytes
        print(
            f"worker: {(base_bytes + growth_bytes) / 1e6:.0f} MB at its peak, "
            f"and Redis {stored_bytes / 1e6:.0f} MB"
        )
        pipeline.produce_records(records[:1])
        start = time.perf_counter()
        pipeline.start_worker()
        pipeline.wait_for_commits()
        print(
            f"worker: peak memory grew {growth_bytes / len(records):.0f} B a document; "
            f"from a new process to its first commit, {time.perf_counter() - start:.1f} s",
            flush=True,
        )


def compare_forecast(records, sample_size=20_000):
    """Print the forecast of `plan` from the first documents, and the actual candidate count."""
    settings = parse_settings({})
    documents = list(DocumentParser(settings).parse_objects(records).documents)
    sample = documents[:sample_size]
    trials = (
        run_trial(trial_sample, settings)
        for trial_sample in (sample, shuffle_tokens(sample, by_character=False))
    )
    expected = compute_forecast(*trials, len(records), settings)
    print(
        f"plan: worker {expected.worker_bytes / 1e6:.0f} MB, "
        f"Redis {expected.redis_bytes / 1e6:.0f} MB, "
        f"{expected.candidates.total:,.0f} candidates; "
        f"a real run scores {run_trial(documents, settings).candidates:,}"
    )


def measure_window_memory(create_pipeline, records):
    window_size, measurements = len(records) // 10, []
    with create_pipeline() as pipeline:
        url = pipeline.settings["state"]
        initial_redis_bytes, worker = (
            measure_redis_bytes(url),
            pipeline.start_worker(window=window_size),
        )
        worker.wait_for_log_message("Reading")
        for start in range(0, 10 * window_size, window_size):
            pipeline.produce_records(records[start : start + window_size])
            pipeline.wait_for_commits(3600)
            time.sleep(8)  # until the last counter deltas are trimmed
            measurements.append(
                (
                    measure_redis_bytes(url) - initial_redis_bytes,
                    read_process_memory(worker.process.pid),
                )
            )
    for name, series in zip(("Redis", "worker"), zip(*measurements, strict=True), strict=True):
        megabytes = " ".join(f"{size_bytes / 1e6:.0f}" for size_bytes in series)
        print(
            f"{name}, MB after each window of {window_size:,}: {megabytes} "
            f"({series[-1] / series[1]:.2f}x)"
        )


def main():
    records = load_corpus(__doc__, synthetic_count=200_000)
    measure_file_runs(records)
    compare_forecast(records)
    with start_servers() as create_pipeline:
        measure_window_memory(create_pipeline, records)
        measure_worker_memory(create_pipeline, records)


if __name__ == "__main__":
    main()
