"""Textbook TF-IDF weights, as keyword scores and as vectors."""

import itertools
import math
import random
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from streamdedup import Detector, SettingError
from streamdedup.core.errors import InputError
from streamdedup.keywords.weights import compute_idf
from streamdedup.settings import parse_settings
from tests import corpus

TF_FORMULAS = {
    "count": lambda count, counts, word_count: count,
    "relative": lambda count, counts, word_count: count / word_count,
    "max": lambda count, counts, word_count: count / max(counts.values()),
    "log": lambda count, counts, word_count: 1 + math.log(count),
}
IDF_FORMULAS = {
    "log2": lambda document_count, frequency: math.log2(document_count / frequency),
    "plus-one": lambda document_count, frequency: math.log(document_count / (frequency + 1)),
    "smooth": lambda document_count, frequency: (
        math.log((1 + document_count) / (1 + frequency)) + 1
    ),
    "none": lambda document_count, frequency: 1,
}
RAW_WORD_SETTINGS = {
    "weighting": "words",
    "keywords": 100,
    "stems": False,
    "builtin_stop_words": False,
}


def generate_texts(count, seed=0):
    rng = random.Random(seed)
    words = [*corpus.WORDS[:20], "the", "of", "7", "x"]
    return [" ".join(rng.choices(words, k=rng.randrange(30))) for _ in range(count)]


def get_keyword_scores(result):
    return {keyword.term: keyword.score for keyword in result.keywords}


@pytest.mark.parametrize(
    ("tf", "idf", "normalize"), list(itertools.product(TF_FORMULAS, IDF_FORMULAS, ["none", "l2"]))
)
def test_word_scores_equal_tf_times_running_idf(tf, idf, normalize):
    detector = Detector(weighting="words", keywords=100, tf=tf, idf=idf, normalize=normalize)
    records = [{"title": "Cocoa", "text": text} for text in generate_texts(40)]
    document_frequencies = Counter()
    results = detector.add(records[:7]) + detector.add(records[7:])
    for document_count, (record, result) in enumerate(zip(records, results, strict=True), 1):
        words = ["Cocoa", *record["text"].split()]
        counts = Counter(word for word in words if len(word) > 3)
        document_frequencies.update(counts.keys())
        expected = {
            word: TF_FORMULAS[tf](count, counts, len(words))
            * IDF_FORMULAS[idf](document_count, document_frequencies[word])
            for word, count in counts.items()
        }
        norm = math.hypot(*expected.values()) if normalize == "l2" else 1
        expected = {word: weight / (norm or 1) for word, weight in expected.items()}
        assert get_keyword_scores(result) == pytest.approx(expected, abs=1e-7)
        assert list(get_keyword_scores(result).values()) == sorted(
            get_keyword_scores(result).values(), reverse=True
        )


def test_textbook_example_scores_with_million_documents(monkeypatch):
    detector = Detector(weighting="words", tf="max", idf="log2")
    detector.add(["cocoa sugar"] * 1023)
    monkeypatch.setattr(detector._engine._follower.head, "counted_documents", (1 << 20) - 1)
    assert get_keyword_scores(detector.add(["cocoa " * 20 + "sugar"])[0]) == {
        "cocoa": 10,
        "sugar": 0.5,
    }
    assert compute_idf(1 << 20, np.array([1024]), parse_settings({"idf": "log2"})) == pytest.approx(
        [10]
    )


def test_keywords_and_vectors_equal_scikit_learn():
    training_texts, new_texts = generate_texts(60), [*generate_texts(9, seed=1), "novel the"]
    vectorizer = TfidfVectorizer(analyzer=str.split)
    expected = vectorizer.fit_transform(training_texts).toarray()
    detector = Detector(normalize="l2", batch_size=7, **RAW_WORD_SETTINGS)
    last_result = detector.add(training_texts)[-1]
    matrix, terms = detector.vectors(training_texts)
    assert terms == list(vectorizer.get_feature_names_out())
    assert matrix.toarray() == pytest.approx(expected, abs=1e-12)
    weights = {term: weight for term, weight in zip(terms, expected[-1], strict=True) if weight}
    assert get_keyword_scores(last_result) == pytest.approx(weights, abs=1e-6)
    new_matrix, _ = detector.vectors(iter(new_texts))
    assert new_matrix.toarray() == pytest.approx(
        vectorizer.transform(new_texts).toarray(), abs=1e-12
    )
    assert detector.add(["next"])[0].seq == 61


def test_vectors_without_stored_counts_use_input_idf_and_store_nothing():
    detector = Detector(normalize="l2", **RAW_WORD_SETTINGS | {"keywords": 0})
    documents = generate_texts(30)
    expected = TfidfVectorizer(analyzer=str.split).fit_transform(documents).toarray()
    assert detector.vectors(documents)[0].toarray() == pytest.approx(expected, abs=1e-12)
    assert detector.add(["first"])[0].seq == 1
    assert detector.vectors([])[0].shape == (0, 0)


def test_terms_argument_defines_vector_columns():
    matrix, terms = Detector(idf="none").vectors(["cocoa rum cocoa"], terms=["tea", "cocoa"])
    assert (matrix.toarray().tolist(), terms) == ([[0, 2]], ["tea", "cocoa"])


def test_set_members_are_terms_verbatim():
    sets = ["浙江/大学/软件/学院/大/数据/技术", "浙江/大学/软件/学院/软件/工程/大/数据/分析"]
    detector = Detector(idf="none", normalize="l2")
    first, second = detector.vectors([{"tokens": text.split("/")} for text in sets])[0].toarray()
    assert first @ second == pytest.approx(7 / math.sqrt(77))
    documents = ["The prices", {"tokens": ["the", "prices", "Prices", 7]}]
    assert detector.vectors(documents)[1] == ["7", "Prices", "price", "prices", "the"]


@pytest.mark.parametrize(
    ("documents", "arguments", "error", "message"),
    [
        ([{"id": "a", "text": [5]}], {}, InputError, "document 'a' cannot be read: text is a list"),
        (["rum"], {"terms": ["rum", "rum"]}, SettingError, "no duplicates"),
        (["rum"], {"by": "ctd"}, SettingError, "set best to a number"),
        (["rum"], {"best": 0}, SettingError, "best must be 1 or more"),
        (["rum"], {"best": 5}, SettingError, "the state has no categories"),
        ([{"text": "rum", "category": "a"}], {"best": 5, "by": "x"}, SettingError, "choose useful"),
    ],
)
def test_vectors_rejects_invalid_arguments(documents, arguments, error, message):
    with pytest.raises(error, match=message):
        Detector().vectors(documents, **arguments)


def test_classifier_example_predicts_held_out_documents(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["classify.py"])
    runpy.run_path(Path(__file__).parents[1] / "examples/classify.py", run_name="__main__")
    assert "4 of 4 held-out documents" in capsys.readouterr().out
