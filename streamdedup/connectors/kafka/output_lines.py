"""Message types of the output topics, which add fields to the line types of the output files."""

import base64

import msgspec

from streamdedup.core.documents import Rejection
from streamdedup.core.results import AlertLine, KeywordsLine


class KafkaAlertLine(AlertLine, omit_defaults=True, gc=False):
    """A line of the duplicates topic. If `truncated`, its weakest matches were removed."""

    truncated: bool = False


class KafkaKeywordsLine(KeywordsLine, omit_defaults=True, gc=False):
    """A line of the keywords topic. If `truncated`, its weakest tags were removed."""

    truncated: bool = False


class Header(msgspec.Struct, omit_defaults=True):
    """A record header. Bytes that are not UTF-8 are given in Base64, and a null is omitted."""

    key: str | None = None
    key_base64: str | None = None
    value: str | None = None
    value_base64: str | None = None


class KafkaRejection(Rejection, omit_defaults=True):
    """A line of the rejected topic. Bytes that are not UTF-8 are given in Base64."""

    key: str | None = None
    key_base64: str | None = None
    headers: list[Header] = []  # noqa: RUF012
    tombstone: bool = False  # the value was null, not empty


def encode_bytes(data: bytes | None) -> tuple[str | None, str | None]:
    """Return `(text, None)` if `data` is UTF-8, and otherwise `(None, base64)`."""
    if data is None:
        return None, None
    try:
        return data.decode(), None
    except UnicodeDecodeError:
        return None, base64.b64encode(data).decode()
