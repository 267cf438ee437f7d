"""The text of a Word document: which parts of its archive are read, and within what limits."""

import posixpath
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, TypeVar
from urllib.parse import unquote

from lxml import etree  # type: ignore[import-untyped]

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.extracted import (
    MIN_SCAN_AREA,
    ExtractedText,
    has_significant_pictures,
    read_binary_file,
)
from streamdedup.formats.streams import Stream
from streamdedup.formats.word_markup import RelationshipReader, StyleReader, TextReader
from streamdedup.parser.contents import format_size_error
from streamdedup.settings import Settings

_MAX_MARKUP_RATIO = 16  # bytes of Word's XML that a byte of text may take
_BYTES_PER_TAG = 4  # of max-document-bytes; it bounds the time, as each tag is a Python call
_CHUNK_BYTES = 1 << 20
_APPENDED_PARTS = ("footnotes", "endnotes", "chart", "chartEx", "diagramData")

Reader = TypeVar("Reader")


class _Package:
    """Parses parts as streams of events, so that memory does not grow with the number of tags."""

    def __init__(self, archive: zipfile.ZipFile, settings: Settings) -> None:
        self._archive, self._settings = archive, settings
        self._names = {name.lower(): name for name in archive.namelist()}  # case-insensitive
        limit = max(settings.max_document_bytes, Settings.max_document_bytes)
        self._remaining_bytes, self._max_tags = _MAX_MARKUP_RATIO * limit, limit // _BYTES_PER_TAG
        self._tag_count = 0

    def find_related(self, source: str) -> dict[str, list[str]]:
        """The names of the parts that the part `source` refers to, by type of relationship."""
        directory, name = posixpath.split(source)
        listing = posixpath.join(directory, "_rels", f"{name}.rels")
        related: dict[str, list[str]] = {}
        if listing.lower() in self._names:
            for relationship, target in self.parse_part(listing, RelationshipReader()).targets:
                path = posixpath.normpath(posixpath.join("/", directory, unquote(target)))[1:]
                if path.lower() in self._names:
                    related.setdefault(relationship, []).append(path)
        return related

    def has_bytes(self, name: str, expected: bytes) -> bool:
        previous = b""
        for chunk in self._read_chunks(name):
            if expected in previous[-len(expected) :] + chunk:
                return True
            previous = chunk
        return False

    def parse_part(self, name: str, reader: Reader) -> Reader:
        for chunk in self._read_chunks(name):  # count before parsing, to reject early
            self._tag_count += chunk.count(b"<")
            if self._tag_count > self._max_tags:
                raise InvalidRecordError(
                    f"the document has over {self._max_tags:,} XML tags: "
                    "split it, or raise max-document-bytes"
                )
        parser = etree.XMLParser(target=reader, resolve_entities=False)
        with self._archive.open(self._names[name.lower()]) as part:
            for chunk in iter(partial(part.read, _CHUNK_BYTES), b""):
                parser.feed(chunk)
        parser.close()
        return reader

    def _read_chunks(self, name: str) -> Iterator[bytes]:
        info = self._archive.getinfo(self._names[name.lower()])
        self._remaining_bytes -= info.file_size
        if self._remaining_bytes < 0:
            raise InvalidRecordError(format_size_error(self._settings))
        with self._archive.open(info) as part:
            yield from iter(partial(part.read, _CHUNK_BYTES), b"")


def read_word_file(stream: Stream, settings: Settings) -> dict[str, str]:
    return read_binary_file(read_word, stream, settings)


def read_word(file: IO[bytes], settings: Settings) -> ExtractedText:
    with zipfile.ZipFile(file) as archive:
        package = _Package(archive, settings)
        main_parts = package.find_related("").get("officeDocument")
        if not main_parts:
            raise InvalidRecordError("the archive has no Word document: save it again as .docx")
        related, styles = package.find_related(main_parts[0]), StyleReader()
        for name in related.get("styles", ()):
            if package.has_bytes(name, b"vanish"):  # styles are often the largest part
                package.parse_part(name, styles)
        body, margins = (TextReader(styles.resolve_hidden(), settings) for _ in range(2))
        package.parse_part(main_parts[0], body)
        if not body.has_body:
            raise InvalidRecordError("the archive has no Word document: save it again as .docx")
        for relationship in _APPENDED_PARTS:
            for name in related.get(relationship, ()):
                package.parse_part(name, body)
        for name in (*related.get("header", ()), *related.get("footer", ())):
            package.parse_part(name, margins)
    text = body.get_text()
    if not text.strip() and body.has_graphics:
        raise InvalidRecordError("the document has pictures and no text: put it through OCR first")
    conditions = {
        "large pictures": body.max_picture_area >= MIN_SCAN_AREA
        or has_significant_pictures(body.picture_area, len(text)),
        "more text in its headers and footers than in its body": margins.length > len(text),
    }
    reason = next((reason for reason, applies in conditions.items() if applies), None)
    return ExtractedText(text, body.unread_reason or reason)
