import random

import numpy as np
import pytest

from streamdedup import Detector, SettingError
from streamdedup.settings import parse_settings
from streamdedup.text import folds
from streamdedup.text.characters import fold_case
from streamdedup.text.tokens import tokenize
from tests.support import get_statuses
from tests.test_tokens import EDGE_CASE_FRAGMENTS

ALL_FOLDS = ["accents", "lookalikes", "han", "digits", "stopwords", "stems"]
EQUIVALENT_PAIRS = [
    ("accents", "Crème bru\u0302lée à Łódź, İzmir, Tromsø", "creme brulee a Lodz, Izmir, Tromso"),
    ("accents", "Tiếng Việt đẹp; ёлка; Αθήνα", "Tieng Viet dep; елка; ΑΘΗΝΑ"),
    ("accents", "كَتَبَ الـولد שָׁלוֹם", "كتب الولد שלום"),
    ("lookalikes", "ТНЕ МАСНІNЕ сорies рареr", "The machine copies paper"),
    ("lookalikes", "Bepxoвнa Paдa Укpaïни", "Верховна Рада України"),
    ("lookalikes", "ΜΑΚΕ lονe tο wοrk", "make love to work"),
    ("han", "後來他們在臺灣裡面看著頭髮", "后来他们在台湾里面看着头发"),
    ("han", "瞭解裏面爲什麼乾淨", "了解里面为什么干净"),
    ("digits", "Gate B12 opens 9:05, fare 1,250.50", "Gate B7 opens ١٠, fare 980"),
    ("stopwords", "The price of a barrel is rising", "price barrel rising"),
    ("stopwords", "цена на нефть, ціна та якість", "цена нефть, ціна якість"),
    ("stems", "prices rising, новые книги", "price rises, новая книга"),
]
DISTINCT_PAIRS = [
    ("accents", "कुल ป่า がく", "कल ปา かく"),
    ("lookalikes", "résumé", "resume"),
    ("han", "后来", "将来"),
    ("digits", "gate 12", "gate"),
    ("stopwords", "vitamin C", "vitamin"),
    ("stopwords", "room 1", "room 2"),
    ("stopwords", "to be or not to be", "it is what it is"),
    ("stems", "the prices", "prices"),
]


def is_duplicate_pair(first, second, **settings):
    results = Detector(threshold=1, keywords=0, **settings).add([first, second])
    return get_statuses(results) == ["original", "duplicate"]


@pytest.mark.parametrize(("fold_name", "first", "second"), EQUIVALENT_PAIRS)
def test_fold_matches_equivalent_texts(fold_name, first, second):
    assert is_duplicate_pair(first, second, fold=fold_name)
    assert is_duplicate_pair(first, second, fold=ALL_FOLDS)
    assert not is_duplicate_pair(first, second)


@pytest.mark.parametrize(("fold_name", "first", "second"), DISTINCT_PAIRS)
def test_fold_keeps_distinct_texts_distinct(fold_name, first, second):
    assert not is_duplicate_pair(first, second, fold=fold_name)
    assert is_duplicate_pair(first, first, fold=fold_name)


@pytest.mark.parametrize(("fold_name", "first", "second"), EQUIVALENT_PAIRS[:8])
def test_whole_text_folding_matches_equivalent_texts(fold_name, first, second):
    apply_folds = folds.TextNormalizer(parse_settings({"fold": fold_name})).apply_character_folds
    assert apply_folds(fold_case(first)) == apply_folds(fold_case(second))


def test_digits_fold_replaces_numbers_in_whole_text():
    assert (
        folds.TextNormalizer(parse_settings({"fold": "digits"})).apply_character_folds(
            "b12, 1,250.5 m."
        )
        == "b0, 0 m."
    )


def test_stop_word_and_stem_folds_apply_after_lookalike_fold():
    assert is_duplicate_pair(
        "thе priсеs, нoвыe книги нa пoлкe", "price, новая книга полка", fold=ALL_FOLDS
    )


def test_language_selects_stop_words_and_stemmer():
    first, second = "die Häuser und Straßen", "Haus Straße"
    assert is_duplicate_pair(first, second, fold=["stopwords", "stems"], language="de")
    assert not is_duplicate_pair(first, second, fold=["stopwords", "stems"])


def test_token_sets_and_keywords_are_not_folded():
    records = [{"tokens": ["café", "1", "the"]}, "Cafés in Zürich", {"tokens": ["cafe", "2"]}]
    results = Detector(fold=ALL_FOLDS, threshold=0.1).add(records)
    assert get_statuses(results) == ["original"] * 3
    assert {keyword.term for keyword in results[1].keywords} == {"Cafés", "Zürich"}


def test_state_persists_folds_regardless_of_order(tmp_path):
    state_path = tmp_path / "state.db"
    with Detector(state=state_path, fold=["han", "accents", "han"]) as detector:
        detector.add(["café"])
    for settings in ({}, {"fold": ["accents", "han"]}):
        with Detector(state=state_path, **settings) as detector:
            assert get_statuses(detector.add(["cafe"])) == ["duplicate"]
    with pytest.raises(SettingError, match="made with accents, han"):
        Detector(state=state_path, fold="han")


def test_folded_hashes_are_independent_of_cache_contents(monkeypatch):
    rng = random.Random(0)
    fragments = [*EDGE_CASE_FRAGMENTS, " the ", " prices ", "ـ", "後"]
    texts = ["".join(rng.choices(fragments, k=rng.randrange(20))).encode() for _ in range(300)]

    def compute_hashes(batches):
        apply_folds = folds.TextNormalizer(parse_settings({"fold": ALL_FOLDS})).fold_tokens
        folded = [apply_folds(tokenize(batch), np.zeros(len(batch), bool)) for batch in batches]
        return [value for tokens in folded for value in tokens.hashes.tolist()]

    expected = compute_hashes([texts])
    monkeypatch.setattr(folds, "_MAX_CACHED_WORDS", 20)
    assert compute_hashes([[text] for text in texts]) == expected
