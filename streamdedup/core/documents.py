"""The engine's input types, rejected records, and the hashing of ids and scopes."""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as hash64

from streamdedup.core.errors import SettingError
from streamdedup.core.results import Id

MAX_ID_BYTES = 4096
FIELD_END = "\f"  # separates tokens as a line feed does, and also ends a phrase
MEMBER_END = b"\xff"  # follows each member of a token set; UTF-8 never has this byte


class BoostedFields(msgspec.Struct, gc=False):
    """The parts of a web page whose words get a higher keyword weight."""

    headings: str
    emphasis: str
    meta_keywords: str


class Document(msgspec.Struct, gc=False):
    """One accepted record. A hash of 0 means that the hashed value is absent."""

    content: bytes  # UTF-8 text, or the members of a token set
    id: Id | None = None  # if None, it is derived from the seq
    id_hash: int = 0  # hash of the scope and the id, if the user gave one
    digest: int = 0  # hash of the compared content and each `change_field`
    scope: int = 0
    origin: int = 0  # hash of its position in the source, if the source can be replayed
    is_set: bool = False
    has_title: bool = False  # if so, the title is the content before the first FIELD_END
    category: str = ""
    owner: int = 0
    boosted_fields: BoostedFields | None = None
    is_partial: bool = False  # part of it could not be read, so it is never dropped
    page_hash: int = 0  # hash of the web page that the content was extracted from
    record_digest: int = 0  # hash of the whole record, for a state of format version 1 or 2


_DEFAULTS = {field.name: field.default for field in msgspec.structs.fields(Document)}
_COLUMN_NAMES = frozenset(_DEFAULTS) - {"content"}


class _Columns(dict[str, list[Any]]):
    """Columns by `Document` field. A misspelt name raises, or it would read as an absent column."""

    def get(self, name: str, default: Any = None, /) -> Any:
        if name not in _COLUMN_NAMES:
            raise _build_column_error(name)
        return dict.get(self, name, default)

    def __setitem__(self, name: str, values: list[Any]) -> None:
        if name not in _COLUMN_NAMES:
            raise _build_column_error(name)
        dict.__setitem__(self, name, values)


def _build_column_error(name: str) -> KeyError:
    return KeyError(f"unknown document column {name!r}: expected one of {sorted(_COLUMN_NAMES)}")


class DocumentBatch:
    """A batch stored as one list per `Document` field, which avoids an object per document."""

    compared_paths: frozenset[str] = frozenset()  # the fields that supplied any content
    present_paths: frozenset[str] = frozenset()  # the explicitly named fields that any record has

    def __init__(self, content: Sequence[bytes], **columns: list[Any]) -> None:
        self.contents = content
        self.columns = _Columns(columns)  # an omitted column has its default for every document
        if not _COLUMN_NAMES.issuperset(columns):
            raise _build_column_error(min(columns.keys() - _COLUMN_NAMES))

    @classmethod
    def from_documents(cls, documents: Sequence[Document]) -> "DocumentBatch":
        return cls(**{name: list(map(attrgetter(name), documents)) for name in _DEFAULTS})

    def __len__(self) -> int:
        return len(self.contents)

    def __iter__(self) -> Iterator[Document]:
        return map(Document, self.contents, *map(self.get_column, list(_DEFAULTS)[1:]))

    def get_column(self, name: str) -> list[Any]:
        """Return the values of the field `name`. Raises `KeyError` for an unknown name."""
        return self.columns.get(name) or [_DEFAULTS[name]] * len(self.contents)

    def get_array(self, name: str, dtype: Any = np.uint64) -> NDArray[Any]:
        """Return a column of hashes or flags as an array. Raises `KeyError` for an unknown name."""
        values, count = self.columns.get(name), len(self.contents)
        return np.zeros(count, dtype) if values is None else np.fromiter(values, dtype, count)

    def extend(self, other: "DocumentBatch") -> None:
        for name in self.columns.keys() | other.columns.keys():
            self.columns[name] = column = self.get_column(name)
            column += other.get_column(name)
        self.contents = contents = (
            self.contents if isinstance(self.contents, list) else list(self.contents)
        )
        contents.extend(other.contents)
        self.compared_paths |= other.compared_paths
        self.present_paths |= other.present_paths

    def filter_documents(self, mask: Sequence[bool]) -> "DocumentBatch":
        """Return a new batch of the documents whose element of `mask` is true."""
        return self._map_columns(lambda column: list(compress(column, mask)))

    def get_slice(self, document_slice: slice) -> "DocumentBatch":
        return self._map_columns(itemgetter(document_slice))

    def _map_columns(self, select: Callable[[Any], Any]) -> "DocumentBatch":
        columns = {name: select(column) for name, column in self.columns.items()}
        selected = DocumentBatch(select(self.contents), **columns)
        selected.compared_paths, selected.present_paths = self.compared_paths, self.present_paths
        return selected


class Rejection(msgspec.Struct, omit_defaults=True):
    """A line of the rejected stream. A record that is not UTF-8 is given in Base64."""

    origin: str
    reason: str
    record: str | None = None
    record_base64: str | None = None
    truncated: bool = False

    @classmethod
    def from_record(cls, origin: str, reason: str, raw: bytes, max_bytes: int) -> "Rejection":
        """Create a rejection that quotes at most `max_bytes` of the record `raw`."""
        quoted, truncated = raw[:max_bytes], len(raw) > max_bytes
        try:
            text = quoted.decode(errors="ignore" if truncated else "strict")
        except UnicodeDecodeError:
            return cls(origin, reason, record_base64=base64.b64encode(quoted).decode())
        return cls(origin, reason, text, truncated=truncated)


class InvalidRecordError(Exception):
    """A record cannot be parsed into a document. The message is the rejection's reason."""


def escape_surrogates(text: str) -> str:
    """Return `text` with each lone surrogate, which UTF-8 cannot hold, as a backslash escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def hash_id(document_id: Id | None, scope: int = 0) -> int:
    """Hash an id as a string, seeded by the hash `scope`. The result is 0 only for None.

    Raises `InvalidRecordError` if the id exceeds `MAX_ID_BYTES`.
    """
    if document_id is None:
        return 0
    encoded = str(document_id).encode("utf-8", "backslashreplace")
    if len(encoded) > MAX_ID_BYTES:
        raise InvalidRecordError(f"the id is over {MAX_ID_BYTES:,} bytes: shorten it")
    return hash64(encoded, scope) or 1


def hash_ids(ids: Iterable[Id], scope: Sequence[Id], scope_fields: Sequence[str]) -> list[int]:
    """Hash user-supplied `ids` within `scope`, which has one value per `scope_field`.

    Raises `SettingError` if `scope` has the wrong length or an id is too long.
    """
    if len(scope) != len(scope_fields):
        fields = ", ".join(scope_fields) or "none"
        raise SettingError(
            f"give one scope value for each scope-field of the state, which has {fields}"
        )
    try:
        scope_hash = hash_scope([escape_surrogates(str(value)) for value in scope])
        return [hash_id(document_id, scope_hash) for document_id in ids]
    except InvalidRecordError as error:
        raise SettingError(str(error)) from None


def hash_scope(values: list[str]) -> int:
    return hash64(msgspec.json.encode(values)) if values else 0
