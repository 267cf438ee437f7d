"""Stores entry bodies as checksummed pages, for backends that read only whole values."""

from collections.abc import Iterable
from typing import Protocol, cast

import numpy as np

from streamdedup.kernels.arrays import (
    Ragged,
    compute_offsets,
    copy_spans,
    pack_strings,
    sort_unique,
)
from streamdedup.kernels.types import I64
from streamdedup.state.backends.interface import AppendRequest, EntryBody, MissingPageError, PageKey
from streamdedup.state.format import PAGE_BYTES, append_checksum, verify_checksum

PAGE_INDEX_BITS = 22  # a page id is the entry number, followed by this many bits of page index

_RANGES_PER_REQUEST = 500  # limited because each range may fetch a whole page


class PageReader(Protocol):
    name: str

    def read_pages(self, keys: list[PageKey]) -> list[bytes | None]:
        """Return the checksummed page for each of `keys`, or None for a missing page."""


def split_new_body(request: AppendRequest) -> dict[PageKey, bytes]:
    return split_bodies([EntryBody(request.entry_number, request.write_id, request.body)])


def split_bodies(bodies: Iterable[EntryBody]) -> dict[PageKey, bytes]:
    pages = {}
    for entry_number, write_id, data in bodies:
        data = memoryview(data)
        for page_index, start in enumerate(range(0, len(data), PAGE_BYTES)):
            key = PageKey(entry_number, write_id, page_index)
            pages[key] = append_checksum(data[start : start + PAGE_BYTES])
    return pages


def read_paged_ranges(
    reader: PageReader, entry_numbers: I64, write_ids: I64, starts: I64, output: Ragged
) -> None:
    """Implement `StateBackend.read_ranges` with `reader.read_pages`."""
    sizes, page_offsets = output.get_sizes(), starts % PAGE_BYTES
    first_page_ids = entry_numbers << PAGE_INDEX_BITS | starts // PAGE_BYTES
    page_counts = (page_offsets + sizes - 1) // PAGE_BYTES + 1
    write_id_by_entry = dict(zip(entry_numbers.tolist(), write_ids.tolist(), strict=True))
    for index in range(0, len(sizes), _RANGES_PER_REQUEST):
        chunk = slice(index, index + _RANGES_PER_REQUEST)
        ends = compute_offsets(page_counts[chunk])
        page_ids = sort_unique(
            (first_page_ids[chunk] - ends[:-1]).repeat(page_counts[chunk]) + np.arange(ends[-1])
        )
        pages = _read_verified_pages(reader, page_ids, write_id_by_entry)
        page_starts = pages.offsets[page_ids.searchsorted(first_page_ids[chunk])]
        source_starts = page_starts + page_offsets[chunk]
        source_stops = source_starts + sizes[chunk]
        copy_spans(pages.values, source_starts, source_stops, output.values, output.offsets[chunk])


def _read_verified_pages(
    reader: PageReader, page_ids: I64, write_id_by_entry: dict[int, int]
) -> Ragged:
    entry_numbers = (page_ids >> PAGE_INDEX_BITS).tolist()
    page_indices = (page_ids & (1 << PAGE_INDEX_BITS) - 1).tolist()
    write_ids = map(write_id_by_entry.__getitem__, entry_numbers)
    pages = reader.read_pages(list(map(PageKey, entry_numbers, write_ids, page_indices)))
    if None in pages:
        lost_data = f"the records of log entry {entry_numbers[pages.index(None)]}"
        raise MissingPageError(reader.name, lost_data)
    return pack_strings(list(map(verify_checksum, cast(list[bytes], pages))))
