"""Reads the fields of a file that is one document, and decides whether it was only partly read."""

import logging
from collections.abc import Callable
from functools import partial
from typing import IO, NamedTuple

from xxhash import xxh3_64

from streamdedup.core.batching import BATCH_BYTES
from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.streams import DecodedText, Stream
from streamdedup.parser.contents import format_size_error
from streamdedup.settings import Settings
from streamdedup.settings.fields import PARTLY_READ_FIELD

FULL_PAGE_LENGTH = 3000  # characters that a picture of a whole page can hold
# Areas are fractions of a page.
MAX_LOGO_AREA = 0.04
MIN_SCAN_AREA = 0.4

_SIGNIFICANT_SHARE = 1 / 8  # two texts that differ in this share have a similarity of 0.8

_log = logging.getLogger(__name__)


class ExtractedText(NamedTuple):
    text: str
    unread_reason: str | None = None  # completes "it has ...", if the file was only partly read


def has_significant_pictures(picture_area: float, text_length: int) -> bool:
    """Whether the pictures could hold enough to tell apart two files that have the same text."""
    capacity = picture_area * FULL_PAGE_LENGTH
    return picture_area > MAX_LOGO_AREA and capacity > _SIGNIFICANT_SHARE * text_length


def read_file_bytes(stream: Stream, settings: Settings) -> bytes:
    """Read all of `stream`. Raises `InvalidRecordError` if it exceeds `max_document_bytes`."""
    data = b""
    for chunk in stream.iterate_chunks():
        if len(data := data + chunk) > settings.max_document_bytes:
            raise InvalidRecordError(format_size_error(settings))
    return data


def read_text_file(stream: Stream, settings: Settings) -> dict[str, str]:
    text = DecodedText(iter([read_file_bytes(stream, settings)]), settings.encoding)
    return {settings.text_field[0]: b"".join(text.chunks).decode()}


def read_binary_file(
    extract_text: Callable[[IO[bytes], Settings], ExtractedText], stream: Stream, settings: Settings
) -> dict[str, str]:
    """Return the fields of a file, from which `extract_text` may extract only part of the text."""
    with stream.open_seekable() as file:
        text, unread_reason = extract_text(file, settings)
        fields = {settings.text_field[0]: text}
        if unread_reason:
            _log.warning("%s has %s, so it is never dropped.", stream.source.name, unread_reason)
            file.seek(0)
            file_hash = xxh3_64()
            for chunk in iter(partial(file.read, BATCH_BYTES), b""):
                file_hash.update(chunk)
            fields[PARTLY_READ_FIELD] = file_hash.hexdigest()
    return fields
