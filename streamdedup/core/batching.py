"""Splits iterators and sequences into batches, by one limit on count and bytes."""

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamdedup.core.documents import Document, DocumentBatch

# Text per batch: enough to amortize fixed costs, but small enough to stay in the CPU cache.
BATCH_BYTES = 2 << 20

_MIN_CHUNKS_PER_BATCH = _CHUNK_GROWTH_FACTOR = 8


class ParsedRecords(Protocol):
    """Consecutive records, with one document for each."""

    @property
    def documents(self) -> DocumentBatch: ...

    def extend(self, other: Self) -> None: ...

    def get_slice(self, record_slice: slice) -> Self: ...


Item = TypeVar("Item")
Parsed = TypeVar("Parsed", bound=ParsedRecords)


def iter_batches(
    items: Iterable[Item], get_size_bytes: Callable[[Item], int], max_count: int
) -> Iterator[list[Item]]:
    """Yield lists of up to `max_count` items, ending a list once its size reaches `BATCH_BYTES`."""
    batch, size_bytes = [], 0
    for item in items:
        batch.append(item)
        size_bytes += get_size_bytes(item)
        if size_bytes >= BATCH_BYTES or len(batch) == max_count:
            yield batch
            batch, size_bytes = [], 0
    if batch:
        yield batch


def iter_parsed_batches(
    records: Iterator[Item], parse_chunk: Callable[[list[Item]], Parsed], max_count: int,
    max_chunk_length: int,
) -> Iterator[Parsed]:  # fmt: skip
    """Batch `records` whose sizes only parsing tells, with no Python code for each record.

    They are parsed in chunks, whose length adapts to the document sizes seen so far.
    """
    batch: Parsed | None = None
    count, size_bytes, chunk_length = 0, 0, _CHUNK_GROWTH_FACTOR
    while chunk := list(islice(records, min(chunk_length, max_count - count))):
        parsed = parse_chunk(chunk)
        chunk_bytes = sum(map(len, parsed.documents.contents))
        if batch is None:
            batch = parsed
        else:
            batch.extend(parsed)
        count, size_bytes = count + len(chunk), size_bytes + chunk_bytes
        chunk_length = min(
            _CHUNK_GROWTH_FACTOR * chunk_length,
            max_chunk_length,
            BATCH_BYTES // _MIN_CHUNKS_PER_BATCH * len(chunk) // (chunk_bytes + 1) + 1,
        )
        if size_bytes > 2 * BATCH_BYTES:  # the last chunk had much larger documents
            sizes = np.fromiter(map(len, batch.documents.contents), np.int64)
            yield from map(batch.get_slice, iter_sized_slices(sizes, max_count))
        elif size_bytes >= BATCH_BYTES or count == max_count:
            yield batch
        else:
            continue
        batch, count, size_bytes = None, 0, 0
    if batch is not None:
        yield batch


def iter_sized_slices(sizes: NDArray[Any], max_count: int, batch_count: int = 1) -> Iterator[slice]:
    """Yield the slices that `iter_batches` would form of items with `sizes` in bytes.

    `batch_count` multiplies both limits.
    """
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        last = ends.searchsorted(ends[start] - sizes[start] + batch_count * BATCH_BYTES)
        stop = min(int(last) + 1, start + batch_count * max_count, len(sizes))
        yield slice(start, stop)
        start = stop


def iter_slices(items: Sized, max_count: int) -> Iterator[slice]:
    """Yield slices of up to `max_count` of `items`, whose total size is already bounded."""
    return (slice(start, start + max_count) for start in range(0, len(items), max_count))


def batch_documents(documents: Iterable[Document], max_count: int) -> Iterator[DocumentBatch]:
    return map(
        DocumentBatch.from_documents,
        iter_batches(documents, lambda document: len(document.content), max_count),
    )
