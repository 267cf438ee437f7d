"""Retention: expiry of documents outside the window, log trimming, and erasure."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamdedup.kernels.types import I64
from streamdedup.settings.window import Window
from streamdedup.state.backends.interface import EntryBody
from streamdedup.state.bodies import BodyReader
from streamdedup.state.format import (
    DUPLICATE,
    Head,
    SourcePosition,
    StoredResult,
    decode_stored_result,
)
from streamdedup.state.replica import Replica
from streamdedup.state.terms import erase_term_lists

# How long an inactive source pins the log. Kafka also expires inactive offsets after a week.
_PIN_TIMEOUT_SECONDS = 7 * 86400
END_POSITION = 1 << 63  # committed by a source that will never be read again
# Limits on what one append trims, so that it does not block the backend for long.
_MAX_TRIM_ENTRIES, _MAX_TRIM_BYTES = 5000, 100 << 20


def compute_window_start(head: Head, replica: Replica, now: float) -> int:
    """Return the seq of the first document that is in the window at time `now`."""
    window_start_seq = head.window_start_seq
    if head.window.max_documents:
        window_start_seq = max(window_start_seq, head.next_seq - head.window.max_documents)
    if head.window.seconds:
        entries = replica.entries
        live_entries = entries[
            entries["arrival_time"].searchsorted(now - head.window.seconds, "right") :
        ]
        window_start_seq = max(
            window_start_seq,
            int(live_entries[0]["first_seq"]) if len(live_entries) else head.next_seq,
        )
    return window_start_seq


def count_expiring_documents(head: Head, replica: Replica, window: Window, now: float) -> int:
    """Count the unforgotten documents in the window of `head` that are outside `window`."""
    window_start_seq = compute_window_start(
        msgspec.structs.replace(head, window=window), replica, now
    )
    rows = replica.rows[
        head.window_start_seq - replica.base_seq : window_start_seq - replica.base_seq
    ]
    return int(np.count_nonzero(~rows["forgotten"]))


def apply_commits(head: Head, committed: dict[str, int], now: float) -> dict[str, SourcePosition]:
    """Return the sources of `head` with `committed` applied and expired pins removed."""
    sources = {}
    for name, source in head.sources.items():
        committed_position = committed.get(name, -1)
        if committed_position > source.committed:
            source = msgspec.structs.replace(
                source, committed=min(committed_position, source.position)
            )
        if (
            committed_position >= source.position
            or now - source.renewed_time > _PIN_TIMEOUT_SECONDS
        ):
            source = msgspec.structs.replace(source, pinned_from_entry=0)
        if committed_position != END_POSITION:
            sources[name] = source
    return sources


def find_first_retained_entry(head: Head, replica: Replica) -> int:
    """Return the first entry that is in the window or pinned, possibly the pending one."""
    if head.window_start_seq == 1:
        return head.first_entry
    first_seqs = replica.entries["first_seq"]
    next_index = int(first_seqs.searchsorted(head.window_start_seq))
    is_at_boundary = head.window_start_seq == (
        first_seqs[next_index] if next_index < len(first_seqs) else head.next_seq
    )
    first_retained = replica.first_entry + next_index - (not is_at_boundary)
    pinned_entries = (
        source.pinned_from_entry for source in head.sources.values() if source.pinned_from_entry
    )
    first_retained = min([first_retained, head.first_entry + _MAX_TRIM_ENTRIES, *pinned_entries])
    if first_retained <= head.first_entry:
        return head.first_entry
    trimmed_entries = replica.entries[
        head.first_entry - replica.first_entry : first_retained - replica.first_entry
    ]
    count_within_limit = int(
        trimmed_entries["body_size"].cumsum(dtype=np.int64).searchsorted(_MAX_TRIM_BYTES)
    )
    return min(first_retained, head.first_entry + count_within_limit + 1)


def erase_documents(seqs: I64, replica: Replica, bodies: BodyReader) -> Iterator[EntryBody]:
    """Yield the bodies of the entries of `seqs`, without those documents' payloads, terms and ids.

    Clusters and matches remain: they identify only other documents, and a replay needs them.
    """
    for entry_number, document_indices in replica.group_by_entry(seqs):
        entry = replica.get_entry(entry_number)
        body = bytearray(bodies.read_document_section(entry_number))
        rows = replica.get_entry_rows(entry_number).start + document_indices
        for row, stop in zip(
            replica.rows[rows], replica.get_end_offsets(rows).tolist(), strict=True
        ):
            start, result_start = int(row["start"]), stop - int(row["result_size"])
            if row["status"] < DUPLICATE or start < result_start:
                stored_result = _encode_without_id(
                    decode_stored_result(body[result_start:stop])
                ).ljust(stop - result_start)
                body[start:stop] = bytes(result_start - start) + stored_result
        if term_lists := bodies.read_term_lists(entry_number):
            body += msgspec.msgpack.encode(erase_term_lists(term_lists, document_indices))
        yield EntryBody(entry_number, int(entry["write_id"]), body)


def _encode_without_id(stored_result: StoredResult) -> bytes:
    return msgspec.json.encode(
        msgspec.structs.replace(stored_result, id=0) if stored_result.matches else 0
    )
