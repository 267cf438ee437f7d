"""Duplicate bursts and template pages: bounded work, and results independent of batching."""

import random

import numpy as np
import pytest

from streamdedup import Detector
from streamdedup.engine import comparison
from streamdedup.similarity import registry
from tests import corpus, oracle
from tests.support import get_statuses


def generate_template_pages(rng, count):
    """Return `count` pages that share 80% of their words and score below the default threshold."""
    template = corpus.generate_text(rng, 100)
    return [f"{template} {' '.join(rng.sample(corpus.WORDS, 25))}" for _ in range(count)]


def test_duplicate_burst_keeps_one_document():
    results = Detector().add([corpus.generate_text(random.Random(0))] * 20_000)
    assert get_statuses(results) == ["original"] + ["duplicate"] * 19_999
    assert {(len(r.matches), r.cluster, r.cut_short) for r in results[1:]} == {(1, "#1", False)}


def test_near_duplicates_match_source_when_its_keys_are_saturated():
    rng = random.Random(1)
    source = corpus.generate_text(rng, 150)
    texts = [corpus.edit_text(rng, source, rng.randint(1, 9)) for _ in range(4000)]
    results = Detector(keywords=0).add([source, *texts])[1:]
    source_shingles = oracle.compute_shingles(source)
    is_above_threshold = [
        oracle.compute_jaccard(source_shingles, oracle.compute_shingles(text)) >= 0.8
        for text in texts
    ]
    is_detected = [
        r.status == "duplicate"
        for r, is_near in zip(results, is_above_threshold, strict=True)
        if is_near
    ]
    assert any(result.cut_short for result in results)
    assert sum(is_detected) / len(is_detected) >= 0.99


def test_duplicates_are_found_among_template_pages():
    rng = random.Random(2)
    pages = generate_template_pages(rng, 5000)
    source_indices = rng.sample(range(5000), 200)
    copies = [pages[index] + " extra" * (index % 2) for index in source_indices]
    results = Detector(keywords=0).add(pages + copies)
    assert set(get_statuses(results[:5000])) == {"original"}
    assert [result.cluster for result in results[5000:]] == [
        f"#{index + 1}" for index in source_indices
    ]
    assert sum(result.cut_short for result in results) > 4000


@pytest.mark.parametrize("window", [None, 150])
def test_truncated_searches_are_independent_of_batches_and_restarts(window, tmp_path):
    rng = random.Random(3)
    pages = generate_template_pages(rng, 500)
    pages += [corpus.edit_text(rng, rng.choice(pages[-140:]), 4) for _ in range(300)]
    settings = {"threshold": 0.7, "keywords": 0, "window": window}
    expected = Detector(**settings).add(pages)
    assert any(result.cut_short and result.matches for result in expected)
    assert Detector(**settings, batch_size=1).add(pages) == expected
    actual = []
    for start in range(0, len(pages), 90):
        with Detector(**settings, batch_size=37, state=tmp_path / "state.db") as detector:
            actual += detector.add(pages[start : start + 90])
    assert actual == expected


def test_forget_releases_slots_of_saturated_key():
    detector, text = Detector(), corpus.generate_text(random.Random(4))
    for _ in range(40):
        detector.add([{"id": "a", "text": text}])
        detector.forget(["a"])
    assert get_statuses(detector.add([text, text])) == ["original", "duplicate"]


def test_prefix_filter_keys_are_evenly_distributed_in_hash_table():
    detector = Detector(recall=1, keywords=0)
    detector.add(corpus.generate_documents(1000))
    slots = detector._engine._follower.replica.measure_index.table.slots
    assert np.diff(np.flatnonzero(slots == 0)).max() < 200


@pytest.mark.parametrize(
    "settings",
    [{"measure": "cosine", "threshold": 0.5}, {"recall": 1, "shingle": 1, "window": 150}],
)
def test_parallel_two_phase_search_equals_sequential_search(settings, monkeypatch):
    monkeypatch.setattr(registry, "STREAM_MAX_POSTINGS_PER_KEY", 6)
    monkeypatch.setattr(comparison, "_MIN_PAIRS_FOR_THREADS", 0)
    records, outcomes = corpus.generate_documents(600, duplicate_rate=0.3), []
    for batch_size, thread_count in ((600, 1), (70, 3)):
        with Detector(
            keywords=0, batch_size=batch_size, threads=thread_count, **settings
        ) as detector:
            outcomes.append((detector.add(records), detector._engine.candidate_count))
    assert outcomes[0] == outcomes[1]
    truncated_count = sum(result.cut_short for result in outcomes[0][0])
    assert 0 < truncated_count < 600 if "measure" in settings else truncated_count == 0
