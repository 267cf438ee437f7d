"""Extracts a record's compared content: its text, its page's main text, or its token set."""

import re
from collections.abc import Sequence
from itertools import repeat
from types import NoneType
from typing import Any

from xxhash import xxh3_64_intdigest as hash64

from streamdedup.core.documents import (
    FIELD_END,
    MEMBER_END,
    Document,
    DocumentBatch,
    InvalidRecordError,
)
from streamdedup.parser.conversations import TextCollector
from streamdedup.parser.record_errors import RecordErrors
from streamdedup.parser.values import (
    Fields,
    RecordColumns,
    describe_type,
    get_value,
    has_key,
    is_list,
    is_missing,
    to_scalar,
)
from streamdedup.settings import Settings
from streamdedup.text.html.pages import read_page, read_title

_SURROGATE = re.compile("[\ud800-\udfff]")
_COMMON_BODY_FIELDS = frozenset(
    ("abstract", "article", "body", "content", "description", "message", "review", "summary")
)
_MIN_BODY_LENGTH = 200


def format_size_error(settings: Settings) -> str:
    return f"the document is over {settings.max_document_bytes:,} bytes: raise max-document-bytes"


class ContentExtractor:
    """Builds documents that have only content, and records which fields supplied it.

    A document's `scope` is the hash of its conversation's attachments, which a match must share.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._max_bytes = settings, settings.max_document_bytes
        self._fields = settings.compared_fields
        # Then each text field has its own position, even if it is missing or has several texts.
        self._is_positional = settings.measure == "fields"
        self._size_error = format_size_error(settings)

    def extract_from_texts(self, texts: Sequence[str], errors: RecordErrors) -> DocumentBatch:
        contents = errors.map_records(
            self._encode_text, texts, default=b"", fast_function=str.encode
        )
        errors.reject_oversized(self._max_bytes, contents, self._size_error)
        return DocumentBatch(contents)

    def extract_from_records(self, records: RecordColumns, errors: RecordErrors) -> DocumentBatch:
        fields = self._fields
        text_columns = list(map(records.get_column, fields.texts))
        if self._is_positional:
            text_columns = _fill_missing_texts(text_columns)
        is_plain_text = all(set(map(type, part)) == {str} for part in text_columns)
        if is_plain_text and (records.has_values(fields.tokens) or records.has_values(fields.html)):
            prefers_text = not (fields.prefers_tokens or fields.prefers_html)
            is_plain_text = prefers_text and all(text_columns[0])
        if is_plain_text and self._is_positional:
            is_plain_text = not any(FIELD_END in "".join(part) for part in text_columns)
        if not is_plain_text:
            return self._read_each_record(records, errors)
        texts = (
            list(map(FIELD_END.join, zip(*text_columns, strict=True)))
            if text_columns[1:]
            else text_columns[0]
        )
        if not records.has_values(fields.title):
            documents = self.extract_from_texts(texts, errors)
            documents.compared_paths = frozenset(fields.texts)
            return documents
        titles = records.get_column(fields.title)
        if not set(map(type, titles)) <= {str, NoneType}:
            titles = errors.map_records(self._format_title, titles, default=None)
        documents = self.extract_from_texts(list(map(_prepend_title, texts, titles)), errors)
        documents.columns["has_title"] = [title is not None for title in titles]
        documents.compared_paths = frozenset((fields.title, *fields.texts))
        return documents

    def _read_each_record(self, records: RecordColumns, errors: RecordErrors) -> DocumentBatch:
        compared_paths: set[str] = set()
        paths_column = list(repeat(compared_paths, len(records.rows)))
        documents = DocumentBatch.from_documents(
            errors.map_records(self._read_record, records.rows, paths_column, default=Document(b""))
        )
        documents.compared_paths = frozenset(compared_paths)
        return documents

    def _read_record(self, record: Fields, compared_paths: set[str]) -> Document:
        """Extract the content of `record`, and add the paths used to `compared_paths`."""
        fields = self._fields
        members, page = get_value(record, fields.tokens), get_value(record, fields.html)
        title = get_value(record, fields.title)
        texts = {p: text for p in fields.texts if (text := get_value(record, p)) is not None}
        has_text = any(not isinstance(text, str) or text for text in texts.values())
        has_page = page is not None and (bool(page) if isinstance(page, str) else not texts)
        if members is not None:
            if is_list(members):
                uses_members = fields.prefers_tokens or not (has_text or has_page)
            else:  # a count of tokens, unless the record has nothing else
                uses_members = page is None and not texts and title is None
            if uses_members:
                compared_paths.add(fields.tokens)
                return Document(self._encode_members(members), is_set=True)
        if has_page and (fields.prefers_html or not has_text):
            document, paths = self._build_page_document(page, title), [fields.html]
        else:
            if not texts:
                self._validate_textless_record(record, title)
            collector = TextCollector()
            for path in fields.texts:
                start = len(collector.texts)
                if path in texts:
                    collector.add_field(texts[path], path)
                if self._is_positional:
                    collector.texts[start:] = [
                        "\n".join(collector.texts[start:]).replace(FIELD_END, "\n")
                    ]
            text = FIELD_END.join(collector.texts)
            document = self._build_text_document(text, self._format_title(title))
            # Overlap looks for a quotation, which counts whatever else the conversation holds.
            if self._settings.measure != "overlap":
                document.scope = collector.attachment_hash
                document.is_partial = collector.is_partial
            paths = list(texts)
        compared_paths.update(paths if title is None else [fields.title, *paths])
        return document

    def _validate_textless_record(self, record: Fields, title: Any) -> None:
        """Raise `InvalidRecordError` if the record's text appears to be in an unread field."""
        fields = self._fields
        paths = filter(None, (*fields.texts, fields.html, fields.tokens))
        if any(has_key(record, path, allow_null_parent=True) for path in paths):
            return
        if fields.title and has_key(record, fields.title):
            unread = ((name, value) for name, value in record.items() if value is not title)
            if "title_field" in self._settings.explicit_names or not any(
                map(_is_body_field, unread)
            ):
                return
        keys = (str(key)[:60] for key in list(record)[:30])
        names = ", ".join(ascii(key)[1:-1] if _SURROGATE.search(key) else key for key in keys)
        raise InvalidRecordError(
            f"the record has no {' or '.join(fields.texts)}; its fields are: {names or 'none'}. "
            "Name the one to compare with text-field, or a page with html-field"
        )

    def _build_text_document(self, text: str, title: str | None) -> Document:
        return Document(self._encode_text(_prepend_title(text, title)), has_title=title is not None)

    def _format_title(self, title: Any) -> str | None:
        if isinstance(title, str):
            return title
        if is_missing(title):
            return None
        collector = TextCollector()
        collector.add_field(title, self._fields.title)
        return "\n".join(collector.texts)  # a title ends at the first FIELD_END

    def _build_page_document(self, page: Any, title: Any) -> Document:
        if not isinstance(page, str):
            raise InvalidRecordError(f"{self._fields.html} is {describe_type(page)}, not a string")
        encoded = self._encode_text(page)
        text, boosted_fields, is_partial = read_page(
            encoded, with_boosted_fields=self._settings.keywords > 0
        )
        if (title := self._format_title(title)) is not None:
            title = read_title(self._encode_text(title))
        document = self._build_text_document(text, title)
        document.page_hash, document.boosted_fields = hash64(encoded), boosted_fields
        document.is_partial = is_partial
        return document

    def _encode_members(self, members: Any) -> bytes:
        path = self._fields.tokens
        if not is_list(members):
            raise InvalidRecordError(f"{path} is {describe_type(members)}, not a list")
        encoded = [
            self._encode_text(str(to_scalar(member, f"a member of {path}"))) for member in members
        ]
        if isinstance(members, set | frozenset):
            encoded.sort()  # set iteration order differs between runs
        content = MEMBER_END.join([*encoded, b""])
        if len(content) > self._max_bytes:
            raise InvalidRecordError(self._size_error)
        return content

    def _encode_text(self, text: str) -> bytes:
        try:
            content = text.encode()
        except UnicodeEncodeError:  # replace one for one, so character offsets stay valid
            content = _SURROGATE.sub("\ufffd", text).encode()
        if len(content) > self._max_bytes:
            raise InvalidRecordError(self._size_error)
        return content


def _fill_missing_texts(columns: list[list[Any]]) -> list[list[Any]]:
    """Replace None with an empty text, unless a whole record or column would be empty."""
    has_other_types = any(set(map(type, column)) - {str, NoneType} for column in columns)
    if has_other_types or (None,) * len(columns) in zip(*columns, strict=True):
        return columns
    return [
        column
        if column.count(None) in (0, len(column))
        else ["" if v is None else v for v in column]
        for column in columns
    ]


def _prepend_title(text: str, title: str | None) -> str:
    return text if title is None else f"{title}{FIELD_END}{text}"


def _is_body_field(item: tuple[Any, Any]) -> bool:
    """Return whether a (name, value) field would distinguish two records with equal titles."""
    name, value = item
    if not isinstance(value, str) or not value:
        return False
    is_long_prose = len(value) >= _MIN_BODY_LENGTH and (" " in value or not value.isascii())
    return is_long_prose or str(name).lower() in _COMMON_BODY_FIELDS
