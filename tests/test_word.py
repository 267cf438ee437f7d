import io
import random
import zipfile

import docx
import pytest

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.word import read_word
from streamdedup.settings import parse_settings
from tests import corpus

SCHEMAS = "http://schemas.openxmlformats.org"
NAMESPACES = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:m="{SCHEMAS}/officeDocument/2006/math" '
    f'xmlns:a="{SCHEMAS}/drawingml/2006/main" xmlns:c="{SCHEMAS}/drawingml/2006/chart" '
    f'xmlns:wp="{SCHEMAS}/drawingml/2006/wordprocessingDrawing" xmlns:v="urn:vml" xmlns:w14="w14"'
)


def make_relationships(targets):
    items = (
        f'<Relationship Type="x/{relationship}" Target="{name}"/>'
        for relationship, name in targets.items()
    )
    return f"<Relationships>{''.join(items)}</Relationships>"


def make_docx(body, prolog="", **parts):
    """`parts` maps a type of relationship to the XML of the part."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", make_relationships({"officeDocument": "/word/main.xml"}))
        document = f"{prolog}<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>"
        archive.writestr("word/main.xml", document)
        targets = {relationship: f"{relationship}.xml" for relationship in parts}
        archive.writestr("word/_rels/main.xml.rels", make_relationships(targets))
        for relationship, content in parts.items():
            archive.writestr(f"word/{relationship}.xml", f"<root {NAMESPACES}>{content}</root>")
    return buffer


def make_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def make_paragraph(*content):
    return f"<w:p>{''.join(content)}</w:p>"


def make_picture(width_inches, height_inches):
    size = f'cx="{width_inches * 914400}" cy="{height_inches * 914400}"'
    return f"<w:r><w:drawing><wp:inline><wp:extent {size}/><a:blip/></wp:inline></w:drawing></w:r>"


def extract_docx(body, **parts):
    return read_word(make_docx(body, **parts), parse_settings({}))


PROSE = make_paragraph(make_run(corpus.generate_text(random.Random(0), 200)))
STYLES = """<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>
    <w:style w:styleId="Derived"><w:basedOn w:val="Secret"/></w:style>"""


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (make_run("a") + make_run("b", "<w:vanish/>") + make_run("c"), "ac"),
        (make_run("a", '<w:vanish w:val="0"/>'), "a"),
        ("<w:pPr><w:rPr><w:vanish/></w:rPr></w:pPr>" + make_run("a"), "a"),
        (make_run("a", "<w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange>"), "a"),
        (make_run("a") + make_run("b", '<w:rStyle w:val="Derived"/>'), "a"),
        (
            '<w:pPr><w:pStyle w:val="Secret"/></w:pPr>'
            + make_run("a")
            + make_run("b", '<w:vanish w:val="false"/>'),
            "b",
        ),
        (
            f"{make_run('お')}<w:r><w:ruby><w:rt>{make_run('ちゃ')}</w:rt>"
            f"<w:rubyBase>{make_run('茶')}</w:rubyBase></w:ruby></w:r>",
            "お茶",
        ),
        ('<w:pPr><w:tabs><w:tab w:pos="9"/></w:tabs></w:pPr>' + make_run("a"), "a"),
    ],
)
def test_hidden_text_and_phonetic_guides_are_omitted(content, expected):
    assert extract_docx(make_paragraph(content), styles=STYLES) == (expected, None)


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("<m:f><m:num>{}</m:num><m:den>{}</m:den></m:f>", "x / 2"),
        ("<m:sSup><m:e>{}</m:e><m:sup>{}</m:sup></m:sSup>", "x ^ 2"),
        ("<m:sSub><m:e>{}</m:e><m:sub>{}</m:sub></m:sSub>", "x _ 2"),
        ("{}<m:rad><m:deg/><m:e>{}</m:e></m:rad>", "x √ 2"),
        ('<m:nary><m:naryPr><m:chr m:val="∑"/></m:naryPr><m:e>{}{}</m:e></m:nary>', "∑ x2"),
    ],
)
def test_equation_is_read_in_linear_form(equation, expected):
    content = equation.format(*(f"<m:r><m:t>{text}</m:t></m:r>" for text in "x2"))
    text, unread_reason = extract_docx(
        make_paragraph(make_run("So"), f"<m:oMath>{content}</m:oMath>")
    )
    assert (text.split(), unread_reason) == (["So", *expected.split()], None)


def test_notes_charts_and_diagrams_follow_the_body():
    extracted = extract_docx(
        make_paragraph(make_run("Body")),
        header=make_paragraph(make_run("Top")),
        diagramData="<a:p><a:r><a:t>Step</a:t></a:r></a:p>",
        chart="<c:f>A1:A2</c:f><c:pt> <c:v>12</c:v></c:pt><c:pt><c:v>7</c:v></c:pt>",
        endnotes=make_paragraph(make_run("End")),
        footnotes=make_paragraph(make_run("Foot")),
    )
    assert extracted.text.split() == ["Body", "Foot", "End", "12", "7", "Step"]
    assert extracted.unread_reason is None


@pytest.mark.parametrize(
    ("body", "is_partial"),
    [
        (PROSE + make_paragraph(make_picture(2, 1)), False),
        (make_paragraph(make_run("Memo"), make_picture(2, 1)), False),
        (PROSE * 20 + make_paragraph(make_picture(4, 3)), False),
        (PROSE + make_paragraph(make_picture(4, 3)), True),
        (PROSE + make_paragraph(make_picture(2, 1) * 9), True),
        (PROSE * 20 + make_paragraph(make_picture(6, 8)), True),
        (PROSE + '<v:shape style="width:6in;height:400.5pt"><v:imagedata/></v:shape>', True),
        (PROSE + make_paragraph("<w:r><w:object/></w:r>"), True),
        (PROSE + "<w:altChunk/>", True),
        (PROSE + make_paragraph("<w:r><w:commentReference/></w:r>"), True),
        (PROSE + "<w:sdt><w:sdtPr><w14:checkbox/></w:sdtPr></w:sdt>", True),
        (PROSE + make_paragraph("<w:del><w:r><w:object/></w:r></w:del>"), False),
    ],
    ids=range(12),
)
def test_document_is_partial_only_if_unread_content_could_distinguish_it(body, is_partial):
    assert bool(extract_docx(body).unread_reason) == is_partial


def test_header_longer_than_body_makes_document_partial():
    assert "headers" in extract_docx(make_paragraph(make_run("Page")), header=PROSE).unread_reason


def test_text_matches_python_docx():
    document = docx.Document()
    for text in ("One\ttwo", "", "three\nfour & <five>", " six "):
        document.add_paragraph(text).add_run("é").bold = True
    document.save(buffer := io.BytesIO())
    expected = "\n".join(paragraph.text for paragraph in document.paragraphs)
    assert read_word(buffer, parse_settings({})) == (expected, None)


@pytest.mark.parametrize(
    ("body", "repeat_count", "prolog", "message"),
    [
        ("<w:p/>", 4_200_000, "", "4,194,304 XML tags"),
        ("<w:p>", 300, "", "nested over 256"),
        (make_paragraph(make_run("x" * 600)), 2, "", "over 1,000 bytes"),
        (make_paragraph(make_picture(6, 8)), 1, "", "OCR"),
        (make_paragraph(make_run("&x;")), 1, '<!DOCTYPE d [<!ENTITY x "y">]>', "DOCTYPE"),
    ],
    ids=["tags", "depth", "length", "picture", "doctype"],
)
def test_document_past_a_limit_is_rejected(body, repeat_count, prolog, message):
    with pytest.raises(InvalidRecordError, match=message):
        read_word(
            make_docx(body * repeat_count, prolog), parse_settings({"max_document_bytes": 1000})
        )
