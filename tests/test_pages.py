import random
import sys

import pytest
from resiliparse.extract.html2text import extract_plain_text

from streamdedup import Detector
from streamdedup.core.documents import BoostedFields
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from streamdedup.text.html import extraction
from streamdedup.text.html.markup import trim_page
from tests import corpus
from tests.support import get_statuses


def make_article(seed, paragraph_count=3):
    rng = random.Random(seed)
    return [corpus.generate_text(rng, 30) for _ in range(paragraph_count)]


def make_page(site, paragraphs):
    """Return a page with `paragraphs` and several times as much boilerplate, seeded by `site`."""
    rng = random.Random(site)
    links = "".join(
        f'<li><a href="/{index}">{corpus.generate_text(rng, 4)}</a>' for index in range(40)
    )
    return f"""<!DOCTYPE html><html><head><title>{site}</title><style>p {{ margin: 0 }}</style>
        <script>var menu = "<div><p>{corpus.generate_text(rng)}";</script></head>
        <body><nav><ul>{links}</ul></nav><div class="advert">{corpus.generate_text(rng, 40)}</div>
        <main><article><p>{"<p>".join(paragraphs)}</article></main>
        <aside>{corpus.generate_text(rng)}</aside><footer>{corpus.generate_text(rng)}</footer></body></html>"""


def read_document(record, **settings):
    [document] = (
        DocumentParser(parse_settings(settings)).parse_objects([record]).get_valid_documents()
    )
    return document


def extract_page_blocks(html):
    return read_document({"html": html}).content.decode().split("\n\n")


def test_pages_match_by_article_and_not_by_site():
    records = [
        {"html": make_page("north", make_article(1))},
        {"html": make_page("north", make_article(2))},
        {"html": make_page("south", make_article(1))},
        {"text": " ".join(make_article(2))},
    ]
    results = Detector().add(records)
    assert get_statuses(results) == ["original", "original", "duplicate", "duplicate"]
    assert [result.matches[0].score for result in results[2:]] == [1, 1]


def test_short_and_missing_articles_do_not_match_by_boilerplate():
    articles = [["The ferry is late."], ["School is out."]]
    results = Detector().add([{"html": make_page("north", paragraphs)} for paragraphs in articles])
    assert get_statuses(results) == ["original", "original"]
    empty_page = "<html><body><nav>Home News Sport</nav><div id=app></div><footer>Ours</footer>"
    assert get_statuses(Detector().add([{"html": empty_page}] * 2)) == ["empty", "empty"]


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("just text, a < b &amp; c", ["just text, a < b & c"]),
        ("<p>One\n two</p><div>th<b>re</b>e<br>four</div>", ["One two", "three", "four"]),
        ("<ul><li><a href=a>Only</a><li><a href=b>links</a></ul>", ["Only", "links"]),
        ('<div class="sidebar">Still text</div>', ["Still text"]),
        ("<footer>All there is</footer>", ["All there is"]),
        ("<body><p>Take</p><ul><li>flour<li>eggs</ul>", ["Take", "flour", "eggs"]),
        (
            "<body><div><UL><li>flour<ul><li>fine</ul><li>eggs</div>x",
            ["flour", "fine", "eggs", "x"],
        ),
        ("<body><ul><li>Home<ul><li><a href=a>News</a></ul></ul><p>Story", ["Story"]),
        ("<body><nav><ul><li><a href=a>News</ul></nav><p>Story", ["Story"]),
        ("<body><div><nav>News</div><p>Story</nav>", ["Story"]),
        ("<figure><table><tr><td>Leeds</table><figcaption>1</figcaption></figure>", ["Leeds"]),
        ("<body><p>お<ruby>茶<rt>ちゃ</rt></ruby>を<b>飲</b>む", ["お茶を飲む"]),
        ("<body><p>1<b>&ndash;</b>2<b> 円 </b>", ["1–2 円"]),
        ('<meta charset="koi8-r"><p>café', ["café"]),
        (
            "<body><div class=sidebar>The whole story is here</div>Ad",
            ["The whole story is here", "Ad"],
        ),
        ("<frameset><frame src=a></frameset>", [""]),
        ("", [""]),
    ],
)
def test_fragments_and_plain_pages_keep_their_text(html, expected):
    assert extract_page_blocks(html) == expected


def test_wordpress_post_is_converted_to_plain_text():
    post = {
        "title": {"rendered": "Fish &amp; chips &#8211; <em>a</em> guide"},
        "content": {"rendered": "\n<p>Fry&nbsp;twice.</p>\n"},
    }
    document = read_document(post, html_field="content.rendered", title_field="title.rendered")
    assert document.content.decode() == "Fish & chips – a guide\fFry\xa0twice."
    assert document.has_title


def test_reader_selects_and_validates_html_field():
    record = {"text": "plain", "html": "<p>page"}
    assert read_document(record).content == b"plain"
    assert read_document(record, html_field="html").content == b"page"
    assert read_document(record | {"text": ""}).content == b"page"
    assert read_document({"html": "<p>page", "tokens": 17}).content == b"page"
    assert read_document({"html": "<p>page \ud800"}).content.startswith(b"page ")
    invalid_records = [{"html": 5}, {"html": "<p>" * 400}]
    reasons = [result.reason for result in Detector(max_document_bytes=1000).add(invalid_records)]
    for reason, cause in zip(reasons, ("html is a number", "1,000 bytes"), strict=True):
        assert cause in reason


def test_boosted_fields_come_from_main_text():
    html = f"""<head><meta name="Keywords" content="cocoa, Bahia"></head><nav><h2>Menu</h2>
        <b>Log in</b></nav><article><h1>Late\n harvest</h1><p>The <strong>cocoa crop</strong>
        {make_article(1)}<h2>Rain</h2></article>"""
    assert read_document({"html": html}).boosted_fields == BoostedFields(
        "Late harvest\n\nRain", "cocoa crop", "cocoa, Bahia"
    )
    assert read_document({"html": html}, keywords=0).boosted_fields is None


def test_keywords_do_not_span_blocks():
    html = "<div>cocoa</div><div>harbour</div><table><tr><td>ferry<td>strike</table>tin<br>mine"
    [result] = Detector().add([{"html": html}])
    assert {"cocoa", "harbour", "ferry", "strike"} <= {tag.term for tag in result.keywords}
    assert all(len(tag.term.split()) == 1 for tag in result.keywords)


def repeat_with_index(pattern, count):
    return "".join(map(pattern.format, range(count)))


TOO_COMPLEX_PAGES = {
    "nested": "<div>" * 100_000,
    "unmatched end tags": "<div></span>" * 50_000,
    "end tags out of scope": "<span><div></span>" * 50_000,
    "end tags in comments": "<div><!-- </div> -->" * 50_000,
    "end tags in values": '<div title="></div>">' * 50_000,
    "slashes": "<div/>" * 50_000,
    "slashes after svg": "<svg>" + "<div/>" * 50_000,
    "links in math": "<math>" + "<a>" * 50_000,
    "cells in no table": "<td><div></td>" * 50_000,
    "out of a table": repeat_with_index("<table><b id={}>x</table>", 5000),
    "lists": "<li><dd>" * 50_000,
    "wide at depth": "<div>" * 3000 + "<br>" * 100_000,
    "reopened": "<p>" + repeat_with_index("<b id={}>", 1000) + "<p>x" * 1000,
    "attributes": f"<p {repeat_with_index('a{} ', 100_000)}>",
    "merged attributes": repeat_with_index("<body a{}>", 100_000),
    "menus": "<nav>" * 2000 + "x" * 1_000_000 + "</nav>" * 2000,
    "options": "<select>" + "<option>x" * 100_000,
}
MALFORMED_PAGES = {
    "cells": "<table>" + repeat_with_index("<tr><td><font size={}><b>x<td><span>y", 5000),
    "paragraphs": "<p><font size=2>x" * 5000,
    "items": "<ul>" + "<li><a href=x>x" * 5000,
    "misnested": "<b><p>x</b></p>" * 5000,
    "svg": "<svg>" + "<path/>" * 5000 + "</svg>x",
    "script": "<script>" + "<div>" * 5000 + "</script>x",
    "deep": "<div>" * 500 + "x",
}


@pytest.mark.parametrize("case_name", TOO_COMPLEX_PAGES)
def test_too_complex_page_is_rejected(case_name):
    [result] = Detector().add([{"html": TOO_COMPLEX_PAGES[case_name]}])
    assert "nested or unclosed" in result.reason


@pytest.mark.parametrize("case_name", MALFORMED_PAGES)
def test_malformed_page_is_read(case_name):
    assert extract_page_blocks(MALFORMED_PAGES[case_name])[-1].startswith("x")


def test_trimming_changes_no_visible_text():
    markup_tokens = [
        *(
            "<script>",
            "</script>",
            "</SCRIPT >",
            "<style>",
            "</style>",
            "<textarea>",
            "</textarea>",
        ),
        *("<!--", "-->", "--!>", "<!", "<?", "</", "<", ">", "-", "/", "=", '"', "'", " ", "\n"),
        *("<p>", "</p>", "<a ", "<b x=", "</b>", "word", "é", "<scripts>", "<br/>"),
    ]
    rng = random.Random(0)
    for _ in range(20_000):
        html = "".join(rng.choices(markup_tokens, k=rng.randrange(14)))
        trimmed = trim_page(html.encode()).markup
        assert extract_plain_text(trimmed).strip() == extract_plain_text(html).strip(), html


def test_rewriting_lists_and_menus_changes_no_text_outside_menus():
    markup_tokens = [
        "<ul>",
        "</ul>",
        "<li>",
        "<nav>",
        "</nav>",
        "<div>",
        "</div>",
        "<a>",
        "</a>",
        "é ",
        "b ",
    ]
    rng = random.Random(0)
    for _ in range(5000):
        html = "".join(rng.choices(markup_tokens, k=rng.randrange(16)))
        before, after = (
            extract_plain_text(markup, skip_elements=["nav"], list_bullets=False).split()
            for markup in (html, trim_page(html.encode()).markup)
        )
        assert after == before, html


def test_missing_resiliparse_error_names_the_extra(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "resiliparse.parse.html", None)
    extraction._import_resiliparse.cache_clear()
    request.addfinalizer(extraction._import_resiliparse.cache_clear)
    page_result, text_result = Detector().add([{"html": "<p>x"}, "x"])
    assert "pip install 'streamdedup[html]'" in page_result.reason
    assert text_result.status == "original"
