"""The input format in which each file is one document."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import msgspec

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.format import Format, NumberedRecords, RecordWriter, select_named_partition
from streamdedup.formats.inputs import Input
from streamdedup.formats.registry import load_reader
from streamdedup.formats.streams import describe_read_error, open_stream
from streamdedup.parser.values import Fields


class _DocumentFile(NamedTuple):
    source: Input
    content: dict[str, str]
    error: str | None = None


class Collection(Format[_DocumentFile]):
    """Reads each file as one record, with its path as the id and its directory as `folder`.

    An unreadable file is rejected, and the other files are still read.
    """

    suffix = ".txt"
    _bytes_read = 0

    def read_batches(self) -> Iterator[NumberedRecords[_DocumentFile]]:
        # The record index is always 0: a file is identified by its path alone, so adding or
        # removing other files does not affect it.
        files = ((0, self._read_file(source)) for source in self.source.members)
        return self._batch_records(files, lambda pair: sum(map(len, pair[1].content.values())))

    def get_position(self) -> int:
        return self._bytes_read

    def extract_fields(self, record: _DocumentFile) -> Fields:
        if record.error:
            raise InvalidRecordError(record.error)
        if record.source.size is None:  # a pipe's name does not identify its content
            return record.content
        path = PurePath(record.source.name)
        path_fields = {"folder": path.parent.as_posix(), self.settings.id_field: path.as_posix()}
        partition = select_named_partition(record.source, self.settings)
        return {**partition, **path_fields, **record.content}

    def get_raw_bytes(self, record: _DocumentFile) -> bytes:
        return record.source.name.encode()

    def get_fingerprint(self, record: _DocumentFile) -> bytes:
        return msgspec.json.encode([ascii(record.source.version), record.content])

    def format_location(self, number: int, record: _DocumentFile) -> str:
        return record.source.name

    @contextlib.contextmanager
    def open_unique_writer(self, path: Path) -> Iterator[RecordWriter[_DocumentFile]]:
        with path.open("wb") as listing:
            yield lambda files: listing.writelines(
                self.get_raw_bytes(file) + b"\n" for file in files
            )

    def _read_file(self, source: Input) -> _DocumentFile:
        self._bytes_read += source.size or 0
        try:
            with open_stream(source) as stream:
                return _DocumentFile(source, load_reader(source.format)(stream, self.settings))
        except InvalidRecordError as error:
            return _DocumentFile(source, {}, str(error))
        except Exception as error:
            return _DocumentFile(
                source, {}, f"the file cannot be read: {describe_read_error(error)}"
            )
