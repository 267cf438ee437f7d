"""Tables, JSON and web archives lose no row, value or type, and are rejected over their limits."""

import datetime
import decimal
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pytest
import zstandard
from openpyxl.styles import Font
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.worksheet.formula import ArrayFormula
from pyarrow import parquet

from streamdedup import formats as sources
from streamdedup.core.errors import InputError
from streamdedup.formats import streams
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from tests import corpus, formats
from tests.formats import write_file
from tests.test_file_variants import read_input

pytestmark = pytest.mark.usefixtures("cli")

SHEET_PART = "xl/worksheets/sheet1.xml"
TEXTS = ["one two three", "One, two, three!", "four five six"]
LAST_DAY = datetime.datetime(9999, 12, 31, 1, 2, 3, 4)


def run_and_summarize(cli, name, *flags):
    status, _, errors = cli("run", name, "--out", "out", "--force", *flags)
    assert status == 0, errors
    return json.loads(Path("out/summary.json").read_text())


def read_batch(name, **setting_values):
    settings = parse_settings(setting_values)
    [batch] = sources.read_raw_batches(sources.find_inputs([name], settings), settings)
    return batch


def replace_in_workbook(data, part_name, old, new):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source,
        zipfile.ZipFile(result := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy,
    ):
        assert old in source.read(part_name)
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, content.replace(old, new) if name == part_name else content)
    return result.getvalue()


@pytest.mark.parametrize("chunk_bytes", [100, 1 << 20])
@pytest.mark.parametrize(
    ("later_line", "later_text"),
    [("plain", "plain"), ('"quoted, cell"', "quoted, cell"), ('"two\nlines"', "two\nlines")],
)
def test_unclosed_quote_rejects_one_line(later_line, later_text, chunk_bytes, monkeypatch):
    monkeypatch.setattr(streams, "BATCH_BYTES", chunk_bytes)
    cells = [f"row {index}" for index in range(100)]
    cells[1], cells[50] = '"never closed', later_line
    texts = {str(index): cell for index, cell in enumerate(cells) if index != 1}
    table = "id,text\n" + "".join(f"{index},{cell}\n" for index, cell in enumerate(cells))
    *documents, (origin, reason) = read_input("in.csv", table)
    assert documents == list((texts | {"50": later_text}).items())
    assert (origin, "unclosed quote" in reason) == ("in.csv:3", True)


def test_rows_between_two_stray_quotes_are_restored():
    actual = read_input("in.csv", 'id,text,size\n1,a,"9\n2,b,8\n3,c,7\n4,disk 5",6\n5,d,5\n')
    assert actual[:4] == [("2", "b"), ("3", "c"), ("4", 'disk 5"'), ("5", "d")]
    assert [origin for origin, _ in actual[4:]] == ["in.csv:2"]


def test_multiline_cell_in_row_with_extra_cell_is_one_rejection():
    actual = read_input("in.csv", 'id,text\n1,a,"Dear Sir\nyes, no\nthanks\nbye"\n2,b\n')
    assert [key for key, _ in actual] == ["2", "in.csv:2"]


def test_unclosed_quote_in_header_fails_with_its_line():
    with pytest.raises(InputError, match="header at line 2 has an unclosed quote"):
        read_input("in.csv", 'Export\nid,text,"notes\n1,a,b\n2,c,d\n')


@pytest.mark.parametrize("separator", [b",", b"\t"])
def test_invalid_utf8_cell_rejects_its_row_unless_the_encoding_is_wrong(separator):
    table = b"id,text\n1,caf\xe9\n2,plain\n".replace(b",", separator)
    document, (origin, reason) = read_input("in.csv", table)
    assert (document, origin, "--encoding" in reason) == (("2", "plain"), "in.csv:2", True)
    table += b"3%sth\xe9\n" % separator
    with pytest.raises(InputError, match="--encoding"):
        read_input("in.csv", table)
    actual = read_input("in.csv", table + (b"4" + separator + "é\n".encode()) * 2)
    assert [key for key, _ in actual] == ["2", "4", "4", "in.csv:2", "in.csv:4"]


@pytest.mark.parametrize("layout", ["lines", "array", "object"])
def test_python_json_extensions_are_read_sent_and_kept(layout, cli):
    records = [
        {"id": "a", "text": "cut \ud83d emoji", "low": float("-inf"), "high": float("nan")},
        {"id": "\udc00", "text": float("inf")},
        {"id": "c", "text": float("nan")},
    ][: 1 if layout == "object" else 3]
    lines = list(map(json.dumps, records))
    text = "[\n" + ",\n".join(lines) + "\n]\n" if layout == "array" else "\n".join(lines) + "\n"
    name = write_file("in.jsonl" if layout == "lines" else "in.json", text)
    assert run_and_summarize(cli, name)["rejected"] == 0
    assert Path("out", name.replace("in", "unique")).read_text() == text
    batch, settings = read_batch(name), parse_settings({})
    sent = DocumentParser(settings).parse_json(
        list(map(batch.format.encode_message, batch.records))
    )
    assert list(sent.get_valid_documents()) == list(sources.parse_batch(batch, settings).documents)
    assert batch.format.extract_fields(batch.records[0])["text"] == records[0]["text"]


@pytest.mark.parametrize("chunk_bytes", range(8, 17))
def test_json_number_across_chunks_is_one_value(chunk_bytes, monkeypatch):
    monkeypatch.setattr(streams, "BATCH_BYTES", chunk_bytes)
    assert [key for key, _ in read_input("in.json", '[      -1.5e+30,"a"]')] == [
        "in.json:2",
        "in.json:1",
    ]


def test_overlong_json_integer_rejects_its_record():
    document, (origin, reason) = read_input("in.json", f'[{{"text": "a", "n": {"1" * 5000}}}, "b"]')
    assert (document, origin, "digits" in reason) == (("in.json:2", "b"), "in.json:1", True)


def test_int96_timestamps_keep_values_and_physical_type(cli):
    first_day = datetime.datetime(1, 1, 1, 1, 2, 3, 5)
    table = pyarrow.table({
        "text": TEXTS,
        "valid_to": [LAST_DAY, None, first_day],
        "valid_from": pyarrow.array([1, 2, -3], pyarrow.timestamp("ns")),
        "history": [[{"at": LAST_DAY}], None, []],
        "by_name": pyarrow.array(
            [[("a", LAST_DAY)], None, []], pyarrow.map_(pyarrow.string(), pyarrow.timestamp("us"))
        ),
    })  # fmt: skip
    parquet.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, row_group_size=2)
    run_and_summarize(cli, "in.parquet", "--state", "state.db", "--batch-size", 2)
    for unit in ("us", "ns"):
        source, kept = (
            parquet.ParquetFile(name, coerce_int96_timestamp_unit=unit)
            for name in ("in.parquet", "out/unique.parquet")
        )
        assert kept.schema.equals(source.schema)
        assert kept.read().equals(source.read().take([0, 2]))
    batch = read_batch("in.parquet")
    message = json.loads(batch.format.encode_message(batch.records[0]))
    assert message["valid_to"] == "9999-12-31 01:02:03.000004000"


def test_uncompared_parquet_columns_never_fail_the_file(cli):
    nanoseconds = pyarrow.array([1, 2, 3], pyarrow.timestamp("ns"))
    invalid = pyarrow.array([b"\xff", b"a", b"\xfe"]).view(pyarrow.string())
    table = pyarrow.table({
        "post": pyarrow.StructArray.from_arrays(
            [pyarrow.array(TEXTS), nanoseconds, invalid], ["body", "at", "note"]
        ),
        "invalid": invalid,
        "invalid_dictionary": invalid.dictionary_encode(),
        "zone": nanoseconds.cast(pyarrow.timestamp("ns", "Nowhere/Town")),
        "far": pyarrow.array([[2**30]] * 3, pyarrow.list_(pyarrow.date32())),
        "flags": pyarrow.array([[(True, 1)]] * 3, pyarrow.map_(pyarrow.bool_(), pyarrow.int8())),
        "lists": pyarrow.array(
            [[([1], 1)]] * 3, pyarrow.map_(pyarrow.list_(pyarrow.int8()), pyarrow.int8())
        ),
        "price": [decimal.Decimal("1.10")] * 3,
        "id": [1, 2, 3],
    })  # fmt: skip
    name = write_file("in.parquet", formats.encode_parquet(table))
    expected = parquet.read_table(name).take([0, 2]).drop_columns("invalid_dictionary")
    for flags in ([], ["--state", "state.db"], ["--change-field", "*"]):
        summary = run_and_summarize(cli, name, "--text-field", "post.body", *flags)
        assert (summary["duplicate"], summary["rejected"]) == (1, 0)
        kept = parquet.read_table("out/unique.parquet")
        assert kept.drop_columns("invalid_dictionary").equals(expected)


@pytest.mark.parametrize("encoding", ["binary", "string", "dictionary"])
def test_invalid_utf8_parquet_cell_rejects_its_row(encoding, cli):
    texts = pyarrow.array([b"one", b"caf\xe9", b"two"])
    texts = texts if encoding == "binary" else texts.view(pyarrow.string())
    texts = texts.dictionary_encode() if encoding == "dictionary" else texts
    name = write_file(
        "in.parquet", formats.encode_parquet(pyarrow.table({"n": [1, 2, 3], "text": texts}))
    )
    run_and_summarize(cli, name, "--state", "state.db")
    [rejection] = corpus.read_jsonl(Path("out/rejected.jsonl"))
    assert (rejection["origin"], "not UTF-8" in rejection["reason"]) == ("in.parquet:2", True)
    assert parquet.read_table("out/unique.parquet")["n"].to_pylist() == [1, 3]


@pytest.mark.parametrize("data_type", ["float32", "float64"])
def test_parquet_numbers_are_formatted_as_in_csv(data_type):
    table = pyarrow.table({"text": pyarrow.array([60619, 0.1, float("nan"), None], data_type)})
    assert [text for _, text in read_input("in.parquet", formats.encode_parquet(table))] == [
        "60619",
        "0.1",
        "",
        "",
    ]


def test_fingerprints_match_version_2_states():
    table = pyarrow.table({"text": ["a"], "to": [LAST_DAY], "data": [b"\xff"], "n": [1.0]})
    parquet.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True)
    write_file(
        "in.xlsx", formats.encode_workbook(A=[["title", "text", "f", None], [None, 7, "=1+1", 2.5]])
    )
    expected = {
        "in.parquet": b'{"text":"a","to":"1816-03-29 06:58:11.066281376","data":"/w==","n":1.0}',
        "in.xlsx": b'{"text":"7","f":""}',
    }
    for name, fingerprint in expected.items():
        batch = read_batch(name, change_field="*")
        assert batch.format.get_fingerprint(batch.records[0]) == fingerprint
        assert (
            batch.format.extract_fields(batch.records[0]).keys() == json.loads(fingerprint).keys()
        )


@pytest.mark.parametrize("stored_value", [b"<v></v>", b"<v>0</v>"], ids=["openpyxl", "xlsxwriter"])
def test_uncalculated_formulas_are_kept_and_follow_their_rows(stored_value, cli):
    data = formats.encode_workbook(A=[
        ["text", "n", "f"],
        [TEXTS[0], 1, "=B2*2"],
        [TEXTS[1], 2, "=B3*2"],
        [TEXTS[2], 3, '=B4*$B$2&"B4"&Other!B4'],
        [None, "=SUM(B2:B4)", "=B3"],
        ["=ROW()", 4, ArrayFormula("C6", "=SUM(B6*B2:B4)")],
        ["=ROW()", 5, '="unclosed'],
    ])  # fmt: skip
    name = write_file("in.xlsx", replace_in_workbook(data, SHEET_PART, b"<v></v>", stored_value))
    run_and_summarize(cli, name)
    rows = list(openpyxl.load_workbook("out/unique.xlsx").active.values)
    assert rows[1:4] == [
        (TEXTS[0], 1, "=B2*2"),
        (TEXTS[2], 3, '=B3*$B$2&"B4"&Other!B4'),
        (None, "=SUM(B2:B3)", "=#REF!"),
    ]
    assert (rows[4][2].ref, rows[4][2].text) == ("C5", "=SUM(B5*B2:B3)")
    assert rows[5:] == [("=ROW()", 5, '="unclosed')]


def test_calculated_formula_gives_its_cached_value(cli):
    data = formats.encode_workbook(A=[["text"], ["=6*7"]])
    name = write_file("in.xlsx", replace_in_workbook(data, SHEET_PART, b"<v></v>", b"<v>42.0</v>"))
    assert read_input(name) == [("in.xlsx:2", "42")]
    run_and_summarize(cli, name)
    assert list(openpyxl.load_workbook("out/unique.xlsx").active.values) == [("text",), (42,)]


def test_workbook_values_are_kept_in_full(cli):
    book = openpyxl.Workbook()
    book.epoch = MAC_EPOCH
    book.active.append(["text", "n", "day", "flag", "error"])
    book.active.append(["long", 0.25, datetime.datetime(2024, 2, 1, 3, 4), True, "#N/A"])
    book.save(file := io.BytesIO())
    data = replace_in_workbook(file.getvalue(), SHEET_PART, b">0.25<", b">0.30000000000000004<")
    name = write_file("in.xlsx", replace_in_workbook(data, SHEET_PART, b"long", b"long " * 10_000))
    run_and_summarize(cli, name)
    source, kept = (openpyxl.load_workbook(path).active for path in (name, "out/unique.xlsx"))
    assert list(kept.values) == list(source.values)


def test_cells_in_last_column_are_read_sparsely(cli):
    book = openpyxl.Workbook()
    for number, text in enumerate(["text", *TEXTS], 1):
        book.active.cell(number, 1, text)
        book.active.cell(number, 16_384).font = Font(bold=True)
    book.active["XFD4"] = "far"
    book.save("in.xlsx")
    assert [len(row.cells) for row in read_batch("in.xlsx").records] == [2, 2, 2]
    assert run_and_summarize(cli, "in.xlsx")["duplicate"] == 1
    kept = openpyxl.load_workbook("out/unique.xlsx").active
    assert (kept["A3"].value, kept["XFD3"].value) == (TEXTS[2], "far")


@pytest.mark.parametrize(
    ("part_name", "old", "new", "count", "message"),
    [
        (SHEET_PART, b"marker", b"a", 34 << 20, "raise max-document-bytes"),
        (SHEET_PART, b"marker", b"<a/>", 600_000, "XML tags"),
        (SHEET_PART, b"</row></sheetData>", b"<c/>", 20_000, "over 16,384 columns"),
        (SHEET_PART, b"<worksheet", b"<!DOCTYPE worksheet>", 1, "document type"),
        ("xl/styles.xml", b"<fonts", b"<a/>", 600_000, "XML tags"),
        ("xl/styles.xml", b"<fonts", b" ", 34 << 20, "raise max-document-bytes"),
    ],
)
def test_workbook_over_limit_is_rejected(part_name, old, new, count, message):
    data = formats.encode_workbook(A=[["text"], ["marker"]])
    with pytest.raises(InputError, match=message):
        read_input("in.xlsx", replace_in_workbook(data, part_name, old, new * count + old))


def test_shared_strings_are_read_without_phonetic_guides(cli):
    strings = (
        '<sst xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
        "<si><r><t>東</t></r><r><t>京</t></r><rPh sb='0' eb='2'><t>トウキョウ</t></rPh></si></sst>"
    )
    data = formats.encode_workbook(A=[["text"], [0]])
    data = replace_in_workbook(data, SHEET_PART, b't="n"', b't="s"')
    override = (
        b'<Override PartName="/xl/strings.xml" ContentType="application/vnd.openxmlformats-'
        b'officedocument.spreadsheetml.sharedStrings+xml"/><Override'
    )
    write_file("in.xlsx", replace_in_workbook(data, "[Content_Types].xml", b"<Override", override))
    with zipfile.ZipFile("in.xlsx", "a") as archive:
        archive.writestr("xl/strings.xml", strings)
    assert read_input("in.xlsx") == [("in.xlsx:2", "東京")]
    run_and_summarize(cli, "in.xlsx")
    assert openpyxl.load_workbook("out/unique.xlsx").active["A2"].value == "東京"


@pytest.mark.parametrize("is_dictionary_compressed", [False, True])
def test_warc_zst_with_dictionary_is_read(is_dictionary_compressed):
    pages = [(f"http://a.example/{index}", f"page number {index}") for index in range(200)]
    records = [
        formats.encode_warc_record("conversion", u, t.encode(), "text/plain") for u, t in pages
    ]
    dictionary = zstandard.train_dictionary(1024, records)
    frame = dictionary.as_bytes()
    frame = zstandard.compress(frame) if is_dictionary_compressed else frame
    frames = map(zstandard.ZstdCompressor(dict_data=dictionary).compress, records)
    archive = b"\x5d\x2a\x4d\x18" + len(frame).to_bytes(4, "little") + frame + b"".join(frames)
    assert read_input("in.warc.zst", archive) == pages
    for length in (6, 100, len(archive) - 5):
        with pytest.raises(InputError, match="cut short"):
            read_input("in.warc.zst", archive[:length])


def test_skipped_warc_records_are_counted_and_truncated_pages_kept(cli):
    page = formats.encode_warc_response("http://a.example/1", b"<p>one two three")
    records = [
        formats.encode_warc_record("request", "http://a.example/1", b"GET /1 HTTP/1.1\r\n\r\n"),
        formats.encode_warc_record("revisit", "http://a.example/1", b""),
        formats.encode_warc_response("http://a.example/2", b"<p>Not found", status="404 Not Found"),
        formats.encode_warc_response("http://a.example/3", b"%PDF", "application/pdf"),
        page,
        page.replace(b"example/1\r\n", b"example/4\r\nWARC-Truncated: length\r\n"),
    ]
    errors = cli("run", write_file("in.warc", b"".join(records)), "--out", "out").err
    assert (
        "Left out 2 response(s) and 2 other record(s) of the 6 in in.warc: "
        "1 with status 404, 1 application/pdf, 1 request, 1 revisit."
    ) in errors
    assert Path("out/unique.warc").read_bytes() == b"".join(records[4:])
