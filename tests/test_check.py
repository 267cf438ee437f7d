"""`check` compares each document only with the stored state, and does not modify the state."""

import copy
import random

import pytest

from streamdedup import Detector
from streamdedup.engine.engine import Engine
from streamdedup.settings import parse_settings
from tests import corpus
from tests.oracle import ReferenceModel


@pytest.mark.parametrize("window", [None, 40])
def test_check_matches_adding_each_document_without_id(window, persistent_state_settings):
    rng, model = random.Random(1), ReferenceModel(threshold=0.5, window=window)
    records = corpus.generate_edge_case_records(rng, 150)
    stored_records, query_records = records[:100], records[70:]
    with Detector(
        threshold=0.5, recall=0.999999, window=window, **persistent_state_settings
    ) as detector:
        detector.add(stored_records)
        results = detector.check(query_records)
        assert detector.check(query_records) == results
        assert detector.add(["new"])[0].seq == 101
    for record in stored_records:
        model.add(record)
    assert {result.status for result in results} == {"original", "duplicate", "empty"}
    for position, (record, result) in enumerate(zip(query_records, results, strict=True), 1):
        record_without_id = {name: value for name, value in record.items() if name != "id"}
        _, _, status, _, matches, _ = copy.deepcopy(model).add(record_without_id)
        assert (result.id, result.seq) == (record.get("id", f"check:{position}"), None)
        assert (result.status, [m.seq for m in result.matches]) == (status, [m[1] for m in matches])


def test_check_returns_same_keywords_as_add():
    texts = [record["text"] for record in corpus.generate_documents(30)]
    detector = Detector()
    detector.add(texts[:20])
    assert detector.check(texts[20:])[-1].keywords == detector.add(texts[-1:])[0].keywords


def test_read_only_engine_does_not_modify_state_file(tmp_path):
    path = tmp_path / "state.db"
    with Detector(state=path) as detector:
        detector.add(["one", "two", "three"])
    original_bytes = path.read_bytes()
    Engine(parse_settings({"state": path, "window": 1}), create=False, read_only=True).close()
    assert path.read_bytes() == original_bytes
