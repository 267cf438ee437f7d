"""Throughput of each measure and preset per interface and backend, and the time of each command."""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import processes
from benchmarks.common import load_corpus, start_servers, time_implementations
from benchmarks.features import CONFIGURATIONS, SHORT_TEXT_CHARACTERS, SHORT_TEXT_CONFIGURATIONS
from benchmarks.library import run_streamdedup
from benchmarks.worker import measure_worker
from streamdedup.engine.warmup import warm_up_all_kernels
from tests import corpus, http_server
from tests.topics import CLI_COMMAND, build_flags, encode_json

INTERFACES = ("library", "to a file", "to Redis", "run", "check", "HTTP", "worker")
DOCUMENTS_PER_REQUEST = 1000


def time_call(action):
    return time_implementations({"": action}, rounds=1)[""][0]


def time_command(*arguments):
    """Return the wall-clock seconds of one streamdedup process."""
    return processes.measure_process([*CLI_COMMAND, *map(str, arguments)])[0]


def time_http_requests(records, settings):
    starts = range(0, len(records), DOCUMENTS_PER_REQUEST)
    bodies = [encode_json(records[start : start + DOCUMENTS_PER_REQUEST]) for start in starts]
    with (
        http_server.serve_in_process(**settings) as (_, url),
        http_server.create_client(url) as client,
    ):
        start = time.perf_counter()
        for body in bodies:
            headers = {"Content-Type": "application/json"}
            client.post("/add", content=body, headers=headers).raise_for_status()
        return time.perf_counter() - start


def time_interfaces(records, settings, create_pipeline):
    """Yield seconds for each of `INTERFACES`. A command's time for one document is subtracted."""
    with tempfile.TemporaryDirectory() as name, create_pipeline() as pipeline:
        directory, state = Path(name), Path(name, "state.db")
        redis_settings = {
            "state": pipeline.settings["state"],
            "namespace": f"{pipeline.name}-library",
        }
        for backend_settings in ({}, {"state": state}, redis_settings):
            yield time_call(partial(run_streamdedup, records, **settings, **backend_settings))
        single_path, full_path = (
            corpus.write_jsonl(directory / f"{count}.jsonl", records[:count])
            for count in (1, len(records))
        )
        for subcommand, *extra_flags in (["run"], ["check", "--state", state]):
            arguments = *build_flags(settings), *extra_flags, "--out", directory / "out", "--force"
            full_seconds, startup_seconds = (
                min(time_command(subcommand, path, *arguments) for _ in range(2))
                for path in (full_path, single_path)
            )
            yield full_seconds - startup_seconds
        yield time_http_requests(records, settings)
        yield len(records) / measure_worker(pipeline, records, CLI_COMMAND, **settings)[0]


def time_all_commands(records, pipeline):
    with tempfile.TemporaryDirectory() as name:
        input_path = corpus.write_jsonl(Path(name, "in.jsonl"), records)
        output_directory = Path(name, "out")
        state_flags = "--state", Path(name, "state.db")
        topic_settings = {name: pipeline.settings[name] for name in ("brokers", "input_topic")}
        time_command("join", input_path)  # compiles the kernels that only joins use
        for subcommand, *arguments in (
            ["run", input_path, "--out", output_directory, *state_flags],
            ["stats", *state_flags],
            ["terms", *state_flags],
            ["forget", records[0]["id"], *state_flags],
            ["join", input_path],
            ["plan", input_path],
            ["report", output_directory, input_path, "--out", output_directory / "report.html"],
            ["text", input_path],
            ["send", input_path, *build_flags(topic_settings)],
        ):
            print(f"{subcommand:<12}{time_command(subcommand, *arguments):6.2f} s", flush=True)


def main():
    records = load_corpus(__doc__)
    short_records = [
        {"id": record["id"], "text": record["text"][:SHORT_TEXT_CHARACTERS]} for record in records
    ]
    warm_up_all_kernels()
    print(f"{'Documents/s':<12}" + "".join(f"{interface:>11}" for interface in INTERFACES))
    with start_servers() as create_pipeline:
        for name, (overrides, _) in (CONFIGURATIONS | SHORT_TEXT_CONFIGURATIONS).items():
            sample = short_records if name in SHORT_TEXT_CONFIGURATIONS else records
            timings = time_interfaces(sample, {"keywords": 0} | overrides, create_pipeline)
            print(
                f"{name:<12}" + "".join(f"{len(sample) / seconds:>11,.0f}" for seconds in timings),
                flush=True,
            )
        with create_pipeline() as pipeline:
            time_all_commands(records, pipeline)


if __name__ == "__main__":
    main()
