import random

import numpy as np
import pytest
from datasketch import LeanMinHash, MinHash, MinHashLSH

from streamdedup import Detector
from streamdedup.similarity.bands import choose_banding
from tests import corpus, oracle
from tests.support import get_statuses


@pytest.mark.parametrize("num_perm", [1, 96, 128, 200])
def test_signatures_equal_datasketch(num_perm):
    rng, detector = random.Random(1), Detector()
    for length in (0, 1, 3, 9, 10, 11, 500):
        text = corpus.generate_text(rng, length)
        hashes = detector.shingle_hashes(text)
        assert len(hashes) == len(oracle.compute_shingles(text))
        expected = MinHash(num_perm, hashfunc=int)
        for value in hashes:
            expected.update(value)
        assert detector.minhash(text, num_perm) == LeanMinHash(expected)


def test_signature_works_in_datasketch_lsh_index():
    rng, detector, lsh = random.Random(2), Detector(), MinHashLSH(threshold=0.7)
    texts = [corpus.generate_text(rng, 200) for _ in range(20)]
    for index, text in enumerate(texts):
        lsh.insert(index, detector.minhash(text))
    assert lsh.query(detector.minhash(corpus.edit_text(rng, texts[7]))) == [7]


@pytest.mark.parametrize("recall", [0.5, 0.9, 0.99, 0.9999])
def test_banding_reaches_recall_with_minimum_band_count(recall):
    for threshold in np.linspace(0.02, 1, 50):
        band_count, rows_per_band = choose_banding(threshold, recall)
        assert 1 - (1 - threshold**rows_per_band) ** band_count >= recall
        assert 1 - (1 - threshold**rows_per_band) ** (band_count - 1) < recall


def test_threshold_needing_too_many_bands_uses_lossless_filter():
    documents = [{"tokens": list(range(start, start + 5000))} for start in (0, 4999)]
    assert get_statuses(Detector(threshold=1e-6).add(documents)) == ["original", "duplicate"]


@pytest.mark.parametrize(
    ("threshold", "recall"), [(0.8, 0.99), (0.5, 0.99), (0.8, 0.9), (0.1, 0.95)]
)
def test_pairs_at_threshold_are_found_at_configured_recall(threshold, recall):
    pair_count, shared_count, documents = 4000, round(threshold * 40), []
    unique_count = (40 - shared_count) // 2
    for pair_index in range(pair_count):
        members = range(pair_index * 40, pair_index * 40 + 40)
        documents += [
            {"tokens": list(members[:-unique_count])},
            {"tokens": list(members[unique_count:])},
        ]
    results = Detector(threshold=threshold, recall=recall, keywords=0).add(documents)
    assert set(get_statuses(results[::2])) == {"original"}
    three_sigma = 3 * (recall * (1 - recall) / pair_count) ** 0.5
    assert get_statuses(results).count("duplicate") / pair_count >= recall - three_sigma


def test_million_distinct_short_names_have_no_duplicates():
    names = [f"{first} {last}" for first in corpus.WORDS[:1000] for last in corpus.WORDS[:1000]]
    assert set(get_statuses(Detector(keywords=0).add(names))) == {"original"}
