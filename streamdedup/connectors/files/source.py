"""The source of a run: records from files and pipes."""

from collections.abc import Iterator
from typing import NamedTuple

from streamdedup.connectors.files.fingerprints import Fingerprints
from streamdedup.connectors.files.job import Job
from streamdedup.connectors.interfaces import EngineInput
from streamdedup.core.documents import DocumentBatch
from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.formats import Input, ParsedFileBatch, RawBatch, parse_batch, read_raw_batches
from streamdedup.formats.batches import parse_batch_with_result
from streamdedup.parser.field_usage import FieldUsage
from streamdedup.settings import Settings


class FileBatch(NamedTuple):
    raw: RawBatch
    parsed: ParsedFileBatch
    rejected_indices: list[int]  # in `raw`
    fingerprints: Fingerprints  # of the accepted records; empty without a `Job`
    digest: int  # of all records

    @property
    def documents(self) -> DocumentBatch:
        return self.parsed.documents


class FileSource:
    """Reads `inputs` in order. With a `job`, their records get origins, and so can be replayed."""

    def __init__(self, inputs: list[Input], settings: Settings, job: Job | None) -> None:
        self._inputs, self._settings, self._job = inputs, settings, job
        self.field_usage = FieldUsage(settings)
        files = (file for source in inputs for file in source.members or [source])
        self._can_reread = all(file.size is not None for file in files)

    def read_batches(self) -> Iterator[RawBatch]:
        return read_raw_batches(self._inputs, self._settings)

    def parse_batch(self, raw: RawBatch) -> list[FileBatch]:
        parsed, result = parse_batch_with_result(raw, self._settings)
        fingerprints, digest = Fingerprints([], []), 0
        if self._job:
            fingerprints = Fingerprints.from_batch(raw)
            digest = fingerprints.compute_digest()
            if parsed.rejections:
                values = list(map(raw.format.get_fingerprint, parsed.records))
                fingerprints = Fingerprints(result.filter_valid(raw.numbers), values)
        return [FileBatch(raw, parsed, sorted(result.errors), fingerprints, digest)]

    def validate_fields(self, documents: DocumentBatch) -> None:
        """Record the fields of the next batch. Raise `InputError` if no input has a named one."""
        self.field_usage.add_batch(documents)
        if self._can_reread and self.field_usage.describe_missing_fields():
            self._find_named_fields()

    def prepare_input(self, batch: FileBatch, analyzed: AnalyzedBatch) -> EngineInput:
        self.validate_fields(batch.documents)  # before anything is stored under a misspelt name
        if self._job:
            source = batch.raw.source
            return self._job.assign_origins(source, analyzed, batch.fingerprints, batch.digest)
        return EngineInput(analyzed)

    def _find_named_fields(self) -> None:
        """Read ahead until a record has had each named field. Raise `InputError` if none does."""
        for raw in self.read_batches():
            self.field_usage.add_batch(parse_batch(raw, self._settings).documents)
            if not self.field_usage.describe_missing_fields():
                return
        self.field_usage.validate_named_fields()
