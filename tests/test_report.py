"""The HTML report, rendered in a real browser, and the `text` command."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from streamdedup.tools.report import selection
from tests import corpus, formats
from tests.formats import write_file
from tests.report_samples import (
    PASTED_PASSAGES,
    PROMPT,
    SOURCE_NAMES,
    STORY,
    assert_printout_is_complete,
    edit_story,
    generate_text,
    read_pdf_words,
    run_class,
    run_records,
)

ARABIC_TEXT = "افتتحت المكتبة أبوابها"
INJECTION_TEXT = (
    '</script><img src=x onerror="document.title=1"><!--<script>'
    "$data ${data} &lt; \u2028 \x1b[2J \u202egnp.exe"
)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(cli, browser):
    """Yield a function that generates a report and opens it in the browser.

    Teardown fails if the page logged a message, raised an error or requested another URL.
    """
    page, errors = browser.new_page(), []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: "/report.html" in request.url or errors.append(request.url))

    def generate_and_open(*arguments):
        assert cli("report", *arguments, "--force").status == 0
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield generate_and_open
    page.close()
    assert errors == []


@pytest.fixture
def class_page(cli, open_report):
    run_class(cli)
    return open_report("out", "in.jsonl")


@pytest.fixture
def run_and_report(cli, open_report):
    def run_and_open(records, *flags):
        run_records(cli, records, *flags)
        return open_report("out", "in.jsonl")

    return run_and_open


def get_texts(page, selector):
    return page.locator(selector).all_text_contents()


def get_background(locator):
    return locator.evaluate("element => getComputedStyle(element).backgroundColor")


def get_highlights(page, css_class):
    """Return the texts with `css_class` in the earlier document and in the later document."""
    return [get_texts(page, f"article:nth-child({side}) .{css_class}") for side in (1, 2)]


def build_alert(document_id, source_id, score):
    matches = [{"id": source_id, "seq": 1, "score": score}]
    fields = {"seq": None, "status": "duplicate", "cluster": source_id, "matches": matches}
    return {"id": document_id} | fields


def test_report_shows_counts_clusters_and_owners_and_filters_pairs(run_and_report):
    other_text = "solar panels on every roof"
    page = run_and_report(
        [
            {"id": "small", "site": "wire", "text": other_text},
            {"id": "big", "site": "wire", "title": "Cocoa", "text": STORY},
            {"id": "edit", "site": "blog", "title": "Cocoa", "text": edit_story(30)},
            {"id": "same", "site": "blog", "title": "Cocoa", "text": STORY},
            {"id": "third", "site": "blog", "text": "nothing like it"},
            {"id": "copy", "site": "farm", "text": other_text},
            {"id": "bad"},
        ],
        "--owner-field=site",
    )
    assert get_texts(page, "#counts div") == ["read7", "original3", "duplicate3", "unreadable1"]
    assert get_texts(page, "summary .size") == ["3", "2"]
    assert get_texts(page, "summary strong") == ["Cocoa", other_text]
    assert "solar panels" in get_texts(page, ".tag")
    assert get_texts(page, ".row") == ["same100%", "edit90%"]
    bars = page.locator(".bar:not([title$=' 0 duplicates'])").all()
    assert [bar.get_attribute("title") for bar in bars] == [
        "90%: 1 duplicate",
        "100%: 2 duplicates",
    ]

    page.click(".row >> text=edit")
    assert get_highlights(page, "differs") == [["w30"], ["new30"]]
    page.click(".tab >> text=Owners")
    assert get_texts(page, "summary") == [
        "wire2 of 2 documents matched, 0 seen laterwith blog (1), farm (1)100%",
        "farm1 of 1 document matched, 1 seen laterwith wire (1)100%",
        "blog2 of 3 documents matched, 2 seen laterwith wire (2)64%",
    ]
    page.click(".tab >> text=Pairs")
    page.fill("#threshold", "91")
    assert get_texts(page, ".row") == ["samematches big100%", "copymatches small100%"]
    page.fill("#search", "EVERY  roof")
    expect(page.locator(".row")).to_have_text(["copymatches small100%"])
    page.fill("#search", "(.*")
    expect(page.locator("#detail")).to_contain_text("No pair passes")


@pytest.mark.parametrize(
    ("earlier", "later", "flags", "differences"),
    [
        (f"😀 Café {STORY}", f"😀 CAFE, {edit_story(5)}", ["--fold=accents"], ("w5", "new5")),
        (f"图书馆延长开放时间{STORY}", f"图书馆缩短开放时间{STORY}", [], ("延长", "缩短")),
        (f"{ARABIC_TEXT} اليوم {STORY}", f"{ARABIC_TEXT} أمس {STORY}", [], ("اليوم", "أمس")),
        ("Saint Jean de Mont", "saint jean de Pont", ["--shingle=1"], ("M", "P")),
        ([1, 2, 3, "a b"], [3, 2, "a c", 1], [], ("a b", "a c")),
    ],
    ids=["folds", "Chinese", "Arabic", "names", "sets"],
)  # fmt: skip
def test_differences_are_highlighted(earlier, later, flags, differences, run_and_report):
    field = "text" if isinstance(earlier, str) else "tokens"
    page = run_and_report([{field: earlier}, {field: later}], "--threshold=0.6", *flags)
    assert get_highlights(page, "differs") == [[difference] for difference in differences]
    is_right_to_left = page.locator(".text:dir(rtl)").count() == 2
    assert is_right_to_left == ("أمس" in later)


def test_passages_are_highlighted_and_other_text_is_collapsed(run_and_report):
    records = [
        {"id": "book", "title": "Title", "text": STORY},
        {"id": "essay", "text": "😀 own words. " * 200 + edit_story(30)},
    ]
    page = run_and_report(records, "--passages")
    page.click("text=Side by side")
    for marks in get_highlights(page, "shared"):
        assert [mark.strip(". \n") for mark in marks] == STORY.split(" w30 ")
    assert [marks[-1] for marks in get_highlights(page, "differs")] == ["w30", "new30"]
    assert get_texts(page, ".figure") == ["93% shared, in 1 passage", "82% alike overall"]
    assert len(get_texts(page, ".text")[1]) < 1000
    page.click(".fold")
    assert get_texts(page, ".text")[1] == records[1]["text"]


def test_report_highlights_passages_found_by_run(run_and_report):
    unique_texts = [" ".join(f"{name}{index} 😀 {name}" for index in range(200)) for name in "abcd"]
    records = [
        {
            "id": "source",
            "title": "Ｔitle ½",
            "text": f"{unique_texts[0]} {STORY} {unique_texts[1]}",
        },
        {"id": "page", "html": f"<p>{unique_texts[2]} &amp;<p><b>{STORY}</b> {unique_texts[3]}"},
    ]
    assert get_texts(run_and_report(records, "--passages"), ".text .shared") == [STORY] * 2


def test_document_view_marks_all_sources_and_ignored_text(class_page):
    page = class_page
    assert page.text_content(".tab[aria-pressed=true]") == "Documents 8"
    assert get_texts(page, ".row")[:3] == [
        "ann-1Ann · 5 sources95%", "cy-1Cy · 1 source46%", "bob-1Robert · 1 source36%"
    ]  # fmt: skip
    assert get_texts(page, ".source h2") == SOURCE_NAMES
    assert get_texts(page, ".source .caption") == ["Seen first"] * 4 + ["Seen later"]
    assert get_texts(page, ".source .text") == PASTED_PASSAGES
    assert get_texts(page, "article .shared") == PASTED_PASSAGES
    marks = page.locator("article .shared").all()
    assert len({get_background(mark) for mark in marks}) == len(SOURCE_NAMES)
    assert get_texts(page, "article .ignored") == [PROMPT]

    page.click(".row >> text=cy-1")  # the prompt is in the middle of its passage
    for _ in ("document", "pair"):
        assert PROMPT in get_texts(page, "article .ignored")
        assert "rivers" not in "".join(get_texts(page, ".text .shared"))
        page.evaluate("document.querySelector('.compare')?.click()")
    assert get_texts(page, "article .caption") == [
        "Seen first · 36% shared", "Seen later · 46% shared"
    ]  # fmt: skip


def test_owner_totals_include_sources_without_owner(class_page):
    class_page.click(".tab >> text=Owners")
    assert get_texts(class_page, "summary") == [
        "Ann1 of 2 documents matched, 1 seen laterwith No owner (1)47%",
        "Cy1 of 1 document matched, 1 seen laterwith Robert (1)46%",
        "Robert1 of 1 document matched, 0 seen laterwith Cy (1)36%",
        "No owner5 of 5 documents matched, 1 seen laterwith Ann (5)5%",
    ]


def test_owner_without_match_is_listed_and_filtered(class_page):
    page = class_page
    page.click(".tab >> text=Owners")
    assert get_texts(page, ".unmatched-owner") == ["Deirdre0 of 1 document matched0%"]
    assert page.text_content(".tab[aria-pressed=true]") == "Owners 5"
    page.fill("#threshold", "30")
    assert get_texts(page, ".unmatched-owner") == []
    page.fill("#threshold", "0")
    page.fill("#search", "deird")
    expect(page.locator("#list > *")).to_have_text(["Deirdre0 of 1 document matched0%"])
    page.fill("#search", "Robert")
    expect(page.locator(".unmatched-owner")).to_have_count(0)


@pytest.mark.parametrize("title", [None, "Head office"])
def test_record_pair_is_shown_as_table_of_fields(title, run_and_report):
    common = {"title": title, "city": "Springfield\nIllinois", "zip": "60636"}
    earlier = {"name": "😀 Jonathan Smithson", "street": "6206 Racine Avenue", "phone": "5359250"}
    later = {"name": "😀 Jonathon Smithson", "street": "6206 Racine Avenue Springfield"}
    names = "name", "phone", "street", "city", "zip"
    flags = "--preset=records", "--threshold=0.6", *(f"--text-field={name}" for name in names)
    page = run_and_report([common | earlier, common | later], *flags, "--title-field=title")
    [alert] = corpus.read_jsonl(Path("out/duplicates.jsonl"))
    scores = {name: f"{int(100 * score)}%" for name, score in alert["matches"][0]["fields"].items()}
    expected_rows = [
        [name, (common | earlier)[name], (common | later).get(name, "missing"),
         scores.get(name, "no score")]
        for name in (("title", *names) if title else names)
    ]  # fmt: skip
    assert [get_texts(row, "th, td") for row in page.locator("tbody tr").all()] == expected_rows
    assert [get_texts(page, f"td:nth-child({column}) .differs") for column in (2, 3)] == [
        ["a", "5359250"], ["o", "Springfield"]
    ]  # fmt: skip
    expected_words = {word for row in expected_rows for word in " ".join(row[:1] + row[3:]).split()}
    assert expected_words | {"Racine", "missing"} <= set(read_pdf_words(page.pdf()))
    page.set_viewport_size({"width": 360, "height": 700})
    for element in page.locator("html, .fields, td").all():
        assert element.evaluate("element => element.scrollWidth <= element.clientWidth")


def test_printed_document_has_all_sources_unfolded(class_page):
    assert_printout_is_complete(class_page.pdf())
    class_page.uncheck("text=with whole sources")
    words = read_pdf_words(class_page.pdf())
    assert (words.count("essay201"), "essay1" in words) == (2, False)
    class_page.emulate_media(media="print")
    ignored_mark = class_page.locator("#printout article .ignored")
    expect(ignored_mark).to_be_visible()
    expect(ignored_mark).to_have_css("text-decoration-line", "line-through")


def test_view_survives_reload_and_back(class_page):
    page = class_page

    def get_view():
        controls = [page.input_value(selector) for selector in ("#search", "#threshold")]
        selectors = (".tab[aria-pressed=true]", "#passing", ".row", ".row[aria-current=true]", "h2")
        return controls, [get_texts(page, selector) for selector in selectors]

    page.fill("#search", "bob2")
    expect(page.locator(".row")).to_have_count(2)
    page.fill("#threshold", "30")
    views = [get_view()]
    for selector in (".row >> text=bob-1", "text=Side by side", ".tab >> text=Pairs"):
        page.click(selector)
        views.append(get_view())
    page.fill("#threshold", "0")
    page.fill("#search", "")
    expect(page.locator(".row")).to_have_count(6)
    last_view = get_view()
    page.reload()
    assert get_view() == last_view
    for view in reversed(views[:-1]):
        page.go_back()
        assert get_view() == view
    page.goto(page.url.partition("#")[0] + "#document=nobody")
    expect(page.locator("#detail")).to_contain_text("does not have what the address refers to")


def test_documents_with_same_id_have_distinct_addresses(run_and_report):
    page = run_and_report([{"id": "a&b #1", "text": edit_story(index)} for index in (0, 1, 59)])
    page.click(".tab >> text=Documents")
    addresses = [row.get_attribute("href") for row in page.locator(".row").all()]
    texts = set()
    for address in addresses:
        page.goto(page.url.partition("#")[0] + address)
        page.reload()
        texts.add(page.text_content("article .text"))
    assert texts == {edit_story(index) for index in (0, 1, 59)}


def test_search_marks_hits_and_keeps_selection_and_cluster_size(run_and_report):
    prefix = "😀 " + generate_text("long", 3000)
    texts = [f"{prefix} {edit_story(index)}" for index in (0, 10, 20, 30)]
    page = run_and_report([{"id": f"id{index}", "text": text} for index, text in enumerate(texts)])
    page.click(".row >> text=id2")
    page.fill("#threshold", "91")
    page.fill("#search", "LONG1500  long1501")
    expect(page.locator(".text .hit")).to_have_text(["long1500 long1501"] * 2)
    expect(page.locator(".text .hit").first).to_be_in_viewport()
    assert get_texts(page, "h2") == ["id0", "id2"]
    page.fill("#search", "long")
    expect(page.locator(".text .hit")).to_have_count(2 * 1000)
    page.fill("#search", "d3")
    expect(page.locator(".row .hit")).to_have_text(["d3"])
    assert get_texts(page, "summary .size") == ["4"]
    assert "1 of 3 listed" in page.text_content("summary")


def test_duplicate_labels_only_dropping_pair(run_and_report):
    texts = {"near": edit_story(10), "far": edit_story(30, 40), "copy": STORY}
    page = run_and_report([{"id": key, "text": text} for key, text in texts.items()])
    assert get_texts(page, "h2, .status") == ["Duplicate", "near", "copy"]
    page.click(".chip >> text=far")
    assert get_texts(page, ".status") == ["Dropped because of another match"]


def test_keyboard_focus_follows_skip_link_and_show_more(run_and_report):
    page = run_and_report([{"id": index, "text": STORY} for index in range(13)])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_be_focused()
    page.press("#list .more", "Enter")
    expect(page.locator(".row").nth(10)).to_be_focused()


def test_phone_stacks_panes_and_shows_long_ids_whole(run_and_report):
    page = run_and_report([{"id": letter * 150, "text": STORY} for letter in "ab"])
    page.set_viewport_size({"width": 360, "height": 700})
    first, second = (article.bounding_box() for article in page.locator("article").all())
    assert (first["x"], first["y"] + first["height"]) == (second["x"], pytest.approx(second["y"]))
    for element in page.locator("html, h2, .row .line").all():
        assert element.evaluate("element => element.scrollWidth <= element.clientWidth")


def test_next_difference_button_scrolls_to_difference(run_and_report):
    long_text = " ".join(f"word{index}" for index in range(1000))
    page = run_and_report([{"text": long_text}, {"text": long_text.replace("word900", "other")}])
    expect(page.locator(".text .differs").last).not_to_be_in_viewport()
    page.click("text=Next difference")
    for highlight in page.locator(".text .differs").all():
        expect(highlight).to_be_in_viewport()


def test_markup_and_control_characters_are_escaped(run_and_report):
    records = [
        {
            "id": prefix + INJECTION_TEXT,
            "site": prefix + INJECTION_TEXT,
            "title": INJECTION_TEXT,
            "text": INJECTION_TEXT,
        }
        for prefix in "ab"
    ]
    page = run_and_report(records, "--owner-field=site")
    assert get_texts(page, ".text") == [f"{INJECTION_TEXT}\n{INJECTION_TEXT}"] * 2
    escaped = INJECTION_TEXT.replace("\x1b", "\\u001b").replace("\u202e", "\\u202e")
    assert get_texts(page, "h2") == get_texts(page, ".owner") == [f"a{escaped}", f"b{escaped}"]
    for tab in ("Pairs", "Owners"):
        page.click(f".tab >> text={tab}")
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.title() == "Copies found in in.jsonl"
    policy = page.get_attribute("meta[http-equiv]", "content")
    assert (policy.startswith("default-src 'none';"), "unsafe" in policy) == (True, False)


def test_report_shows_matched_revision_of_id(run_and_report, open_report):
    versions = ["first draft here", STORY, "third draft here"]
    records = [{"id": "a", "text": text} for text in versions]
    records += [{"id": "b", "text": edit_story(3)}, {"id": "b", "text": "something else"}]
    assert get_texts(run_and_report(records), ".text") == [STORY, edit_story(3)]
    assert get_texts(open_report("out/duplicates.jsonl", "in.jsonl"), ".text") == [
        STORY,
        edit_story(3),
    ]
    corpus.write_jsonl(Path("in.jsonl"), [{"text": "one"}, {"text": "two"}, *records])
    page = open_report("out/duplicates.jsonl", "in.jsonl")  # the last texts have another score
    assert (get_texts(page, ".text"), "differ from" in page.text_content("#notes")) == ([], True)
    corpus.write_jsonl(Path("in.jsonl"), [records[3], records[0], records[1]])
    page = open_report("out/duplicates.jsonl", "in.jsonl")
    assert "has several texts" in page.text_content("#notes")
    assert page.locator(".notice").count() > 0


@pytest.mark.parametrize("results_path", ["out", "out/duplicates.jsonl"])
def test_check_report_distinguishes_query_and_reference_with_same_id(
    results_path, cli, open_report
):
    write_file("old.csv", f"id,text\n1,unrelated words\n2,{STORY}\n")
    write_file("new.csv", f"id,text\n1,{edit_story(3)}\n2,other words\n")
    assert cli("run", "old.csv", "--state", "s.db").status == 0
    assert cli("check", "new.csv", "--state", "s.db", "--out", "out").status == 0
    assert get_texts(open_report(results_path, "new.csv", "--earlier", "old.csv"), ".text") == [
        STORY,
        edit_story(3),
    ]
    if results_path == "out":
        page = open_report(results_path, "new.csv")
        assert get_texts(page, ".text") == [edit_story(3)]
        assert "not among the inputs: 1." in page.text_content("#notes")


def test_large_report_limits_page_size_and_lists_omissions(open_report, monkeypatch):
    monkeypatch.setattr(selection, "MAX_ALERTS", 100_000)
    write_file("in.txt", "".join(f"a story number {index}\n" for index in range(120_002)))
    alerts = [
        build_alert(f"in.txt:{index}", f"in.txt:{index % 20_000 + 1}", 1 / 3)
        for index in range(20_001, 120_003)
    ]
    arguments = [corpus.write_jsonl(Path("a.jsonl"), alerts), "in.txt", "--format=lines"]
    page = open_report(*arguments, "--max-text=0.01")
    assert page.text_content("#passing") == "100,000 of 100,000 duplicates"
    assert page.locator("*").count() < 1000
    assert [note.split(": ")[1][:3] for note in get_texts(page, "#notes li")] == ["2. ", "99,"]
    assert len(get_texts(page, ".text")) == 2
    page.fill("#search", "in.txt:119999")
    expect(page.locator("#detail")).to_contain_text("make a report with --id in.txt:119999")
    assert (
        get_texts(open_report(*arguments, "--id=in.txt:119999"), ".text")[0]
        == "a story number 119998"
    )


def test_omitted_settings_are_loaded_from_state(cli, open_report):
    corpus.write_jsonl(
        Path("in.jsonl"), [{"site": "a", "text": "café"}, {"site": "b", "text": "cafe"}]
    )
    cli("run", "in.jsonl", "--out=out", "--state=s.db", "--fold=accents", "--owner-field=site")
    page = open_report("out/duplicates.jsonl", "in.jsonl", "--state=s.db")
    assert (get_texts(page, ".owner"), get_highlights(page, "differs")) == (["a", "b"], [[], []])


def test_report_without_alerts_shows_empty_message(run_and_report):
    assert "No document matches" in run_and_report([{"text": "alone"}]).text_content("#detail")


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("out in.jsonl --out old.html", 2, "old.html exists: add --force"),
        ("out in.jsonl old.html --out old.html --force", 2, "would replace old.html"),
        ("out in.jsonl --out out/summary.json --force", 2, "would replace out/summary.json"),
        ("in.jsonl out", 1, "in.jsonl:1 is not a result"),
        ("none in.jsonl", 1, "cannot read none"),
        ("out old.html", 1, "no input has a document that the alerts name, such as in.jsonl:2"),
        ("out in.jsonl --id in.jsonl:2 --id 7", 1, "no document has the id 7:"),
        ("out in.jsonl --text-field body", 1, "same inputs and field settings"),
    ],
)
def test_report_error_prints_one_line_and_writes_no_file(arguments, exit_code, message, cli):
    cli("run", write_file("in.jsonl", '{"text": "a"}\n' * 2), "--out", "out")
    write_file("old.html", "mine")
    result = cli("report", *arguments.split())
    assert (result.status, result.err.count("\n"), message in result.err) == (exit_code, 1, True)
    assert (Path("old.html").read_text(), Path("report.html").exists()) == ("mine", False)


def test_text_command_prints_compared_text(cli):
    write_file("in/a.pdf", formats.encode_pdf(["One", "two"]))
    write_file("in/b.jsonl", '{"id": 5, "title": "Hi", "html": "<p>You &amp; me</p>"}\nbad')
    status, stdout, stderr = cli("text", "in")
    assert (status, "Rejected in/b.jsonl:2" in stderr) == (0, True)
    assert list(map(json.loads, stdout.splitlines())) == [
        {"id": 5, "text": "Hi\nYou & me"}, {"id": "in/a.pdf", "text": "One\ntwo"}
    ]  # fmt: skip
    assert json.loads(cli("text", "in", "--id", 5).out)["id"] == 5
    assert cli("text", "in", "--id", 6).status == 1
