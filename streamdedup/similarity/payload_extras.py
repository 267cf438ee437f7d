"""The optional sections of a payload, present if `protect-numbers` or `passages` is set.

The layout is the measure's words, the document's numbers, its token positions, and then one word
for the length of each of the last two sections.
"""

import numpy as np

from streamdedup.kernels.arrays import Ragged, concatenate_columns
from streamdedup.kernels.compiler import inline_view
from streamdedup.kernels.types import U32
from streamdedup.similarity.measure import Features


def append_extras(features: Features, numbers: Ragged | None, positions: Ragged | None) -> Features:
    """Append `numbers` and token `positions` to each payload, unless both are None."""
    if numbers is None and positions is None:
        return features
    payloads = features.payloads
    empty_section = Ragged(np.empty(0, np.uint32), np.zeros_like(payloads.offsets))
    sections = [empty_section if section is None else section for section in (numbers, positions)]
    lengths = np.column_stack([section.get_sizes() for section in sections]).astype(np.uint32)
    trailers = Ragged(lengths.ravel(), 2 * np.arange(len(payloads.offsets)))
    return features._replace(payloads=concatenate_columns([payloads, *sections, trailers]))


@inline_view
def get_numbers(payload: U32) -> U32:
    stop = len(payload) - 2 - np.int64(payload[-1])
    return payload[stop - np.int64(payload[-2]) : stop]


@inline_view
def get_token_positions(payload: U32) -> U32:
    return payload[len(payload) - 2 - np.int64(payload[-1]) : -2]
