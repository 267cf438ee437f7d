"""Parses message values, which may be binary or have a Schema Registry frame."""

import re

from streamdedup.parser.decoders.json import is_json
from streamdedup.parser.document_parser import DocumentParser, Keys
from streamdedup.parser.record_errors import ParseResult

_MAGIC_BYTE, _FRAME_BYTES = b"\0", 5  # the magic byte, then a 4-byte schema id
_CONTROL_BYTE_PATTERN = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_REMEDY = "Avro and Protobuf are not read: convert the topic to JSON in UTF-8"


def read_json(parser: DocumentParser, values: list[bytes], keys: Keys) -> ParseResult:
    payloads = [value[_FRAME_BYTES:] if value[:1] == _MAGIC_BYTE else value for value in values]
    parsed = parser.parse_json(payloads, keys)
    for index, reason in parsed.errors.items():
        parsed.errors[index] = _describe_error(reason, values[index], payloads[index])
    return parsed


def read_text(parser: DocumentParser, values: list[bytes], keys: Keys) -> ParseResult:
    parsed = parser.parse_texts(values, keys)
    for index, value in enumerate(values):
        if value.startswith(_MAGIC_BYTE):  # an Avro string would otherwise pass for text
            parsed.errors[index] = (
                f"the value has a Schema Registry frame, which needs input-format json. {_REMEDY}"
            )
    return parsed


def _describe_error(reason: str, value: bytes, payload: bytes) -> str:
    if value.startswith(_MAGIC_BYTE) and not is_json(payload):
        return f"the value has a Schema Registry frame, and no JSON in it. {_REMEDY}"
    if not payload.startswith(b'{"') and _CONTROL_BYTE_PATTERN.search(payload):
        return f"the value is binary. {_REMEDY}"
    return reason
