"""The measure `fields` and the preset `records`."""

import csv
import json
import math
import random
import re
from collections import Counter

import pyarrow
import pytest

from streamdedup import Detector, SettingError, annotate
from tests import corpus, fixtures
from tests.support import get_statuses

PERSON_FIELDS = ["name", "address", "city", "phone"]


def split_words(value):
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[a-z]+", value.lower())]


def list_grams(word):
    padded = f"^^{word}$" if word.isdigit() else f"^^{word}"
    return {padded[index : index + 3] for index in range(len(padded) - 2)}


def describe_value(value):
    words, tokens = split_words(value), value.lower().split()
    grams = set().union(*map(list_grams, words))
    initials = "".join(token[0] for token in tokens if not token[0].isdigit())
    acronym_grams = list_grams(initials) - grams if 1 < len(tokens) <= 8 else set()
    return grams, acronym_grams, Counter(filter(str.isdigit, words))


def score_text_field(first, second):
    """The documented score of a field with letters, for ASCII words and unsigned integers."""
    (grams, acronym, numbers), (others, other_acronym, other_numbers) = map(
        describe_value, (first, second)
    )
    shorter, longer = sorted((len(grams), len(others)))
    shared = len(grams & others) + max(len(grams & other_acronym), len(others & acronym))
    chance = longer / (longer + 200)
    score = max(min(shared / shorter, 1) - chance, 0) / (1 - chance) * (shorter / longer) ** 0.15
    weight = math.log2(1 + shorter) ** 0.75 * (4 if numbers and other_numbers else 1)
    return score * (0.3 if numbers - other_numbers and other_numbers - numbers else 1), weight


def add_typing_error(rng, value):
    index = rng.randrange(len(value))
    return (
        value[:index] + rng.choice(["", "x"]) + value[index + 1 :]
        if value[index].isalpha()
        else value
    )


def generate_people(rng, count):
    """Return records, a third of which are altered copies, with the true `cluster` of each."""
    people = []
    for index in range(count):
        if people and rng.random() < 1 / 3:
            person = dict(rng.choice(people[-200:]))
            field = rng.choice(PERSON_FIELDS[:3])
            person[field] = add_typing_error(rng, person[field])
            person["name"] = " ".join(person["name"].split()[:: rng.choice([1, -1])])
            person["phone"] = rng.choice([None, person["phone"]])
        else:
            person = {
                "name": " ".join(rng.sample(corpus.WORDS[:500], 2)),
                "address": f"{rng.randint(1, 999)} {rng.choice(corpus.WORDS[:50])} street",
                "city": rng.choice(corpus.WORDS[:5]),
                "phone": str(rng.randrange(10**9, 10**10)),
                "cluster": index,
            }
        people.append(person | {"id": index})
    return people


def compare_records(first, second, **settings):
    names = [f"field{index}" for index in range(len(first))]
    detector = Detector(preset="records", text_field=names, keywords=0, **settings)
    return detector.add([dict(zip(names, row, strict=True)) for row in (first, second)])[1]


def test_scores_match_reference_formula():
    people, names = generate_people(random.Random(1), 400), PERSON_FIELDS[:3]
    results = Detector(preset="records", text_field=names, threshold=0.2).add(people)
    assert sum(len(result.matches) for result in results) > 150
    for person, result in zip(people, results, strict=True):
        for match in result.matches:
            scored = [score_text_field(person[name], people[match.id][name]) for name in names]
            error = sum(weight * (1 - score) ** 2 for score, weight in scored)
            expected = 1 - math.sqrt(error / sum(weight for _, weight in scored))
            assert match.score == pytest.approx(expected, abs=6e-5)
            assert match.fields == pytest.approx(
                {name: score for name, (score, _) in zip(names, scored, strict=True)}, abs=6e-5
            )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["Jonathan Smith", "12 Oak Street"], ["Jonathon Smith", "12 Oak St."]),
        (["Smith, John", "12 Oak Street", "555 123 4567"], ["John Smith", "12 Oak Street", None]),
        (["John Smith", "555-123-4567"], ["Jhon Smith", "+1 (555) 1234567"]),
        (["J. Smith", "12 Oak Street", 60619.0], ["John Smith", "12 OAK ST", "60619"]),
        (["Acme Corp.", "1 Main St"], ["ACME Corporation", "1 Main Street"]),
        (
            ["Bulk loading of an object store", "VLDB"],
            ["Bulk Loading of an Object Store", "Very Large Data Bases"],
        ),
        (["Sony WH-1000XM4", "1,200"], ["Sony WH1000XM4", "1200"]),
        (["Ada Lovelace", "London", "(312) 555-0100"], ["Ada Lovelac", None, "3125550100"]),
        (["José Müller"], ["Jose Muller"]),
        (["Олена Ковальчук", "Київ"], ["КОВАЛЬЧУК Олена", "м. Київ"]),
        (["北京华联超市", "朝阳区建国路88号"], ["华联超市", "北京市朝阳区建国路88号"]),
        ([["red", "kettle"], "a\fb", "Acme"], ["red kettle", "a b", "Acme"]),
    ],
)
def test_variants_of_one_entity_match(first, second):
    assert compare_records(first, second).status == "duplicate"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["John Smith", "Senior Software Engineer"], ["John Brown", "Senior Software Engineer"]),
        (["Ann Lee", "Chief Sales Officer", "Acme"], ["Bo Diaz", "Chief Sales Officer", "Acme"]),
        (["Canon EOS 5D camera body", "Canon"], ["Canon EOS 6D camera body", "Canon"]),
        (["Headphones", "Sony", "WH-1000XM4", 349], ["Headphones", "Sony", "WH-1000XM5", 349]),
        (["M8 hex bolt", "Acme", 100234, 4.99], ["M8 hex bolt", "Acme", 100235, 4.99]),
        (["M8 hex bolt 8"], ["M8 hex bolt 9"]),
        (["Editorial", "Snow", "SIGMOD Rec", 2001], ["Editorial", "Snow", "SIGMOD Rec", 2002]),
        (["Editorial", "Lee A", "SIGMOD Rec", 2011], ["Editorial", "Meyer K", "SIGMOD Rec", 2011]),
        (["Transfer", "-5"], ["Transfer", "415"]),
        (["Hex bolt, zinc plated, part 42426807", "Acme"],  # these have equal 32-bit hashes
         ["Hex bolt, zinc plated, part 43123361", "Acme"]),
        (["Transfer", "-500"], ["Transfer", "500"]),
        (["Aspirin .5 mg"], ["Aspirin 5 mg"]),
        (["Aspirin 1.5 mg"], ["Aspirin 5.1 mg"]),
        (["Aspirin 1.5 mg"], ["Aspirin 15 mg"]),
        (["Ann Lee", "12 Oak Street", "Chicago"], [None, None, "Chicago"]),
        (["Ann Lee", None], [None, "Ann Lee"]),
    ],
)  # fmt: skip
def test_distinct_entities_stay_apart(first, second):
    assert compare_records(first, second).matches == []


def test_weight_and_requirement_separate_a_household():
    first, second = (["John Smith", "12 Oak St", "Leeds"], ["Mary Smith", "12 Oak St", "Leeds"])
    assert not compare_records(first, second).kept
    assert compare_records(first, second, require_field="field0").kept
    assert compare_records(first, second, field_weight={"field0": 10}).kept
    assert compare_records(first, [*first[:2], None], require_field="field2").kept
    [match] = compare_records(first, second, field_weight="field0=0").matches
    assert (match.score, list(match.fields)) == (1, ["field0", "field1", "field2"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"field_weight": "text=heavy"}, "field-weight cannot be 'text=heavy'"),
        ({"field_weight": "nam=2"}, "field-weight names nam, which is not compared"),
        ({"require_field": "nam"}, "require-field names nam, which is not compared"),
        ({"require_field": "text", "measure": "edit"}, "require-field does not apply"),
    ],
)
def test_invalid_field_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        Detector(preset="records", **settings)


@pytest.mark.parametrize("window", [None, 60])
def test_people_are_clustered_alike_in_every_interface(
    window, persistent_state_settings, cli, tmp_path
):
    people = generate_people(random.Random(2), 600)
    settings = {"preset": "records", "text_field": PERSON_FIELDS, "window": window, "keywords": 0}
    expected = Detector(**settings).add(people)
    clusters = [result.cluster for result in expected]
    assert all(people[r.cluster]["cluster"] == people[r.id]["cluster"] for r in expected)
    assert window or len(set(clusters)) < 1.02 * len({person["cluster"] for person in people})

    Detector(**settings, **persistent_state_settings).close()
    for start in range(0, 600, 200):  # the state supplies the fields
        with Detector(batch_size=37, keywords=0, **persistent_state_settings) as detector:
            titled = [person | {"title": "not compared"} for person in people[start : start + 200]]
            assert detector.add(titled) == expected[start : start + 200]
    if window:
        return
    table = pyarrow.Table.from_pylist(people).drop_columns("cluster")
    annotated = annotate(table, preset="records", text_field=PERSON_FIELDS)
    assert annotated["dedup_status"].to_pylist() == get_statuses(expected)
    with (tmp_path / "people.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, people[0])
        writer.writeheader()
        writer.writerows(people)
    options = [f"--text-field={name}" for name in PERSON_FIELDS]
    lines = cli("run", "people.csv", "--preset", "records", *options).out.splitlines()
    assert [json.loads(line)["matches"][0]["fields"] for line in lines] == [
        result.matches[0].fields for result in expected if result.matches
    ]


def test_work_per_row_is_bounded_when_rows_differ_only_in_a_number():
    rows = [{"name": "Hex bolt, zinc plated", "part": f"HB-{n}"} for n in range(3000)]
    with Detector(preset="records", text_field=["name", "part"], keywords=0) as detector:
        assert all(result.kept for result in detector.add(rows))
        assert detector._engine.candidate_count <= 8 * len(rows)
        copies = detector.check([row | {"name": "hex bolts zinc plated"} for row in rows])
    assert sum(copy.cluster == f"#{n}" for n, copy in enumerate(copies, 1)) >= 0.98 * len(rows)


def test_state_of_earlier_records_preset_keeps_jaccard(persistent_state_settings):
    fixtures.restore_state("2-records", persistent_state_settings)
    with Detector(preset="records", **persistent_state_settings) as detector:
        assert (detector.settings.measure, detector.settings.threshold) == ("jaccard", 0.55)
