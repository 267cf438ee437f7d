"""The edit measure on texts that share a template, and one-to-one joins."""

import random
import string
from datetime import date, timedelta
from itertools import combinations, product

import numpy as np
import pyarrow
import pytest

from streamdedup import Detector, Pair, SettingError, join
from streamdedup.engine.joining.assignment import Graph, compute_marginals
from streamdedup.index.segment_searcher import SegmentSearcher
from tests import corpus, oracle
from tests.test_join import compute_expected_pairs, index_scores_by_ids

URL_PREFIX = "https://www.example.com/catalog/products/item/"
TEMPLATES = [
    URL_PREFIX + "{}{}",
    "{}{}@mail.department.example.com",
    URL_PREFIX + "{}{}/index.html?ref=home",
    "/users/{}/posts/000000000000000000/{}",
]


def generate_template_texts(rng, template, count, alphabet, code_length):
    return [
        template.format(*("".join(rng.choices(alphabet, k=code_length)) for _ in range(2)))
        for _ in range(count)
    ]


def generate_edit_case(seed):
    """Return `(texts, max_edits)`. Half of the texts are others with edits at any position."""
    rng, max_edits = random.Random(seed), [2, 1, 2, 3, 5][seed % 5]
    texts = generate_template_texts(rng, TEMPLATES[seed % 4], 150, "0123", max_edits + 2)
    for _ in range(150):
        text = list(rng.choice(texts))
        for _ in range(rng.randint(1, max_edits + 1)):
            index = rng.randint(0, len(text))
            text[index : index + rng.randint(0, 1)] = rng.choices("012/", k=rng.randint(0, 1))
        texts.insert(rng.randint(0, len(texts)), "".join(text))
    return texts, max_edits


@pytest.mark.parametrize("seed", range(5))
def test_edit_join_of_template_texts_equals_brute_force(seed):
    texts, max_edits = generate_edit_case(seed)
    assert index_scores_by_ids(
        join(texts, measure="edit", max_edits=max_edits)
    ) == compute_expected_pairs(
        combinations(enumerate(texts, 1), 2), oracle.make_edit_scorer(max_edits), 0.8
    )


@pytest.mark.parametrize("seed", range(4))
def test_edit_stream_of_template_texts_equals_brute_force_across_restarts(seed, tmp_path):
    (texts, max_edits), window = generate_edit_case(seed), [1000, 60][seed % 2]
    scorer, kept_seqs, expected, results = oracle.make_edit_scorer(max_edits), [], [], []
    for seq, text in enumerate(texts, 1):
        kept_seqs = [other for other in kept_seqs if other >= seq - window]
        expected.append([other for other in kept_seqs if scorer(text, texts[other - 1]) >= 0.8])
        kept_seqs += [] if expected[-1] else [seq]
    settings = {"measure": "edit", "max_edits": max_edits, "max_matches": 1000, "keywords": 0}
    for start in range(0, len(texts), 100):
        with Detector(
            **settings, window=window, batch_size=37, state=tmp_path / "s.db"
        ) as detector:
            results += detector.add(texts[start : start + 100])
    assert [sorted(match.seq for match in result.matches) for result in results] == expected


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("is_join", [False, True])
def test_edit_work_on_template_texts_is_nearly_linear(template, is_join, monkeypatch):
    searchers, create_searcher = [], SegmentSearcher.from_table

    def record_searcher(*arguments):
        searchers.append(create_searcher(*arguments))
        return searchers[-1]

    def count_work(row_count):
        alphabet = string.ascii_lowercase + string.digits
        texts = generate_template_texts(random.Random(0), template, row_count, alphabet, 6)
        searchers.clear()
        if is_join:
            list(join(texts, measure="edit"))
        else:
            Detector(measure="edit", keywords=0, threads=1, batch_size=100).add(texts)
        return sum(searcher.work_counts.sum() for searcher in searchers)

    monkeypatch.setattr(SegmentSearcher, "from_table", record_searcher)
    assert 0 < count_work(10_000) <= 14 * count_work(1_000)


def link_records(left, right, columns=("name",), **settings):
    settings = {"preset": "records", "text_field": list(columns), "one_to_one": True} | settings
    return list(join(left, right, **settings))


def link_names(left_names, right_names, **settings):
    left, right = ([{"name": name} for name in names] for names in (left_names, right_names))
    return [(pair.left, pair.right) for pair in link_records(left, right, **settings)]


def generate_catalogues(rng, shared_count, unshared_count):
    """Return two shuffled lists of products, in which counterparts have equal ids."""
    catalogues = [], []
    for index in range(shared_count + 2 * unshared_count):
        brand, words = rng.choice(corpus.WORDS[:20]), rng.sample(corpus.WORDS[20:200], 4)
        series, number = "".join(rng.choices(string.ascii_uppercase, k=3)), rng.randrange(10**4)
        names = (
            f"{brand} {' '.join(words[:3])} - {series}{number}",
            f"{series}-{number} {brand.upper()} {words[3]} {words[1]}",
        )
        for side in (0, 1) if index < shared_count else (index % 2,):
            price = str(rng.randrange(50)) if rng.random() < 0.7 else None
            catalogues[side].append({"id": index, "name": names[side], "price": price})
    return [rng.sample(catalogue, len(catalogue)) for catalogue in catalogues]


@pytest.mark.parametrize(
    "shared_count, unshared_count", [(400, 0), (200, 200), (40, 360), (0, 400)]
)
@pytest.mark.parametrize("columns", [["name"], ["price", "name"]])
def test_one_to_one_links_only_counterparts(shared_count, unshared_count, columns):
    left, right = generate_catalogues(random.Random(0), shared_count, unshared_count)
    pairs = link_records(left, right, columns)
    assert len({pair.left for pair in pairs}) == len({pair.right for pair in pairs}) == len(pairs)
    correct_count = sum(pair.left == pair.right for pair in pairs)
    assert correct_count >= 0.97 * shared_count
    assert len(pairs) - correct_count <= 4
    assert link_records(left, right, columns, batch_size=37, threads=1) == pairs


def test_one_to_one_leaves_other_models_of_tiny_catalogues_unlinked():
    left = ["Sony WH-1000XM4 Headphones", "Canon EOS R6 Body", "Apple iPod nano", "LG OLED55C1", ""]
    right = ["Apple iPhone", "LG OLED55C2", "canon eos-r6 (body)", "Headphones, Sony WH1000XM4", ""]
    assert link_names(left, right) == [("#2", "#3"), ("#1", "#4")]


@pytest.mark.parametrize(
    "left_count, right_count", [(1, 1), (1, 3), (3, 1), (2, 2), (0, 2), (2, 0)]
)
def test_one_to_one_links_each_copy_at_most_once(left_count, right_count):
    assert link_names(["Ada Lovelace"] * left_count, ["ada lovelace"] * right_count) == [
        (f"#{index + 1}",) * 2 for index in range(min(left_count, right_count))
    ]


def test_one_to_one_applies_field_settings_scopes_and_owners():
    left = [{"name": "Ada Lovelace", "city": "London", "group": "a"}]
    right = [
        {"name": "Ada Lovelace", "city": "Paris", "group": "a"},
        {"name": "Ada Lovelac", "city": "London", "group": "b"},
    ]

    def link_first(**settings):
        return [pair.right for pair in link_records(left, right, ["name", "city"], **settings)]

    assert link_first() == ["#2"]
    assert link_first(field_weight=["city=0"]) == ["#1"]
    assert link_first(field_weight=["city=0"], require_field=["city"]) == ["#2"]
    assert link_first(field_weight=["city=0"], owner_field="group") == ["#2"]
    assert link_first(scope_field="group", threshold=0.3) == ["#1"]
    assert link_first(threshold=1) == []


@pytest.mark.parametrize("one_to_one", [False, True])
def test_pair_has_score_of_each_field_that_both_records_have(one_to_one):
    left = [{"name": "Ada Lovelace", "city": "Rye", "phone": "(312) 555-0100"}]
    right = [{"name": "Ada Lovelac", "phone": "312 555 0100"}]
    [pair] = link_records(left, right, ["name", "city", "phone"], one_to_one=one_to_one)
    assert pair.fields.keys() == {"name", "phone"}
    assert 0.7 < pair.fields["name"] < pair.fields["phone"] == 1


def test_one_to_one_assigns_best_pairs_of_another_measure():
    left, right = ["johnathan", "jonathan", "kenneth"], ["jonathan", "jonathon", "margaret"]
    pairs = join(left, right, measure="edit", threshold=0.7, one_to_one=True)
    assert list(pairs) == [Pair("#2", "#1", 1.0), Pair("#1", "#2", 0.7778)]
    assert list(join([], [], one_to_one=True)) == []


def test_one_to_one_requires_two_inputs():
    with pytest.raises(SettingError, match="give a second input"):
        join(["Ada Lovelace"], one_to_one=True)


def test_marginals_of_acyclic_graph_equal_enumeration_of_matchings():
    edges, odds = [(0, 3), (1, 3), (1, 4), (2, 4), (1, 5)], np.array([0.5, 3, 2, 7, 1])
    matchings = [
        mask
        for mask in map(np.array, product([False, True], repeat=len(edges)))
        if len(set(np.array(edges)[mask].flat)) == 2 * mask.sum()
    ]
    expected = np.average(matchings, 0, [odds[mask].prod() for mask in matchings])
    graph = Graph(*np.array(edges, np.int32).T.copy(), odds, 3, 6)
    assert compute_marginals(graph, odds) == pytest.approx(expected)


def test_one_to_one_join_of_tables_equals_join_of_mappings():
    left, right = generate_catalogues(random.Random(1), 30, 10)
    pairs = link_records(*map(pyarrow.Table.from_pylist, (left, right)), ["price", "name"])
    assert len(pairs) == 30
    assert pairs == link_records(left, right, ["price", "name"])


def test_one_to_one_does_not_link_people_who_share_only_a_birth_date():
    rng, columns = random.Random(2), ["first_name", "surname", "city", "birth_date"]
    left, right = (
        [
            {column: "".join(rng.choices(alphabet, k=7)) for column in columns[:3]}
            | {"birth_date": str(date(1950, 1, 1) + timedelta(days=97 * index))}
            for index in range(100)
        ]
        for alphabet in (string.ascii_lowercase[:13], string.ascii_lowercase[13:])
    )
    assert link_records(left, right, columns) == []


def test_one_to_one_links_part_numbers_within_minimum_posting_budget(monkeypatch):
    monkeypatch.setattr("streamdedup.engine.joining.link_candidates._TOTAL_POSTINGS", 0)
    names = [f"Hex bolt, zinc plated, part {number}" for number in range(10_000, 13_000)]
    parts = [{"name": name, "maker": "Acme"} for name in names[:300]]
    assert link_records(parts[::2], parts[1::2], ["name", "maker"]) == []
    assert link_names(names[:2000], [name.upper() for name in names[1000:]]) == [
        (f"#{index + 1001}", f"#{index + 1}") for index in range(1000)
    ]
