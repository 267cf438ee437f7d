"""Real-world file variants give the same documents as clean files, or an error with the cause."""

import csv
import datetime
import gzip
import io
import json
import random
from pathlib import Path

import docx
import openpyxl
import pyarrow
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pyarrow import parquet

from streamdedup import formats as sources
from streamdedup.core.errors import InputError
from streamdedup.formats import streams
from streamdedup.settings import parse_settings
from tests import corpus, formats
from tests.formats import encode_delimited, write_file

ROWS = [["id", "text"], ["007", 'Zoë said "oui",\r\nthen; left'], ["8", "plain"]]
EXPECTED_DOCUMENTS = [tuple(row) for row in ROWS[1:]]
TABLE = encode_delimited(ROWS)
OBJECTS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\r\n" for record in OBJECTS)


@pytest.fixture(autouse=True)
def _use_temporary_directory(cli):
    pass


def read_input(name, data=None, **setting_values):
    """Return (id, text) for each document, followed by (origin, reason) for each rejection."""
    settings, documents, rejections = parse_settings(setting_values), [], []
    inputs = sources.find_inputs([name if data is None else write_file(name, data)], settings)
    for batch in sources.read_raw_batches(inputs, settings):
        parsed = sources.parse_batch(batch, settings)
        documents += [(document.id, document.content.decode()) for document in parsed.documents]
        rejections += [(rejection.origin, rejection.reason) for rejection in parsed.rejections]
    return documents + rejections


FILE_VARIANTS = {
    "mark.csv": TABLE.encode("utf-8-sig"),
    "wide.csv": TABLE.encode("utf-16"),
    "big-endian.CSV": ("\ufeff" + TABLE).encode("utf-16-be"),
    "semicolons.csv": "sep=;\r\n" + encode_delimited(ROWS, delimiter=";"),
    "tabs.csv": encode_delimited(ROWS, delimiter="\t"),
    "bars.csv": encode_delimited(ROWS, delimiter="|", quoting=csv.QUOTE_ALL),
    "mac.csv": TABLE.replace("text\r\n", "text\r").replace('"\r\n', '"\r'),
    "empty-rows.csv": encode_delimited(
        [[], ROWS[0], ["", ""], ROWS[1], [" "], ROWS[2], ["", "", ""]]
    ),
    "title.csv": encode_delimited([["Text", ""], ["Exported", "today"], *ROWS]),
    "header.csv": encode_delimited([[" ID", "Text "], *ROWS[1:]]),
    "wrapped-header.csv": encode_delimited([[*ROWS[0], "unit\nprice", "", ""], *ROWS[1:]]),
    "spaced.csv": 'id, text\n007, "Zoë said ""oui"",\r\nthen; left"\n8, plain',
    "notes.xlsx": formats.encode_workbook(
        A=[["Read me"]], B=[["Title"], *([None, *r] for r in ROWS)]
    ),
    "wide.jsonl": LINES.encode("utf-16"),
    "lines.json": LINES,
    "mac.jsonl": LINES.replace("\r\n", "\r"),
    "array.jsonl": json.dumps(OBJECTS),
    "pretty.jsonl": "\n".join(json.dumps(record, indent=1) for record in OBJECTS),
    "comma.json": json.dumps(OBJECTS, indent=1).replace("}\n]", "},\n]").encode("utf-8-sig"),
    "no-suffix": LINES,
}  # fmt: skip


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variant_matches_clean_file(name):
    assert read_input(name, FILE_VARIANTS[name]) == EXPECTED_DOCUMENTS


@pytest.mark.parametrize("encoding", ["windows-1252", "gb18030", "utf-16-le"])
@pytest.mark.parametrize("format", ["csv", "lines"])
def test_encoding_without_bom_requires_flag(encoding, format):
    data = "text\r\nà la mode\r\n".encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_input("in", data, format=format)
    assert read_input("in", format=format, encoding=encoding)[-1] == ("in:2", "à la mode")


def test_rejection_reason_names_required_flag():
    data = '{"text": "café"}\nid,text'.encode("cp1252")
    (_, legacy), (_, table) = read_input("in", data)
    assert ("--encoding" in legacy, "--format" in table) == (True, True)
    assert read_input("in", encoding="cp1252")[0] == ("in:1", "café")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_unique_csv_preserves_encoding_and_layout(encoding, cli):
    header, kept = "Report;\r\n\r\n Text ;N\r\n", '"北京\n欢迎";007\r\n  other ;"8"\n'
    write_file("in.csv", (header + kept + "北京 欢迎;9\r\n").encode(encoding))
    assert cli("run", "in.csv", "--out", "out", "--encoding", "gb18030").status == 0
    assert Path("out/unique.csv").read_bytes() == (header + kept).encode(encoding)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("in.csv", "id;kind;body\n1;text;a, b, c, d, e\n2;text;f\n"),
        ("in.csv", "Export\n\nid,kind,body\n"),
        ("in.xlsx", formats.encode_workbook(Data=[["id", "kind", "body"], [1, "text", "a"]])),
        ("in.parquet", formats.encode_records([{"id": 1, "kind": "text", "body": "a"}], "parquet")),
    ],
    ids=["a value says text", "a title", "xlsx", "parquet"],
)
def test_missing_text_column_error_lists_columns(name, data):
    with pytest.raises(InputError, match=r"columns are: id, kind, body\. Name .* --text-field"):
        read_input(name, data)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_empty_cells_are_accepted(suffix):
    records = [{"title": None, "text": "a", "zip": None}, {"title": "b", "text": None, "zip": 1}]
    actual = read_input(f"in.{suffix}", formats.encode_records(records, suffix), scope_field="zip")
    assert [text for _, text in actual] == ["a", "b\f"]


def test_invalid_row_does_not_stop_table():
    actual = read_input("in.csv", 'n,text\n1,a, b\n2,"a" b\n3,"two\nlines"\n4,5" disk\n5,"cut')
    assert actual[:2] == [("in.csv:4", "two\nlines"), ("in.csv:6", '5" disk')]
    assert [origin for origin, _ in actual[2:]] == ["in.csv:2", "in.csv:3", "in.csv:7"]
    assert "has 3 cells, the header 2" in actual[2][1]
    assert "unclosed quote" in actual[4][1]


def test_unquoted_tables_are_read_literally():
    texts = ['"Hello," she said', '"Never closed', "plain", 'ends in a quote"']
    assert [
        t for _, t in read_input("in.tsv", "n\ttext\n" + "".join(f"1\t{t}\n" for t in texts))
    ] == texts
    assert read_input("in.tsv", 'n\ttext\n1\t"I came.\n2\tI saw."')[1] == ("in.tsv:3", 'I saw."')
    assert read_input("in.tsv", 'n\ttext\n1\t"a\n\tb"') == [("in.tsv:2", "a\n\tb")]
    assert read_input("in.csv", ",kind,text\n0,text,a\n") == [("in.csv:2", "a")]
    assert read_input("in.csv", "text\na, b; c\n") == [("in.csv:2", "a, b; c")]


@pytest.mark.parametrize("seed", range(20))
def test_chunk_boundaries_do_not_affect_documents(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(streams, "BATCH_BYTES", rng.randint(24, 60))
    texts = ["x" + "".join(rng.choices('é北😀,"\\]\r\n ', k=rng.randrange(40))) for _ in range(30)]
    encoding = rng.choice(["utf-8", "utf-16"])
    table = encode_delimited([["n", "text"], *enumerate(texts)], lineterminator="\r\n").encode(
        encoding
    )
    array = json.dumps([*texts, 12345678], ensure_ascii=False).encode(encoding)
    reader = csv.reader(io.StringIO(table.decode(encoding), newline=""))
    origins = [f"in.csv:{reader.line_num + 1}" for _ in reader]
    assert read_input("in.csv", table) == list(zip(origins, texts, strict=False))
    assert [text for _, text in read_input("in.json", array)] == [
        *texts, "the record is neither an object nor a string"
    ]  # fmt: skip


def test_oversized_line_does_not_affect_other_lines(monkeypatch):
    monkeypatch.setattr(streams, "BATCH_BYTES", 16)
    actual = read_input("in", "a\r" + "é" * 99 + "\r\n\nb", format="lines", max_document_bytes=20)
    assert actual[:2] == [("in:1", "a"), ("in:4", "b")]
    assert (actual[2][0], "over 20 bytes" in actual[2][1]) == ("in:2", True)


def test_json_syntax_error_reports_line():
    with pytest.raises(InputError, match="not JSON at line 3"):
        read_input("in.json", '[\n{"text": "a"},\n{"text": b}]')


def test_single_json_object_resolves_nested_fields(cli):
    post = {"id": 5, "title": {"rendered": "Hi"}, "content": {"rendered": "<p>One &amp; all</p>"}}
    flags = {"html_field": "content.rendered", "title_field": "title.rendered"}
    for indent in (None, 2):
        assert read_input("post.json", json.dumps(post, indent=indent), **flags) == [
            (5, "Hi\fOne & all")
        ]


def test_workbook_cells_preserve_types_and_formats(cli):
    book = openpyxl.Workbook()
    for row in [["id", "text", "day"], [7, 1984, datetime.datetime(2024, 2, 1)], [8, "=text"]]:
        book.active.append(row)
    book.active["A2"].number_format, book.active["B3"].data_type = "000", "s"
    for row in [["text"], ["one_x000D_two"]]:
        (book["More"] if "More" in book else book.create_sheet("More")).append(row)
    book.save("in.xlsx")
    assert read_input("in.xlsx") == [("007", "1984"), (8, "=text"), ("in.xlsx:More!2", "one\rtwo")]
    assert cli("run", "in.xlsx", "--out", "out").status == 0
    kept = openpyxl.load_workbook("out/unique.xlsx")
    assert [list(sheet.values) for sheet in kept] == [list(sheet.values) for sheet in book]
    assert (kept.active["A2"].number_format, kept.active["B3"].data_type) == ("000", "s")


def test_parquet_round_trip_preserves_schema(cli):
    table = pyarrow.table({
        "ID": [1.0, float("nan")],
        "Post": [{"body": "one"}, {"body": "two"}],
        "text": [b"caf\xc3\xa9", None],
        "at": pyarrow.array([1, 2], pyarrow.timestamp("ns", "UTC")),
        "view": pyarrow.array(["a", "b"], pyarrow.string_view()),
        "kind": pyarrow.array(["a", "a"]).dictionary_encode(),
    })  # fmt: skip
    actual = read_input(
        "in.parquet", formats.encode_parquet(table), text_field=["text", "post.body"]
    )
    assert actual == [(1.0, "café\fone"), ("in.parquet:2", "two")]
    assert cli("run", "in.parquet", "--out", "out").status == 0
    assert (
        parquet.read_table("out/unique.parquet").drop_columns("ID").equals(table.drop_columns("ID"))
    )


def test_warc_yields_only_fetched_pages(cli):
    page = formats.encode_warc_response(
        "<http://a.example/1>", "<p>北京".encode("gbk"), "text/html; charset=gbk"
    )
    skipped_records = [
        formats.encode_warc_record("request", "http://a.example/1", b"GET /1 HTTP/1.1\r\n\r\n"),
        formats.encode_warc_response("http://a.example/2", b"<p>Not found", status="404 Not Found"),
        formats.encode_warc_response("http://a.example/3", b"\x89PNG", "image/png"),
    ]
    copy = formats.encode_warc_response("http://b.example/", "<p>北京".encode())
    huge = formats.encode_warc_response("http://c.example/", b"a" * 5000)
    archive = b"".join(map(gzip.compress, [*skipped_records, page, copy, huge]))
    actual = read_input("in.warc.gz", archive, max_document_bytes=1000, scope_field="site")
    assert actual[:2] == [("http://a.example/1", "北京"), ("http://b.example/", "北京")]
    assert (actual[2][0], "over 1,000 bytes" in actual[2][1]) == ("in.warc.gz:6", True)
    assert "Left out 2 response" in cli("run", "in.warc.gz", "--out", "out").err
    assert Path("out/unique.warc").read_bytes() == page + huge


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1251", "Столиця України стоїть на Дніпрі"), ("gbk", "北京是中国的首都，也是一座历史名城")],
)
def test_page_without_charset_has_encoding_detected(encoding, text):
    assert read_input("in.html", f"<p>{text}".encode(encoding)) == [("in.html", text)]


def test_word_accepts_tracked_changes_and_reads_text_boxes_once():
    def build_run(text):
        return f"<w:r><w:t>{text}</w:t></w:r>"

    box = f"<w:p>{build_run('box')}</w:p>"
    paragraph = (
        f"<w:p {nsdecls('w')} xmlns:mc='mc'>{build_run('ke')}<w:ins>{build_run('pt')}</w:ins>"
        f"<w:moveFrom>{build_run('moved')}</w:moveFrom>"
        f"<w:r><w:br/><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>"
        f"<w:hyperlink>{build_run('link')}</w:hyperlink></w:p>"
    )
    document = docx.Document()
    document.element.body.insert(0, parse_xml(paragraph))
    document.save("in.docx")
    assert read_input("in.docx") == [("in.docx", "kept\nlink\nbox")]


def test_directory_yields_one_document_per_file_and_lists_kept_files(cli):
    files = {
        "a.txt": "Café one two three".encode("utf-16"),
        "b.md.gz": gzip.compress("# Café one two three".encode()),
        "c/d.html": "<meta charset=latin1><p>Café one two three".encode("latin-1"),
        "e.docx": formats.encode_word("Café", "one\ttwo", table=["three"]),
        "f.PDF": formats.encode_pdf(["Café one"], [], ["two th-", "ree"]),
        "legacy.txt": "Café".encode("latin-1"),
        "scan.pdf": formats.encode_pdf([]),
        "torn.docx": formats.encode_word("Café")[:-40],
        "torn.pdf": formats.encode_pdf(["Café"])[:200],
        "z.txt": "something else",
        "marks.csv": "name,mark\nA,1\n",
        "photo.jpg": b"\xff\xd8",
        "~$e.docx": "lock",
        ".git/x.txt": "hidden",
    }
    for name, data in files.items():
        write_file(f"in/{name}", data)
    status, _, err = cli("run", "./in/", "--out", "out")
    assert status == 0
    scan_notice = "in/f.PDF has only a picture on 1 of the 3 pages"
    for notice in ("of no known format: .jpg", "Left out in/marks.csv", scan_notice):
        assert notice in err
    alerts = corpus.read_jsonl(Path("out/duplicates.jsonl"))
    assert [(a["id"], a["cluster"], a["matches"][0]["score"]) for a in alerts] == [
        *((f"in/{name}", "in/a.txt", 1) for name in list(files)[1:4]),
        ("in/f.PDF", "in/f.PDF", 1),  # partly read, so it is kept
    ]
    assert alerts[-1]["matches"][0]["id"] == "in/a.txt"
    reasons = {r["origin"]: r["reason"] for r in corpus.read_jsonl(Path("out/rejected.jsonl"))}
    assert list(reasons) == [f"in/{name}" for name in list(files)[5:9]]
    causes = ["--encoding", "scanned", "cut short", "cut short"]
    assert all(cause in reason for cause, reason in zip(causes, reasons.values(), strict=True))
    assert Path("out/unique/in.txt").read_text() == "in/a.txt\nin/f.PDF\nin/z.txt\n"
    assert [id for id, _ in read_input("in/**/[a-d].*")] == [
        "in/a.txt",
        "in/b.md.gz",
        "in/c/d.html",
    ]


def test_new_file_in_directory_preserves_earlier_decisions(cli):
    def collect_alerts():
        lines = cli("run", "in", "--state", "s.db").out.splitlines()
        return [(alert["id"], alert["status"]) for alert in map(json.loads, lines)]

    write_file("in/b.txt", "one two three")
    assert collect_alerts() == []
    write_file("in/a.txt", "one two three")
    assert collect_alerts() == [("in/a.txt", "duplicate")]


def test_single_text_file_is_one_document_unless_format_is_lines(cli):
    write_file("list.txt", "one two\r\n\r\nOne, two\r\nthree")
    assert "add --format lines" in cli("run", "list.txt").err
    assert cli("run", "list.txt", "--format", "lines", "--out", "out").status == 0
    assert corpus.read_jsonl(Path("out/duplicates.jsonl"))[0]["id"] == "list.txt:3"
    assert Path("out/unique.txt").read_bytes() == b"one two\r\nthree"
