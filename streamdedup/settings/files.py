"""Settings for reading input files."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from streamdedup.settings.declaration import declare_setting

FormatName = Literal[
    "auto", "jsonl", "json", "csv", "tsv", "xlsx", "parquet", "arrow", "lines", "warc",
    "text", "source", "html", "docx", "pdf",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True, repr=False)
class FileSettings:
    format: Annotated[FormatName, declare_setting(
        f"Input format, if file names do not indicate it: {', '.join(get_args(FormatName)[1:])}."
    )] = "auto"  # fmt: skip
    encoding: Annotated[str, declare_setting(
        "Encoding of text files that have no byte order mark, such as windows-1252 or gb18030."
    )] = "utf-8"  # fmt: skip
