"""Copies rows to a new worksheet, with their values and number formats."""

import copy
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError

from streamdedup.formats.xlsx_reader import Cell

_CELL_RANGE = re.compile(r"(\$?[A-Z]{1,3}\$?)(\d{1,7})(?::(\$?[A-Z]{1,3}\$?)(\d{1,7}))?")


def insert_cells(cells: Sequence[Cell], last_column: int, values: Sequence[Any]) -> list[Cell]:
    """Return `cells` with `values` after `last_column`. Any later cell moves to the right."""
    shifted = [
        cell._replace(column=cell.column + len(values)) if cell.column > last_column else cell
        for cell in cells
    ]
    return shifted + [
        Cell(column, _escape_text(value), "s", "General", None, None)
        if type(value) is str
        else Cell(column, value, "n", "General", None, None)
        for column, value in enumerate(values, last_column + 1)
    ]


def _escape_text(text: str) -> str:
    """Escape the control characters that XML cannot hold, as Excel does."""
    return str(ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", text))


class SheetWriter:
    def __init__(self, worksheet: Any) -> None:
        self._worksheet = worksheet
        self._source_row_numbers = array("q")  # of the rows written so far

    def append_row(self, source_row_number: int, cells: Sequence[Cell]) -> None:
        self._source_row_numbers.append(source_row_number)
        copies = {
            cell.column: self._copy_cell(cell)
            for cell in cells
            if cell.value is not None or cell.formula is not None
        }
        self._worksheet.append(list(map(copies.get, range(1, max(copies, default=0) + 1))))

    def _copy_cell(self, cell: Cell) -> Any:
        # Setting `value` would truncate a string at 32,767 characters and a number at 16 digits.
        written = WriteOnlyCell(self._worksheet)
        if cell.formula is not None:
            written._value, written.data_type = self._move_formula(cell.formula), "f"
        elif cell.stored_text:
            written._value = cell.stored_text
            written.data_type = "s" if cell.data_type == "s" else "n"
        else:
            written._value, written.data_type = cell.value, cell.data_type
        written.number_format = cell.number_format
        return written

    def _move_formula(self, formula: Any) -> Any:
        """Return `formula` with its references to this sheet adjusted for the omitted rows."""
        if not isinstance(formula, str):
            moved = copy.copy(formula)
            moved.ref = self._move_range(formula.ref or "")
            if hasattr(formula, "text"):
                moved.text = self._move_formula(formula.text)
            return moved
        try:
            tokens = Tokenizer(formula).items
        except (TokenizerError, IndexError):  # text that a program saved as a formula
            return formula
        parts = [self._move_range(t.value) if t.subtype == Token.RANGE else t.value for t in tokens]
        is_unchanged = parts == [token.value for token in tokens]
        return formula if is_unchanged else "=" + "".join(parts)

    def _move_range(self, reference: str) -> str:
        if not (match := _CELL_RANGE.fullmatch(reference)):
            return reference
        first_column, first_row, last_column, last_row = match.groups()
        first, last = sorted((int(first_row), int(last_row or first_row)))
        # Rows below the current one are assumed to be kept.
        written, current = self._source_row_numbers, self._source_row_numbers[-1]
        new_first = bisect_left(written, first) + 1 + max(first - current - 1, 0)
        new_last = bisect_right(written, last) + max(last - current, 0)
        if new_first > new_last:
            return "#REF!"
        return f"{first_column}{new_first}" + (f":{last_column}{new_last}" if last_row else "")
