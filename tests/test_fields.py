"""Which fields are compared, how their values are read, and what makes a revision."""

import json
import os
import pty
import random
import subprocess
import sys

import numpy as np
import pytest

from streamdedup import Detector, InputError, SettingError, join
from tests import corpus, fixtures
from tests.fixtures import presets
from tests.support import get_statuses

STORY, OTHER_STORY = (corpus.generate_text(random.Random(seed)) for seed in range(2))
NAN = float("nan")


def add_records(records, **settings):
    with Detector(**settings) as detector:
        return get_statuses(detector.add(records))


@pytest.mark.parametrize(
    ("record", "settings", "expected_text", "expected_fields"),
    [
        ({"text": "a", "title": "t", "tokens": ["k"], "html": "h"}, {}, "t\na", ["title", "text"]),
        ({"text": "a", "tokens": ["k"]}, {"tokens-field": "tokens"}, "k", ["tokens"]),
        ({"text": "", "tokens": ["k"]}, {}, "k", ["tokens"]),
        ({"html": "<p>h", "tokens": ["k"]}, {}, "h", ["html"]),
        ({"b": "a", "title": "t", "tokens": ["k"]}, {"text-field": "b"}, "a", ["b"]),
        ({"b": "", "html": "<p>h"}, {"text-field": "b"}, "", ["b"]),
        ({"b": "", "html": "<p>h"}, {"text-field": "b", "html-field": "html"}, "h", ["html"]),
        ({"b": "a", "t": 7}, {"text-field": "b", "title-field": "t"}, "7\na", ["t", "b"]),
        ({"title": "t", "url": "https://a.example/" + "x" * 300}, {}, "t\n", ["title"]),
        ({"title": "t", "text": None}, {}, "t\n", ["title"]),
        ({"text": 60619.0}, {}, "60619", ["text"]),
        ({"text": -2.5, "title": NAN}, {}, "-2.5", ["text"]),
        ({"text": "a\ud800b", "score": float("inf")}, {}, "a\ufffdb", ["text"]),
    ],
)
def test_compared_text_and_summary(record, settings, expected_text, expected_fields, cli, tmp_path):
    corpus.write_jsonl(tmp_path / "in.jsonl", [record])
    flags = [part for name, value in settings.items() for part in (f"--{name}", value)]
    assert json.loads(cli("text", "in.jsonl", *flags).out)["text"] == expected_text
    finished = cli("run", "in.jsonl", "--out", "out", *flags)
    assert f"Compared fields: {', '.join(expected_fields)}." in finished.err
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["compared_fields"] == expected_fields


@pytest.mark.parametrize("body", [{"body": "short"}, {"story": STORY}])
def test_title_does_not_stand_for_a_text_in_an_unread_field(body):
    [result] = Detector().add([{"title": "Update"} | body])
    assert result.status == "rejected"
    assert "text-field" in result.reason


def test_title_only_table_is_compared_by_title(cli, tmp_path):
    (tmp_path / "in.csv").write_text("id,Title\n1,Rain stops play\n2,RAIN STOPS PLAY\n3,\n")
    assert cli("run", "in.csv", "--out", "out").status == 0
    lines = corpus.read_jsonl(tmp_path / "out/keywords.jsonl")
    assert [line["status"] for line in lines] == ["original", "duplicate", "empty"]


def test_numbers_and_missing_values_are_read_as_in_csv():
    rows = [("Ada", "60619"), ("Ada", 60619), ("Ada", np.float32(60619)), (None, NAN), (NAN, None)]
    records = [{"name": name, "zip": code, "id": NAN} for name, code in rows]
    expected = ["original", "duplicate", "duplicate", "empty", "empty"]
    assert add_records(records, text_field=["name", "zip"], threshold=1) == expected


def test_wrapped_and_surrogate_ids_are_readable(persistent_state_settings):
    ids = [{"$oid": "65a1"}, "65a1", "a\ud800", "a\ud801"]
    with Detector(**persistent_state_settings) as detector:
        results = detector.add(
            [{"id": given, "text": STORY, "category": "\ud800"} for given in ids]
        )
        assert detector.forget(["a\ud801"]) == 1
    assert [result.id for result in results] == ["65a1", "65a1", "a\\ud800", "a\\ud801"]
    assert get_statuses(results) == ["original", "repeat", "duplicate", "duplicate"]


@pytest.mark.parametrize("setting", ["text-field", "id-field", "owner-field", "change-field"])
def test_named_field_that_no_record_has_fails_before_storing(setting, cli, tmp_path):
    corpus.write_jsonl(tmp_path / "in.jsonl", corpus.generate_documents(20))
    flags = ["--text-field", "text", f"--{setting}", "ouput", "--batch-size", 5]
    for command in (["run", "--state", "s.db"], ["check", "--state", "s.db"], ["join"]):
        finished = cli(*command, "in.jsonl", *flags)
        assert (finished.status, finished.out) == (1, "")
        assert f"no record has the field ouput ({setting})" in finished.err
    assert json.loads(cli("stats", "--state", "s.db").out)["documents"] == 0


def test_named_field_may_first_appear_late(cli, tmp_path):
    corpus.write_jsonl(
        tmp_path / "in.jsonl", [*corpus.generate_documents(20), {"text": "a", "note": None}]
    )
    flags = ["--text-field", "text", "--text-field", "note", "--batch-size", 5]
    finished = cli("run", "in.jsonl", *flags)
    assert (finished.status, "21 records" in finished.err) == (0, True)


def test_library_join_names_a_missing_field():
    with pytest.raises(InputError, match="no record has the field ouput"):
        list(join([{"text": "a"}], text_field=["text", "ouput"]))


@pytest.mark.parametrize("settings", [{"id_field": "@header.id"}, {"text_field": "@key"}])
def test_unsupported_special_field_is_a_setting_error(settings):
    with pytest.raises(SettingError, match="cannot be '@"):
        Detector(**settings)


@pytest.mark.parametrize(
    ("change_field", "expected"),
    [((), [False, False]), ("price", [False, True]), ("*", [True, True])],
)
def test_change_field_selects_what_makes_a_revision(change_field, expected):
    record = {"id": "a", "text": STORY, "price": 1, "fetched_at": 0}
    updates = [record, record | {"fetched_at": 1}, record | {"fetched_at": 1, "price": 2}]
    results = Detector(change_field=change_field).add(updates)[1:]
    assert [result.revision for result in results] == expected
    assert get_statuses(results) == ["original" if flag else "repeat" for flag in expected]


def test_revision_of_kept_id_is_kept_with_an_alert():
    records = [{"id": "a", "text": STORY}, {"id": "b", "text": OTHER_STORY}]
    result = Detector().add([*records, {"id": "b", "text": STORY}])[2]
    assert (result.status, result.revision, result.matches[0].id) == ("original", True, "a")


def test_superseded_revision_matches_but_drops_nothing():
    detector = Detector()
    detector.add(
        [{"id": name, "text": STORY} for name in "ab"] + [{"id": "a", "text": OTHER_STORY}]
    )
    for result in (*detector.check([STORY]), *detector.add([{"id": "b", "text": STORY}])):
        assert (result.status, result.matches[0].seq) == ("original", 1)


def test_partly_read_document_is_kept_and_repeats_only_if_unchanged():
    markers = [None, "hash-1", "hash-1", "hash-2"]
    records = [{"id": bool(m) + 0, "text": STORY, "partly_read": m} for m in markers]
    results = Detector().add(records)
    assert get_statuses(results) == ["original", "original", "repeat", "original"]
    assert results[1].matches[0].score == 1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], ["duplicate"]), (["--id-field", "id"], []), (["--revisions"], []),
     (["--state", "s.db"], []), (["--state", "s.db", "--no-revisions"], ["duplicate"])],
)  # fmt: skip
def test_shared_id_hides_copies_only_with_revisions(flags, expected, cli, tmp_path):
    texts = [STORY, OTHER_STORY, STORY]
    corpus.write_jsonl(tmp_path / "in.jsonl", [{"id": "business", "text": text} for text in texts])
    alerts = cli("run", "in.jsonl", *flags).out.splitlines()
    assert [json.loads(alert)["status"] for alert in alerts] == expected


def test_version_2_state_ignores_metadata_after_a_repeat(tmp_path):
    settings = {"state": str(tmp_path / "state.db")}
    fixtures.restore_state("2-default", settings)
    polls = [presets.RECORDS[0] | {"fetched_at": time} for time in (1, 2, 3)]
    assert add_records(polls, **settings) == ["repeat"] * 3


def test_json_on_a_terminal_escapes_controls(tmp_path):
    text = "a\u009b2J\u202eb"
    path = corpus.write_jsonl(tmp_path / "in.jsonl", [{"text": text}])
    reader, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "streamdedup", "text", path], stdout=terminal, check=True)
    printed = os.read(reader, 1000)
    for descriptor in (reader, terminal):
        os.close(descriptor)
    assert printed.isascii()
    assert json.loads(printed)["text"] == text
