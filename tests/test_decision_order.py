"""The order in which the `keep` setting decides documents."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from streamdedup.core.errors import InputError
from streamdedup.engine.decision_order import (
    build_sort_keys,
    compute_decision_order,
    count_characters,
)


def sort_indices(values, is_descending):
    present = [index for index, value in enumerate(values) if value is not None]
    missing = [index for index, value in enumerate(values) if value is None]
    return sorted(present, key=values.__getitem__, reverse=is_descending) + missing


@pytest.mark.parametrize("keep", ["max:n", "min:n"])
@pytest.mark.parametrize("base", [0, -(2**62), 2**62, 2**64 - 10])
def test_decision_order_equals_stable_sort_for_every_representation(keep, base):
    generator = random.Random(base)
    values = [generator.choice([None, *range(base - 5, base + 5)]) for _ in range(200)]
    expected = sort_indices(values, keep == "max:n")
    strings = ["" if value is None else f" {value}" for value in values]
    batches = np.concatenate([build_sort_keys(keep, part) for part in (values[:70], strings[70:])])
    for representation in (values, strings, np.array(values, object), batches):
        assert compute_decision_order(keep, representation).tolist() == expected
    present = [value for value in values if value is not None]
    order = compute_decision_order(keep, np.array(present, np.uint64 if base > 0 else np.int64))
    assert order.tolist() == sort_indices(present, keep == "max:n")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["9", "10", "N/A", 9.5, Decimal("1e3"), float("nan"), "-inf"], [4, 1, 3, 0, 6, 2, 5]),
        ([False, "TRUE", None, np.True_], [1, 3, 0, 2]),
        (np.array([1.5, np.nan, 2.5]), [2, 0, 1]),
        (np.array(["NaT", "2020-01-01", "2021-01-01"], "datetime64[ns]"), [2, 1, 0]),
        (["2024-01-01T00:30+01:00", date(2024, 1, 1), datetime(2025, 1, 1, tzinfo=UTC)], [2, 1, 0]),
        (["2024-01-01 00:00:00.000000009Z", None, "2024-01-01T00:00:00.00000001"], [2, 0, 1]),
        ([], []),
    ],
)
def test_decision_order_compares_values_and_puts_missing_last(values, expected):
    assert compute_decision_order("max:n", values).tolist() == expected


def test_decision_order_of_first_last_and_longest():
    lengths = count_characters([text.encode() for text in ["abc", "яя", "abcd", "ééé"]])
    orders = [compute_decision_order(k, lengths).tolist() for k in ("first", "last", "longest")]
    assert orders == [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]]


@pytest.mark.parametrize(
    ("values", "message"),
    [(["3/4/2020"], "'3/4/2020'"), ([[1]], r"\[1\]"), ([2020, "2020-01-01"], "numbers with dates")],
)
def test_decision_order_rejects_values_without_an_order(values, message):
    with pytest.raises(InputError, match=f"keep min:n cannot .*{message}"):
        compute_decision_order("min:n", values)
