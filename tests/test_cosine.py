"""The cosine measure in a stream, compared with vectors computed from the model's counts."""

import random

import pytest

from streamdedup import Detector, SettingError
from tests import corpus, oracle
from tests.test_model import assert_matches_model, split_into_random_batches


class CosineModel(oracle.ReferenceModel):
    """A reference model that computes each document's vector once, when it is added."""

    def _prepare_document(self, incoming):
        document_count, frequencies = self.count_document_frequencies()
        frequencies = {word.decode(): count for word, count in frequencies.items()}
        frequencies = {
            word: frequencies.get(word, 0) + 1 for word in oracle.tokenize_text(incoming.text)
        }
        incoming.vector = oracle.compute_tfidf_vector(
            incoming.text, document_count + 1, frequencies, 8
        )

    def _score_pair(self, incoming, stored):
        return round(oracle.compute_dot_product(incoming.vector, stored.vector), 7)


@pytest.mark.parametrize("window", [None, 3, 9, 50])
def test_results_match_model_for_any_batch_boundaries(window, persistent_state_settings):
    rng = random.Random(window or 0)
    model = CosineModel(0.6, window=window, protect_numbers=window == 50)
    settings = {
        "measure": "cosine",
        "threshold": 0.6,
        "cosine_terms": 8,
        "keywords": 0,
    } | persistent_state_settings
    with Detector(window=window, protect_numbers=window == 50, **settings) as detector:
        for batch in split_into_random_batches(rng, corpus.generate_edge_case_records(rng, 250)):
            results = detector.add(batch)
            assert_matches_model(results, map(model.add, batch))
            assert not any(result.keywords for result in results)
            if rng.random() < 0.2:
                detector.forget([document_id := rng.randrange(40)])
                model.forget(document_id)


def test_duplicate_resent_as_its_kept_match_expires_is_counted():
    original, duplicate, near_duplicate = (
        {"id": n, "text": "bakak bikak" + " bokak" * (n == 2)} for n in range(3)
    )
    records = [original, duplicate, {"text": "bukak"}, duplicate, near_duplicate]
    results = Detector(measure="cosine", threshold=0.6, window=2).add(records)
    assert_matches_model(results, map(CosineModel(0.6, window=2).add, records))
    assert [result.status for result in results[3:]] == ["original", "duplicate"]


def test_exact_copy_is_found_when_all_its_terms_are_frequent():
    rng = random.Random(0)
    text = " ".join(corpus.WORDS[:3])
    other_texts = [f"{text} {' '.join(rng.sample(corpus.WORDS, 9))}" for _ in range(400)]
    *_, last_result = Detector(measure="cosine", keywords=0).add([text, *other_texts, text])
    assert (last_result.cluster, last_result.cut_short) == ("#1", True)


def test_state_persists_tf_setting(tmp_path):
    Detector(measure="cosine", tf="log", state=tmp_path / "state.db").close()
    with Detector(state=tmp_path / "state.db") as detector:
        detector.add(["cocoa harvest"])
        assert (detector.settings.tf, detector.check(["Harvests of cocoa"])[0].cluster) == (
            "log",
            "#1",
        )
    with pytest.raises(SettingError, match="tf is count, but the state"):
        Detector(tf="count", state=tmp_path / "state.db")
