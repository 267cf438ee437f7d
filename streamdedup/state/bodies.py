"""Reads log entry bodies, which stay in the state backend."""

import msgspec
import numpy as np

from streamdedup.core.results import Id
from streamdedup.kernels.arrays import Ragged, compute_offsets, gather_spans, pack_strings
from streamdedup.kernels.types import I64
from streamdedup.state.backends.interface import PageKey, StateBackend
from streamdedup.state.format import AFTER_ID, PAGE_BYTES, IgnoredText, decode_stored_ids
from streamdedup.state.replica import Replica
from streamdedup.state.terms import TermLists

_ID_PREFIX_BYTES = 256  # enough for most ids
_EMPTY_PAYLOADS_AND_RESULTS = (
    Ragged(np.empty(0, np.uint32), np.zeros(1, np.int64)),
    pack_strings([]),
)


class BodyReader:
    def __init__(self, backend: StateBackend, replica: Replica) -> None:
        self._backend, self._replica = backend, replica
        # Cached, because an entry's documents expire over many steps.
        self._cached_terms: tuple[tuple[int, int], TermLists] | None = None

    def read_stored_results(self, rows: I64) -> Ragged:
        entry_numbers, _, result_starts, stops = self._locate_rows(rows)
        return self._read_ranges(entry_numbers, result_starts, stops - result_starts)

    def read_payloads(self, rows: I64) -> tuple[Ragged, Ragged]:
        """Return the payloads of `rows` as 32-bit words, and the starts of their stored results."""
        if not len(rows):
            return _EMPTY_PAYLOADS_AND_RESULTS
        entry_numbers, starts, result_starts, stops = self._locate_rows(rows)
        stops = np.minimum(stops, result_starts + _ID_PREFIX_BYTES)
        data, offsets = self._read_ranges(entry_numbers, starts, stops - starts)
        payload_ends = offsets[:-1] + (result_starts - starts)
        payloads = gather_spans(data, offsets[:-1], payload_ends)
        return _to_words(payloads), gather_spans(data, payload_ends, offsets[1:])

    def read_ids(self, rows: I64, result_prefixes: Ragged) -> list[Id | None]:
        """Return the ids of `rows`, from the prefixes of `read_payloads` unless an id is longer."""
        prefixes = result_prefixes.to_bytes()
        if truncated := [
            index
            for index, prefix in enumerate(prefixes)
            if len(prefix) == _ID_PREFIX_BYTES and AFTER_ID not in prefix
        ]:
            stored_results = self.read_stored_results(rows[truncated]).to_bytes()
            for index, stored_result in zip(truncated, stored_results, strict=True):
                prefixes[index] = stored_result
        return decode_stored_ids(prefixes)

    def read_term_lists(self, entry_number: int) -> TermLists | None:
        """Return an entry's terms, or None if it was written with tagging off."""
        version = entry_number, self._replica.forget_count  # only forgetting rewrites a body
        if self._cached_terms is None or self._cached_terms[0] != version:
            entry = self._replica.get_entry(entry_number)
            start, stop = int(entry["document_section_size"]), int(entry["body_size"])
            if start == stop:
                return None
            encoded = self._read_range(entry_number, start, stop)
            self._cached_terms = version, msgspec.msgpack.decode(encoded, type=TermLists)
        return self._cached_terms[1]

    def read_document_section(self, entry_number: int) -> bytes:
        """Return the payloads and stored results of an entry: its body without the terms."""
        return self._read_range(
            entry_number, 0, int(self._replica.get_entry(entry_number)["document_section_size"])
        )

    def read_ignored_ngrams(self, text: IgnoredText) -> bytes:
        output = Ragged(np.empty(text.size_bytes, np.uint8), np.array([0, text.size_bytes]))
        entry_numbers, write_ids, starts = np.array([[text.entry_number], [text.write_id], [0]])
        self._backend.read_ranges(entry_numbers, write_ids, starts, output)
        return output.values.tobytes()

    def list_page_keys(self, entry_number: int) -> list[PageKey]:
        entry = self._replica.get_entry(entry_number)
        page_count = -(-int(entry["body_size"]) // PAGE_BYTES)
        return [PageKey(entry_number, int(entry["write_id"]), page) for page in range(page_count)]

    def _locate_rows(self, rows: I64) -> tuple[I64, I64, I64, I64]:
        """Return each row's entry number, payload start, stored result start and end offset."""
        replica = self._replica
        starts, stops = replica.rows["start"][rows].astype(np.int64), replica.get_end_offsets(rows)
        result_starts = stops - replica.rows["result_size"][rows]
        return replica.find_entry_numbers(rows + replica.base_seq), starts, result_starts, stops

    def _read_range(self, entry_number: int, start: int, stop: int) -> bytes:
        return self._read_ranges(*np.array([[entry_number], [start], [stop - start]])).to_bytes()[0]

    def _read_ranges(self, entry_numbers: I64, starts: I64, sizes: I64) -> Ragged:
        """Return `sizes[i]` bytes from offset `starts[i]` of the body of `entry_numbers[i]`."""
        offsets = compute_offsets(sizes)
        output = Ragged(np.empty(offsets[-1], np.uint8), offsets)
        write_ids = self._replica.entries["write_id"][entry_numbers - self._replica.first_entry]
        self._backend.read_ranges(entry_numbers, write_ids, starts, output)
        return output


def _to_words(payloads: Ragged) -> Ragged:
    return Ragged(payloads.values.view(np.uint32), payloads.offsets // 4)
