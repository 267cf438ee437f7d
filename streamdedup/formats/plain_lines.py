"""Plain text with one document per line."""

import contextlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from streamdedup.formats.format import NumberedRecords, RecordWriter, TextFormat
from streamdedup.formats.lines import split_at_line_ends
from streamdedup.parser.values import Fields


class PlainLines(TextFormat[bytes]):
    """A record is a line with its line end."""

    suffix = ".txt"

    def read_batches(self) -> Iterator[NumberedRecords[bytes]]:
        max_line_bytes = self.settings.max_document_bytes + 4  # one UTF-8 character too long
        blocks = split_at_line_ends(self._text.chunks, max_line_bytes, splits_at_cr=True)
        lines = chain.from_iterable(bytes(block).splitlines(keepends=True) for block in blocks)
        return self._batch_records(self._number_nonblank_lines(lines), lambda pair: len(pair[1]))

    def _number_nonblank_lines(self, lines: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
        for line_number, line in enumerate(lines, 1):
            if len(line) <= self.settings.max_document_bytes:
                line.decode()  # a wrong encoding affects the whole file, so raise here
            if not line.isspace():
                yield line_number, line

    def extract_fields(self, record: bytes) -> Fields:
        # Only a truncated line can end in a partial character.
        return {self.settings.text_field[0]: record.rstrip(b"\r\n").decode(errors="replace")}

    def get_raw_bytes(self, record: bytes) -> bytes:
        return record.rstrip(b"\r\n")

    @contextlib.contextmanager
    def open_unique_writer(self, path: Path) -> Iterator[RecordWriter[bytes]]:
        with self._open_text_writer(path) as write:
            yield lambda records: write(b"".join(records))
