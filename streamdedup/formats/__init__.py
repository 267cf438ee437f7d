"""Input discovery and file formats, shared by every command that reads files."""

from streamdedup.formats.batches import (
    ParsedFileBatch,
    RawBatch,
    format_compared_text,
    parse_batch,
    read_documents,
    read_parsed_batches,
    read_raw_batches,
)
from streamdedup.formats.format import Format
from streamdedup.formats.inputs import (
    Input,
    compute_total_size,
    find_inputs,
    warn_if_single_text_file,
)
from streamdedup.formats.rejections import RecordCounts, format_no_records_error, log_rejections

__all__ = [
    "Format",
    "Input",
    "ParsedFileBatch",
    "RawBatch",
    "RecordCounts",
    "compute_total_size",
    "find_inputs",
    "format_compared_text",
    "format_no_records_error",
    "log_rejections",
    "parse_batch",
    "read_documents",
    "read_parsed_batches",
    "read_raw_batches",
    "warn_if_single_text_file",
]
