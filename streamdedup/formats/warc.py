"""Web archives: the fetched pages of a WARC file, and the texts of a WET file."""

import contextlib
import io
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from xxhash import xxh3_64_hexdigest

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.format import Format, NumberedRecords, RecordWriter
from streamdedup.formats.format_detection import detect_compression
from streamdedup.formats.pages import extract_page_fields
from streamdedup.formats.streams import MalformedError, Stream, describe_read_error, open_output
from streamdedup.parser.contents import format_size_error
from streamdedup.parser.values import Fields
from streamdedup.settings import Settings
from streamdedup.settings.fields import PARTLY_READ_FIELD

_HTML_MEDIA_TYPES, _TEXT_MEDIA_TYPE = ("text/html", "application/xhtml+xml"), "text/plain"
_CONTENT_RECORD_TYPES = ("response", "resource", "conversion")
_TRUNCATED_MESSAGE = "it ends within a record; is it cut short?"
_MAX_LOGGED_REASONS = 12

_Page = tuple[Fields | str, bytes]  # the fields or an error message, and the archived bytes

_log = logging.getLogger(__name__)


class _SkippedResponse(NamedTuple):
    reason: str


class WebArchive(Format[_Page]):
    """A page's id is its URL, and its `site` field is the host name."""

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(stream.source, settings)
        self._stream = stream

    def read_batches(self) -> Iterator[NumberedRecords[_Page]]:
        return self._batch_records(self._iterate_pages(), lambda pair: len(pair[1][1]))

    def extract_fields(self, record: _Page) -> Fields:
        if isinstance(record[0], str):
            raise InvalidRecordError(record[0])
        return record[0]

    def get_raw_bytes(self, record: _Page) -> bytes:
        return record[1]

    @contextlib.contextmanager
    def open_unique_writer(self, path: Path) -> Iterator[RecordWriter[_Page]]:
        def write_pages(pages: Sequence[_Page]) -> None:
            for _, archived in pages:
                if detect_compression(path):  # WARC readers require one member for each record
                    with open_output(path, file) as member:
                        member.write(archived)
                else:
                    file.write(archived)

        with path.open("wb") as file:
            yield write_pages

    def _iterate_pages(self) -> Iterator[tuple[int, _Page]]:
        from fastwarc.warc import ArchiveIterator

        skipped_responses, other_records, record_number = Counter[str](), Counter[str](), 0
        records = ArchiveIterator(self._stream.file, parse_http=False, stream_detect=False)
        for record_number, record in enumerate(records, 1):
            length = record.content_length
            body = record.reader.read(self.settings.max_document_bytes + 1)
            if len(body) + record.consume() < length or "Content-Length" not in record.headers:
                raise MalformedError(_TRUNCATED_MESSAGE)
            if (
                record_type := record.headers.get("WARC-Type", "untyped")
            ) not in _CONTENT_RECORD_TYPES:
                other_records[record_type[:40]] += 1
                continue
            header = io.BytesIO()
            record.headers.write(header)
            archived = b"".join([header.getvalue(), body, b"\r\n\r\n"])
            fields = self._parse_record(archived, is_complete=len(body) == length)
            if isinstance(fields, _SkippedResponse):
                skipped_responses[fields.reason] += 1
            else:
                yield record_number, (fields, archived)
        if reasons := (skipped_responses + other_records).most_common(_MAX_LOGGED_REASONS):
            _log.info(
                "Left out %d response(s) and %d other record(s) of the %d in %s: %s.",
                skipped_responses.total(), other_records.total(), record_number, self.source.name,
                ", ".join(f"{count} {reason}" for reason, count in reasons),
            )  # fmt: skip

    def _parse_record(self, archived: bytes, is_complete: bool) -> Fields | str | _SkippedResponse:
        """Return the fields of a record, an error message, or the reason to skip it."""
        from fastwarc.warc import WarcRecord

        max_bytes = self.settings.max_document_bytes
        try:
            record: Any = WarcRecord.from_reader(io.BytesIO(archived))
            if record.is_http:
                record.parse_http(auto_decode="all", quirks_mode=True)
                if record.http_headers.status_code != 200:
                    return _SkippedResponse(f"with status {record.http_headers.status_code}")
            content_type = (record.http_headers if record.is_http else record.headers).get(
                "Content-Type", ""
            )
            media_type = content_type.partition(";")[0].strip().lower()
            # Crawlers also archive their own logs as plain resources.
            url = record.headers.get("WARC-Target-URI", "").strip("<>")
            if url.startswith("metadata:"):
                return _SkippedResponse("crawler log")
            if media_type not in (*_HTML_MEDIA_TYPES, _TEXT_MEDIA_TYPE):
                return _SkippedResponse(media_type[:40] or "without Content-Type")
            if not is_complete or len(body := record.reader.read(max_bytes + 1)) > max_bytes:
                return format_size_error(self.settings)
            site = urlsplit(url).hostname or ""
        except (OSError, ValueError) as error:
            return f"the response cannot be decoded: {describe_read_error(error)}"
        fields = extract_page_fields(body, self.settings, content_type)
        if media_type == _TEXT_MEDIA_TYPE:
            fields = {self.settings.text_field[0]: fields[self.settings.html_field]}
        if "WARC-Truncated" in record.headers:  # the crawler stored only its start
            fields[PARTLY_READ_FIELD] = xxh3_64_hexdigest(body)
        return {"site": site, self.settings.id_field: url} | fields
