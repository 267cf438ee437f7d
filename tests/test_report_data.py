"""The data of the HTML report: its figures, its diffs, and the documents that it resolves."""

import random
from pathlib import Path

import pytest

from streamdedup.tools.report import diff
from tests import corpus
from tests.formats import write_file
from tests.report_samples import (
    BORROWED_HALVES,
    CLASS_RECORDS,
    PROMPT,
    STORY,
    edit_story,
    generate_report_data,
    generate_text,
    run_class,
    run_records,
)


def get_field_by_id(data, field):
    return {document["id"]: document[field] for document in data["documents"]}


def get_differences(pair):
    """Return the differing strings of the earlier document and of the later document."""
    return [
        [pair[role]["text"][start:end] for start, end in zip(spans[::2], spans[1::2], strict=True)]
        for role, spans in zip(("source", "copy"), reversed(pair["differences"]), strict=True)
    ]


def compute_shingles(text):
    words = text.replace(PROMPT, "").split()
    return set(zip(words, words[1:], words[2:], strict=False))


@pytest.mark.parametrize("flags", [["--passages"], ["--min-containment=0.2"]])
def test_coverage_equals_brute_force_in_both_directions_and_alert(flags, cli):
    rng = random.Random(1)
    paragraphs = [generate_text(f"p{index}x", rng.randrange(30, 60)) for index in range(50)]
    texts = [" ".join([PROMPT, *rng.sample(paragraphs, 3)]) for _ in range(30)]
    records = [{"id": index, "text": text} for index, text in enumerate(texts)]
    run_records(cli, records, "--ignore", write_file("prompt.txt", PROMPT), *flags)
    Path("prompt.txt").unlink()
    data = generate_report_data(cli, "out", "in.jsonl")

    shingles = {str(index): compute_shingles(text) for index, text in enumerate(texts)}
    covered = {document["id"]: set() for document in data["documents"]}
    for pair in data["pairs"]:
        ids = pair["copy"]["id"], pair["source"]["id"]
        shared = shingles[ids[0]] & shingles[ids[1]]
        for document_id, key in zip(ids, ("containment", "source_containment"), strict=True):
            assert pair[key] == pytest.approx(len(shared) / len(shingles[document_id]), abs=1e-4)
            covered[document_id] |= shared
    coverages = get_field_by_id(data, "coverage")
    expected = {key: len(covered[key]) / len(shingles[key]) for key in covered}
    assert coverages == pytest.approx(expected, abs=1e-4)

    source_ids = {pair["source"]["id"] for pair in data["pairs"]}
    alerts = corpus.read_jsonl(Path("out/duplicates.jsonl"))
    alert_coverages = {str(alert["id"]): alert["coverage"] for alert in alerts}
    one_sided_ids = alert_coverages.keys() - source_ids
    assert one_sided_ids and source_ids - alert_coverages.keys()
    assert all(coverages[key] == alert_coverages[key] for key in one_sided_ids)


FIGURES = "exports were {} mln tonnes vs {} mln tonnes last month"
FIRST, SECOND = generate_text("a", 30), generate_text("b", 20)


@pytest.mark.parametrize(
    ("earlier", "later", "differences"),
    [
        (FIGURES.format(71, 72), FIGURES.format(72, 71), [["71", "72"], ["72", "71"]]),
        ("the OECD said. So the said body", "the OECD said. So the (OECD) said body",
         [[], ["OECD"]]),
        (f"{FIRST} {SECOND}", f"{SECOND} {FIRST}", [[], []]),
        (FIRST, f"{FIRST} again {FIRST}", [[], [f"again {FIRST}"]]),
        ("a b c of d e f", "g h of i j k", [["a b c of d e f"], ["g h of i j k"]]),
        ("7 vs 8 net 9", "1 vs 2 net 3", [["7", "8", "9"], ["1", "2", "3"]]),
    ],
    ids=["swapped", "inserted", "moved", "repeated", "unrelated", "table"],
)  # fmt: skip
@pytest.mark.parametrize("max_lcs_cells", [diff._MAX_LCS_CELLS, 1000], ids=["LCS", "Levenshtein"])
def test_diff_aligns_tokens(earlier, later, differences, max_lcs_cells, cli, monkeypatch):
    monkeypatch.setattr(diff, "_MAX_LCS_CELLS", max_lcs_cells)
    records = [{"text": f"{STORY} {text} {generate_text('z', 60)}"} for text in (earlier, later)]
    run_records(cli, records, "--threshold=0.6")
    [pair] = generate_report_data(cli, "out", "in.jsonl")["pairs"]
    assert get_differences(pair) == differences


def test_diff_marks_exactly_the_edited_words(cli):
    rng, records, expected = random.Random(2), [], {}
    for index in range(40):
        words = generate_text(f"t{index}x", 200).split()
        edited = list(words)
        for edit_index in range(rng.randrange(1, 8)):
            start = rng.randrange(len(edited))
            edited[start : start + rng.randrange(3)] = [f"new{edit_index}"] * rng.randrange(3)
        records += [{"text": " ".join(words)}, {"id": index, "text": " ".join(edited)}]
        expected[str(index)] = [set(words) - set(edited), set(edited) - set(words)]
    run_records(cli, records, "--threshold=0.5")
    assert expected == {
        pair["copy"]["id"]: [set(" ".join(spans).split()) for spans in get_differences(pair)]
        for pair in generate_report_data(cli, "out", "in.jsonl")["pairs"]
    }


def test_only_dropping_revision_is_labelled_duplicate(cli):
    texts = {"old": STORY, "current": edit_story(3), "copy": edit_story(59)}
    records = [{"id": "b" if key == "copy" else "a", "text": texts[key]} for key in texts]
    run_records(cli, records, "--id-field=id")
    pairs = generate_report_data(cli, "out", "in.jsonl")["pairs"]
    assert {pair["source"]["text"]: pair["is_duplicate"] for pair in pairs} == {
        texts["old"]: False, texts["current"]: True
    }  # fmt: skip


@pytest.mark.parametrize("flags", [[], ["--keywords=0"], ["--keep=last"], ["--measure=cosine"]])
@pytest.mark.parametrize("has_ids", [True, False])
def test_edited_input_is_detected_by_digest(flags, has_ids, cli):
    other_text = generate_text("x", 30)
    texts = [STORY, STORY, other_text, other_text, "unmatched"]
    records = [{"text": text} | ({"id": i} if has_ids else {}) for i, text in enumerate(texts)]
    run_records(cli, records, *flags)
    assert generate_report_data(cli, "out", "in.jsonl")["notes"] == []

    records[1]["text"], records[4]["text"] = f"{STORY}...", "edited too"  # the same shingles
    corpus.write_jsonl(Path("in.jsonl"), records)
    data = generate_report_data(cli, "out", "in.jsonl")
    assert sorted((item["resolution"], item["text"]) for item in data["documents"]) == [
        ("changed", None), ("verified", STORY), ("verified", other_text), ("verified", other_text)
    ]  # fmt: skip
    assert [note.split(": ")[1][0] for note in data["notes"]] == ["1", "2"]


def test_reordered_input_is_not_reported_as_edited(cli):
    records = [{"id": "a", "text": text} for text in ("draft", STORY, edit_story(3))]
    run_records(cli, records)
    corpus.write_jsonl(Path("in.jsonl"), records[::-1])
    data = generate_report_data(cli, "out", "in.jsonl")
    [pair] = data["pairs"]
    assert (pair["source"]["text"], pair["copy"]["text"], data["notes"]) == (
        STORY,
        edit_story(3),
        [],
    )


def test_edited_input_is_detected_by_score_in_file_of_alerts(cli):
    texts = {"a": STORY, "b": edit_story(3), "c": edit_story(30)}
    run_records(cli, [{"id": key, "text": text} for key, text in texts.items()])
    texts["c"] = edit_story(30, 40)
    corpus.write_jsonl(Path("in.jsonl"), [{"id": key, "text": text} for key, text in texts.items()])
    data = generate_report_data(cli, "out/duplicates.jsonl", "in.jsonl")
    assert get_field_by_id(data, "text") == texts | {"c": None}


@pytest.mark.parametrize(
    ("edited_text", "flags"), [(f"{STORY}...", ["--state=s.db"]), (edit_story(9), [])]
)
def test_edited_earlier_input_is_detected(edited_text, flags, cli):
    cli("run", write_file("old.csv", f"id,text\na,{STORY}\n"), "--state=s.db")
    cli("check", write_file("new.csv", f"id,text\nb,{STORY}\n"), "--state=s.db", "--out=out")
    arguments = "out", "new.csv", "--earlier=old.csv", *flags
    data = generate_report_data(cli, *arguments)
    assert (get_field_by_id(data, "is_listed"), data["notes"]) == ({"a": False, "b": True}, [])
    write_file("old.csv", f"id,text\na,{edited_text}\n")
    assert get_field_by_id(generate_report_data(cli, *arguments), "text") == {"a": None, "b": STORY}


def test_report_uses_ignored_text_as_of_run(cli):
    cli("run", write_file("old.csv", f"text\nas is said here too {STORY}\n"), "--state=s.db")
    write_file("first.txt", "as is said here too")
    run_records(
        cli, [{"text": f"as is said here too {STORY}"}], "--state=s.db", "--ignore=first.txt"
    )
    write_file("second.txt", generate_text("w", 30))
    assert (
        cli("run", write_file("later.txt", "later"), "--state=s.db", "--ignore=second.txt").status
        == 0
    )
    data = generate_report_data(cli, "out", "in.jsonl", "--state=s.db", "--earlier=old.csv")
    assert [spans for _, spans, _ in data["texts"]] == [[0, len("as is said here too")]]
    assert data["notes"] == []


def test_repeats_are_not_counted_for_owner(cli):
    resent_record = CLASS_RECORDS[4] | {"student": "Robert"}
    run_class(cli, [CLASS_RECORDS[4], resent_record])
    data = generate_report_data(cli, "out", "in.jsonl")
    assert data["counts"]["repeat"] == 2
    assert dict(data["owners"]) == {"": 5, "Ann": 2, "Robert": 1, "Cy": 1, "Deirdre": 1}


def test_id_includes_sources_in_both_directions_and_no_classmate(cli):
    run_class(cli)
    data = generate_report_data(cli, "out", "in.jsonl", "--id=ann-1")
    included_records = [*CLASS_RECORDS[:5], CLASS_RECORDS[-1]]
    assert get_field_by_id(data, "text") == {item["id"]: item["text"] for item in included_records}
    page = Path("report.html").read_text()
    assert [name for name in ("Robert", "Deirdre", "bob", "dee", "ann-2") if name in page] == []


def test_id_reduces_matching_classmate_to_anonymous_shared_text(cli):
    run_class(cli)
    data = generate_report_data(cli, "out", "in.jsonl", "--id=cy-1")
    [pair] = data["pairs"]
    assert pair["source"]["text"] == " […] ".join(BORROWED_HALVES)
    assert get_differences(pair)[0][1] == "[…]"
    assert pair["passages"][0][2:] == [0, len(pair["source"]["text"])]
    page = Path("report.html").read_text()
    assert [name for name in ("Robert", "bob-1", "bob19", "bob60", "Ann") if name in page] == []


@pytest.mark.parametrize("flags", [["--earlier=in.jsonl"], []])
def test_id_anonymizes_classmate_from_earlier_run(flags, cli):
    settings = "--state=s.db", "--preset=plagiarism", "--owner-field=student"
    run_records(cli, [CLASS_RECORDS[6]], *settings)
    late_path = corpus.write_jsonl(Path("late.jsonl"), [CLASS_RECORDS[7]])
    assert cli("run", late_path, "--out=late", *settings).status == 0
    [pair] = generate_report_data(cli, "late", late_path, "--id=cy-1", *flags)["pairs"]
    assert pair["source"]["id"] == "Another owner's document 1"
    assert ("bob30" in (pair["source"]["text"] or "")) == bool(flags)
    page = Path("report.html").read_text()
    assert [name for name in ("Robert", "bob-1", "bob19", "bob60") if name in page] == []


def test_id_names_source_outside_class_directory(cli):
    for path in ("class/ann/a.txt", "class/robert/a.txt", "library/book.txt"):
        write_file(path, f"{generate_text(path[-7], 40)} {STORY}")
    cli("run", "class", "library", "--preset=plagiarism", "--owner-field=folder", "--out=out")
    data = generate_report_data(cli, "out", "class", "library", "--id=class/ann/a.txt")
    assert get_field_by_id(data, "owner") == {
        "class/ann/a.txt": "class/ann",
        "library/book.txt": "library",
        "Another owner's document 1": "",
    }


def test_id_without_match_is_shown_unless_edited(cli):
    run_records(cli, [{"id": "a", "text": STORY}])
    data = generate_report_data(cli, "out", "in.jsonl", "--id=a")
    assert (get_field_by_id(data, "text"), data["pairs"]) == ({"a": STORY}, [])
    corpus.write_jsonl(Path("in.jsonl"), [{"id": "a", "text": edit_story(1)}])
    data = generate_report_data(cli, "out", "in.jsonl", "--id=a")
    assert get_field_by_id(data, "resolution") == {"a": "changed"}


def test_text_limit_keeps_most_covered_document_with_all_sources(cli):
    run_class(cli)
    expected_records = [*CLASS_RECORDS[:5], CLASS_RECORDS[-1]]
    megabytes = (sum(len(record["text"]) for record in expected_records) + 10) / 1e6
    data = generate_report_data(cli, "out", "in.jsonl", f"--max-text={megabytes}")
    included_ids = {key for key, text in get_field_by_id(data, "text").items() if text}
    assert included_ids == {record["id"] for record in expected_records}
    assert get_field_by_id(data, "coverage")["cy-1"] == pytest.approx(36 / 78, abs=1e-4)


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("csv", f"text\n{STORY}\n"),
        ("jsonl", f'{{"text": "{STORY}"}}\n'),
        ("json", f'[{{"text": "{STORY}"}}]'),
        ("txt", STORY),
        ("html", f"<p>{STORY}"),
    ],
    ids=["csv", "jsonl", "json", "txt", "html"],
)
def test_owner_name_is_read_from_partition_directory(suffix, content, cli):
    for site in ("wire", "blog"):
        write_file(f"in/site={site}/part.{suffix}", content)
    assert cli("run", "in", "--owner-field=site", "--out=out").status == 0
    assert dict(generate_report_data(cli, "out", "in")["owners"]) == {"wire": 1, "blog": 1}
