"""The stored format of a state. Any change needs a new `VERSION` and a migration.

A state consists of a header, a head, a log of entries, a paged body for each entry, document
frequency counters, and the recent deltas of those counters.
"""

import secrets
from typing import Any, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from streamdedup.core.errors import StateError
from streamdedup.core.results import Id, Match
from streamdedup.kernels.arrays import Ragged, compute_offsets
from streamdedup.kernels.types import Array
from streamdedup.settings.window import Window

VERSION = 3  # each version only adds to the last, so states of every version are used in place
# With its checksum, a page just fits an 8 KiB allocation in Redis, and two fit a page of SQLite.
PAGE_BYTES, _CHECKSUM_BYTES = 8152, 8

STATUSES = ("original", "empty", "duplicate", "repeat")
ORIGINAL, EMPTY, DUPLICATE, REPEAT = range(4)

# One accepted document. The entry's body has its payload, if it can be matched, followed by its
# `StoredResult`.
ROW = np.dtype([
    ("sketch", "<u8", (2,)),  # with owner-field: folded into the first word, and then the owner
    ("id_hash", "<u8"),
    ("digest", "<u8"),
    ("origin", "<u8"),
    ("representative_seq", "<i8"),  # seq of the kept document that represents it, possibly itself
    ("start", "<u4"),  # byte offset of its payload in the body
    ("size", "<u4"),  # payload size, in the measure's unit
    ("result_size", "<u4"),  # bytes of its `StoredResult`
    ("status", "u1"),
    ("revision", "?"),
    ("cut_short", "?"),
    ("forgotten", "?"),
], align=True)  # fmt: skip

Stored = TypeVar("Stored")


def generate_write_id() -> int:
    """Return a random write id. Unlike an entry number, it cannot be reused after a failover."""
    return secrets.randbits(63)


class Header(msgspec.Struct):
    """Written once, as JSON, so that any release can read the version."""

    version: int
    identity: str
    unicode: str
    settings: dict[str, Any]
    ignored: bytes = b""  # hashes of the text that is excluded from all scores


class SourcePosition(msgspec.Struct, array_like=True):
    """The position that the log has reached in a replayable input, such as a partition."""

    position: int
    pinned_from_entry: int  # entries from this one on are not trimmed; 0 once committed
    renewed_time: float
    identity: str = ""  # what `position` refers to, such as a topic id; empty if it is not known
    committed: int = 0  # the highest known committed position, at most `position`


class IgnoredText(msgspec.Struct, array_like=True):
    """Locates n-gram hashes that were added to `Header.ignored`. Their pages are never trimmed."""

    first_seq: int  # the first document that they apply to
    entry_number: int  # of the entry whose body they are
    write_id: int
    size_bytes: int


class Head(msgspec.Struct):
    """The log's current position. An append replaces it only if it is still unchanged."""

    write_id: int = msgspec.field(name="token")
    last_entry: int = msgspec.field(name="number", default=0)  # number of the last entry
    first_entry: int = msgspec.field(name="first", default=1)  # number of the first stored entry
    next_seq: int = 1
    window_start_seq: int = msgspec.field(name="floor", default=1)  # first seq in the window
    counted_documents: int = msgspec.field(name="counted", default=0)  # documents in the counters
    window: Window = Window()
    sources: dict[str, SourcePosition] = {}
    ignored: list[IgnoredText] = []


class PackedIntegers(msgspec.Struct, array_like=True):
    """Non-negative integers, stored in the smallest `width` in bytes that fits them all."""

    width: int
    data: bytes

    @classmethod
    def from_array(cls, values: Array) -> "PackedIntegers":
        dtype = np.min_scalar_type(values[values.argmax()] if len(values) else 0)
        return cls(dtype.itemsize, values.astype(dtype).tobytes())

    def to_array(self, dtype: type[np.integer[Any]] = np.int64) -> Array:
        return np.frombuffer(self.data, f"<u{self.width}").astype(dtype)


class KeyLists(msgspec.Struct, array_like=True):
    """The keys that each document of an entry is indexed under."""

    sizes: PackedIntegers
    keys: bytes

    @classmethod
    def from_ragged(cls, lists: Ragged) -> "KeyLists":
        return cls(
            PackedIntegers.from_array(lists.get_sizes()),
            lists.values[: lists.offsets[-1]].tobytes(),
        )

    def to_ragged(self) -> Ragged:
        return Ragged(
            np.frombuffer(bytearray(self.keys), "<u4"), compute_offsets(self.sizes.to_array())
        )


class Entry(msgspec.Struct, array_like=True, gc=False):
    """The log entry of one batch, with everything that a replica needs to apply it."""

    number: int
    write_id: int
    parent_write_id: int  # the previous entry's write id
    first_seq: int
    arrival_time: float
    rows: bytes
    band_keys: bytes  # uint32 [rows, keys per document]; zero where a document is not indexed
    document_section_size: int  # bytes before the body's `TermLists`, if it has any
    body_size: int
    forgotten: list[int]  # seqs
    tombstones: list[int]  # origins of the requests to forget them
    posting_keys: list[KeyLists | None] = []  # see `entry_keys.py`


class Alert(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The part of a result that the comparison determines."""

    cluster: Id | None
    matches: list[Match]
    coverage: float | None = None


class StoredResult(msgspec.Struct, omit_defaults=True, gc=False):
    """The stored part of a result, as JSON. Usually shortened to `id` or to an `Alert`."""

    id: Id | None  # None if it has none, or nothing can match it
    cluster: Id | None  # None if the document is its own cluster
    matches: list[Match]
    coverage: float | None = None


AFTER_ID = b',"cluster":'  # cannot occur in a JSON string, where quotes are escaped
_decode_result = msgspec.json.Decoder(Id | StoredResult | None).decode
_decode_ids = msgspec.json.Decoder(list[Id | None]).decode
_decode_alert = msgspec.json.Decoder(Alert).decode


def decode_stored_result(stored: bytes | bytearray) -> StoredResult:
    if stored.startswith(b"["):
        return StoredResult(None, *msgspec.structs.astuple(_decode_alert(stored)))
    result = _decode_result(stored)
    return result if isinstance(result, StoredResult) else StoredResult(result, None, [])


def decode_stored_ids(stored_results: list[bytes]) -> list[Id | None]:
    """Decode the ids of kept documents or sources. A result may be truncated after `AFTER_ID`."""
    ids = [stored.partition(AFTER_ID)[0].removeprefix(b'{"id":') for stored in stored_results]
    return _decode_ids(b"[%b]" % b",".join(ids))


def append_checksum(data: bytes | memoryview) -> bytes:
    """Append a checksum. Kernels do not check bounds, so they must never see corrupt data."""
    return b"".join((data, xxh3_64_digest(data)))


def verify_checksum(checksummed: bytes) -> memoryview:
    """Return the data without its checksum. Raise `StateError` if the checksum differs."""
    data = memoryview(checksummed)[:-_CHECKSUM_BYTES]
    if xxh3_64_digest(data) != checksummed[-_CHECKSUM_BYTES:]:
        raise StateError("the state is damaged (a checksum fails): restore it from a backup")
    return data


def encode_value(value: object) -> bytes:
    return append_checksum(msgspec.msgpack.encode(value))


def decode_value(checksummed: bytes, value_type: type[Stored]) -> Stored:
    return msgspec.msgpack.decode(verify_checksum(checksummed), type=value_type)
