"""Keyword phrases: candidate extraction and ranking."""

import itertools
import math
import random
from collections import Counter

import pytest
import Stemmer

from streamdedup import Detector
from streamdedup.keywords import lexicon
from tests import corpus

STORY = """Heavy rain has flooded the cocoa crop in southern Bahia, growers said on Monday.
The cocoa crop was already late, and exporters expect cocoa prices to rise."""
WRAPPED_LINE = "x" * 41


def get_keyword_terms(result):
    return [keyword.term for keyword in result.keywords]


def extract_keywords(document, **settings):
    return get_keyword_terms(Detector(**settings).add([document])[0])


def compute_keyword_scores(document, **settings):
    return {
        keyword.term: keyword.score for keyword in Detector(**settings).add([document])[0].keywords
    }


def test_first_document_gets_phrases_in_original_spelling():
    [result] = Detector(keywords=4).add([STORY])
    assert get_keyword_terms(result) == [
        "cocoa crop",
        "Heavy rain",
        "cocoa prices",
        "southern Bahia",
    ]
    scores = [keyword.score for keyword in result.keywords]
    assert scores == sorted(scores, reverse=True)


def test_scores_use_running_document_frequencies():
    rng, document_frequencies = random.Random(0), Counter()
    documents = [rng.sample(corpus.WORDS[:30], 5) for _ in range(200)]
    results = Detector(batch_size=64).add([", ".join(words) for words in documents])
    for document_count, (words, result) in enumerate(zip(documents, results, strict=True), 1):
        document_frequencies.update(words)
        idf = {
            word: math.log((1 + document_count) / (1 + document_frequencies[word])) + 1
            for word in words
        }
        single_word_weight = 1.6 * 5 / (5 + 50)
        expected = {
            word: idf[word] * single_word_weight * (1 + 87.5 / (35 + index))
            for index, word in enumerate(words)
        }
        assert {keyword.term: keyword.score for keyword in result.keywords} == pytest.approx(
            expected, abs=1e-4
        )


def test_repeat_gets_keywords_but_is_not_counted_again():
    first, other, last = {"id": 1, "text": "cocoa, rain"}, "sugar", "cocoa, coffee"
    with_repeats = Detector().add([first, other, first, first, last])
    assert get_keyword_terms(with_repeats[2]) == ["cocoa", "rain"]
    assert with_repeats[-1].keywords == Detector().add([first, other, last])[-1].keywords


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("Solar panels. A solar panel.", {"Solar panels"}),
        ("of the and 1987 x $", set()),
        ("computer research", {"computer research"}),
        ("wind\r\nfarm; wave\u00a0power", {"wind farm", "wave power"}),
        ("tidal\n\nenergy", {"tidal", "energy"}),
        ("Tidal energy\nEngineers are at it", {"Tidal energy", "Engineers"}),
        (f"{WRAPPED_LINE}\n{WRAPPED_LINE} in South\nAfrica\n", {"South Africa"}),
        ("object-oriented design", {"object-oriented design"}),
        ("a two-year note, on COVID-19", {"two-year note", "COVID-19"}),
        ("wheat exports climbed sharply on Monday", {"wheat exports"}),
        ("a letter to Grace Kelly", {"letter", "Grace Kelly"}),
        ("cocoa at 5 mln dlrs, or 12 tonnes&nbsp", {"cocoa", "tonnes"}),
        ({"title": "COCOA CROP", "text": "Rain on the cocoa crop"}, {"cocoa crop", "Rain"}),
        ("Cafe\u0301 Müller", {"Café Müller"}),
        ({"tokens": ["Red Wine", "a\nb", 7, "the", ""]}, {"Red Wine", "a b", "7", "the"}),
        ("f" * 41, set()),
    ],
)  # fmt: skip
def test_phrase_boundaries_follow_extraction_rules(document, expected):
    assert set(extract_keywords(document)) == expected


@pytest.mark.parametrize("line_ending", ["\r", "\r\n"])
def test_keywords_are_independent_of_line_endings(line_ending):
    text = f"The drought\nCrude prices, \ncocoa \ncrop\n\nrum\n{WRAPPED_LINE} in South\nAfrica\n"
    assert compute_keyword_scores(text.replace("\n", line_ending)) == compute_keyword_scores(text)


def test_recurring_name_outranks_long_phrases():
    words = iter(corpus.WORDS)
    text = " ".join(f"The {' '.join(itertools.islice(words, 4))} is in Brazil." for _ in range(15))
    assert extract_keywords(text)[0] == "Brazil"


def test_recurring_phrase_outranks_its_component_word():
    text = "Ada Lovelace was a poet. Lovelace was in London, and Ada Lovelace was at home."
    assert extract_keywords(text)[0] == "Ada Lovelace"


def test_keywords_are_not_redundant():
    rng, stem = random.Random(1), Stemmer.Stemmer("english").stemWord
    words = [f"{word}{suffix}" for word in corpus.WORDS[:80] for suffix in ("", "s")]
    texts = [" ".join(rng.choices([*words, *["of"] * 60], k=300)) for _ in range(30)]
    for result in Detector(keywords=40).add(texts):
        stem_sets = [set(map(stem, keyword.split())) for keyword in get_keyword_terms(result)]
        assert len(stem_sets) == 40
        for first, second in itertools.combinations(stem_sets, 2):
            assert len(first & second) < min(2, len(first), len(second))


def test_title_weight_multiplies_title_word_score():
    document = {"title": "Cocoa", "text": "sugar, cocoa"}
    baseline, boosted = (compute_keyword_scores(document, title_weight=factor) for factor in (1, 3))
    assert boosted == pytest.approx(baseline | {"cocoa": 3 * baseline["cocoa"]}, abs=1e-3)
    untitled = {"title": "", "text": "sugar, cocoa"}
    assert compute_keyword_scores(untitled, title_weight=3) == compute_keyword_scores(
        "sugar, cocoa"
    )


def test_html_field_weights_apply_largest_factor():
    html = """<html><head><meta name="keywords" content="ferries, harbour, absent"></head><body>
        <h2>Cocoa</h2>
        <p>The <b>sugar</b> is on the ferry, with the rum, in the <b>harbour</b>.</p>"""
    setting_names = "heading_weight", "emphasis_weight", "meta_keywords_weight"
    baseline = compute_keyword_scores({"html": html}, **dict.fromkeys(setting_names, 1))
    detector = Detector(idf="none", **dict(zip(setting_names, (2, 3, 4), strict=True)))
    text_result, page_result = detector.add(["sugar, ferry", {"html": html}])
    factors = {
        keyword.term: round(keyword.score / baseline[keyword.term], 2)
        for keyword in page_result.keywords
    }
    assert factors == {"Cocoa": 2, "sugar": 3, "ferry": 4, "harbour": 4, "rum": 1}
    assert {
        keyword.term: keyword.score for keyword in text_result.keywords
    } == compute_keyword_scores("sugar, ferry")


@pytest.mark.parametrize("idf", ["log2", "plus-one"])
def test_phrases_are_ranked_with_non_positive_idf(idf):
    assert extract_keywords(STORY, idf=idf) == extract_keywords(STORY)


def test_zero_keywords_disables_extraction():
    assert Detector(keywords=0).add([STORY])[0].keywords == []


def test_term_is_independent_of_first_spelling():
    def extract_last_keywords(*texts):
        return Detector().add([*texts, "x1"])[-1].keywords

    assert (
        extract_last_keywords("x½", "x1")
        == extract_last_keywords("x1", "x½")
        == extract_last_keywords("x1", "x1")
    )


def test_lexicon_cache_reset_preserves_results(monkeypatch):
    records = corpus.generate_documents(300)
    expected = Detector().add(records)
    monkeypatch.setattr(lexicon, "_MAX_CACHED_WORDS", 500)
    assert Detector(batch_size=10).add(records) == expected


@pytest.mark.parametrize("weighting", ["phrases", "words"])
def test_mixed_script_keywords_are_independent_of_batch_size(weighting):
    rng = random.Random(2)
    words = "cocoa Cocoa the der und не ціни об’єкт 可可 产量 的 大 カカオ の ฝน ㍿ ㌖ ½ é 7 $ 😀 x"
    fragments = [*words.split(), *"    --\n,’\f\u0301\u200b", ""]
    records = [
        {"title": rng.choice([None, *fragments]), "text": "".join(rng.choices(fragments, k=size))}
        for size in rng.choices([0, 1, 2, 5, 40], k=400)
    ]
    records[::9] = [{"tokens": rng.choices(fragments, k=3)} for _ in records[::9]]
    expected = Detector(weighting=weighting, keywords=50).add(records)
    assert Detector(weighting=weighting, keywords=50, batch_size=3).add(records) == expected
    assert sum(len(result.keywords) for result in expected) > len(records)
