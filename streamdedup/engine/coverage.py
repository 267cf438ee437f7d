"""Computes each match's containment, and each document's coverage by all of its matches."""

import numpy as np

from streamdedup.engine.decision import Matches
from streamdedup.engine.payloads import Payloads, get_payload
from streamdedup.index.search import Search
from streamdedup.kernels.arrays import get_max_length
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import ABSENT, allocate_scratch_slots, compute_slot_count
from streamdedup.kernels.types import F64, I32, Flags
from streamdedup.similarity import sets


def compute_coverage(search: Search, payloads: Payloads, matches: Matches) -> tuple[F64, F64]:
    """Return the containment of each of `matches`, and the coverage of each document."""
    containments, coverages = np.empty(matches.offsets[-1]), np.empty(len(matches.offsets) - 1)
    max_size = get_max_length(payloads.batch.offsets)
    scratch, is_covered = allocate_scratch_slots(max_size), np.empty(max_size, np.bool_)
    _write_coverage(search, payloads, matches, scratch, is_covered, containments, coverages)
    return containments, coverages


@kernel
def _write_coverage(
    search: Search, payloads: Payloads, matches: Matches, scratch: I32, is_covered: Flags,
    containments: F64, coverages: F64,
) -> None:  # fmt: skip
    for document in range(len(coverages)):
        row = search.first_row + document
        start, stop = matches.offsets[document], matches.offsets[document + 1]
        size, covered_count = search.rows[row]["size"], 0
        for match in range(start, stop):
            other_size = search.rows[matches.rows[match]]["size"]
            overlap = sets.compute_overlap(size, other_size, matches.scores[match])
            containments[match], covered_count = overlap / size, max(covered_count, overlap)
        if stop - start > 1 and covered_count < size:
            payload, covered_count = get_payload(payloads, row), 0
            sets.build_member_table(payload, size, scratch)
            table = scratch[: compute_slot_count(size)]
            for index in range(size):
                is_covered[index] = False
            for other_row in matches.rows[start:stop]:
                other, other_size = get_payload(payloads, other_row), search.rows[other_row]["size"]
                for index in range(other_size):
                    member_index = sets.find_member(payload, size, other, other_size, index, table)
                    if member_index != ABSENT and not is_covered[member_index]:
                        is_covered[member_index], covered_count = True, covered_count + 1
        coverages[document] = covered_count / max(size, 1)
