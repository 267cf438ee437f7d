"""Per-category term counts and the `terms` command, compared with brute-force counts."""

import json
import math
import random
from collections import Counter

import pytest

from streamdedup import Detector
from streamdedup.engine.engine import Engine
from streamdedup.settings import parse_settings
from streamdedup.state import term_statistics
from streamdedup.state.format import VERSION
from tests import corpus, fixtures
from tests.support import read_stored_counts


def generate_records(count, seed=0):
    rng, records = random.Random(seed), []
    for index in range(count):
        topic = rng.choice([0, 0, 0, 1, 2, 3])
        words = rng.choices(corpus.WORDS[8 * topic : 8 * topic + 20], k=rng.randrange(12))
        category = ["crops", "метали", 7, None][topic]
        records.append({"id": index, "category": category, "text": " ".join(words)})
    return records


def compute_expected_scores(live_records, category, method):
    """Return each term's score for `category`, computed from the definition of `method`."""
    in_category = [
        record["text"].split() for record in live_records if str(record["category"]) == category
    ]
    out_of_category = [
        record["text"].split() for record in live_records if str(record["category"]) != category
    ]
    if method == "usefulness":
        return {
            term: abs(
                sum(term in words for words in in_category) / len(in_category)
                - sum(term in words for words in out_of_category) / len(out_of_category)
            )
            for words in in_category + out_of_category
            for term in words
        }
    categorized = [record for record in live_records if record["category"] is not None]
    return {
        term: count
        * math.log(len(in_category) / sum(term in words for words in in_category))
        * math.log(
            3
            / len({record["category"] for record in categorized if term in record["text"].split()})
        )
        for term, count in Counter(term for words in in_category for term in words).items()
    }


def run_terms_command(cli, settings, *arguments):
    result = cli("terms", *(f"--{name}={value}" for name, value in settings.items()), *arguments)
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def test_term_counts_reflect_repeats_forgetting_and_window(
    cli, persistent_state_settings, monkeypatch
):
    monkeypatch.setattr(term_statistics, "_MIN_PENDING_PAIRS", 50)
    added_records = generate_records(150)
    with Detector(window=103, batch_size=17, **persistent_state_settings) as detector:
        detector.add(added_records + added_records[-3:])
        detector.forget([60, 149])
        detector.forget([61])
    live_records = [record for record in added_records[50:] if record["id"] not in (60, 61, 149)]

    document_frequencies = Counter(
        term for record in live_records for term in set(record["text"].split())
    )
    expected_frequencies = sorted(
        document_frequencies.items(), key=lambda pair: (-pair[1], pair[0])
    )
    assert [
        tuple(line.values())
        for line in run_terms_command(cli, persistent_state_settings, "--top=0")
    ] == expected_frequencies
    for category in ("crops", "метали", "7"):
        for method in ("usefulness", "ctd"):
            lines = run_terms_command(
                cli, persistent_state_settings, "--category", category, "--by", method, "--top=0"
            )
            expected = compute_expected_scores(live_records, category, method)
            assert {line["term"]: line["score"] for line in lines} == pytest.approx(
                expected, abs=1e-7
            )
            assert [line["score"] for line in lines] == sorted(
                (line["score"] for line in lines), reverse=True
            )
            assert all(
                line["documents"] + line["elsewhere"] == document_frequencies[line["term"]]
                for line in lines
            )
            assert (
                run_terms_command(
                    cli,
                    persistent_state_settings,
                    "--category",
                    category,
                    "--by",
                    method,
                    "--top=3",
                )
                == lines[:3]
            )


def test_terms_command_omits_documents_expired_while_idle(cli, tmp_path, monkeypatch):
    settings = {"state": tmp_path / "state.db"}
    with Detector(window="1h", **settings) as detector:
        detector.add(generate_records(20))
    assert run_terms_command(cli, settings)
    expired_time = term_statistics.time.time() + 3601
    monkeypatch.setattr(term_statistics.time, "time", lambda: expired_time)
    assert run_terms_command(cli, settings) == []
    assert "no categories" in cli("terms", "--state=state.db", "--category=crops").err


def test_forget_erases_category_name(persistent_state_settings):
    with Detector(**persistent_state_settings) as detector:
        detector.add([{"id": "a", "category": "secrets", "text": "quinoa"}, *generate_records(5)])
        detector.forget(["a"])
    with Engine(parse_settings(persistent_state_settings)) as engine:
        stored = engine._follower.bodies.read_term_lists(1)
    assert b"crops" in stored.categories.names.text
    assert b"secrets" not in stored.categories.names.text
    assert b"quinoa" not in stored.vocabulary.text


def test_unknown_category_error_lists_existing_categories(cli):
    with Detector(state="state.db") as detector:
        detector.add(["cocoa prices"])
        result = cli("terms", "--state=state.db", "--category=crops")
        assert result.status == 2
        assert "no categories (documents: 1, terms: 2)" in result.err
        detector.add([{"text": "tin", "category": name} for name in ("ore", "metals", "metals")])
    assert "are metals (2), ore (1)" in cli("terms", "--state=state.db", "--category=crops").err
    assert "name one with --category" in cli("terms", "--state=state.db", "--by=ctd").err


@pytest.mark.parametrize("method", ["usefulness", "ctd"])
def test_vectors_select_top_terms_by_category_score(method):
    added_records, detector = generate_records(200), Detector()
    detector.add(added_records)

    def select_top_terms(category, count):
        scores = compute_expected_scores(added_records, category, method)
        return sorted(scores, key=lambda term: (-round(scores[term], 9), term))[:count]

    matrix, terms = detector.vectors(added_records, best=5, by=method, category=7)
    assert terms == sorted(select_top_terms("7", 5))
    assert (matrix != detector.vectors(added_records, terms=terms)[0]).nnz == 0
    _, terms = detector.vectors(added_records, best=6, by=method)
    assert len(terms) == 6
    assert set(terms) >= {
        term for name in ("crops", "метали", "7") for term in select_top_terms(name, 2)
    }


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_state_of_each_version_supports_forget_and_categories(
    version, cli, persistent_state_settings
):
    fixtures.restore_state(version, persistent_state_settings)
    with Detector(**persistent_state_settings) as detector:
        detector.add([{"site": "a", "category": "crops", "text": "cocoa"}])
        detector.forget(["long"], "a")  # "long" shares its log entry with "copy"
        detector.forget([4, "set"], "b")
        lines = run_terms_command(cli, persistent_state_settings, "--category=crops", "--top=2")
        assert [(line["term"], line["score"]) for line in lines] == [("cocoa", 1), ("word0", 0.5)]
        detector.forget(["copy"], "a")
    assert read_stored_counts(persistent_state_settings) == {b"cocoa": 1}
