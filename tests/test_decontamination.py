"""The overlap measure and the decontamination preset."""

import json
import random

import pytest

from streamdedup import Detector, SettingError, join
from tests import corpus


def compute_overlap(text, evaluation_text):
    """Return the fraction of the evaluation text's 13-grams that `text` has, by string search."""
    words = evaluation_text.split()
    if len(words) < 8:
        return float(text == evaluation_text != "")
    runs = [" ".join(words[start : start + 13]) for start in range(max(len(words) - 12, 1))]
    return sum(f" {run} " in f" {text} " for run in runs) / len(runs)


@pytest.mark.parametrize("vocabulary_size", [3, 1000])
def test_check_and_join_match_string_search(vocabulary_size):
    rng = random.Random(vocabulary_size)

    def sample_words(count):
        return rng.choices(corpus.WORDS[:vocabulary_size], k=count)

    evaluation = [
        " ".join(sample_words(rng.choice([0, 3, 7, 8, 9, 12, 13, 14, 40]))) for _ in range(60)
    ]
    evaluation += evaluation[:10]
    training = []
    for _ in range(400):
        words, start = rng.choice(evaluation).split(), rng.choice([0, 0, 1, 5, 17])
        quotation = words[start : start + rng.choice([12, 13, 40])]
        training.append(
            " ".join(
                sample_words(rng.choice([0, 9])) + quotation + sample_words(rng.choice([0, 30]))
            )
        )
    expected = {
        (f"#{left}", f"#{right}"): pytest.approx(score, abs=6e-5)
        for right, text in enumerate(training, 1)
        for left, evaluation_text in enumerate(evaluation, 1)
        if (score := compute_overlap(text, evaluation_text))
    }
    with Detector(preset="decontamination") as detector:
        assert all(result.kept and not result.alerts for result in detector.add(evaluation))
        results = detector.check(training)
    assert 100 < sum(not result.kept for result in results) < 350
    assert all(result.kept != bool(result.matches) for result in results)
    assert {
        (m.id, f"#{n}"): m.score for n, r in enumerate(results, 1) for m in r.matches
    } == expected
    pairs = join(evaluation, training, measure="overlap")
    assert {(pair.left, pair.right): pair.score for pair in pairs} == expected


def test_check_drops_rows_that_quote_any_evaluation_row(cli, tmp_path):
    rng = random.Random(1)
    question = corpus.generate_text(rng, 100)
    endings = [corpus.generate_text(rng, 13) for _ in range(3)]
    evaluation = [{"id": 1, "text": f"{question} {ending}"} for ending in endings]
    training = [
        {"text": f"{corpus.generate_text(rng)} “{quotation.upper()}”"}
        for quotation in (endings[0], endings[1], endings[1], "")
    ]
    corpus.write_jsonl(tmp_path / "eval.jsonl", evaluation)
    corpus.write_jsonl(tmp_path / "train.jsonl", training)
    assert cli("run", "eval.jsonl", "--preset", "decontamination", "--state", "s.db").out == ""
    result = cli("check", "train.jsonl", "--state", "s.db", "--out", "out")
    assert corpus.read_jsonl(tmp_path / "out/unique.jsonl") == training[3:]
    assert "2 of the state's 3 documents" in result.err
    assert json.loads((tmp_path / "out/summary.json").read_text())["matched_documents"] == 2


def test_threshold_does_not_apply():
    with pytest.raises(SettingError, match="threshold does not apply to measure overlap"):
        Detector(preset="decontamination", threshold=0.5)
