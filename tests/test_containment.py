"""Containment, coverage, and the index of sampled shingles."""

import random
from functools import cache

import numpy as np
import pytest
from scipy.stats import binom

from streamdedup import Detector, SettingError
from streamdedup.engine import comparison
from streamdedup.index.sample_index import SampleIndex, gather_rows
from streamdedup.index.search import Search
from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import kernel
from streamdedup.similarity.containment import MIN_SHARED_SHINGLES, ContainmentFilter
from streamdedup.similarity.measure import NO_LIMIT, IndexKeys
from streamdedup.state.format import ROW
from tests import corpus, fixtures, oracle
from tests.support import get_statuses
from tests.test_model import assert_matches_model, split_into_random_batches

get_shingles = cache(oracle.compute_shingles)


class ContainmentModel(oracle.ReferenceModel):
    def __init__(self, min_containment, drop_containment, **settings):
        super().__init__(**settings)
        self.drop_containment = drop_containment
        self.min_containment = min(filter(None, (min_containment, drop_containment)))

    def _rank_matches(self, incoming, scored):
        shingles = get_shingles(incoming.text)
        min_overlap = max(self.min_containment * len(shingles), MIN_SHARED_SHINGLES)
        overlaps = {stored: len(shingles & get_shingles(stored.text)) for _, stored in scored}
        matches = [
            (score, stored)
            for score, stored in scored
            if score >= self.threshold or overlaps[stored] >= min_overlap
        ]
        return sorted(matches, key=lambda pair: (-overlaps[pair[1]], -pair[0], pair[1].seq))

    def _is_duplicate_of(self, incoming, stored):
        if self.drop_containment:
            is_similar = compute_coverage(incoming.text, [stored.text]) >= self.drop_containment
        else:
            is_similar = self._score_pair(incoming, stored) >= self.threshold
        return is_similar and super()._is_duplicate_of(incoming, stored)


def compute_coverage(text, source_texts):
    shingles = get_shingles(text)
    return len(shingles & set().union(*map(get_shingles, source_texts))) / len(shingles)


def take_start(text, fraction):
    words = text.split()
    return " ".join(words[: int(len(words) * fraction)])


def generate_reprints(rng, count):
    """Return edge case records, half of which are made of parts of earlier ones."""
    records = corpus.generate_edge_case_records(rng, count)
    for index, record in enumerate(records):
        if index and rng.random() < 0.5:
            sources = rng.choices(records[max(index - 9, 0) : index], k=rng.randint(1, 2))
            parts = [take_start(source["text"], rng.choice([0.4, 0.7, 1])) for source in sources]
            record["text"] = " ".join([corpus.generate_text(rng, rng.choice([0, 5, 50])), *parts])
    return records


@pytest.mark.parametrize("seed", range(6))
def test_two_detectors_match_containment_model(seed, persistent_state_settings, monkeypatch):
    monkeypatch.setattr(comparison, "MAX_POSTINGS_PER_SAMPLE", 32)  # the model has no work limit
    rng = random.Random(seed)
    settings = {
        "threshold": 0.6, "window": [None, 25][seed % 2], "max_matches": rng.choice([1, 10]),
        "min_containment": [0.25, 0, 0.5][seed % 3], "drop_containment": [0.75, 0.5, 0][seed % 3],
        "owner_field": rng.choice([None, "author"]),
    }  # fmt: skip
    model, texts = ContainmentModel(**settings), []
    settings |= {"recall": 0.999999, "keywords": 0, **persistent_state_settings}
    with Detector(**settings) as first, Detector(**settings) as second:
        for batch in split_into_random_batches(rng, generate_reprints(rng, 150)):
            results = rng.choice([first, second]).add(batch)
            assert_matches_model(results, map(model.add, batch))
            texts += map(oracle.get_record_text, batch)
            for result in (result for result in results if result.matches):
                text, sources = texts[result.seq - 1], [texts[m.seq - 1] for m in result.matches]
                expected = [compute_coverage(text, [source]) for source in sources]
                assert [m.containment for m in result.matches] == pytest.approx(expected, abs=6e-5)
                assert result.coverage == round(compute_coverage(text, sources), 4)
            if rng.random() < 0.2:
                first.forget([document_id := rng.randrange(40)])
                model.forget(document_id)


@pytest.mark.parametrize("recall", [0.5, 0.9, 0.99, 0.9999])
def test_filter_passes_pairs_at_threshold_with_recall(recall):
    pair_filter = ContainmentFilter.from_recall(0.25, recall)
    accepts = kernel(_has_enough_evidence)
    for overlap in [*range(MIN_SHARED_SHINGLES, 200), 1000, 10_000]:
        min_evidence = next(n for n in range(overlap + 1) if accepts(pair_filter, 4 * overlap, n))
        assert binom.sf(min_evidence - 1, overlap, pair_filter.sampling_rate) >= recall


def _has_enough_evidence(pair_filter, size, evidence):
    return pair_filter.may_match(size, NO_LIMIT, 0, evidence)


def test_news_drops_cut_reprints_and_keeps_extended_stories():
    rng = random.Random(1)
    stories = [corpus.generate_text(rng, rng.randint(100, 400)) for _ in range(200)]
    with Detector(preset="news", keywords=0) as detector:
        detector.add([take_start(story, 0.7) for story in stories])
        full_results = detector.add(stories)
        reprints = [
            {"title": corpus.generate_text(rng, 6), "text": story[len(story) * 7 // 10 :]}
            for story in stories
        ]
        reprint_results = detector.add(reprints)
    assert all(result.kept and result.matches for result in full_results)
    dropped_count = sum(
        r.cluster == f.id for r, f in zip(reprint_results, full_results, strict=True)
    )
    assert dropped_count >= 196


@pytest.mark.parametrize(
    ("title", "fraction", "figure", "is_dropped"),
    [
        ("Plant sheds 500 jobs", 1, 500, True),  # the title restates the text's number
        ("Plant sheds 600 jobs", 1, 500, False),
        ("Top 10 closures", 0.3, 500, True),  # an excerpt's title may add a number
        ("Plant sheds jobs", 0.3, 600, False),
    ],
)
def test_news_protects_numbers_under_new_title(title, fraction, figure, is_dropped):
    text = "{} jobs " + corpus.generate_text(random.Random(2), 200)
    reprint = {"title": title, "text": take_start(text, fraction).format(figure)}
    result = Detector(preset="news").add([{"title": "Cuts", "text": text.format(500)}, reprint])[1]
    assert (result.kept, len(result.matches)) == (not is_dropped, 1)


def test_short_text_matches_only_by_score():
    story = corpus.generate_text(random.Random(3), 200)
    phrase, excerpt = (" ".join(story.split()[: MIN_SHARED_SHINGLES + n]) for n in (1, 2))
    results = Detector(preset="news").add([story, phrase, phrase, excerpt])
    assert [result.cluster for result in results] == ["#1", "#2", "#2", "#1"]
    assert results[1].matches == []


@pytest.mark.parametrize("settings", [{"preset": "plagiarism"}, {"min_containment": 0.15}])
def test_essay_pasted_from_five_sources_has_full_coverage(settings):
    rng = random.Random(4)
    sources = [corpus.generate_text(rng, 300) for _ in range(5)]
    essay = " ".join(take_start(source, 0.4) for source in sources)
    result = Detector(**settings).add([*sources, essay])[-1]
    assert [match.containment for match in result.matches] == pytest.approx([0.2] * 5, abs=0.01)
    assert (result.status, result.coverage) == ("original", pytest.approx(0.987, abs=0.01))


def test_other_measures_have_no_containment():
    result = Detector(preset="news", measure="edit").add(["Ada Lovelace"] * 2)[1]
    assert (result.status, result.matches[0].containment, result.coverage) == (
        "duplicate",
        None,
        None,
    )
    with pytest.raises(SettingError, match="min-containment does not apply to measure edit"):
        Detector(measure="edit", min_containment=0.5)


def test_state_of_earlier_news_preset_keeps_its_values(persistent_state_settings):
    fixtures.restore_state("2-news", persistent_state_settings)
    story = corpus.generate_text(random.Random(5), 200)
    with Detector(preset="news", **persistent_state_settings) as detector:
        assert get_statuses(detector.add([story, take_start(story, 0.3)])) == ["original"] * 2


@pytest.mark.parametrize(
    ("settings", "capacity"), [({"preset": "plagiarism"}, 32), ({"min_containment": 0.25}, 8)]
)
@pytest.mark.parametrize("window", [None, 50])
def test_widely_copied_text_is_bounded_and_reproducible(settings, capacity, window, tmp_path):
    rng = random.Random(6)
    passage = corpus.generate_text(rng, 60)
    texts = [f"{passage} {corpus.generate_text(rng, 100)}" for _ in range(150)]
    settings = settings | {"window": window, "keywords": 0, "max_matches": 100}
    expected, results = Detector(**settings).add(texts), []
    for start in range(0, 150, 30):
        with Detector(state=tmp_path / "state.db", **settings) as detector:
            results += detector.add(texts[start : start + 30])
    assert results == expected
    assert [result.cut_short for result in results[:50]] == [n >= capacity for n in range(50)]
    assert {match.seq for match in results[capacity - 1].matches} == set(range(1, capacity))
    assert {match.seq for match in results[49].matches} <= set(range(1, capacity + 1))
    assert all(result.matches for result in results[1:])


def test_sample_index_loads_latest_rows_of_unbounded_key():
    """Format version 2 logged a fingerprint for every document that had it."""
    index, rows = SampleIndex(), np.zeros(1001, ROW)
    index.insert_keys(Ragged(np.zeros(1000, np.uint32), np.arange(1001)), 0, range(0))
    search = Search(rows, 1, 1000, np.zeros(1, np.int64), False, False, False)
    keys = IndexKeys.from_keys(Ragged(np.zeros(1, np.uint32), np.arange(2)))
    searcher = index.open_searcher(keys, search, range(1000), 32)
    row_count, saturated_count = kernel(_gather_first_rows)(searcher, search)
    assert sorted(searcher.candidate_rows[:row_count]) == list(range(936, 1000))
    assert saturated_count == 1


def _gather_first_rows(searcher, search):
    return gather_rows(searcher, search, 0)
