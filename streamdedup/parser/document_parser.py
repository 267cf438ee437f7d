"""Parses records into documents, with a reason for each invalid record.

It processes a chunk of records one field at a time, so that the loops run in built-ins.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from operator import xor
from types import NoneType
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest as hash64

from streamdedup.core.batching import iter_slices
from streamdedup.core.documents import (
    DocumentBatch,
    InvalidRecordError,
    hash_id,
    hash_scope,
)
from streamdedup.core.results import Id
from streamdedup.parser import values
from streamdedup.parser.contents import ContentExtractor, format_size_error
from streamdedup.parser.decoders.json import decode_json, decode_record
from streamdedup.parser.digests import compute_digests, compute_record_digests
from streamdedup.parser.record_errors import ParseResult, RecordErrors
from streamdedup.parser.values import Fields, RecordColumns, decode_utf8, to_scalar
from streamdedup.settings import Settings
from streamdedup.settings.fields import KAFKA_KEY, PARTLY_READ_FIELD
from streamdedup.similarity.registry import MEASURES

RECORDS_PER_CHUNK = 256  # small enough that a chunk's objects stay in the CPU cache

Keys = Sequence[bytes | None]

_encode_json, _decode_object = msgspec.json.Encoder().encode, msgspec.json.Decoder(dict).decode


class DocumentParser:
    """Parses records according to the field settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._extractor = settings, ContentExtractor(settings)
        self._validate_input = MEASURES[settings.measure].validate_input
        self._placeholder: Fields = dict.fromkeys(settings.text_field, "")  # for invalid records

    def parse_objects(self, records: Sequence[Any]) -> ParseResult:
        """Parse the strings and mappings that a library caller passed."""
        types, errors = set(map(type, records)), RecordErrors()
        if len(types) != 1:
            return ParseResult.concatenate_parts(
                self.parse_objects(list(group)) for _, group in groupby(records, type)
            )
        if isinstance(records[0], str):
            if self.settings.scope_field:
                return ParseResult.reject_all(
                    len(records), "a plain text has no scope-field: give an object"
                )
            return self._finalize_result(
                self._extractor.extract_from_texts(records, errors), errors
            )
        if isinstance(records[0], Mapping):
            return self._parse_mappings(records, errors)
        reason = f"a document is a string or a mapping, not {types.pop().__name__}"
        return ParseResult.reject_all(len(records), reason)

    def parse_json(self, raw_records: Sequence[bytes], keys: Keys = ()) -> ParseResult:
        return ParseResult.concatenate_parts(
            self._parse_json_chunk(raw_records[chunk], keys[chunk])
            for chunk in iter_slices(raw_records, RECORDS_PER_CHUNK)
        )

    def parse_converted(
        self, to_fields: Callable[[Any], Fields], records: Sequence[Any]
    ) -> ParseResult:
        """Parse records via `to_fields`, which returns a mapping or raises `InvalidRecordError`."""

        def parse_chunk(chunk: slice) -> ParseResult:
            errors = RecordErrors()
            return self._parse_mappings(
                errors.map_records(to_fields, records[chunk], default=self._placeholder), errors
            )

        return ParseResult.concatenate_parts(
            map(parse_chunk, iter_slices(records, RECORDS_PER_CHUNK))
        )

    def parse_texts(self, raw_records: Sequence[bytes], keys: Keys) -> ParseResult:
        errors = RecordErrors()
        texts = errors.map_records(decode_utf8, raw_records, default="", fast_function=bytes.decode)
        documents = self._extractor.extract_from_texts(texts, errors)
        if self.settings.id_field == KAFKA_KEY:
            _add_id_columns(documents, errors.map_records(_decode_key, keys, default=None), errors)
            documents.columns["digest"] = list(map(hash64, raw_records))
        return self._finalize_result(documents, errors)

    def parse_records(
        self, records: RecordColumns, errors: RecordErrors, keys: Keys = (),
        documents: DocumentBatch | None = None,
    ) -> ParseResult:  # fmt: skip
        """Parse `records`, and add to `errors`. `documents` has their contents, if extracted."""
        if documents is None:
            documents = self._extractor.extract_from_records(records, errors)
        result = self._finalize_result(documents, errors)
        settings, columns = self.settings, documents.columns
        attachment_hashes = columns.pop("scope", None)
        for index in records.find_too_deep():
            errors.setdefault(index, values.format_depth_error())
        if records.has_values(PARTLY_READ_FIELD):
            is_marked = map(_is_marked_partial, records.get_column(PARTLY_READ_FIELD))
            columns["is_partial"] = list(map(max, is_marked, documents.get_column("is_partial")))
        if settings.scope_field:
            scopes = map(records.get_column, settings.scope_field)
            columns["scope"] = errors.map_records(self._hash_scope, *scopes, default=0)
        if records.has_values(settings.category_field):
            # "category" is a common field name, so a value of any other type is ignored.
            names = records.get_column(settings.category_field)
            columns["category"] = [str(name) if type(name) in (str, int) else "" for name in names]
        if settings.owner_field:
            owners = records.get_column(settings.owner_field)
            columns["owner"] = errors.map_records(self._hash_owner, owners, default=0)
        if _add_id_columns(documents, self._extract_ids(records, keys, errors), errors):
            columns["digest"] = compute_digests(documents, records, errors, settings)
            if settings.has_record_digests:
                columns["record_digest"] = compute_record_digests(documents, records.rows, settings)
        if attachment_hashes and any(attachment_hashes):  # after the ids, which must not vary
            for name in ("scope", "digest"):
                columns[name] = list(map(xor, documents.get_column(name), attachment_hashes))
        if settings.named_paths:
            documents.present_paths = frozenset(filter(records.has_field, settings.named_paths))
        return result

    def hash_key(self, key: bytes) -> int:
        """Return the id hash of a Kafka key. Raises `InvalidRecordError` for an invalid key."""
        return hash_id(_decode_key(key))

    def extract_key(self, raw: bytes) -> bytes | None:
        """Return a JSON record's id as a Kafka key, or None if it has no valid id."""
        try:
            value = self.extract_id(decode_json(raw))
        except InvalidRecordError:
            return None
        return None if value is None else str(value).encode() or None

    def extract_id(self, record: object) -> Id | None:
        """Return the id of a record that may otherwise be invalid, or None if it has none."""
        if not isinstance(record, Mapping):
            return None
        try:
            return self._parse_id(values.get_field(record, self.settings.id_field))
        except InvalidRecordError:
            return None

    def _parse_json_chunk(self, raw_records: Sequence[bytes], keys: Keys) -> ParseResult:
        errors = RecordErrors()
        errors.reject_oversized(
            self.settings.max_document_bytes, raw_records, format_size_error(self.settings)
        )
        if errors:
            raw_records = [b"" if index in errors else raw for index, raw in enumerate(raw_records)]
        rows = errors.map_records(
            decode_record, raw_records, default=self._placeholder, fast_function=_decode_object
        )
        return self._parse_mappings(rows, errors, keys)

    def _parse_mappings(
        self, rows: Sequence[Fields], errors: RecordErrors, keys: Keys = ()
    ) -> ParseResult:
        return self.parse_records(RecordColumns(rows, self._placeholder), errors, keys)

    def _finalize_result(self, documents: DocumentBatch, errors: RecordErrors) -> ParseResult:
        if self._validate_input:
            errors.map_records(
                self._validate_input,
                documents.contents,
                documents.get_column("is_set"),
                default=None,
            )
        return ParseResult(documents, errors)

    def _extract_ids(self, records: RecordColumns, keys: Keys, errors: RecordErrors) -> list[Any]:
        if self.settings.id_field == KAFKA_KEY:
            return errors.map_records(_decode_key, keys, default=None)
        if not self.settings.id_field:  # a table's ids can be attached to the results instead
            return []
        ids = records.get_column(self.settings.id_field)
        has_plain_ids = (
            set(map(type, ids)) <= {str, int, NoneType} and "" not in ids and _is_encodable(ids)
        )
        return ids if has_plain_ids else errors.map_records(self._parse_id, ids, default=None)

    def _parse_id(self, value: Any) -> Id | None:
        return None if _is_absent(value) else to_scalar(value, self.settings.id_field)

    def _hash_owner(self, owner: Any) -> int:
        if _is_absent(owner):
            return 0
        return hash_scope([str(to_scalar(owner, self.settings.owner_field))])

    def _hash_scope(self, *scope: Any) -> int:
        names = []
        for path, value in zip(self.settings.scope_field, scope, strict=True):
            if values.is_missing(value):
                raise InvalidRecordError(f"the record has no {path}, which scope-field requires")
            names.append(str(value if isinstance(value, bool) else to_scalar(value, path)))
        return hash_scope(names)


def _add_id_columns(documents: DocumentBatch, ids: list[Any], errors: RecordErrors) -> bool:
    """Add the id columns if any document has an id, and return whether one has."""
    if has_ids := ids.count(None) < len(ids):
        id_hashes = errors.map_records(hash_id, ids, documents.get_column("scope"), default=0)
        documents.columns["id"], documents.columns["id_hash"] = ids, id_hashes
    return has_ids


def _is_encodable(ids: list[Any]) -> bool:
    try:
        _encode_json(ids)
    except UnicodeEncodeError:
        return False
    return True


def _is_absent(value: Any) -> bool:
    return values.is_missing(value) or (isinstance(value, str) and not value)


def _is_marked_partial(marker: Any) -> bool:
    """Return whether `marker` is true. Table cells are strings, with several spellings of false."""
    return not _is_absent(marker) and str(marker).lower() not in ("false", "0", "0.0", "no")


def _decode_key(key: bytes | None) -> str | None:
    return decode_utf8(key, "the key") if key else None
