"""The outputs in the inputs' formats: the kept records, or every record with its annotations."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from streamdedup.connectors import annotations
from streamdedup.connectors.files.manifest import ANNOTATED_NAME, UNIQUE_NAME
from streamdedup.connectors.files.saved_datasets import write_dataset_metadata
from streamdedup.connectors.files.source import FileBatch
from streamdedup.core.threads import resolve_thread_count
from streamdedup.engine.results import ResultBatch
from streamdedup.formats import Format, Input
from streamdedup.formats.format_detection import detect_compression, get_uncompressed_name
from streamdedup.formats.registry import EXTENSIBLE_FORMATS

_ANNOTATION_PREFIX = annotations.STATUS_COLUMN.removesuffix("status")
_MAX_PENDING_WRITES = 5  # more than the batches of a Parquet row group, which is written at once


class RecordFiles:
    """Writes one file for each input to `directory`. `path` is the one that is open."""

    def __init__(self, directory: Path, inputs: list[Input], annotate: bool) -> None:
        self._annotate = annotate
        self._root = self.path = directory / (ANNOTATED_NAME if annotate else UNIQUE_NAME)
        self._tree_paths = _assign_tree_paths(inputs, annotate)
        self._open_file = contextlib.ExitStack()
        self._format: Format[Any] | None = None
        self._write_records: Callable[..., object]

    def write_batch(self, batch: FileBatch, results: ResultBatch) -> None:
        format, records = batch.raw.format, batch.parsed.records
        if self._annotate:
            self._write_annotated(batch, results)
            return
        if format is not self._format:
            self._replace_writer(format, format.open_unique_writer)
        if records:
            self._write_records(format.filter_records(records, results.get_kept_mask()))

    def finalize_files(self) -> None:
        self.close()
        write_dataset_metadata(self._tree_paths, self._root, has_new_columns=self._annotate)

    def close(self) -> None:
        self._open_file.close()

    def _write_annotated(self, batch: FileBatch, results: ResultBatch) -> None:
        format, records = batch.raw.format, batch.raw.records
        is_rejected = np.zeros(len(records), np.bool_)
        if batch.rejected_indices:
            is_rejected[batch.rejected_indices] = True
            mask = [True] * len(records)
            for index in batch.rejected_indices:
                mask[index] = format.is_well_formed(records[index])
            records, is_rejected = format.filter_records(records, mask), is_rejected[mask]
        columns = annotations.build_annotations(
            results, np.flatnonzero(is_rejected).tolist(),
            with_keywords=format.settings.keywords > 0,
        )  # fmt: skip
        convert = annotations.convert_to_arrow if format.is_arrow else annotations.convert_to_lists
        values = convert(columns)
        names = format.list_field_names(records, _ANNOTATION_PREFIX)
        annotations.validate_column_names(names, format.source.name)
        if format is not self._format:
            self._replace_writer(format, lambda path: format.open_annotated_writer(path, values))
        if records:
            self._write_records(records, values)

    def _replace_writer(
        self, format: Format[Any],
        open_writer: Callable[[Path], contextlib.AbstractContextManager[Callable[..., object]]],
    ) -> None:  # fmt: skip
        self.close()
        if self._tree_paths:
            self.path = self._root / self._tree_paths[format.source]
            self.path.parent.mkdir(parents=True, exist_ok=True)
        else:
            is_converted = _is_converted(format.source, self._annotate)
            self.path = self._root.with_suffix(".jsonl" if is_converted else format.suffix)
        self._format = format
        self._write_records = self._open_file.enter_context(open_writer(self.path))
        may_compress = format.is_arrow or detect_compression(self.path)
        if may_compress and resolve_thread_count(format.settings.threads) > 1:
            self._write_records = self._open_file.enter_context(
                _write_in_background(self._write_records)
            )


@contextlib.contextmanager
def _write_in_background(write: Callable[..., object]) -> Iterator[Callable[..., None]]:
    """Call `write` in order on another thread, since compression takes longer than a decision.

    An error of `write` is raised by a later call, or on exit.
    """
    pending: deque[Future[object]] = deque()

    def submit_write(*arguments: object) -> None:
        pending.append(executor.submit(write, *arguments))
        if len(pending) > _MAX_PENDING_WRITES:
            pending.popleft().result()

    with ThreadPoolExecutor(1, "streamdedup-writer") as executor:
        yield submit_write
    for future in pending:
        future.result()


def _is_converted(source: Input, annotate: bool) -> bool:
    """Whether `source` is written as JSON Lines, since its format cannot hold annotations."""
    return annotate and source.format not in EXTENSIBLE_FORMATS


def _assign_tree_paths(inputs: list[Input], annotate: bool) -> dict[Input, Path]:
    """Return each input's path in the mirrored tree, or nothing if one file needs no tree."""
    if len(inputs) == 1 and inputs[0].is_explicit:
        return {}
    paths: dict[str, Path] = {}  # keyed by lower case, for case-insensitive file systems
    for source in inputs:
        name = f"{source.name}.txt" if source.members else Path(source.name).name
        base_path = Path(*source.relative_parts or [os.fsdecode(name.encode())])
        if _is_converted(source, annotate):
            uncompressed = get_uncompressed_name(base_path.name)
            compression_suffix = base_path.name.removeprefix(uncompressed.name)
            base_path = base_path.with_name(f"{uncompressed.stem}.jsonl{compression_suffix}")
        path, copy_number = base_path, 1
        while str(path).lower() in paths:
            copy_number += 1
            path = base_path.with_name(f"{copy_number}-{base_path.name}")
        paths[str(path).lower()] = path
    return dict(zip(inputs, paths.values(), strict=True))
