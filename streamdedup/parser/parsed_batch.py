"""The parsed batch that every source produces: accepted documents and rejections."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Generic, NamedTuple, TypeVar

from streamdedup.core.documents import DocumentBatch
from streamdedup.parser.record_errors import ParseResult

RecordT = TypeVar("RecordT")
RejectionT = TypeVar("RejectionT")


class ParsedBatch(NamedTuple, Generic[RecordT, RejectionT]):
    """The outcome of parsing consecutive records. Each source has its own two types."""

    documents: DocumentBatch
    records: Sequence[RecordT]  # the raw record of each document
    rejections: list[RejectionT]  # in input order


def build_parsed_batch(
    parse_result: ParseResult,
    records: Sequence[RecordT],
    build_rejection: Callable[[int, str], RejectionT],
    *,
    locations: Iterable[str] | None = None,
    hash_origin: Callable[[RecordT, str], int] | None = None,
    filter_records: Callable[[Sequence[RecordT], list[bool]], Sequence[RecordT]] | None = None,
) -> ParsedBatch[RecordT, RejectionT]:
    """Split `parse_result`, which has one document per element of `records`, by validity.

    Args:
        build_rejection: Called with the index in `records` and the reason of each invalid record.
        locations: One string per record, which is the id of a document that has none. It is
            consumed only if needed, so pass a lazy iterator.
        hash_origin: Called with each accepted record and its location, to fill the `origin`
            column. It requires `locations`.
        filter_records: Applies a mask to `records`, if the result must keep their container type.
    """
    documents, errors = parse_result
    rejections = []
    if errors:
        rejections = [build_rejection(index, reason) for index, reason in sorted(errors.items())]
        mask = parse_result.get_valid_mask()
        documents = documents.filter_documents(mask)
        records = filter_records(records, mask) if filter_records else list(compress(records, mask))
        locations = None if locations is None else compress(locations, mask)
    if locations is not None:
        if hash_origin:
            locations = list(locations)
            documents.columns["origin"] = list(map(hash_origin, records, locations))
        if None in (ids := documents.get_column("id")):
            documents.columns["id"] = [
                location if document_id is None else document_id
                for document_id, location in zip(ids, locations, strict=True)
            ]
    return ParsedBatch(documents, records, rejections)
