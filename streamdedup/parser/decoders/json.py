"""Decodes JSON, including the extensions that Python's `json` module writes."""

import json
from codecs import BOM_UTF8
from typing import Any

import msgspec

from streamdedup.core.documents import InvalidRecordError
from streamdedup.parser.values import Fields, decode_utf8, describe_type, format_depth_error

_RECORD_REMEDY = "write one JSON object to each line or message"

_decode_standard_json = msgspec.json.Decoder().decode


def decode_json(raw: bytes, label: str = "the record", remedy: str = _RECORD_REMEDY) -> Any:
    """Decode UTF-8 JSON that may contain `NaN`, `Infinity` or an escaped lone surrogate.

    Raises `InvalidRecordError`, whose message calls the input `label`. The message for a syntax
    error ends with `remedy`.
    """
    try:
        try:
            return _decode_standard_json(raw)
        except ValueError as error:
            syntax_error = str(error)
        return json.loads(decode_utf8(raw, label))
    except RecursionError:
        raise InvalidRecordError(format_depth_error(label)) from None
    except ValueError:
        raise InvalidRecordError(f"{label} is not JSON ({syntax_error}): {remedy}") from None


def decode_record(raw: bytes) -> Fields:
    """Decode a JSON object, after any byte order mark. Raises `InvalidRecordError`."""
    record = decode_json(raw.removeprefix(BOM_UTF8))
    if not isinstance(record, dict):
        raise InvalidRecordError(f"the record is {describe_type(record)}: {_RECORD_REMEDY}")
    return record


def is_json(payload: bytes) -> bool:
    """Return whether `payload` has standard JSON syntax, up to the nesting limit."""
    try:
        msgspec.json.decode(payload, type=msgspec.Raw)
    except RecursionError:
        return True
    except ValueError:
        return False
    return True
