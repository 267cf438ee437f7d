"""Bulk decoding of JSON Lines equals line-by-line decoding, at any chunk boundaries."""

import random
from itertools import pairwise

import pytest

from streamdedup import formats
from streamdedup.formats.lines import Lines, split_at_line_ends
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings

VALID_LINES = [b'{"id": 1, "text": "a"}', b'{"text": "b\\n}", "more": {"c": [{}]}}\r']
EDGE_CASES = [
    [b'{"text": "one"}{"text": "two"}'],
    [b'{"text": "one"} {"text": "two"}', b'{"text": "spread", "a": [{}', b"]}"],
    [b'{"text": "one"} {"text": "two"}', b'{"text": "spread", "a": [', b"{}]}"],
    [b'{"text": "one"} {"text": "two"}', b'{"text": "spread}', b'{"}'],
    [b'{"text": "one"}\r{"text": "two"}'],
    [b'{"text": "\xff"}'],
    [b'{"text": "' + b"long " * 200 + b'"}'],
    [b'{"text": "deep", "a": ' + b"[" * 210 + b"]" * 210 + b"}"],
    [b'\xef\xbb\xbf{"text": "marked"}'],
    [b' {"text": "spaced"} '],
    [b"", b" \t", b"\r", b"\x0c"],
    [b"{}", b"[1]", b"{", b"}"],
]


@pytest.mark.parametrize("edge_case_lines", EDGE_CASES)
def test_bulk_decoding_matches_line_by_line_decoding(edge_case_lines, tmp_path):
    lines, path = [*VALID_LINES, *edge_case_lines, *VALID_LINES], tmp_path / "input.jsonl"
    path.write_bytes(b"\n".join(lines))
    settings = parse_settings({"max_document_bytes": 900})
    [first_batch, last_batch] = formats.read_raw_batches(
        formats.find_inputs([str(path)], settings), settings
    )
    parsed = [formats.parse_batch(batch, settings) for batch in (first_batch, last_batch)]

    line_results = [
        (line_number, line, DocumentParser(settings).parse_json([line]))
        for line_number, line in enumerate(lines, 1)
        if line.strip()
    ]
    assert [
        (record, document.content)
        for documents, records, _ in parsed
        for document, record in zip(documents, records, strict=True)
    ] == [
        (line, result.documents.contents[0])
        for _, line, result in line_results
        if not result.errors
    ]
    assert [rejection.origin for rejection in parsed[0].rejections] == [
        f"{path}:{line_number}" for line_number, _, result in line_results if result.errors
    ]


@pytest.mark.parametrize("seed", range(50))
def test_split_at_line_ends_ignores_chunk_boundaries(seed):
    rng = random.Random(seed)
    text = bytes(rng.choices(b"ab\r\n", k=rng.randrange(60)))
    boundaries = sorted(rng.choices(range(len(text) + 1), k=8))
    chunks = [text[start:stop] for start, stop in pairwise([0, *boundaries, len(text)])]

    line_batches = list(map(Lines.from_block, split_at_line_ends(chunks, max_line_bytes=60)))
    terminated_text = text if text.endswith(b"\n") or not text else text + b"\n"
    assert [line for lines in line_batches for line in lines] == terminated_text.split(b"\n")[:-1]
    assert b"".join(lines.join_lines() for lines in line_batches) == terminated_text

    blocks = split_at_line_ends(chunks, max_line_bytes=60, splits_at_cr=True)
    assert [line for block in blocks for line in block.splitlines(True)] == text.splitlines(True)


def test_split_at_line_ends_truncates_line_spanning_chunks():
    blocks = split_at_line_ends([b"a\nbb", b"bbbb", b"bbbb", b"bb\nc\n"], max_line_bytes=5)
    assert [line for block in blocks for line in Lines.from_block(block)] == [b"a", b"bbbbb", b"c"]
