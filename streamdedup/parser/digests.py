"""Hashes that distinguish a repeat of an id from a revision."""

from collections.abc import Sequence
from itertools import compress, count

from xxhash import xxh3_64_intdigest as hash64

from streamdedup.core.documents import MEMBER_END, DocumentBatch
from streamdedup.parser.record_errors import RecordErrors
from streamdedup.parser.values import (
    Fields,
    RecordColumns,
    encode_canonical,
    encode_sorted,
    get_value,
)
from streamdedup.settings import Settings
from streamdedup.settings.fields import PARTLY_READ_FIELD, WHOLE_RECORD


def compute_digests(
    documents: DocumentBatch, records: RecordColumns, errors: RecordErrors, settings: Settings
) -> list[int]:
    """Hash each document's compared content, and the values of its `change_field`s."""
    contents: Sequence[bytes] = documents.contents
    if any(is_set := documents.columns.get("is_set", ())):
        pairs = zip(contents, is_set, strict=True)
        contents = [_sort_members(content) if flag else content for content, flag in pairs]
    digests = list(map(hash64, contents))
    if paths := settings.change_field:
        values = records.rows
        if WHOLE_RECORD not in paths:
            values = [[get_value(row, path) for path in sorted(set(paths))] for row in values]
        encoded = errors.map_records(
            encode_canonical, values, default=b"", fast_function=encode_sorted
        )
        digests = list(map(hash64, encoded, digests))
    # The unread part may be what changed, so the hash of the page or the file counts too.
    if any(is_partial := documents.columns.get("is_partial", ())):
        page_hashes = documents.get_column("page_hash")
        for index in compress(count(), is_partial):
            marker = get_value(records.rows[index], PARTLY_READ_FIELD)
            digests[index] = hash64(ascii((marker, page_hashes[index])).encode(), digests[index])
    return digests


def compute_record_digests(
    documents: DocumentBatch, rows: Sequence[Fields], settings: Settings
) -> list[int]:
    """Hash each whole record, as format versions 1 and 2 did for the digests that they stored."""
    if any(page_hashes := documents.columns.get("page_hash", ())):
        name, pairs = settings.html_field, zip(rows, page_hashes, strict=True)
        rows = [{**row, name: page_hash} if page_hash else row for row, page_hash in pairs]
    # A record that cannot be encoded was never stored, so the failure rejects nothing.
    return list(
        map(
            hash64,
            RecordErrors().map_records(
                encode_canonical, rows, default=b"", fast_function=encode_sorted
            ),
        )
    )


def _sort_members(content: bytes) -> bytes:
    return MEMBER_END.join(sorted(content.split(MEMBER_END)))
