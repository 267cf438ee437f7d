"""Differential checks of the CSV and JSON array parsers against Python's `csv` and `json`."""

import csv
import json
import re
from types import SimpleNamespace

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.cells import Dialect, is_utf8, split_rows
from streamdedup.formats.delimited import DelimitedTable
from streamdedup.formats.json_values import JsonValues
from streamdedup.formats.streams import MalformedError
from streamdedup.settings import parse_settings

SETTINGS = parse_settings({})


def split_chunks(data, chunk_bytes):
    return [data[start : start + chunk_bytes] for start in range(0, len(data), chunk_bytes)]


def create_stream(chunks, file_format):
    source = SimpleNamespace(name=f"in.{file_format}", format=file_format, size=1)
    return SimpleNamespace(source=source, iterate_chunks=lambda: iter(chunks))


def parse_with_csv(text, dialect):
    """Yield each row's cells (None if invalid), bytes and first line index."""
    lines, start = text.splitlines(keepends=True), 0
    strings = [line.decode(errors="surrogateescape") for line in lines]
    options = {"delimiter": chr(dialect.separator), "skipinitialspace": dialect.skips_spaces}
    while start < len(lines):
        reader = csv.reader(strings[start:], strict=True, **options)
        try:
            cells, line_count = next(reader) or [""], reader.line_num
        except csv.Error:
            cells, line_count = (
                None,
                find_misquoted_line(strings[start:][: reader.line_num], options),
            )
        row_bytes = b"".join(lines[start : start + line_count])
        yield cells if is_utf8(row_bytes) else None, row_bytes, start
        start += line_count


def find_misquoted_line(lines, options):
    """Return the number of the line on which the cell starts that `csv` fails in."""
    text = "".join(lines)
    # The longest prefix that `csv` accepts once it is given a closing quote ends inside that cell.
    for length in range(len(text), 0, -1):
        try:
            [cells] = csv.reader([text[:length] + '"'], strict=True, **options)
        except csv.Error:
            continue
        return len(("|".join(cells[:-1]) + "|").encode(errors="replace").splitlines())
    raise AssertionError(f"no cell is misquoted in {text!r}")


def check_csv_rows(text, dialect: Dialect, chunk_bytes):
    actual, remainder, line_index = [], b"", 0
    for chunk in [*split_chunks(text, chunk_bytes), None]:
        split = split_rows(remainder + (chunk or b""), dialect, is_last=chunk is None)
        starts = (split.line_indices + line_index).tolist()
        actual += [(*row, start) for row, start in zip(split.rows, starts, strict=False)]
        remainder, line_index = split.remainder, starts[-1]
    assert actual == list(parse_with_csv(text, dialect)), (text, dialect, chunk_bytes)


def check_table_lines(body, separator, chunk_bytes):
    """Assert that every non-blank line of `body` is in one record, under its own line number."""
    header = separator.join([b"id", b"text", b"date of the publication of the text\n"])
    lines = (header + body).splitlines(keepends=True)
    stream = create_stream([header, *split_chunks(body, chunk_bytes)], "csv")
    table, next_index = DelimitedTable(stream, SETTINGS), 1
    skipped_lines = []
    try:
        for numbers, records in table.read_batches():
            for number, record in zip(numbers, records, strict=True):
                assert number - 1 >= next_index, body
                skipped_lines += lines[next_index : number - 1]
                next_index = number - 1 + len(record[1].splitlines())
                assert b"".join(lines[number - 1 : next_index]) == record[1], body
                try:
                    table.extract_fields(record)
                except InvalidRecordError as error:
                    assert str(error).startswith("the row "), body
    except UnicodeDecodeError:
        assert not is_utf8(body)
        return
    skipped_text = b"".join(skipped_lines + lines[next_index:]).translate(None, b'"' + separator)
    assert not skipped_text.decode().strip(), body


def read_json_values(chunks):
    """Return the source text of each value, or None if the input is rejected."""
    try:
        parser = JsonValues(create_stream(chunks, "json"), SETTINGS)
        records = [record for batch in parser.read_batches() for record in batch.records]
    except (MalformedError, UnicodeDecodeError):
        return None
    for record in records:
        if isinstance(record.value, InvalidRecordError):
            assert re.search(r"\d{4300}", record.text)
            continue
        assert json.dumps(json.loads(parser.get_raw_bytes(record))) == json.dumps(record.value)
        if isinstance(record.value, dict):
            assert json.loads(parser.encode_message(record)).keys() == record.value.keys()
    return [record.text for record in records]


def check_json_values(data, chunk_bytes):
    """Assert that chunk boundaries change nothing, and that valid JSON gives its own values."""
    head = b" " * 32  # so that the first chunk, which decides the encoding, is always the same
    texts = read_json_values([head, data])
    assert read_json_values([head, *split_chunks(data, chunk_bytes)]) == texts, (data, chunk_bytes)
    try:
        expected = json.loads(data.decode())
    except (ValueError, RecursionError):
        return
    assert texts is not None, data
    expected_values = expected if isinstance(expected, list) else [expected]
    assert json.dumps(list(map(json.loads, texts))) == json.dumps(expected_values), data
