"""Converts the `keep` setting to the order in which documents are decided.

The first document of a cluster to be decided is the one that is kept.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from numbers import Integral, Number
from typing import Any

import numpy as np

from streamdedup.core.documents import MEMBER_END
from streamdedup.core.errors import InputError, SettingError
from streamdedup.kernels.arrays import pack_strings
from streamdedup.kernels.types import I64, U64, Array
from streamdedup.parser.values import is_missing
from streamdedup.settings import Settings
from streamdedup.settings.window import Window

# `value` is NaN if missing. `remainder` has what a float rounds off an integer above 2**53.
SORT_KEY = np.dtype([("value", np.float64), ("remainder", np.float32), ("is_date", np.bool_)])

_MISSING_KEY = (math.nan, 0.0, False)
_KEY_BY_WORD = {
    **dict.fromkeys(("", "na", "n/a", "nat", "none", "null"), _MISSING_KEY),
    "false": (0.0, 0.0, False),
    "true": (1.0, 0.0, False),
}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NANOSECOND_DIGITS = re.compile(r"[.,]\d{6}(\d{1,3})")


def validate_keep(settings: Settings) -> None:
    """Raise `SettingError` if `keep` is combined with a setting that relies on arrival order."""
    if settings.keep == "first":
        return
    if settings.state:
        raise SettingError(
            f"keep {settings.keep} cannot be combined with state, whose earlier documents are "
            "already decided: run with keep alone, and then add its unique output to the state"
        )
    if Window.from_setting(settings.window) != Window():
        raise SettingError(
            f"keep {settings.keep} cannot be combined with window, which retains documents in "
            "their order of arrival: omit one of them"
        )


def find_revisions(id_hashes: U64, digests: U64) -> I64:
    """Return indices of documents whose id also occurs with another digest.

    A revision supersedes the one decided before it, which under `keep` need not be the older one.
    """
    by_id = id_hashes.argsort()
    id_hashes, digests = id_hashes[by_id], digests[by_id]
    is_revision = (id_hashes[1:] > 0) & (np.diff(id_hashes) == 0) & (np.diff(digests) != 0)
    indices: I64 = by_id[1:][is_revision]
    return indices


def make_revision_error(keep: str, id_description: str) -> SettingError:
    return SettingError(
        f"keep {keep} cannot reorder revisions, and the id {id_description} has several: add "
        "--no-revisions (revisions=False in the library) to compare them as separate documents"
    )


def compute_decision_order(keep: str, values: Sequence[Any] | Array) -> I64:
    """Return the indices of the documents, in the order in which `keep` decides them.

    `values` has one element per document: `count_characters` for longest, the field's value for max
    and min, and anything for first and last. It may be the result of `build_sort_keys`. Equal
    values stay in input order, and missing ones are last. Raises `InputError` for values that have
    no common order.
    """
    if keep in ("first", "last"):
        return np.arange(len(values))[:: 1 if keep == "first" else -1]
    keys = build_sort_keys(keep, values)
    if 0 < np.count_nonzero(keys["is_date"]) < np.count_nonzero(~np.isnan(keys["value"])):
        raise InputError(f"keep {keep} cannot compare numbers with dates: convert the field to one")
    sign = 1 if keep.startswith("min:") else -1
    return np.lexsort((sign * keys["remainder"], sign * keys["value"]))


def build_sort_keys(keep: str, values: Sequence[Any] | Array) -> Array:
    """Convert `values` to a `SORT_KEY` array, so that a caller need not hold an object for each.

    A value is a number, a boolean, a date, a string that spells one of those, or missing. A date
    without a time zone is in UTC. Raises `InputError` for any other value.
    """
    if isinstance(values, np.ndarray):
        if values.dtype == SORT_KEY:
            return values
        if values.dtype.kind in "biufmM":
            return _convert_array(values)
    return np.fromiter((_convert_value(keep, value) for value in values), SORT_KEY, len(values))


def count_characters(contents: Sequence[bytes]) -> I64:
    """Return the length of each document's compared content, which `keep` longest sorts by."""
    packed = pack_strings(contents)
    is_continuation = packed.values.view(np.int8) < -0x40
    uncounted = np.flatnonzero(is_continuation | (packed.values == MEMBER_END[0]))
    return packed.get_sizes() - np.diff(uncounted.searchsorted(packed.offsets))


def _convert_array(values: Array) -> Array:
    keys = np.zeros(len(values), SORT_KEY)
    if values.dtype.kind in "mM":  # one array has one unit, so its ticks are comparable
        keys = _convert_array(values.view(np.int64))
        keys["value"][np.isnat(values)] = np.nan
    elif values.dtype.kind in "iu" and values.itemsize == 8:
        high, low = (values >> 32) * 2.0**32, values & 0xFFFFFFFF
        keys["value"] = high + low
        keys["remainder"] = high - keys["value"] + low
    else:
        keys["value"] = values
    return keys


def _convert_value(keep: str, value: Any) -> tuple[float, float, bool]:
    with suppress(ValueError, TypeError, OverflowError):
        if is_missing(value):
            return _MISSING_KEY
        if isinstance(value, str | date | np.datetime64):
            return _parse_text(str(value).strip())
        if isinstance(value, timedelta):
            return _split_integer(value // _MICROSECOND)
        if isinstance(value, Integral):
            return _split_integer(int(value))
        if isinstance(value, Number | np.bool_):
            return float(value), 0.0, False  # type: ignore[arg-type]
    raise InputError(
        f"keep {keep} cannot order the value {repr(value)[:80]}: the field must have numbers, or "
        "ISO 8601 dates such as 2024-05-31 or 2024-05-31T08:00:00Z"
    )


def _parse_text(text: str) -> tuple[float, float, bool]:
    if key := _KEY_BY_WORD.get(text.lower()):
        return key
    try:
        number = float(text)
    except ValueError:
        timestamp = datetime.fromisoformat(text)
        timestamp = timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
        digits = match[1] if (match := _NANOSECOND_DIGITS.search(text)) else ""
        nanoseconds = (timestamp - _EPOCH) // _MICROSECOND * 1000 + int(digits.ljust(3, "0"))
        return _split_integer(nanoseconds, is_date=True)
    return _split_integer(int(text)) if text.lstrip("+-").isdecimal() else (number, 0.0, False)


def _split_integer(number: int, is_date: bool = False) -> tuple[float, float, bool]:
    return float(number), number - int(float(number)), is_date
