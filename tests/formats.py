"""Encodes records in each file format with its usual library, and decodes them."""

import csv
import gzip
import io
import json
from pathlib import Path

import docx
import openpyxl
import pyarrow
from fastwarc.warc import ArchiveIterator
from pyarrow import feather, parquet

MULTI_RECORD_FORMATS = ["jsonl", "json", "csv", "tsv", "xlsx", "parquet", "arrow", "warc"]


def to_rows(records):
    return [list(records[0]), *(list(record.values()) for record in records)]


def encode_delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def encode_workbook(**sheets):
    spreadsheet = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = spreadsheet.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return _save_to_bytes(spreadsheet.save)


def encode_parquet(table):
    return _save_to_bytes(lambda file: parquet.write_table(table, file))


def encode_warc_record(record_type, url, body, content_type="application/http; msgtype=response"):
    header = (
        f"WARC/1.1\r\nWARC-Type: {record_type}\r\nWARC-Target-URI: {url}\r\n"
        f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return header.encode() + body + b"\r\n\r\n"


def encode_warc_response(url, body, content_type="text/html", status="200 OK"):
    """Return a WARC response record with a gzip-compressed, chunked body."""
    compressed = gzip.compress(body, mtime=0)
    header = (
        f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n"
        "Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(compressed), compressed)
    return encode_warc_record("response", url, header.encode() + chunks)


def encode_word(*paragraphs, table=()):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    for cell, text in zip(document.add_table(1, len(table)).rows[0].cells, table, strict=True):
        cell.text = text
    return _save_to_bytes(document.save)


def encode_pdf(*pages):
    """Return a PDF. Each page is a list of Latin-1 lines, or empty for an image-only page."""
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>"]
    objects.append(f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>")
    for lines in pages:
        content_stream = (
            "BT /F 10 Tf 14 TL 40 800 Td " + "".join(f"({line}) ' " for line in lines) + "ET"
        )
        content_stream = (
            content_stream if lines else "500 0 0 700 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
        )
        objects.append(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] "
            f"/Resources << /Font << /F {font} >> >> /Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(content_stream)} >>\nstream\n{content_stream}\nendstream")
    text, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = (
        f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    )
    return (text + index + trailer).encode("latin-1")


def encode_records(records, suffix):
    """Encode `records`, which all have the same fields. A WARC has only the id and the text."""
    match suffix:
        case "jsonl":
            return "".join(json.dumps(record) + "\n" for record in records).encode()
        case "json":
            return json.dumps(records, indent=2, ensure_ascii=False).encode()
        case "csv" | "tsv":
            return encode_delimited(
                to_rows(records), delimiter="," if suffix == "csv" else "\t"
            ).encode()
        case "xlsx":
            return encode_workbook(Data=to_rows(records))
        case "parquet":
            return encode_parquet(pyarrow.Table.from_pylist(records))
        case "arrow":
            table = pyarrow.Table.from_pylist(records)
            return _save_to_bytes(lambda file: feather.write_feather(table, file))
        case "warc":
            return b"".join(
                encode_warc_record(
                    "conversion", record["id"], record["text"].encode(), "text/plain"
                )
                for record in records
            )


def read_records(path):
    with Path(path).open("rb") as file:
        match Path(path).suffix[1:]:
            case "jsonl":
                return list(map(json.loads, file))
            case "json":
                return json.load(file)
            case "csv" | "tsv" as suffix:
                text = io.StringIO(file.read().decode(), newline="")
                return list(csv.DictReader(text, delimiter="," if suffix == "csv" else "\t"))
            case "xlsx":
                header, *rows = openpyxl.load_workbook(file).active.values
                return [dict(zip(header, row, strict=True)) for row in rows]
            case "parquet":
                return parquet.read_table(path).to_pylist()
            case "arrow":
                return pyarrow.ipc.open_file(file).read_all().to_pylist()
            case "warc":
                return [
                    {"id": record.headers["WARC-Target-URI"], "text": record.reader.read().decode()}
                    for record in ArchiveIterator(file)
                ]


def write_file(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def _save_to_bytes(save):
    save(file := io.BytesIO())
    return file.getvalue()
