"""Streams the cells that a workbook stores, in bounded memory.

openpyxl's own iterator pads each row up to its last formatted column, gives either a formula or
its value, and parses an element of any size. So this drives its cell parser directly.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from streamdedup.formats.streams import MalformedError

MAX_COLUMNS = 16_384

_CHUNK_BYTES = 1 << 16
_MAX_TAGS_PER_ELEMENT = 32 * MAX_COLUMNS
# Shared strings are held at once, so a large table must not come from a small file.
_SMALL_STRING_TABLE_BYTES, _MAX_COMPRESSION_RATIO = 128 << 20, 100
_SHEET_DATA_TAG, _STRING_TABLE_TAG, _CELL_TAG, _INLINE_STRING_TAG, _RUN_TAG, _TEXT_TAG = (
    f"{{{SHEET_MAIN_NS}}}{name}" for name in ("sheetData", "sst", "c", "is", "r", "t")
)
_FULL_CALCULATION_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


class Cell(NamedTuple):
    column: int  # from 1
    value: Any  # None if it has only a format, or a formula without a cached value
    data_type: str  # openpyxl's code
    number_format: str
    stored_text: str | None  # of a number, a date or a shared string, as the file has it
    formula: Any  # a string or openpyxl's formula object, only if it was never calculated


class Sheet(NamedTuple):
    title: str
    is_visible: bool
    part_name: str


class WorkbookReader:
    def __init__(self, file: IO[bytes], max_element_bytes: int) -> None:
        """`max_element_bytes` limits a row, a shared string, and each part that is read whole."""
        reader = ExcelReader(file, read_only=True, keep_links=False)
        self._archive = reader.archive = _BoundedArchive(file, max_element_bytes)
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(self._archive, reader.wb)
        self.parent = reader.wb  # the name under which `ReadOnlyCell` looks up number formats
        self.sheets = [
            Sheet(sheet.name, sheet.state == "visible", relation.target)
            for sheet, relation in reader.parser.find_sheets()
            if relation.target in reader.valid_files and "chartsheet" not in relation.Type
        ]
        # XlsxWriter, and so pandas, stores 0 for each formula and asks Excel to calculate them.
        workbook_xml = self._archive.read(reader.parser.workbook_part_name)
        self._has_placeholder_zeros = bool(_FULL_CALCULATION_ON_LOAD.search(workbook_xml))
        string_part = reader.package.find(SHARED_STRINGS)
        self._strings = self._read_strings(string_part.PartName[1:]) if string_part else []
        self._number_formats: dict[int, str] = {}

    def iterate_rows(self, sheet: Sheet) -> Iterator[tuple[int, list[Cell]]]:
        """Yield the number and the cells of each row that `sheet` stores."""
        book, row_number = self.parent, 0
        parser = WorkSheetParser(
            None, self._strings, data_only=True, epoch=book.epoch,
            date_formats=book._date_formats, timedelta_formats=book._timedelta_formats,
        )  # fmt: skip
        for row in self._archive.iterate_children(sheet.part_name, _SHEET_DATA_TAG):
            row_number = int(float(row.get("r", row_number + 1)))
            parser.row_counter, parser.col_counter = row_number, 0
            cells = [self._read_cell(parser, element) for element in row.findall(_CELL_TAG)]
            if any(cell.column > MAX_COLUMNS for cell in cells):
                raise MalformedError(
                    f"row {row_number} of {sheet.title} has over {MAX_COLUMNS:,} columns: "
                    "save it as .csv"
                )
            yield row_number, cells

    def _read_strings(self, part_name: str) -> list[str]:
        part = self._archive.getinfo(part_name)
        limit = max(_SMALL_STRING_TABLE_BYTES, _MAX_COMPRESSION_RATIO * part.compress_size)
        if part.file_size > limit:
            raise MalformedError(
                f"its strings expand from {part.compress_size:,} to {part.file_size:,} bytes, "
                f"over the limit of {limit:,}: save it as .csv"
            )
        elements = self._archive.iterate_children(part_name, _STRING_TABLE_TAG)
        return list(map(_join_runs, elements))

    def _read_cell(self, parser: Any, element: Element) -> Cell:
        inline_string = element.find(_INLINE_STRING_TAG)
        if inline_string is not None:
            element.remove(inline_string)  # `_join_runs` is several times as fast as the parser
        parsed, stored_type = parser.parse_cell(element), element.get("t", "n")
        value, data_type, style_id = parsed["value"], parsed["data_type"], parsed["style_id"] or 0
        if inline_string is not None and stored_type == "inlineStr":
            value, data_type = _join_runs(inline_string), "s"
        stored_value, formula = element.findtext(VALUE_TAG), None
        if (formula_element := element.find(FORMULA_TAG)) is not None:
            is_empty_string = stored_value == "" and stored_type == "str"
            is_placeholder = stored_value == "0" and self._has_placeholder_zeros
            if is_placeholder or (value is None and not is_empty_string):
                formula = parser.parse_formula(element)
            elif formula_element.get("t") == "shared" and formula_element.text:
                parser.parse_formula(element)  # later cells may refer to its definition
        if style_id not in self._number_formats:
            styled_cell = ReadOnlyCell(self, 1, 1, None, style_id=style_id)
            self._number_formats[style_id] = styled_cell.number_format
        stored_text = stored_value if stored_type == "n" else None
        if stored_type == "s" and value is not None:
            stored_text, value = value, value.replace("x005F_", "")  # as openpyxl reads it
        number_format = self._number_formats[style_id]
        return Cell(parsed["column"], value, data_type, number_format, stored_text, formula)


def _join_runs(string: Element) -> str:
    """Return the text of a string element, without its phonetic guides."""
    return "".join([part.findtext(_TEXT_TAG, "") for part in (string, *string.findall(_RUN_TAG))])


class _TreeBuilder(TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise MalformedError("its XML has a document type, which xlsx forbids: save it again")


class _BoundedArchive(zipfile.ZipFile):
    def __init__(self, file: IO[bytes], max_element_bytes: int) -> None:
        super().__init__(file)
        self._max_bytes = max_element_bytes

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        with self.open(name) as part:
            data = part.read(self._max_bytes + 1)
        self._validate_size(f"its part {name}", len(data), data.count(b"<"))
        return data

    def iterate_children(self, part_name: str, parent_tag: str) -> Iterator[Element]:
        """Yield and discard each child of the `parent_tag` element, at or just below the root."""
        builder = _TreeBuilder()
        document, parser = builder.start("document", {}), XMLParser(target=builder)
        parent: Element | None = None
        pending_bytes, pending_tags, is_past_parent = 0, 0, False
        with self.open(part_name) as part:
            while chunk := part.read(_CHUNK_BYTES):
                if is_past_parent:
                    continue  # the rest is read only to verify the checksum
                parser.feed(chunk)
                pending_bytes += len(chunk)
                pending_tags += chunk.count(b"<")
                if parent is None:
                    parent = next(document.iter(parent_tag), None)
                if parent is not None:
                    is_past_parent = parent not in (document[0], *document[0][-1:])
                if parent is not None and len(parent) > 1:
                    yield from parent[:-1]  # the last may be incomplete
                    del parent[:-1]
                    pending_bytes = pending_tags = 0
                self._validate_size(
                    f"a row or a string in {part_name}", pending_bytes, pending_tags
                )
        if not is_past_parent:
            parser.close()  # raises if the XML is truncated
        yield from () if parent is None else parent

    def _validate_size(self, subject: str, size_bytes: int, tag_count: int) -> None:
        if tag_count > _MAX_TAGS_PER_ELEMENT:
            raise MalformedError(
                f"{subject} has over {_MAX_TAGS_PER_ELEMENT:,} XML tags: save it as .csv"
            )
        if size_bytes > self._max_bytes:
            raise MalformedError(
                f"{subject} is over {self._max_bytes:,} bytes: "
                "shorten it, or raise max-document-bytes"
            )
