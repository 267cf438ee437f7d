"""The table of file formats. Its keys are the values of the `format` setting."""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any, Literal, NamedTuple


class FormatEntry(NamedTuple):
    """How to recognize and read one file format.

    `reader` is "module:name" within this package, and is called with a `Stream` and the `Settings`.
    Its result depends on `layout`:

    - "records": a `Format`.
    - "table": a `Format` that may raise `MissingTextColumnError`, for which an unrelated table in
      a directory of other files is skipped.
    - "document": the fields of the file's only record.
    """

    reader: str
    layout: Literal["records", "table", "document"]
    suffixes: tuple[str, ...] = ()
    library: str | None = None  # an optional import, which the extra of the format's name installs


FORMATS = {
    "jsonl": FormatEntry("json_lines:JsonLines", "records"),
    "json": FormatEntry("json_values:open_json", "records", (".jsonl", ".ndjson", ".json")),
    "csv": FormatEntry("delimited:DelimitedTable", "table", (".csv",)),
    "tsv": FormatEntry("delimited:DelimitedTable", "table", (".tsv", ".tab")),
    "xlsx": FormatEntry("xlsx:Workbook", "table", (".xlsx", ".xlsm"), "openpyxl"),
    "parquet": FormatEntry("parquet:Parquet", "table", (".parquet", ".pq"), "pyarrow"),
    "arrow": FormatEntry(
        "arrow_ipc:ArrowIpc", "table", (".arrow", ".arrows", ".feather", ".ipc"), "pyarrow"
    ),
    "lines": FormatEntry("plain_lines:PlainLines", "records"),
    "warc": FormatEntry("warc:WebArchive", "records", (".warc", ".wet"), "fastwarc"),
    "text": FormatEntry("extracted:read_text_file", "document", (".txt", ".md", ".markdown")),
    "source": FormatEntry("source_code:read_source_file", "document"),  # see source_trees.py
    "html": FormatEntry(
        "pages:read_html_file", "document", (".html", ".htm", ".xhtml"), "resiliparse"
    ),
    "docx": FormatEntry("word:read_word_file", "document", (".docx",), "lxml"),
    "pdf": FormatEntry("pdf:read_pdf_file", "document", (".pdf",), "pypdfium2"),
}

TABLE_FORMATS = {name for name, entry in FORMATS.items() if entry.layout == "table"}
SINGLE_DOCUMENT_FORMATS = {name for name, entry in FORMATS.items() if entry.layout == "document"}
# Those whose records can take more fields. The annotated records of the others are JSON Lines.
EXTENSIBLE_FORMATS = {"jsonl", "json", *TABLE_FORMATS}
# Every value of `Format.suffix`. A collection of documents has ".txt" too.
UNIQUE_SUFFIXES = [
    ".txt" if name == "lines" else f".{name}"
    for name in FORMATS
    if name not in SINGLE_DOCUMENT_FORMATS
]


@functools.cache
def load_reader(format_name: str) -> Callable[..., Any]:
    """Import a format's reader on first use, so that its module can import an optional library."""
    reader: Callable[..., Any] = pkgutil.resolve_name(
        f"streamdedup.formats.{FORMATS[format_name].reader}"
    )
    return reader
