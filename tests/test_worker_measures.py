"""A worker and the library produce the same results for each measure and for passages."""

import random

import pytest

from streamdedup import Detector
from tests import corpus
from tests.support import build_output_streams


@pytest.mark.parametrize(
    "settings",
    [
        {"measure": "edit", "max_edits": 8},
        {"measure": "cosine"},
        {"preset": "news"},
        {"preset": "records", "text_field": ["text", "site"]},
        {"preset": "plagiarism", "recall": 1},
    ],
    ids=str,
)
def test_worker_matches_library_across_restart_with_window(settings, pipeline):
    records = [
        record
        for record in corpus.generate_edge_case_records(random.Random(0), 160)
        if "id" in record
    ]
    settings = settings | {"window": 50, "keywords": 0}
    pipeline.create_topic("input")
    for half in (records[:70], records[70:]):
        pipeline.produce_records(half)
        pipeline.drain_input(batch_size=16, **settings)
    results = Detector(**settings).add(records)
    assert sum(bool(result.matches) for result in results) > 10
    assert (
        pipeline.read_json_messages("keywords"),
        pipeline.read_json_messages("duplicates"),
    ) == build_output_streams(results)
