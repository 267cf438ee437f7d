"""A record's result does not depend on the other records in its batch."""

import random
from types import MappingProxyType

import numpy as np
import pytest

from streamdedup import Detector
from streamdedup.connectors import memory
from streamdedup.core.batching import BATCH_BYTES, iter_batches, iter_sized_slices
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from tests.support import get_statuses

FIELD_VALUES = [
    *["cocoa", "rain"] * 8, "", "<p>a page</p>", "x" * 300, "\ud800", np.str_("tea"), 7, 0.5,
    float("nan"), True, None, ["a", 1], {"b": "nested"},
]  # fmt: skip
FIELD_NAMES = ["id", "text", "title", "tokens", "html", "category", "site", "a"]


def generate_records(rng):
    """Yield runs of records with the same fields, as in files, and a few of other types."""
    for _ in range(100):
        names = {"text", *rng.sample(FIELD_NAMES, 2)}
        for _ in range(rng.randint(1, 6)):
            record = {name: rng.choice(FIELD_VALUES) for name in names}
            yield rng.choice([record] * 12 + [MappingProxyType(record), record["text"]])


@pytest.mark.parametrize(
    "settings",
    [{}, {"text_field": ["text", "a.b"]}, {"scope_field": "site", "owner_field": "a"},
     {"measure": "edit"}],
)  # fmt: skip
def test_batch_parsing_equals_single_record_parsing(settings):
    reader = DocumentParser(parse_settings(settings | {"max_document_bytes": 200}))

    def iter_outcomes(parsed):
        for index, document in enumerate(parsed.documents):
            document.digest *= bool(document.id_hash)  # the digest is unused without an id
            yield parsed.errors.get(index, document)

    records = list(generate_records(random.Random(0)))
    expected = [next(iter_outcomes(reader.parse_objects([record]))) for record in records]
    batches = (
        reader.parse_objects(records[start : start + 4]) for start in range(0, len(records), 4)
    )
    assert [outcome for batch in batches for outcome in iter_outcomes(batch)] == expected
    assert 10 < sum(isinstance(outcome, str) for outcome in expected) < len(expected) - 10


@pytest.mark.parametrize("seed", range(5))
def test_large_documents_are_split_into_batches_preserving_rejection_order(seed, monkeypatch):
    monkeypatch.setattr("streamdedup.core.batching.BATCH_BYTES", 100)
    rng = random.Random(seed)
    records = [rng.choice([f"word{index} " * rng.randint(1, 20), None]) for index in range(60)]
    batches = list(
        memory.MemorySource(records, DocumentParser(parse_settings({})), 5000).read_batches()
    )
    assert max(sum(map(len, batch.documents.contents)) for batch in batches) < 300
    expected = ["rejected" if text is None else "original" for text in records]
    assert get_statuses(Detector().add(records)) == expected


@pytest.mark.parametrize("max_count", [1, 3, 1000])
def test_sized_slices_equal_batches_of_iterator(max_count):
    sizes = np.random.default_rng(0).choice([0, 1, BATCH_BYTES // 4, 3 * BATCH_BYTES], 200)
    batches = [sizes[row_slice].tolist() for row_slice in iter_sized_slices(sizes, max_count)]
    assert batches == list(iter_batches(sizes.tolist(), int, max_count))


def test_generator_may_reuse_one_dictionary():
    def yield_mutated_record(record):
        for record["id"] in range(100):
            record["text"] = f"text number {record['id']}"
            yield record

    results = Detector().add(yield_mutated_record({}))
    assert [(result.id, result.status) for result in results] == [
        (index, "original") for index in range(100)
    ]
