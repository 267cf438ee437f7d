"""Inputs for the tests of the report, and a reader of a report's embedded data."""

import json
import re
from pathlib import Path

import pypdfium2

from streamdedup.tools.report.contents import ReportDocument
from streamdedup.tools.report.graph import ReportPair
from tests import corpus


def generate_text(prefix, stop, start=0):
    """Return distinct words that no other `prefix` shares."""
    return " ".join(f"{prefix}{index}" for index in range(start, stop))


STORY = generate_text("w", 60)
PROMPT = "Discuss how rivers shape the land and cite every source that you use"
SOURCE_NAMES = ["atlas", "book", "course", "diary", "essay"]
PASTED_PASSAGES = [generate_text(name, 240 - 2 * i, 200) for i, name in enumerate(SOURCE_NAMES)]
BORROWED_HALVES = generate_text("bob", 40, 20), generate_text("bob", 60, 40)

# Ann pasted five sources, of which the last arrives after her essay. Cy copied from Bob.
CLASS_RECORDS = [
    *({"id": name, "text": generate_text(name, 600)} for name in SOURCE_NAMES[:4]),
    {"id": "ann-1", "student": "Ann", "text": "\n".join([PROMPT, *PASTED_PASSAGES])},
    {"id": "ann-2", "student": "Ann", "text": f"{PROMPT}\n{generate_text('ann', 50)}"},
    {
        "id": "bob-1",
        "student": "Robert",
        "text": f"{PROMPT}\n{generate_text('bob', 40)} by Robert {generate_text('bob', 99, 40)}",
    },
    {
        "id": "cy-1",
        "student": "Cy",
        "text": " ".join([BORROWED_HALVES[0], PROMPT, BORROWED_HALVES[1], generate_text("cy", 40)]),
    },
    {"id": "dee-1", "student": "Deirdre", "text": f"{PROMPT}\n{generate_text('dee', 50)}"},
    {"id": SOURCE_NAMES[4], "text": generate_text(SOURCE_NAMES[4], 600)},
]


def edit_story(*word_indices):
    return " ".join(
        f"new{index}" if index in word_indices else word for index, word in enumerate(STORY.split())
    )


def run_records(cli, records, *flags):
    """Write `records` to in.jsonl, and their results to the directory `out`."""
    corpus.write_jsonl(Path("in.jsonl"), records)
    result = cli("run", "in.jsonl", "--out", "out", "--force", *flags)
    assert result.status == 0, result.err


def run_class(cli, extra_records=()):
    Path("prompt.txt").write_text(PROMPT)
    flags = "--preset=plagiarism", "--ignore=prompt.txt", "--owner-field=student", "--id-field=id"
    run_records(cli, [*CLASS_RECORDS, *extra_records], *flags)


def generate_report_data(cli, *arguments):
    """Generate report.html, and return its data. Each document also gets its `text`, or None."""
    result = cli("report", *arguments, "--force")
    assert result.status == 0, result.err
    page = Path("report.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    for key, struct in (("documents", ReportDocument), ("pairs", ReportPair)):
        data[key] = [dict(zip(struct.__struct_fields__, row, strict=True)) for row in data[key]]
    for document in data["documents"]:
        index = document["text_index"]
        document["text"] = None if index is None else data["texts"][index][0]
    for pair in data["pairs"]:
        pair["copy"], pair["source"] = (
            data["documents"][pair[key]] for key in ("copy_index", "source_index")
        )
    return data


def read_pdf_words(pdf):
    pages = pypdfium2.PdfDocument(pdf)
    return " ".join(page.get_textpage().get_text_range() for page in pages).split()


def assert_printout_is_complete(pdf):
    """Assert that `pdf`, the printout of Ann's essay, has every word of it and of its sources."""
    words = read_pdf_words(pdf)
    for record in (*CLASS_RECORDS[:5], CLASS_RECORDS[-1]):
        assert {record["id"], *record["text"].split()} <= set(words)
    assert ("ignored" in words, "Show" in words, "Robert" in words) == (True, False, False)
