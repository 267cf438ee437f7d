"""The forecasts of `plan`, compared with actual results for the same settings."""

import random
import re

import pytest

from streamdedup import join
from streamdedup.core.documents import Document
from streamdedup.settings import parse_settings
from streamdedup.tools.planning import forecast, samples, trial
from tests import corpus, oracle


def test_plan_without_sample_uses_synthetic_documents(cli):
    status, stdout, _ = cli("plan", "--documents", 10**7, "--length", 2000, "--threshold", ".8")
    assert status == 0
    assert "16 bands of 6 rows" in stdout
    assert re.search(rf"0\.8  █+ +{1 - (1 - 0.8**6) ** 16:.2%}  threshold", stdout)
    assert "10,000,000 documents, from synthetic texts of 2,000 words" in stdout
    assert "Warning" not in stdout


def test_plan_warns_when_random_matches_dominate(cli):
    assert "chance would swamp" in cli("plan", "--length", 3, "--shingle", 1).out


def test_window_limits_planned_document_count(cli):
    assert "\n500 documents, from" in cli("plan", "--window", 500, "--length", 5000).out


def test_plan_shows_pairs_around_threshold_and_escapes_control_characters(cli, tmp_path):
    records = [
        record | {"id": f"\x1b[2J{record['id']}"}
        for record in corpus.generate_documents(800, duplicate_rate=0.3)
    ]
    status, stdout, _ = cli("plan", corpus.write_jsonl(tmp_path / "in.jsonl", records))
    shingles_by_id = {
        record["id"][4:]: oracle.compute_shingles(record["text"]) for record in records
    }
    pairs = re.findall(r"(0\.\d{4})  (match|no match)\n.*?J(d\d+):.*\n.*?J(d\d+):", stdout)
    assert (status, [pair[1] for pair in pairs]) == (0, ["match"] * 3 + ["no match"] * 3)
    for score, _, left, right in pairs:
        assert float(score) == pytest.approx(
            oracle.compute_jaccard(shingles_by_id[left], shingles_by_id[right]), abs=1e-4
        )
    assert "\x1b" not in stdout


def test_forecast_scales_random_matches_quadratically_and_duplicates_linearly():
    rng, settings = random.Random(0), parse_settings({"shingle": 1, "recall": 1, "keywords": 0})
    random_texts = [" ".join(rng.sample(corpus.WORDS[:1000], 2)) for _ in range(32_000)]
    duplicated_texts = [
        record["text"] for record in corpus.generate_documents(32_000, length=30, max_distance=50)
    ]
    for texts in (random_texts, duplicated_texts):
        sample = [Document(text.encode()) for text in texts[:8000]]
        trials = (
            trial.run_trial(documents, settings)
            for documents in (sample, samples.shuffle_tokens(sample, False))
        )
        prediction = forecast.compute_forecast(*trials, len(texts), settings)
        actual_count = sum(1 for _ in join(texts, shingle=1))
        assert prediction.matches.total == pytest.approx(actual_count, rel=0.3)
        assert prediction.is_dominated_by_chance == (texts is random_texts)


@pytest.mark.parametrize("preset", ["records", "decontamination"])
def test_plan_charts_no_recall_where_it_is_unknown(preset, cli):
    output = cli("plan", "--preset", preset, "--documents", "10000", "--length", "12").out
    assert "Memory of each worker" in output
    assert "Chance that a pair is found" not in output
