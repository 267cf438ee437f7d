import io
import json
import random
from pathlib import Path

import pytest

from streamdedup.formats.pdf import read_pdf
from streamdedup.settings import parse_settings
from tests import corpus

IMAGE = "BI /W 1 /H 1 /BPC 8 /CS /G ID {} EI"


def make_stream(content, dictionary=""):
    return f"<< {dictionary} /Length {len(content)} >>\nstream\n{content}\nendstream"


def make_pdf(*pages, annotations=(), form=None, catalog="", objects=()):
    """`pages` are content streams. `objects` are numbered from 3, and `annotations` follow them."""
    bodies = [None, None, *objects, *(f"<< /Rect [50 50 300 70] {a} >>" for a in annotations)]
    references = " ".join(f"{n + 1} 0 R" for n in range(2 + len(objects), len(bodies)))
    fonts = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Times-Roman >> >>"
    kids = []
    for content in pages:
        bodies.append(make_stream(content))
        bodies.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents {len(bodies)} 0 R "
            f"/Resources << {fonts} /XObject << /X 3 0 R >> >> /Annots [{references}] >>"
        )
        kids.append(f"{len(bodies)} 0 R")
    if form is not None:
        catalog += f" /AcroForm << /DA (/F 9 Tf) /DR << {fonts} >> /Fields [{references}] {form} >>"
    bodies[0] = f"<< /Type /Catalog /Pages 2 0 R {catalog} >>"
    bodies[1] = f"<< /Type /Pages /Kids [{' '.join(kids)}] /Count {len(kids)} >>"
    text, index = "%PDF-1.7\n", f"xref\n0 {len(bodies) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(bodies, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(bodies) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF"
    return (text + index + trailer).encode("latin-1")


def draw_text(*lines, mode=0):
    return (
        f"BT /F 10 Tf {mode} Tr 14 TL 40 800 Td {''.join(f'({line}) Tj T* ' for line in lines)}ET "
    )


def draw_image(width, height, left=0, bottom=0, pixel="x"):
    return f"q {width} 0 0 {height} {left} {bottom} cm {IMAGE.format(pixel)} Q "


def extract_pdf(data):
    return read_pdf(io.BytesIO(data), parse_settings({}))


PROSE = draw_text(*(corpus.generate_text(random.Random(seed), 10) for seed in range(20)))
STAMP, SCAN = draw_text("Scanned with CamScanner"), draw_image(595, 842)
STRIPS = "".join(draw_image(595, 20, 0, bottom) for bottom in range(0, 840, 20))
HANDWRITING = "10 10 m " + "".join(f"{n % 500} {n % 701} l " for n in range(3000)) + "S "


@pytest.mark.parametrize(
    ("pages", "is_partial"),
    [
        ([PROSE], False),
        ([PROSE + draw_image(120, 60)] * 30, False),
        ([STAMP + draw_image(120, 60)], False),
        ([SCAN + PROSE], False),
        ([SCAN + draw_text("A receipt after OCR", mode=3)], False),
        ([PROSE, "", draw_image(120, 60), "40 40 m 500 40 l S"], False),
        ([PROSE] * 9 + [PROSE + draw_image(300, 200)], False),
        ([PROSE + draw_image(500, 400)], True),
        ([PROSE, SCAN], True),
        ([PROSE] * 30 + [SCAN], True),
        ([SCAN + STAMP], True),
        ([STRIPS + STAMP], True),
        ([STAMP + "q 595 0 0 842 0 0 cm /X Do Q"], True),
        ([STAMP + HANDWRITING], True),
        ([PROSE, HANDWRITING], True),
        ([PROSE, draw_text("\\001\\002\\003\\004" * 10)], True),
    ],
    ids=range(16),
)
def test_pdf_is_partial_only_if_graphics_could_distinguish_it(pages, is_partial):
    nested_image = make_stream(draw_image(1, 1), "/Subtype /Form /BBox [0 0 1 1]")
    assert bool(extract_pdf(make_pdf(*pages, objects=[nested_image])).unread_reason) == is_partial


WIDGET = "/Subtype /Widget /T (field) "


@pytest.mark.parametrize("form", ["", "/NeedAppearances true"])
@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (WIDGET + "/FT /Tx /V (Ada Lovelace)", "Ada Lovelace"),
        (WIDGET + "/FT /Tx /V <FEFF041A04380457043200200031> /AP << /N 3 0 R >>", "Київ 1"),
        (WIDGET + "/FT /Ch /Ff 131072 /Opt [(Leeds) (York)] /V (York)", "York"),
        (WIDGET + "/FT /Ch /Ff 2097152 /Opt [(tea) (ale) (gin)] /V [(tea) (gin)]", "tea\ngin"),
        (WIDGET + "/FT /Btn /V /Yes /AS /Yes /AP << /N << /Yes 3 0 R >> >>", "field: Yes"),
        (WIDGET + "/FT /Btn /V /Yes", "field: Yes"),
        (WIDGET + "/FT /Btn /Ff 32768 /V /No /AS /No", "field: No"),
        (WIDGET + "/FT /Btn /V /Off /AS /Off", ""),
        (WIDGET + "/FT /Btn /Ff 65536 /AP << /N 3 0 R >>", ""),
        (WIDGET + "/FT /Tx", ""),
        (WIDGET + "/FT /Sig", ""),
        (WIDGET + "/FT /Tx /V (secret) /F 2", ""),
        ("/Subtype /FreeText /Contents (Typed in)", "Typed in"),
        ("/Subtype /Text /Contents (A note)", "A note"),
        ("/Subtype /Link /Contents (A tooltip)", ""),
        ("/Subtype /Highlight", ""),
    ],
)
def test_form_entries_and_notes_are_read(annotation, expected, form):
    objects = [make_stream(draw_text("shown"), "/Subtype /Form /BBox [0 0 9 9]")]
    data = make_pdf(draw_text("Name"), annotations=[annotation], form=form, objects=objects)
    assert extract_pdf(data) == (f"Name\n{expected}".strip(), None)


def test_widget_is_read_without_form_dictionary():
    data = make_pdf(draw_text("Name"), annotations=[WIDGET + "/FT /Tx /V (Ada)"])
    assert extract_pdf(data) == ("Name\nAda", None)


@pytest.mark.parametrize(
    "annotation",
    [
        WIDGET + "/FT /Tx /AP << /N 3 0 R >>",
        WIDGET + "/FT /Sig /V << /Type /Sig >>",
        WIDGET + "/FT /Tx /V (Ada)",
        "/Subtype /Ink /InkList [[1 1 9 9]]",
        "/Subtype /Stamp",
        "/Subtype /Circle",
        "/Subtype /FreeText /AP << /N 3 0 R >>",
    ],
)
def test_unreadable_or_outweighed_annotation_makes_pdf_partial(annotation):
    objects = [make_stream(draw_text("shown"), "/Subtype /Form /BBox [0 0 9 9]")]
    assert extract_pdf(
        make_pdf(PROSE, annotations=[annotation], form="", objects=objects)
    ).unread_reason


def test_xfa_values_are_read_and_pdf_is_partial():
    datasets = make_stream("<xfa:datasets><name>Ada &amp; Co</name></xfa:datasets>")
    data = make_pdf(draw_text("Please wait"), form="/XFA [(datasets) 3 0 R]", objects=[datasets])
    assert extract_pdf(data) == ("Please wait\nAda & Co", "an XFA form")


def test_attachment_makes_pdf_partial():
    names = "/Names << /EmbeddedFiles << /Names [(a) << /F (a) /EF << /F 3 0 R >> >>] >> >>"
    data = make_pdf(PROSE, catalog=names, objects=[make_stream("invoice")])
    assert extract_pdf(data).unread_reason == "attachments"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["an exam-", "ple"], "an example"),
        (["INTER-", "NATIONAL"], "INTERNATIONAL"),
        (["of COVID-", "19"], "of COVID-19"),
        (["the Anglo-", "Saxon"], "the Anglo-Saxon"),
        (["a DNA-", "based test"], "a DNA-based test"),
        (["by e-", "mail"], "by e-mail"),
        (["an X-", "ray"], "an X-ray"),
        (["state-of-the-", "art"], "state-of-the-art"),
        (["a well-", "known fact"], "a well-known fact"),
        (["co-op or co-", "op"], "co-op or co-op"),
        (["with out without with-", "out"], "with out without without"),
    ],
)
def test_line_end_hyphen_is_kept_only_if_real(lines, expected):
    assert extract_pdf(make_pdf(draw_text(*lines))).text == expected


@pytest.mark.parametrize(
    ("glyphs", "expected"),
    [
        (r"(mus)-55(\302)388(ee)", "musée"),
        (r"(muse)388(\302)-55(e)", "musée"),
        (r"(na)27(\310)305(\365ve)", "naïve"),
        (r"(gar)-55(\313)388(con)", "garçon"),
        (r"(Dvo\317)333(r)-55(\302)388(ak)", "Dvořák"),
        (r"(voil)-55(\301)388(a tout)", "voilà tout"),
        (r"(don\302t x^y ~a)", "don´t x^y ~a"),
    ],
)
def test_accent_joins_only_the_letter_that_it_overlaps(glyphs, expected):
    assert extract_pdf(make_pdf(f"BT /F 12 Tf 72 720 Td [{glyphs}] TJ ET")).text == expected


def test_run_keeps_scans_and_drops_ordinary_copy(cli):
    def run_statuses():
        alerts = map(json.loads, cli("run", "in", "--state", "state.db").out.splitlines())
        return [(alert["id"], alert["status"]) for alert in alerts]

    Path("in").mkdir()
    for name, pixel in zip("ab", "xy", strict=True):
        Path(f"in/{name}.pdf").write_bytes(make_pdf(draw_image(595, 842, pixel=pixel) + STAMP))
        Path(f"in/logo_{name}.pdf").write_bytes(make_pdf(PROSE + draw_image(90, 40, pixel=pixel)))
    assert run_statuses() == [("in/b.pdf", "original"), ("in/logo_b.pdf", "duplicate")]
    Path("in/b.pdf").write_bytes(make_pdf(draw_image(595, 842, pixel="z") + STAMP))
    assert ("in/b.pdf", "original") in run_statuses()
