"""Excel workbooks: each visible sheet that has the text column."""

import contextlib
import logging
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from streamdedup.core.batching import BATCH_BYTES
from streamdedup.formats.format import (
    AnnotatedWriter,
    Columns,
    Format,
    NumberedRecords,
    RecordWriter,
    get_max_record_bytes,
)
from streamdedup.formats.streams import Stream, open_output
from streamdedup.formats.tables import (
    HEADER_SEARCH_ROWS,
    ColumnMapper,
    MissingTextColumnError,
    Row,
    format_list_cells,
)
from streamdedup.parser.values import Fields, encode_canonical
from streamdedup.settings import Settings
from streamdedup.settings.fields import PARTLY_READ_FIELD

if TYPE_CHECKING:
    from streamdedup.formats.xlsx_reader import Cell, WorkbookReader

Cells = Sequence["Cell"]
Value = str | int | float

_CELL_OVERHEAD_BYTES = 16
_MAX_NAME_LENGTH = 60  # of a column in an error message

_log = logging.getLogger(__name__)


class _Sheet(NamedTuple):
    title: str
    header_rows: list[Cells]  # the header and the rows above it
    names: list[str]  # each column's field name, up to the header's last formatted cell
    read_columns: list[int]  # the numbers of the columns that the document parser gets
    compared_columns: set[int]


class _Row(NamedTuple):
    sheet: _Sheet
    number: int
    cells: Cells
    values: dict[int, Value]  # by column number


class Workbook(Format[_Row]):
    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(stream.source, settings)
        self._stream, self._columns = stream, ColumnMapper(settings)
        self._sheets: list[_Sheet] = []
        self._epoch: Any = None

    def read_batches(self) -> Iterator[NumberedRecords[_Row]]:
        from streamdedup.formats.xlsx_reader import WorkbookReader

        # openpyxl warns about each feature that saving would lose, but only cells are copied.
        warnings.filterwarnings("ignore", module="openpyxl")
        with self._stream.open_seekable() as file:
            workbook = WorkbookReader(file, get_max_record_bytes(self.settings))
            self._epoch = workbook.parent.epoch
            yield from self._batch_records(
                enumerate(self._iterate_rows(workbook), 1), _estimate_size_bytes
            )

    def extract_fields(self, record: _Row) -> Fields:
        return self._build_fields(record, record.sheet.read_columns)

    def encode_json(self, record: _Row) -> bytes:
        all_columns = range(1, len(record.sheet.names) + 1)
        return _encode_fields(self._build_fields(record, all_columns))

    def get_fingerprint(self, record: _Row) -> bytes:
        """Stored states hold hashes of these bytes, so they must not change between versions."""
        values = map(record.values.get, range(1, len(record.sheet.names) + 1), repeat(""))
        fields = dict(zip(record.sheet.names, values, strict=True))
        title = self.settings.title_field
        if fields.get(title) == "" and title not in self._columns.compared_names:
            del fields[title]
        return _encode_fields(self._stringify_compared(fields))

    def format_location(self, number: int, record: _Row) -> str:
        sheet = "" if record.sheet is self._sheets[0] else f"{record.sheet.title}!"
        return f"{self.source.name}:{sheet}{record.number}"

    def open_unique_writer(
        self, path: Path
    ) -> contextlib.AbstractContextManager[RecordWriter[_Row]]:
        return self._open_writer(path, [])

    @contextlib.contextmanager
    def open_annotated_writer(
        self, path: Path, first_columns: Columns
    ) -> Iterator[AnnotatedWriter[_Row]]:
        from streamdedup.formats.xlsx_writer import insert_cells

        def write_annotated(rows: Sequence[_Row], columns: Columns) -> None:
            added_rows = zip(*map(format_list_cells, columns.values()), strict=True)
            write_rows([
                row._replace(cells=insert_cells(row.cells, len(row.sheet.names), added))
                for row, added in zip(rows, added_rows, strict=True)
            ])  # fmt: skip

        with self._open_writer(path, list(first_columns)) as write_rows:
            yield write_annotated

    def list_field_names(self, records: Sequence[_Row], prefix: str) -> Iterable[str]:
        return dict.fromkeys(name for sheet in self._sheets for name in sheet.names)

    @contextlib.contextmanager
    def _open_writer(self, path: Path, added_names: list[str]) -> Iterator[RecordWriter[_Row]]:
        import openpyxl

        from streamdedup.formats.xlsx_writer import SheetWriter, insert_cells

        workbook, writers = openpyxl.Workbook(write_only=True), dict[str, SheetWriter]()
        workbook.epoch = self._epoch

        def get_writer(sheet: _Sheet) -> SheetWriter:
            if sheet.title not in writers:
                writers[sheet.title] = SheetWriter(workbook.create_sheet(sheet.title))
                header = insert_cells(sheet.header_rows[-1], len(sheet.names), added_names)
                for number, cells in enumerate([*sheet.header_rows[:-1], header], 1):
                    writers[sheet.title].append_row(number, cells)
            return writers[sheet.title]

        def write_rows(rows: Sequence[_Row]) -> None:
            for row in rows:
                get_writer(row.sheet).append_row(row.number, row.cells)

        try:
            yield write_rows
            for sheet in self._sheets:
                get_writer(sheet)
        finally:
            with tempfile.TemporaryFile() as archive:  # a ZIP writer seeks, unlike a compressor
                workbook.save(archive)  # which also deletes its temporary files
                archive.seek(0)
                with open_output(path) as file:
                    shutil.copyfileobj(archive, file)

    def _iterate_rows(self, workbook: "WorkbookReader") -> Iterator[_Row]:
        skipped_sheets: dict[str, list[Row]] = {}
        for worksheet in workbook.sheets:
            rows = workbook.iterate_rows(worksheet)
            first_rows = _take_header_candidates(rows)
            cells_by_number = dict(first_rows)
            candidate_rows = [
                cells_by_number.get(number, ()) for number in range(1, HEADER_SEARCH_ROWS + 1)
            ]
            texts = list(map(_get_texts, candidate_rows))
            index = self._columns.find_header(texts)
            if index is not None and worksheet.is_visible:
                self._sheets.append(
                    sheet := self._build_sheet(worksheet.title, candidate_rows[: index + 1])
                )
                data_rows = (row for row in first_rows if row[0] > index + 1)
                for number, cells in chain(data_rows, rows):
                    values = {
                        cell.column: _get_display_value(cell)
                        for cell in cells
                        if cell.value is not None
                    }
                    has_value = any(str(value).strip() for value in values.values())
                    if has_value or any(cell.formula for cell in cells):
                        yield _Row(sheet, number, cells, values)
            elif any(map(any, texts)):
                skipped_sheets[worksheet.title] = [
                    [t[:_MAX_NAME_LENGTH] for t in row] for row in texts
                ]
        if skipped_sheets and not self._sheets:
            raise MissingTextColumnError(
                list(chain.from_iterable(skipped_sheets.values())), self.settings
            )
        if skipped_sheets:
            _log.warning(
                "Left out sheets of %s that are hidden or have no text column: %s",
                self.source.name, ", ".join(skipped_sheets),
            )  # fmt: skip

    def _build_sheet(self, title: str, header_rows: list[Cells]) -> _Sheet:
        header = list(_get_texts(header_rows[-1]))
        header += [""] * (max(cell.column for cell in header_rows[-1]) - len(header))
        names, paths = (
            self._columns.resolve_names(header, self.source),
            self.settings.field_paths,
        )
        compared_names = {*self._columns.compared_names, self.settings.compared_fields.title}
        return _Sheet(
            title, header_rows, names,
            [n for n, name in enumerate(names, 1) if paths is None or name in paths],
            {n for n, name in enumerate(names, 1) if name in compared_names},
        )  # fmt: skip

    def _build_fields(self, row: _Row, column_numbers: Sequence[int]) -> Fields:
        """A compared formula that was never calculated gives its source, and marks the row."""
        formulas = {
            cell.column: getattr(cell.formula, "text", str(cell.formula))
            for cell in row.cells
            if cell.formula is not None and cell.column in row.sheet.compared_columns
        }
        names = [row.sheet.names[number - 1] for number in column_numbers]
        values = map((row.values | formulas).get, column_numbers, repeat(""))
        fields = self._columns.build_fields(names, values)
        if formulas:
            fields[PARTLY_READ_FIELD] = xxh3_64_hexdigest(msgspec.json.encode(formulas))
        return self._stringify_compared(fields, keeps_floats=not self.settings.has_record_digests)

    def _stringify_compared(self, fields: dict[str, Any], keeps_floats: bool = False) -> Fields:
        """With `keeps_floats`, the document parser formats them: 60619.0 as 60619."""
        for name in self._columns.compared_names & fields.keys():
            if not (keeps_floats and type(fields[name]) is float):
                fields[name] = str(fields[name])
        return fields


def _take_header_candidates(rows: Iterator[tuple[int, Cells]]) -> list[tuple[int, Cells]]:
    """Consume `rows` up to number `HEADER_SEARCH_ROWS`, or up to `BATCH_BYTES` of text."""
    candidates, text_length = [], 0
    for number, cells in islice(rows, HEADER_SEARCH_ROWS):
        candidates.append((number, cells))
        text_length += sum(len(str(cell.formula or cell.value)) for cell in cells)
        if number >= HEADER_SEARCH_ROWS or text_length > BATCH_BYTES:
            break
    return candidates


def _encode_fields(fields: Fields) -> bytes:
    try:
        return msgspec.json.encode(fields)
    except UnicodeEncodeError:  # an escape such as _xD83D_ gives a surrogate
        return encode_canonical(fields)


def _estimate_size_bytes(numbered_row: tuple[int, _Row]) -> int:
    row = numbered_row[1]
    overhead = _CELL_OVERHEAD_BYTES * max(len(row.cells), len(row.sheet.read_columns))
    formula_bytes = sum(len(str(cell.formula)) for cell in row.cells if cell.formula)
    return overhead + formula_bytes + sum(len(str(value)) for value in row.values.values())


def _get_texts(cells: Cells) -> Row:
    """Return a string for each column up to the last that has a value."""
    texts = {cell.column: str(_get_display_value(cell)) for cell in cells if cell.value is not None}
    return list(map(texts.get, range(1, max(texts, default=0) + 1), repeat("")))


def _get_display_value(cell: "Cell") -> Value:
    """Approximate the displayed value of `cell`: 7 with the number format 000 is 007."""
    value = cell.value
    if type(value) is int and len(cell.number_format) > 1 and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    from openpyxl.utils.escape import unescape

    return str(unescape(str(value)))
