"""Sinks for a run's results: a directory that receives all or none of them, or stdout."""

import contextlib
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamdedup.connectors.files.fsync import BackgroundSync, sync_files
from streamdedup.connectors.files.manifest import (
    ANNOTATED_NAMES,
    DUPLICATES_NAME,
    KEYWORDS_NAME,
    MANIFEST_NAME,
    PROVENANCE_NAME,
    REJECTED_NAME,
    RESULT_NAMES,
    STREAM_NAMES,
    SUMMARY_NAME,
    InputDigest,
    Manifest,
    list_result_names,
    list_result_paths,
    read_manifest,
)
from streamdedup.connectors.files.provenance import encode_provenance_rows
from streamdedup.connectors.files.record_files import RecordFiles
from streamdedup.connectors.files.source import FileBatch
from streamdedup.core.documents import Rejection
from streamdedup.core.errors import OutputError, SettingError
from streamdedup.core.results import AlertLine, RunSummary, Summary
from streamdedup.core.terminal_json import write_json_lines
from streamdedup.engine.results import ResultBatch
from streamdedup.engine.shared_texts import SharedTextSampler
from streamdedup.formats import Input, log_rejections

_RESERVED_NAMES = {*RESULT_NAMES, *ANNOTATED_NAMES, MANIFEST_NAME}
_WORK_DIRECTORY_PREFIX = ".unfinished-"
_WORK_DIRECTORY_NAME = re.compile(r"\.unfinished-[a-z0-9_]{8}")

_encode_lines = msgspec.json.Encoder().encode_lines


ProgressCallback = Callable[[int, Summary], None]  # takes a batch's bytes and the running summary


@dataclass
class RunReport:
    summary: RunSummary = field(default_factory=RunSummary)
    alert_count: int = 0
    first_rejection: Rejection | None = None
    matched_seqs: set[int] = field(default_factory=set)  # only for a check


class FileSink(ABC):
    """The sink of a run. It counts the results in `report`, and a subclass writes them."""

    def __init__(self, on_progress: ProgressCallback) -> None:
        self.report, self._on_progress = RunReport(), on_progress
        self.shared_text_sampler = SharedTextSampler()

    def write_results(self, batch: FileBatch, results: ResultBatch) -> None:
        report, alerts, rejections = (
            self.report,
            results.build_alert_lines(),
            batch.parsed.rejections,
        )
        self._write_batch(batch, results, alerts)
        report.summary.add_counts(results.build_summary(len(rejections)))
        report.alert_count += len(alerts)
        self.shared_text_sampler.add_batch(batch.documents, results.alerts)
        if results.seq_array is None:
            report.matched_seqs.update(match.seq for alert in alerts for match in alert.matches)
        report.first_rejection = report.first_rejection or next(iter(rejections), None)
        self._on_progress(batch.raw.bytes_read, report.summary)

    def commit_batch(self) -> dict[str, int]:
        """Return no positions: a run's results become durable only in `finalize_output`."""
        return {}

    @abstractmethod
    def finalize_output(self, inputs: list[InputDigest]) -> None:
        """Make the results durable and visible, with `inputs` as their source."""

    @abstractmethod
    def close(self) -> None:
        """Discard any output that was not finalized."""

    @abstractmethod
    def _write_batch(
        self, batch: FileBatch, results: ResultBatch, alerts: list[AlertLine]
    ) -> None: ...


class StdoutSink(FileSink):
    """Writes alerts to stdout as they are found, and logs the first rejections."""

    def finalize_output(self, inputs: list[InputDigest]) -> None:
        pass

    def close(self) -> None:
        pass

    def _write_batch(self, batch: FileBatch, results: ResultBatch, alerts: list[AlertLine]) -> None:
        write_json_lines(_encode_lines(alerts))
        log_rejections(batch.parsed.rejections, self.report.summary.rejected)


def is_result_path(
    output_directory: Path | None, path: Path, names: Container[str] = _RESERVED_NAMES
) -> bool:
    """Whether `path` is, or is in, one of `names` in `output_directory`. Both must be resolved."""
    if output_directory is None or not path.is_relative_to(output_directory):
        return False
    return path != output_directory and path.relative_to(output_directory).parts[0] in names


def validate_output_directory(directory: Path, force: bool, annotate: bool) -> None:
    """Raise `SettingError` unless every file that the results would replace may be replaced."""
    manifest, paths = read_manifest(directory), list_result_paths(directory, annotate)
    for path in paths:
        if not manifest.has_file(directory, path):
            raise SettingError(
                f"{path} is not as an earlier run wrote it, so it is kept even if you add --force: "
                "move it, or choose another --out"
            )
    # Without a summary, they are left from a run that died while it replaced the results.
    is_partial = _list_work_directories(directory) and directory / SUMMARY_NAME not in paths
    if paths and not force and not is_partial:
        raise SettingError(f"{paths[0]} exists: add --force, or choose another --out")


def _list_work_directories(directory: Path) -> list[Path]:
    return [
        path
        for path in directory.glob(f"{_WORK_DIRECTORY_PREFIX}*")
        if _WORK_DIRECTORY_NAME.fullmatch(path.name)
        and path.is_dir()
        and {child.name for child in path.iterdir()} <= _RESERVED_NAMES
    ]


class DirectorySink(FileSink):
    """Writes to a hidden work directory, then moves the results into place, the summary last."""

    def __init__(
        self, output_directory: Path, inputs: list[Input], on_progress: ProgressCallback,
        provenance_header: bytes, annotate: bool, has_keywords: bool,
    ) -> None:  # fmt: skip
        super().__init__(on_progress)
        self._output_directory, self._files = output_directory, contextlib.ExitStack()
        self._annotate, self._background_sync = annotate, BackgroundSync()
        with self._translate_errors():
            output_directory.mkdir(parents=True, exist_ok=True)
            self._work_directory = Path(
                tempfile.mkdtemp(prefix=_WORK_DIRECTORY_PREFIX, dir=output_directory)
            )
            self._duplicates, self._rejected, self._provenance = map(
                self._create_file, (DUPLICATES_NAME, REJECTED_NAME, PROVENANCE_NAME)
            )
            self._keywords = self._create_file(KEYWORDS_NAME) if has_keywords else None
            self._provenance.write(provenance_header)
        self._stream_paths = [self._work_directory / name for name in STREAM_NAMES]
        self._record_files = RecordFiles(self._work_directory, inputs, annotate)
        self._files.callback(self._record_files.close)

    def _write_batch(self, batch: FileBatch, results: ResultBatch, alerts: list[AlertLine]) -> None:
        with self._translate_errors():
            self._duplicates.write(_encode_lines(alerts))
            if self._keywords:
                self._keywords.write(_encode_lines(results.build_keywords_lines()))
            self._rejected.write(_encode_lines(batch.parsed.rejections))
            self._provenance.write(encode_provenance_rows(batch.documents, results))
            self._record_files.write_batch(batch, results)
            open_paths = [self._record_files.path, *self._stream_paths]
            self._background_sync.record_progress(batch.raw.bytes_read, open_paths)

    def finalize_output(self, inputs: list[InputDigest]) -> None:
        directory, work_directory = self._output_directory, self._work_directory
        with self._translate_errors():
            self._record_files.finalize_files()
            self._files.close()
            summary_json = msgspec.json.format(msgspec.json.encode(self.report.summary))
            (work_directory / SUMMARY_NAME).write_bytes(summary_json + b"\n")
            self._background_sync.wait()
            paths = list_result_paths(work_directory, self._annotate)
            sync_files(paths)
            validate_output_directory(directory, True, self._annotate)  # again, after a long run
            names = list_result_names(directory, self._annotate)
            # At every step, the manifest lists all results that are in the directory.
            self._write_manifest(read_manifest(directory))
            for name in names:
                _remove_path(directory / name)
            self._write_manifest(
                Manifest(Manifest.from_files(work_directory, paths).file_sizes, inputs)
            )
            for name in reversed(names):
                if (work_directory / name).exists():
                    (work_directory / name).rename(directory / name)
            for stale_directory in _list_work_directories(directory):
                _remove_path(stale_directory)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._files.close()
        self._background_sync.close()
        shutil.rmtree(self._work_directory, ignore_errors=True)

    def _create_file(self, name: str) -> BinaryIO:
        return self._files.enter_context((self._work_directory / name).open("wb"))

    def _write_manifest(self, manifest: Manifest) -> None:
        path = self._work_directory / MANIFEST_NAME
        path.write_bytes(msgspec.json.encode(manifest) + b"\n")
        sync_files([path])
        path.replace(self._output_directory / MANIFEST_NAME)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(
                f"cannot write to {self._output_directory} ({error.strerror}): "
                "choose an --out that is a writable directory with free space"
            ) from None


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
