"""Classifies a document whose id occurred before as a repeat or a revision."""

from typing import NamedTuple

import numpy as np

from streamdedup.index.search import Search, is_live
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.tables import ABSENT, create_empty_slots, find_slot
from streamdedup.kernels.types import I32, I64, U64, Flags
from streamdedup.state.format import DUPLICATE
from streamdedup.state.row_lookup import RowLookup

_NO_SLOTS = create_empty_slots(0)  # never written, since only an update inserts a row


class IdHistory(NamedTuple):
    """Finds the latest row of each id, as of the document of the batch that is being decided."""

    previous_rows: I64  # for each document, the last earlier row with its id, or ABSENT
    record_digests: U64  # for each document, the digest that format versions 1 and 2 stored
    id_hashes: U64  # by row
    stored_slots: I32  # a hash table of each id's latest row before the batch
    batch_slots: I32  # the same within the batch, for ids that have an earlier row

    @classmethod
    def from_lookup(cls, ids: RowLookup, search: Search, record_digests: U64) -> "IdHistory":
        first_row, document_count = search.first_row, len(search.window_start_rows)
        id_hashes = search.rows["id_hash"]
        stop_row = first_row + document_count
        if search.has_revisions and np.count_nonzero(id_hashes[first_row:stop_row]):
            previous_rows = ids.find_previous_rows(search.rows, first_row, stop_row)
            update_count = int(np.count_nonzero(previous_rows != ABSENT))
        else:
            previous_rows, update_count = np.empty(document_count, np.int64), 0
            previous_rows.fill(ABSENT)
        batch_slots = create_empty_slots(update_count) if update_count else _NO_SLOTS
        return cls(previous_rows, record_digests, id_hashes, ids.slots, batch_slots)


@kernel
def find_repeats(search: Search, history: IdHistory, is_repeat: Flags) -> None:
    """Flag the documents that would be repeats if none of the batch were a duplicate."""
    for document in range(len(is_repeat)):
        is_repeat[document] = classify_update(search, history, document)


@inline
def classify_update(search: Search, history: IdHistory, document: int) -> bool:
    """Set the document's `revision` flag and representative seq. Return whether it is a repeat.

    A repeat has the digest of its id's latest row, and the kept document that represents that row
    is still in the window and current. Call this for each document of the batch, in order.
    """
    rows, row, window_start_row = (
        search.rows,
        search.first_row + document,
        search.window_start_rows[document],
    )
    query, previous_row, is_repeat = rows[row], history.previous_rows[document], False
    query["representative_seq"] = search.base_seq + row
    if previous_row == ABSENT:
        return False
    if is_live(rows, previous_row, window_start_row):
        digest, kept_row = (
            rows[previous_row]["digest"],
            rows[previous_row]["representative_seq"] - search.base_seq,
        )
        query["revision"] = digest != query["digest"] and digest != history.record_digests[document]
        if not query["revision"] and is_live(rows, kept_row, window_start_row):
            is_repeat = is_current(search, history, kept_row)
        if is_repeat:
            query["representative_seq"] = search.base_seq + kept_row
    history.batch_slots[find_slot(history.batch_slots, history.id_hashes, query["id_hash"])] = row
    return is_repeat


@inline
def is_current(search: Search, history: IdHistory, kept_row: int) -> bool:
    """Return whether no revision has superseded the kept document in `kept_row`."""
    id_hash = search.rows[kept_row]["id_hash"]
    if id_hash == 0 or not search.has_revisions:
        return True
    latest_row = history.batch_slots[find_slot(history.batch_slots, history.id_hashes, id_hash)]
    if latest_row == ABSENT:
        slots = history.stored_slots
        latest_row = slots[find_slot(slots, history.id_hashes, id_hash)]
    return bool(
        latest_row <= kept_row
        or search.rows[latest_row]["representative_seq"] == search.base_seq + kept_row
    )


@inline
def is_revision_of_kept_id(search: Search, history: IdHistory, document: int) -> bool:
    """Return whether consumers hold an earlier version of the document, which it must replace."""
    rows = search.rows
    query = rows[search.first_row + document]
    if not query["revision"]:
        return False
    previous = rows[history.previous_rows[document]]
    kept_row = previous["representative_seq"] - search.base_seq
    return bool(
        previous["status"] < DUPLICATE
        or (
            kept_row >= search.window_start_rows[document]
            and rows[kept_row]["id_hash"] == query["id_hash"]
        )
    )
