"""Serializes the body of a decided batch's log entry."""

import msgspec
import numpy as np

from streamdedup.engine.analysis import AnalyzedBatch
from streamdedup.engine.outcome import BatchDecision
from streamdedup.kernels.arrays import Ragged, copy_array
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.types import I64, U8, Array, Flags
from streamdedup.state.format import DUPLICATE, StoredResult

_encode_lines = msgspec.json.Encoder().encode_lines
_LINE_FEED = ord("\n")


def serialize_body(
    analysis: AnalyzedBatch, payloads: Ragged, decision: BatchDecision, is_source: Flags
) -> memoryview:
    """Concatenate each document's payload, if it has `is_source`, and its stored result.

    Writes each document's offset and sizes to `decision.rows`.
    """
    rows = decision.rows
    stored_results: list[object] = list(analysis.ids)
    for index, alert in decision.alerts.items():
        if is_source[index]:
            cluster = None if rows[index]["status"] < DUPLICATE else alert.cluster
            stored_results[index] = StoredResult(
                analysis.ids[index], cluster, alert.matches, alert.coverage
            )
        else:
            stored_results[index] = alert
    lines = np.frombuffer(_encode_lines(stored_results), np.uint8)
    body = np.empty(payloads.values.nbytes + len(lines), np.uint8)
    size = _write_body(
        payloads.values.view(np.uint8), payloads.offsets, is_source, lines, rows, body
    )
    return body.data[:size]


@kernel
def _write_body(
    payloads: U8, offsets: I64, is_source: Flags, lines: U8, rows: Array, body: U8
) -> int:
    size = line_start = 0
    for index in range(len(rows)):
        row, line_end = rows[index], line_start
        while lines[line_end] != _LINE_FEED:
            line_end += 1
        row["start"], row["result_size"] = size, line_end - line_start
        if is_source[index]:
            copy_array(payloads[4 * offsets[index] : 4 * offsets[index + 1]], body[size:])
            size += 4 * (offsets[index + 1] - offsets[index])
        else:
            row["size"] = 0
        copy_array(lines[line_start:line_end], body[size:])
        size, line_start = size + line_end - line_start, line_end + 1
    return size
