"""The payloads of a batch's documents, and of the earlier documents that they are compared with."""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, concatenate_rows, get_row
from streamdedup.kernels.compiler import inline_view
from streamdedup.kernels.ranking import count_below
from streamdedup.kernels.types import I64, U32, Array


class Payloads(NamedTuple):
    first_row: int  # of the batch
    batch: Ragged  # one payload per document of the batch
    earlier_rows: I64  # ascending
    earlier: Ragged  # one payload per element of `earlier_rows`
    earlier_results: Ragged  # the start of each one's stored result

    def take_payloads(self, rows: Array) -> Ragged:
        """Return a copy of the payloads of `rows`."""
        indices = self.earlier_rows.searchsorted(rows) + np.maximum(rows - self.first_row, 0)
        return concatenate_rows([self.earlier, self.batch]).take_rows(indices)


@inline_view
def get_payload(payloads: Payloads, row: int) -> U32:
    """Return the payload of `row`, which must be in the batch or in `payloads.earlier_rows`."""
    is_in_batch = row >= payloads.first_row
    index = row - payloads.first_row if is_in_batch else count_below(payloads.earlier_rows, row)
    return get_row(payloads.batch if is_in_batch else payloads.earlier, index)
