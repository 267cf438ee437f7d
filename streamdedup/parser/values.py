"""Looks up and validates the values of a record, which may be JSON values or Python objects."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from math import isfinite
from numbers import Number
from types import NoneType
from typing import Any

import msgspec
import numpy as np

from streamdedup.core.documents import InvalidRecordError, escape_surrogates
from streamdedup.core.results import Id

MAX_DEPTH = 200
WILDCARD = "*"  # in a path, it selects every element of a list

Fields = Mapping[str, Any]

_TYPE_DESCRIPTIONS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}
_SCALAR_TYPES = frozenset({str, int, float, bool, NoneType})
_PANDAS_MISSING_TYPES = ("NAType", "NaTType")
_LIST_INDEX = re.compile(r"-?[0-9]{1,18}")
_MAX_POSITIONAL_FLOAT = 1e21  # a larger one is written with an exponent


def get_field(record: Fields, path: str) -> Any:
    """Return the value at the dotted `path`, else that of the key equal to `path`, else None.

    In a list, a segment is an index or `WILDCARD`. With a wildcard, the value is a flat list of
    the selected values that are not missing, or None if there are none.
    """
    value = _follow_path(record, path.split("."))
    return record.get(path) if value is None else value


def has_wildcard(path: str) -> bool:
    return WILDCARD in path.split(".")


def parse_index(segment: str) -> int | None:
    """Return the list index that a path's `segment` spells. A negative one counts from the end."""
    return int(segment) if _LIST_INDEX.fullmatch(segment) else None


def _follow_path(value: Any, segments: list[str]) -> Any:
    remaining = iter(segments)
    for segment in remaining:
        if type(value) is dict or isinstance(value, Mapping):
            value = value.get(segment)
        elif value is None or not (elements := _select_elements(value, segment)):
            return None
        elif segment == WILDCARD:
            rest = list(remaining)
            selected = [v for e in elements if not is_missing(v := _follow_path(e, rest))]
            if WILDCARD in rest:
                selected = [v for part in selected for v in (part if is_list(part) else [part])]
            return selected or None
        else:
            [value] = elements
    return value


def _select_elements(value: Any, segment: str) -> list[Any]:
    """Return the elements that a path's `segment` selects, if `value` is a list."""
    if not is_sequence(value):
        return []
    if segment == WILDCARD:
        return list(value)
    index = parse_index(segment)
    return [value[index]] if index is not None and -len(value) <= index < len(value) else []


def get_value(record: Fields, path: str) -> Any:
    """Return the value at `path`, or None if it is absent, null or NaN, or `path` is empty."""
    value = get_field(record, path) if path else None
    return None if is_missing(value) else value


def is_missing(value: Any) -> bool:
    if value is None or type(value) is str:
        return value is None
    if isinstance(value, Number):
        return value != value
    return type(value).__name__ in _PANDAS_MISSING_TYPES


def has_key(record: Fields, path: str, allow_null_parent: bool = False) -> bool:
    """Return whether `record` has the field at the dotted `path`, even with a null value.

    With `allow_null_parent`, a path may also end early, at a null or an empty list.
    """
    parents: list[Any] = [record]
    for segment in path.split("."):
        children = []
        for parent in parents:
            if isinstance(parent, Mapping):
                children += [parent[segment]] if segment in parent else []
            elif allow_null_parent and (
                not len(parent) if is_sequence(parent) else is_missing(parent)
            ):
                return True
            else:
                children += _select_elements(parent, segment)
        parents = children
    return bool(parents) or path in record


class RecordColumns:
    """Column access to `rows`, which are mappings that all have the same type."""

    def __init__(self, rows: Sequence[Any], placeholder: Fields | None = None) -> None:
        """`placeholder` is the row that stands for each record that could not be decoded."""
        self.rows, self._placeholder = rows, placeholder
        self._keys = set().union(*rows) if rows and type(rows[0]) is dict else None

    def has_values(self, path: str) -> bool:
        """Return whether any record has a non-null value at `path`."""
        if not path or (self._keys is not None and "." not in path and path not in self._keys):
            return False
        return set(map(type, self.get_column(path))) != {NoneType}

    def has_field(self, path: str) -> bool:
        """Return whether any record has the field at `path`, even with a null value."""
        return any(row is not self._placeholder and has_key(row, path) for row in self.rows)

    def get_column(self, path: str) -> list[Any]:
        is_top_level = self._keys is not None and "." not in path
        return list(map(dict.get if is_top_level else get_field, self.rows, repeat(path)))

    def find_too_deep(self) -> list[int]:
        """Return the indices of the records that nest deeper than `MAX_DEPTH`."""
        if not (self.rows and is_too_deep(self.rows)):
            return []
        return [index for index, row in enumerate(self.rows) if is_too_deep([row])]


encode_sorted = msgspec.json.Encoder(order="sorted").encode


def encode_canonical(value: Any) -> bytes:
    """Encode `value` as JSON with sorted keys, so that equal values give equal bytes.

    Raises `InvalidRecordError` if it is nested too deeply or cannot be encoded.
    """
    try:
        try:
            return encode_sorted(value)
        except (TypeError, UnicodeEncodeError):  # non-JSON types or keys, or a lone surrogate
            builtins = msgspec.to_builtins(value, str_keys=True, enc_hook=_to_builtin)
        try:
            return encode_sorted(builtins)
        except UnicodeEncodeError:
            return json.dumps(builtins, sort_keys=True).encode()
    except RecursionError:
        raise InvalidRecordError(format_depth_error()) from None
    except TypeError as error:
        raise InvalidRecordError(f"the record cannot be written as JSON ({error})") from None


def _to_builtin(value: Any) -> Any:
    """Convert a Python object to a value that JSON can represent."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def to_scalar(value: Any, label: str) -> Id:
    """Return `value` as a string or a finite number. `label` names it in an error."""
    if type(value) is int:
        return value
    if type(value) not in (str, int, float, bool, list, dict, NoneType):
        value = _to_builtin(value)
    if type(value) is dict and len(value) == 1:
        [(key, wrapped)] = value.items()
        if str(key).startswith("$") and type(wrapped) is str:  # MongoDB's $oid, $uuid, $numberLong
            value = wrapped
    if type(value) is str:
        return escape_surrogates(value)
    if type(value) is not int and (type(value) is not float or not isfinite(value)):
        raise InvalidRecordError(f"{label} is {describe_type(value)}, not a string or a number")
    return value


def format_cell(value: Any, path: str) -> str:
    """Return a value that is not missing as a CSV file spells it. `path` names it in an error."""
    if isinstance(value, str):
        return value
    # A column of integers with a missing value is a float column in pandas.
    if isinstance(value, float | np.floating) and abs(float(value)) < _MAX_POSITIONAL_FLOAT:
        return str(int(value) if value == int(value) else value)
    if isinstance(value, Number | np.bool_ | datetime.date | datetime.time):
        return str(value)
    raise InvalidRecordError(f"{path} is {describe_type(value)}, not a string or a number")


def is_list(value: Any) -> bool:
    return is_sequence(value) or isinstance(value, set | frozenset)


def is_sequence(value: Any) -> bool:
    """Return whether `value` is an ordered list. pandas reads a nested list as an array."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def describe_type(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "a number" if isinstance(value, int) or isfinite(value) else str(value)
    return "null" if value is None else _TYPE_DESCRIPTIONS.get(type(value), type(value).__name__)


def decode_utf8(raw: bytes, label: str = "the record") -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InvalidRecordError(f"{label} is not UTF-8: convert it") from None


def format_depth_error(label: str = "the record") -> str:
    return f"{label} is nested more than {MAX_DEPTH} deep: flatten it"


def is_too_deep(records: Sequence[Fields]) -> bool:
    """Return whether any of `records`, which have one type, nests deeper than `MAX_DEPTH`."""
    get_values = type(records[0]).values
    values = list(chain.from_iterable(map(get_values, records)))
    for _ in range(MAX_DEPTH):
        if _SCALAR_TYPES.issuperset(map(type, values)):
            return False
        # By identity, or a record that contains itself twice would double at each level.
        containers = {id(v): v for v in values if isinstance(v, dict | list | tuple)}.values()
        if not containers:
            return False
        values = list(
            chain.from_iterable(c.values() if isinstance(c, dict) else c for c in containers)
        )
    return True
