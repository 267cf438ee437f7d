"""Splits delimited text into rows and cells, by the rules of Python's `csv` in strict mode.

The `csv` module reads one character at a time and holds the GIL, which takes longer than all other
work on a document. It also does not return the source bytes of a row.

One rule differs: a row with a misquoted cell ends with the line on which that cell starts, so an
unclosed quote does not consume the rows after it.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, copy_array, find_byte, pack_strings, split_at_offsets
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.intrinsics import (
    BLOCK_BYTES,
    count_bits,
    find_lowest_bit,
    mask_bytes_in_range,
)
from streamdedup.kernels.types import I64, U8, Array

_QUOTE, _SPACE, _RETURN, _LINE_FEED = b'" \r\n'
# The cumulative cell, byte and line counts at the end of a row.
_ROW_END_DTYPE = np.dtype([("cells", "i8"), ("bytes", "i8"), ("lines", "i8"), ("is_invalid", "i8")])

Row = tuple[list[str] | None, bytes]  # the cells (None if misquoted or not UTF-8), and the lines


class Dialect(NamedTuple):
    separator: int
    skips_spaces: bool  # at the start of a cell


class RowSplit(NamedTuple):
    rows: list[Row]
    line_indices: I64  # the first line index of each row, then that of `remainder`
    remainder: bytes  # the incomplete last row
    undecodable_rows: list[bytes]  # the lines of each row that is not UTF-8


def split_rows(text: bytes, dialect: Dialect, is_last: bool) -> RowSplit:
    """Split the UTF-8 `text` into complete rows and a remainder to prepend to the next chunk.

    With `is_last`, the end of `text` also ends a row.
    """
    padded = pack_strings([text]).values
    max_rows, max_cells = _count_delimiters(padded, dialect.separator)
    cells, row_ends = (
        Ragged.allocate(len(text), np.uint8, max_cells),
        np.zeros(max_rows + 1, _ROW_END_DTYPE),
    )
    row_ends = row_ends[: _scan_rows(padded, len(text), is_last, dialect, cells, row_ends) + 1]
    cells = Ragged(cells.values, cells.offsets[: row_ends["cells"][-1] + 1])
    lines, is_invalid = split_at_offsets(text, row_ends["bytes"]), row_ends["is_invalid"][1:]
    try:
        strings = list(map(bytes.decode, cells.to_bytes()))
    except UnicodeDecodeError:
        strings = [cell.decode(errors="replace") for cell in cells.to_bytes()]
        is_invalid |= [not is_utf8(row_lines) for row_lines in lines]
    rows, undecodable_rows = split_at_offsets(strings, row_ends["cells"]), []
    for index in np.flatnonzero(is_invalid).tolist():
        rows[index] = None
        if not is_utf8(lines[index]):
            undecodable_rows.append(lines[index])
    remainder = text[row_ends["bytes"][-1] :]
    return RowSplit(
        list(zip(rows, lines, strict=True)), row_ends["lines"], remainder, undecodable_rows
    )


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


@kernel
def _count_delimiters(text: U8, separator: int) -> tuple[int, int]:
    """Return upper bounds on the row count and the cell count of the padded `text`."""
    line_end_count = separator_count = 0
    for offset in range(0, len(text) - BLOCK_BYTES, BLOCK_BYTES):
        line_end_count += count_bits(mask_bytes_in_range(text, offset, _LINE_FEED, _RETURN))
        separator_count += count_bits(mask_bytes_in_range(text, offset, separator, separator))
    return line_end_count + 1, line_end_count + separator_count + 1


@kernel
def _scan_rows(
    text: U8, stop: int, is_last: bool, dialect: Dialect, cells: Ragged, row_ends: Array
) -> int:
    """Parse `text[:stop]` into `cells` and `row_ends[1:]`. Return the count of complete rows."""
    offset = row_count = cell_count = 0
    while offset < stop:
        start, is_invalid = offset, False
        while True:
            while dialect.skips_spaces and text[offset] == _SPACE:
                offset += 1
            cell_start, output_size = offset, cells.offsets[cell_count]
            if text[offset] == _QUOTE:
                offset, output_size, is_invalid = _read_quoted(
                    text, offset + 1, stop, cells.values, output_size
                )
                is_invalid |= _find_cell_end(text, offset, stop, dialect.separator) > offset
            else:
                end = _find_cell_end(text, offset, stop, dialect.separator)
                copy_array(text[offset:end], cells.values[output_size:])
                offset, output_size = end, output_size + end - offset
            cells.offsets[cell_count + 1], cell_count = output_size, cell_count + 1
            if is_invalid or offset == stop or text[offset] != dialect.separator:
                break
            offset += 1
        offset = _find_cell_end(text, offset, stop, _LINE_FEED)
        if not is_last and offset + (text[offset] == _RETURN) >= stop:
            break
        if is_invalid:
            # Discard the cells: the later lines are parsed again, and need the capacity.
            offset, cell_count = (
                _find_cell_end(text, cell_start, stop, _LINE_FEED),
                row_ends[row_count]["cells"],
            )
        offset = min(
            offset + 1 + (text[offset] == _RETURN and text[offset + 1] == _LINE_FEED), stop
        )
        row_count += 1
        row_end = row_ends[row_count]
        row_end["cells"], row_end["bytes"], row_end["is_invalid"] = cell_count, offset, is_invalid
        row_end["lines"] = row_ends[row_count - 1]["lines"] + _count_lines(text[start:offset])
    return row_count


@inline
def _read_quoted(
    text: U8, offset: int, stop: int, output: U8, output_size: int
) -> tuple[int, int, bool]:
    """Append the unescaped quoted cell at `offset` to `output`.

    Returns the offset after the closing quote, the new `output_size`, and whether it is unclosed.
    """
    while True:
        quote_offset = find_byte(text, offset, stop, _QUOTE)
        is_doubled = quote_offset < stop and text[quote_offset + 1] == _QUOTE
        copy_array(text[offset : quote_offset + is_doubled], output[output_size:])
        output_size, offset = (
            output_size + quote_offset + is_doubled - offset,
            min(quote_offset + 1 + is_doubled, stop),
        )
        if not is_doubled:
            return offset, output_size, quote_offset == stop


@inline
def _find_cell_end(text: U8, offset: int, stop: int, separator: int) -> int:
    """Return the offset of the next separator or line end, or `stop` if there is none."""
    skipped_bytes = BLOCK_BYTES
    while offset < stop and skipped_bytes == BLOCK_BYTES:
        line_feeds = mask_bytes_in_range(text, offset, _LINE_FEED, _LINE_FEED)
        returns = mask_bytes_in_range(text, offset, _RETURN, _RETURN)
        skipped_bytes = find_lowest_bit(
            line_feeds | returns | mask_bytes_in_range(text, offset, separator, separator)
        )
        offset += skipped_bytes
    return min(offset, stop)


@inline
def _count_lines(row: U8) -> int:
    line_count = 1
    for offset in range(len(row) - 1):
        line_count += (row[offset] == _LINE_FEED) | (
            (row[offset] == _RETURN) & (row[offset + 1] != _LINE_FEED)
        )
    return line_count
