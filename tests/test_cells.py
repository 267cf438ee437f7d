"""The CSV kernel, with Python's `csv` module as the oracle."""

import random

import pytest

from streamdedup.formats.cells import Dialect
from tests.fuzz.table_oracles import check_csv_rows, check_table_lines

FRAGMENTS = [
    b'"', b'"', b'""', b",", b",", b" ", b"\n", b"\r", b"\r\n", b"\t", b"a", "é".encode(), b"\0",
    b"long " * 20,
]  # fmt: skip


def generate_text(rng):
    fragments = FRAGMENTS if rng.random() < 0.9 else [*FRAGMENTS, b"\xff"]
    return b"".join(rng.choices(fragments, k=rng.randint(0, 25)))


@pytest.mark.parametrize("skips_spaces", [False, True])
def test_split_rows_matches_csv_module_at_any_chunk_size(skips_spaces):
    rng, dialect = random.Random(0), Dialect(ord(","), skips_spaces)
    for _ in range(5000):
        text = generate_text(rng)
        check_csv_rows(text, dialect, rng.randint(len(text) // 4 + 1, len(text) + 1))


@pytest.mark.parametrize("separator", [b",", b"\t"])
def test_every_table_line_belongs_to_one_record(separator):
    rng = random.Random(0)
    for _ in range(500):
        check_table_lines(generate_text(rng), separator, rng.randint(8, 200))
