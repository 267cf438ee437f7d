"""Joins and lossless streams compared with brute force, including scores at the threshold."""

import json
import math
import random
from collections import Counter
from itertools import combinations, product

import pytest

from streamdedup import Detector, InputError, Pair, SettingError, join
from tests import corpus, oracle

OVERLAPPING_TEXTS = "yes as soon as possible", "as soon as possible please"


def generate_set_texts(rng, count=120):
    """Return texts from a small vocabulary, so that many pairs score exactly the threshold."""
    vocabulary = corpus.WORDS[: rng.choice([8, 25])]
    return [
        " ".join(rng.choices(vocabulary, k=rng.choice([0, 1, 2, 4, 9, 11, 20, 70])))
        for _ in range(count)
    ]


def generate_edited_strings(rng, count=150):
    alphabet, strings = rng.choice(["ab", "abcdef ", "王伟李娜", "aé😀 ß"]), []
    for _ in range(count):
        text = rng.choices(alphabet, k=rng.choice([0, 1, 2, 3, 4, 5, 10, 25]))
        if strings and rng.random() < 0.6:
            text = list(rng.choice(strings))
            for _ in range(rng.randint(0, 4)):
                index = rng.randint(0, len(text))
                text[index : index + rng.randint(0, 1)] = rng.choices(alphabet, k=rng.randint(0, 1))
        strings.append("".join(text))
    return strings


def generate_case(seed):
    """Return `(texts, threshold, settings, scorer)`: edit for an odd `seed`, else Jaccard."""
    rng = random.Random(seed)
    threshold = rng.choice([0.001, 0.2, 1 / 3, 0.5, 0.55, 0.6, 2 / 3, 0.75, 0.8, 0.9, 1])
    if seed % 2:
        measure_settings = {"max_edits": rng.choice([0, 1, 2, 3, 10])}
        return (
            generate_edited_strings(rng),
            threshold,
            measure_settings | {"measure": "edit"},
            oracle.make_edit_scorer(**measure_settings),
        )
    measure_settings = {"shingle": rng.choice([1, 1, 2]), "multiset": rng.random() < 0.4}
    return (
        generate_set_texts(rng),
        threshold,
        measure_settings,
        oracle.make_jaccard_scorer(**measure_settings),
    )


def compute_expected_pairs(pairs, scorer, threshold):
    scores = {
        (f"#{left}", f"#{right}"): scorer(first, second)
        for (left, first), (right, second) in pairs
        if oracle.tokenize_text(first) and oracle.tokenize_text(second)
    }
    expected = {pair: value for pair, value in scores.items() if value >= threshold}
    return pytest.approx(expected, abs=6e-5)


def index_scores_by_ids(pairs):
    pairs = list(pairs)
    assert len({(pair.left, pair.right) for pair in pairs}) == len(pairs)
    return {(pair.left, pair.right): pair.score for pair in pairs}


@pytest.mark.parametrize("seed", range(60))
def test_join_equals_brute_force(seed):
    texts, threshold, settings, scorer = generate_case(seed)
    settings |= {"threshold": threshold, "batch_size": 37}
    assert index_scores_by_ids(join(texts, **settings)) == compute_expected_pairs(
        combinations(enumerate(texts, 1), 2), scorer, threshold
    )
    left, right = texts[::2], texts[1::2]
    assert index_scores_by_ids(join(left, right, **settings)) == compute_expected_pairs(
        product(enumerate(left, 1), enumerate(right, 1)), scorer, threshold
    )


@pytest.mark.parametrize("seed", range(60))
def test_lossless_stream_equals_brute_force(seed):
    texts, threshold, settings, scorer = generate_case(seed)
    settings |= {} if "measure" in settings else {"recall": 1}
    model = oracle.ReferenceModel(threshold, scorer, max_matches=1000)
    detector = Detector(
        threshold=threshold, max_matches=1000, keywords=0, batch_size=37, **settings
    )
    for text, result in zip(texts, detector.add(texts), strict=True):
        _, _, status, _, matches, _ = model.add({"text": text})
        assert (result.status, [m.seq for m in result.matches]) == (status, [m[1] for m in matches])


def test_prefix_length_has_no_rounding_error_at_threshold():
    documents = [{"tokens": list(range(size))} for size in (100, 55)]
    assert list(join(documents, threshold=0.55)) == [Pair("#1", "#2", 0.55)]
    assert Detector(threshold=0.55, recall=1).add(documents)[1].status == "duplicate"


def test_join_yields_all_pairs_across_output_chunks():
    pairs = [
        (pair.left, pair.right)
        for pair in join([{"id": index, "text": "a"} for index in range(300)])
    ]
    assert pairs == [(left, right) for right in range(300) for left in range(right)]


@pytest.mark.parametrize(
    ("first", "second", "settings", "expected_score"),
    [
        (*OVERLAPPING_TEXTS, {"shingle": 1, "multiset": True}, 4 / 6),
        (*OVERLAPPING_TEXTS, {"shingle": 1}, 3 / 5),
        ("Kenneth De Jong", "Kenneth  DEJONG", {"measure": "edit"}, 14 / 15),
        ("Argyrios Zymnis", "Argyris Zymnis", {"measure": "edit"}, 14 / 15),
        ("王伟", "李娜", {"measure": "edit"}, None),
        ("王伟", "王炜", {"measure": "edit"}, 1 / 2),
        ("São Tomé", "Sao Tome", {"measure": "edit", "fold": "accents"}, 1),
        ({"tokens": ["浙江", "大学", "软件", "学院", "大", "数据", "技术"]},
         {"tokens": ["浙江", "大学", "软件", "学院", "软件", "工程", "大", "数据", "分析"]},
         {"measure": "cosine", "idf": "none"}, 7 / math.sqrt(77)),
    ],
)  # fmt: skip
def test_join_and_detector_score_worked_examples(first, second, settings, expected_score):
    expected = [round(expected_score, 4)] if expected_score else []
    assert [pair.score for pair in join([first, second], threshold=0.1, **settings)] == expected
    result = Detector(threshold=0.1, **settings).add([first, second])[1]
    assert [match.score for match in result.matches] == expected


def test_cosine_join_uses_final_idf():
    rng = random.Random(0)
    texts = [corpus.generate_text(rng, rng.randint(3, 40)) for _ in range(150)]
    document_frequencies = Counter(word for text in texts for word in set(text.split()))
    vectors = {
        text: oracle.compute_tfidf_vector(text, len(texts), document_frequencies, 12)
        for text in texts
    }
    expected = compute_expected_pairs(
        combinations(enumerate(texts, 1), 2),
        lambda a, b: oracle.compute_dot_product(vectors[a], vectors[b]),
        0.1,
    )
    actual = index_scores_by_ids(
        join(texts, measure="cosine", threshold=0.1, cosine_terms=12, batch_size=40)
    )
    assert actual == expected
    assert len(actual) > 50


def test_join_respects_ids_scopes_and_owners():
    text = "one two three"
    records = [
        {"id": "a", "text": text, "site": 1, "by": "x"},
        {"id": "a", "text": text, "site": 1, "by": "x"},  # a repeat
        {"id": "a", "text": text + "!", "site": 1},  # a revision
        {"id": "b", "text": text, "site": 1, "by": "x"},
        {"id": "c", "text": text, "site": 2},
    ]
    assert list(join(records, scope_field="site")) == [Pair("a", "b", 1)] * 2
    assert list(join(records, scope_field="site", owner_field="by")) == [Pair("a", "b", 1)]
    assert list(join([*records[:2], "x", "x"])) == [Pair("#3", "#4", 1)]
    assert list(join(records[:1], records[:1])) == [Pair("a", "a", 1)]
    assert (
        list(join([])) == list(join([], [text])) == list(join([text], [], measure="cosine")) == []
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"measure": "edit", "shingle": 2}, "shingle does not apply to measure edit"),
        ({"max_edits": 1}, "max-edits does not apply to measure jaccard: .* use measure edit"),
        ({"measure": "cosine", "multiset": True}, "multiset does not apply to measure cosine"),
        ({"measure": "edit", "fold": "stems"}, "fold stems does not apply to measure edit"),
        ({"measure": "edit", "preset": "plagiarism"}, "preset plagiarism does not apply"),
    ],
)
def test_setting_incompatible_with_measure_is_rejected(settings, message):
    for entry_point in (Detector, lambda **options: join([], **options)):
        with pytest.raises(SettingError, match=message):
            entry_point(**settings)


def test_join_rejects_window_and_invalid_document():
    with pytest.raises(SettingError, match="window does not apply to a join"):
        join([], window=5)
    with pytest.raises(
        InputError, match=r"other document 2 cannot be read: .* use measure jaccard"
    ):
        join(["a"], ["b", "c" * 1001], measure="edit")


def test_join_command_prints_pairs_and_reports_rejections(cli, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n007,Kenneth De Jong\n8,Ada Lovelace\n")
    (tmp_path / "b.jsonl").write_text('{"text": "Kenneth Dejong"}\nnonsense\n')
    status, stdout, stderr = cli("join", "a.csv", "b.jsonl", "--measure", "edit")
    assert (status, json.loads(stdout)) == (
        0,
        {"left": "007", "right": "b.jsonl:1", "score": 0.9333},
    )
    assert "Rejected b.jsonl:2" in stderr
    assert "1 pair of 2 documents and 1 document" in stderr
    assert cli("join", "b.jsonl", "--text-field", "none").status == 1
