import datetime
import itertools
import queue
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamdedup import Detector, Match, SettingError, StateError
from tests import corpus
from tests.support import get_statuses

TEXT = corpus.generate_text(random.Random(0))


def make_nested_record(depth):
    value = []
    for _ in range(depth - 2):
        value = [value]
    return {"text": "a", "extra": value}


def test_add_assigns_each_status():
    a, b = {"id": "a", "text": TEXT}, {"id": "b", "text": TEXT.upper()}
    updates = [a | {"date": 2}, a | {"text": TEXT.lower() + "!"}]
    results = Detector().add([a, b, b, {"id": "c", "text": "..."}, *updates])
    assert [(r.id, r.seq, r.status, r.cluster, r.revision) for r in results] == [
        ("a", 1, "original", "a", False),
        ("b", 2, "duplicate", "a", False),
        ("b", 3, "repeat", "a", False),
        ("c", 4, "empty", "c", False),
        ("a", 5, "repeat", "a", False),
        ("a", 6, "original", "a", True),
    ]
    assert results[1].matches == [Match("a", 1, 1.0, containment=1.0)]


def test_similarity_never_chains():
    sets = [{"tokens": list(range(start, start + 18))} for start in (0, 2, 4)]
    assert get_statuses(Detector().add(sets)) == ["original", "duplicate", "original"]


def test_score_is_not_rounded_below_threshold():
    results = Detector(threshold=1 / 3, recall=0.9999).add(
        [{"tokens": [1, 2]}, {"tokens": ["2", 3]}]
    )
    assert results[1].matches[0].score == 1 / 3


def test_fields_accept_dotted_paths():
    detector = Detector(id_field="meta.key", text_field=["lead", "body.text"], title_field="head")
    first = {"meta": {"key": 7}, "head": "one two", "lead": "three", "body": {"text": "four five"}}
    results = detector.add([first, {"meta.key": "8", "lead": "one two three four five"}])
    assert [(r.id, r.cluster) for r in results] == [(7, 7), ("8", 7)]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"body": "a", "url": "b"}, "no text; its fields are: body, url"),
        ({"text": {"a": 5}}, "text is an object"),
        ({"text": "a", "id": [1]}, "id is a list"),
        ({"text": "a", "id": "x" * 4097}, "id is over 4,096 bytes"),
        ({"tokens": "a b"}, "tokens is a string, not a list"),
        ({"tokens": [{}]}, "a member of tokens is an object"),
        ("x" * 5001, "over 5,000 bytes: raise max-document-bytes"),
        (make_nested_record(201), "nested more than 200 deep"),
        (make_nested_record(100_000), "nested more than 200 deep"),
        (None, "a string or a mapping, not NoneType"),
        (b"bytes", "a string or a mapping, not bytes"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and value.isascii() else "",
)
def test_invalid_record_is_rejected_at_its_index(record, reason):
    first, invalid, last = Detector(max_document_bytes=5000).add([TEXT, record, TEXT])
    assert (invalid.status, invalid.seq) == ("rejected", None)
    assert reason in invalid.reason
    assert (first.seq, last.seq, last.status) == (1, 2, "duplicate")


def test_add_accepts_numpy_nan_and_non_json_values():
    records = [
        {"id": np.int64(3), "text": np.str_("one"), "seen": datetime.date(2020, 1, 1)},
        {"id": "", "text": "two", "title": float("nan"), "vector": np.zeros(2)},
        {"id": None, "text": "three", "tokens": 1},
        {"tokens": np.arange(3), "counts": {1: 2, "b": 3}},
        make_nested_record(200),
        {"id": float("nan"), "text": 5},
        "half \ud83d",
    ]
    results = Detector().add(records)
    assert [(r.id, r.status) for r in results] == [
        (name, "original") for name in (3, "#2", "#3", "#4", "#5", "#6", "#7")
    ]


def test_record_without_scope_is_rejected():
    results = Detector(scope_field="site").add([{"text": TEXT}, TEXT])
    assert get_statuses(results) == ["rejected", "rejected"]


@pytest.mark.parametrize("single", [TEXT, {"text": TEXT}])
def test_add_raises_on_single_document(single):
    with pytest.raises(TypeError, match=r"use add\(\[document\]\)"):
        Detector().add(single)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"treshold": 0.9}, "unknown setting treshold: did you mean threshold"),
        ({"threshold": 80}, "threshold cannot be 80"),
        ({"threshold": float("nan")}, "threshold cannot be nan"),
        ({"shingle": 0}, "shingle cannot be 0"),
        ({"window": "soon"}, "window cannot be 'soon'"),
        ({"window": 0}, "window cannot be 0"),
        ({"id_field": "@key"}, "is for a worker"),
        ({"state": "postgres://me:secret@host"}, "^state must be a file path, or a redis"),
        ({"state": "localhost:6379"}, "^state must be a file path, or a redis"),
        ({"state": "redis://secret:1/@host"}, "^state is not a valid Redis URL"),
        ({"state": "redis://me:secret@host:port"}, "^state is not a valid Redis URL"),
    ],
)
def test_invalid_setting_is_named_in_error(settings, message):
    with pytest.raises(SettingError, match=message) as raised:
        Detector(**settings)
    assert "secret" not in str(raised.value)


def test_stream_is_lazy_on_infinite_input():
    infinite_texts = (f"text number {number // 2}" for number in itertools.count())
    results = itertools.islice(Detector().stream(infinite_texts), 4)
    assert get_statuses(results) == ["original", "duplicate"] * 2


def test_stream_yields_result_before_next_document():
    source = queue.Queue()
    results = Detector().stream(iter(source.get, None))
    for expected in ("original", "duplicate"):
        source.put(TEXT)
        assert next(results).status == expected
    source.put(None)
    assert list(results) == []


def test_stream_yields_results_before_source_error():
    def yield_then_fail():
        yield TEXT
        raise OSError("the source broke")

    results = Detector().stream(yield_then_fail())
    assert next(results).status == "original"
    with pytest.raises(OSError, match="the source broke"):
        next(results)


def test_thread_bound_iterator_is_consumed_on_calling_thread():
    def iter_cursor_rows():
        return (row[0] for row in sqlite3.connect(":memory:").execute("VALUES ('a'), ('a')"))

    assert get_statuses(Detector().add(iter_cursor_rows())) == ["original", "duplicate"]
    assert get_statuses(Detector(batch_size=1).stream(iter_cursor_rows())) == [
        "original",
        "duplicate",
    ]


def test_concurrent_adds_keep_each_text_once():
    detector, start = Detector(batch_size=20), threading.Barrier(4)
    texts = [record["text"] for record in corpus.generate_documents(400, duplicate_rate=0)]

    def add_texts(_):
        start.wait()
        return detector.add(texts)

    with ThreadPoolExecutor(4) as pool:
        results_by_thread = list(pool.map(add_texts, range(4)))
    assert sorted(r.seq for results in results_by_thread for r in results) == list(range(1, 1601))
    assert {
        get_statuses(same).count("original") for same in zip(*results_by_thread, strict=True)
    } == {1}


def test_closed_detector_raises_state_error():
    with Detector() as detector:
        assert detector.add([]) == []
    detector.close()
    with pytest.raises(StateError, match="closed"):
        detector.add([TEXT])


def test_shared_empty_list_is_read_only():
    first, second = Detector().add(["one", "two"])
    with pytest.raises(TypeError, match="read-only"):
        first.matches.append(None)
    assert second.matches == []


def test_edit_measure_rejects_long_texts_and_tokens():
    detector = Detector(measure="edit")
    assert get_statuses(detector.add(["é" * 1000, "x" * 1001])) == ["original", "rejected"]
    records = [{"html": "<p>" * 400 + "Leeds"}, {"title": "x", "text": "y" * 999}, {"tokens": [1]}]
    page, long, members = detector.add(records)
    assert page.status == "original"
    assert "over 1,000 characters" in long.reason and "not tokens" in members.reason
