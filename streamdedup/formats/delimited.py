"""CSV and TSV, with the separator detected from the header."""

import contextlib
import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.cells import Dialect, Row, RowSplit, is_utf8, split_rows
from streamdedup.formats.format import (
    AnnotatedWriter,
    Columns,
    NumberedRecords,
    RecordWriter,
    TextFormat,
    get_max_record_bytes,
)
from streamdedup.formats.streams import MalformedError, Stream, describe_read_error
from streamdedup.formats.tables import (
    HEADER_SEARCH_ROWS,
    ColumnMapper,
    MissingTextColumnError,
    format_list_cells,
)
from streamdedup.parser.values import Fields
from streamdedup.settings import Settings

_SEPARATORS, _TAB = ",;\t|", ord("\t")
_NO_SEPARATOR = "\x1f"  # for a single-column table, in which commas are often unquoted
_QUOTING_REMEDY = (
    "quote each cell that has a separator, a line break or a quote, and double its quotes"
)


class DelimitedTable(TextFormat[Row]):
    """A delimited table. A row's number is the number of its first line."""

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(stream, settings)
        self._columns, self._max_row_bytes = ColumnMapper(settings), get_max_record_bytes(settings)
        csv.field_size_limit(max(csv.field_size_limit(), self._max_row_bytes))
        self._dialect, self._column_names = Dialect(ord(_NO_SEPARATOR), False), list[str]()
        buffered, first_lines = self._read_first_lines()
        self._header_lines = first_lines[: self._read_header(first_lines[:HEADER_SEARCH_ROWS])]
        self._buffered_data = buffered[sum(map(len, self._header_lines)) :]

    def read_batches(self) -> Iterator[NumberedRecords[Row]]:
        line_number, remainder, encoding_check = len(self._header_lines) + 1, b"", _EncodingCheck()
        for chunk in chain([self._buffered_data], self._text.chunks, [None]):
            split = split_rows(remainder + (chunk or b""), self._dialect, is_last=chunk is None)
            encoding_check.validate_rows(split)
            yield from self._number_rows(split, line_number).split_batches(self.settings.batch_size)
            line_number, remainder = line_number + int(split.line_indices[-1]), split.remainder
            self._validate_row_size(remainder, line_number)
        encoding_check.validate_total()

    def extract_fields(self, record: Row) -> Fields:
        cells, names = record[0], self._column_names
        if cells is None:
            try:
                record[1].decode()
            except UnicodeDecodeError as error:
                raise InvalidRecordError(
                    describe_read_error(error).replace("it is", "the row is", 1)
                ) from None
            raise InvalidRecordError(f"the row has a stray or unclosed quote: {_QUOTING_REMEDY}")
        if len(cells) > len(names) and self._has_extra_cells(cells):
            raise InvalidRecordError(
                f"the row has {len(cells)} cells, the header {len(names)}: {_QUOTING_REMEDY}"
            )
        return self._columns.build_fields(names, cells)

    def get_raw_bytes(self, record: Row) -> bytes:
        return record[1].rstrip(b"\r\n")

    @contextlib.contextmanager
    def open_unique_writer(self, path: Path) -> Iterator[RecordWriter[Row]]:
        with self._open_text_writer(path) as write:
            write(b"".join(self._header_lines))
            yield lambda rows: write(b"".join([lines for _, lines in rows]))

    @contextlib.contextmanager
    def open_annotated_writer(
        self, path: Path, first_columns: Columns
    ) -> Iterator[AnnotatedWriter[Row]]:
        separator, width = chr(self._dialect.separator), len(self._column_names)
        if is_single_column := separator == _NO_SEPARATOR:
            separator = "\t" if self.source.format == "tsv" else ","
        # `writerow` returns what `write` does: here the row, with a CRLF.
        format_row = csv.writer(SimpleNamespace(write=str.encode), delimiter=separator).writerow

        def append_cells(row: Row, added_cells: Iterable[Any]) -> bytes:
            cells, lines = row
            content = lines.rstrip(b"\r\n")
            line_end = lines[len(content) :] or b"\n"
            if cells is not None and (is_single_column or len(cells) != width):
                content = format_row([*cells, *[""] * width][:width])[:-2]
            return b"".join((content, format_row(["", *added_cells])[:-2], line_end))

        def write_rows(rows: Sequence[Row], columns: Columns) -> None:
            added_rows = zip(*map(format_list_cells, columns.values()), strict=True)
            write(b"".join(map(append_cells, rows, added_rows)))

        with self._open_text_writer(path) as write:
            if self._header_lines:
                write(append_cells((None, b"".join(self._header_lines)), first_columns))
            yield write_rows

    def list_field_names(self, records: Sequence[Row], prefix: str) -> Iterable[str]:
        return self._column_names

    def _read_first_lines(self) -> tuple[bytes, list[bytes]]:
        """Read until a line is complete. Return the buffered bytes and their complete lines."""
        buffered = b""
        for chunk in self._text.chunks:
            lines = (buffered := buffered + chunk).splitlines(keepends=True)
            if complete_lines := lines if buffered.endswith(b"\n") else lines[:-1]:
                return buffered, complete_lines
            self._validate_row_size(buffered, 1)
        return buffered, buffered.splitlines(keepends=True)

    def _read_header(self, first_lines: list[bytes]) -> int:
        """Set the dialect and column names, and return the line count before the first data row."""
        lines, columns = [line.decode(errors="replace") for line in first_lines], self._columns
        if not any(map(str.strip, lines)):
            return 0
        parses_by_separator = {
            separator: _parse_rows(lines, separator) for separator in _SEPARATORS
        }
        headers = [
            (rows[index], ends[index - 1] if index else 0, ends[index], separator)
            for separator, (rows, ends) in parses_by_separator.items()
            if (index := columns.find_header(rows)) is not None
        ]
        if not headers:
            b"".join(first_lines).decode()  # raises if a wrong encoding is the cause
            tables = [rows for rows, _ in parses_by_separator.values()]
            # Commas in the text can split a row too, but rarely into equal cell counts.
            raise MissingTextColumnError(max(tables, key=_count_uniform_rows), self.settings)
        header, start, end, separator = max(headers, key=lambda candidate: len(candidate[0]))
        b"".join(first_lines[:end]).decode()
        header_rows = split_rows(
            b"".join(first_lines[start:end]), Dialect(ord(separator), True), True
        ).rows
        if len(header_rows) > 1:
            raise MalformedError(
                f"the header at line {start + 1} has an unclosed quote: {_QUOTING_REMEDY}"
            )
        self._column_names = columns.resolve_names(header, self.source)
        skips_spaces = f"{separator} " in lines[end - 1]
        self._dialect = Dialect(ord(separator if len(header) > 1 else _NO_SEPARATOR), skips_spaces)
        return end

    def _number_rows(self, split: RowSplit, first_line: int) -> NumberedRecords[Row]:
        """Return the non-blank rows of `split`, with their line numbers."""
        numbers, rows = (split.line_indices + first_line).tolist(), split.rows
        for index in reversed(np.flatnonzero(np.diff(split.line_indices) > 1).tolist()):
            cells = rows[index][0]
            if cells is None or len(cells) > len(self._column_names):
                self._restore_merged_rows(rows, numbers, index)
        if self._dialect.separator == _TAB:
            for row_index in reversed(range(len(rows))):
                (cells, lines), line_count = (
                    rows[row_index],
                    numbers[row_index + 1] - numbers[row_index],
                )
                if (cells is None or line_count > 1) and (
                    unquoted_rows := self._parse_unquoted_rows(cells, lines, line_count)
                ):
                    rows[row_index : row_index + 1] = unquoted_rows
                    numbers[row_index : row_index + 1] = range(
                        numbers[row_index], numbers[row_index] + len(unquoted_rows)
                    )
        is_nonblank = [cells is None or any(map(str.strip, cells)) for cells, _ in rows]
        return NumberedRecords(
            list(compress(numbers, is_nonblank)), list(compress(rows, is_nonblank))
        )

    def _has_extra_cells(self, cells: list[str]) -> bool:
        return any(map(str.strip, cells[len(self._column_names) :]))

    def _restore_merged_rows(self, rows: list[Row], line_numbers: list[int], index: int) -> None:
        """Split the invalid multiline `rows[index]` in place, if most of its lines are rows.

        A stray quote many rows later can close an unclosed one without a syntax error.
        """
        cells, lines = rows[index]
        if cells is not None and not self._has_extra_cells(cells):
            return
        first_line = lines.splitlines(keepends=True)[0]
        later = split_rows(lines[len(first_line) :], self._dialect, is_last=True)
        complete_count = sum(len(cells or ()) == len(self._column_names) for cells, _ in later.rows)
        if complete_count > max(len(later.rows) // 2, 1):
            rows[index : index + 1] = [(None, first_line), *later.rows]
            later_numbers = later.line_indices[:-1] + line_numbers[index] + 1
            line_numbers[index + 1 : index + 1] = later_numbers.tolist()

    def _validate_row_size(self, row: bytes, line_number: int) -> None:
        if len(row) >= self._max_row_bytes:
            raise MalformedError(
                f"the row at line {line_number} is over {self._max_row_bytes:,} bytes: "
                "close its quote, or raise max-document-bytes"
            )

    def _parse_unquoted_rows(
        self, quoted_cells: list[str] | None, lines: bytes, line_count: int
    ) -> list[Row]:
        """Reparse `lines` as unquoted TSV, which most programs write.

        Returns an empty list unless each line is a complete row.
        """
        if lines.count(b"\t") != line_count * (len(self._column_names) - 1) or not is_utf8(lines):
            return []
        if quoted_cells and (
            b'""' in lines or b"\n\t" in lines
        ):  # escaping, or an indented paragraph
            return []
        rows: list[Row] = []
        for line in lines.splitlines(keepends=True):
            cells = line.rstrip(b"\r\n").decode().split("\t")
            if len(cells) != len(self._column_names):
                return []
            rows.append((cells, line))
        return rows


class _EncodingCheck:
    """Distinguishes corrupt rows, which are rejected alone, from a file in another encoding."""

    def __init__(self) -> None:
        self._row_count = self._non_ascii_count = self._undecodable_count = 0
        self._first_undecodable_row = b""

    def validate_rows(self, split: RowSplit) -> None:
        """Raise `UnicodeDecodeError` if several rows, and most non-ASCII ones, are not UTF-8."""
        ascii_count = sum(map(bytes.isascii, map(itemgetter(1), split.rows)))
        self._row_count += len(split.rows)
        self._non_ascii_count += len(split.rows) - ascii_count
        if split.undecodable_rows and not self._undecodable_count:
            self._first_undecodable_row = split.undecodable_rows[0]
        self._undecodable_count += len(split.undecodable_rows)
        if self._undecodable_count > max(self._non_ascii_count // 2, 1):
            self._first_undecodable_row.decode()

    def validate_total(self) -> None:
        """Raise `UnicodeDecodeError` if the file has rows and none is UTF-8."""
        if self._undecodable_count == self._row_count:
            self._first_undecodable_row.decode()


def _parse_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows that `csv` parses from `lines`, and the last line number of each."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered_rows = [(row, reader.line_num) for row in reader]
    return [row for row, _ in numbered_rows], [end for _, end in numbered_rows]


def _count_uniform_rows(rows: list[list[str]]) -> int:
    """Return the size of the largest group of rows with the same cell count, above one."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
