"""Counts the shingles that matched documents share, in both directions.

The engine reports only how much of a later document is in earlier ones.
"""

import tempfile
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, compute_offsets, get_row
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import ABSENT, allocate_scratch_slots, compute_slot_count
from streamdedup.kernels.types import F64, I32, I64, Flags
from streamdedup.settings import Settings
from streamdedup.similarity import sets
from streamdedup.similarity.shingles import ShingleConfig
from streamdedup.tools.report.spool import SpooledContent
from streamdedup.tools.report.tokenizer import ContentTokenizer


class Overlaps(NamedTuple):
    """Fractions of shingles. They are 0 for a pair that lacks a content."""

    scores: F64  # per pair: the Jaccard similarity
    containments: F64  # [2, pairs]: the fraction of each side that the other side has
    coverages: F64  # per document: the fraction that any document paired with it has


class ShingleSets:
    """The shingle set of each distinct content, in a memory-mapped temporary file."""

    def __init__(
        self, contents: list[SpooledContent | None], tokenizer: ContentTokenizer, settings: Settings
    ) -> None:
        distinct_contents = list(dict.fromkeys(filter(None, contents)))
        # Set 0 is empty, and stands for an absent content.
        self._set_indices = {
            content: index for index, content in enumerate([None, *distinct_contents])
        }
        sizes, payload_sizes = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
        config = ShingleConfig(settings.shingle, settings.multiset)
        with tempfile.TemporaryFile() as file:
            for batch in tokenizer.iterate_token_batches(distinct_contents):
                features = sets.extract_set_features(
                    batch, config, sets.MemberKeyWriter(), len(batch.tokens.hashes)
                )
                file.write(features.payloads.values[: features.payloads.offsets[-1]].data)
                sizes.append(features.sizes)
                payload_sizes.append(features.payloads.get_sizes())
            file.write(bytes(4))  # an empty file cannot be mapped
            values = np.asarray(np.memmap(file, np.uint32))
        self._sizes = np.concatenate(sizes)
        self._payloads = Ragged(values, compute_offsets(np.concatenate(payload_sizes)))

    def compute_overlaps(self, contents: list[SpooledContent | None], pairs: I64) -> Overlaps:
        """`contents` has one element per document, and `pairs` is [2, pairs] of their indices."""
        set_indices = np.array([self._set_indices[content] for content in contents], np.int64)
        # Each pair is an edge from either side to the other, and edges are grouped by their start.
        starts, ends = pairs.ravel(), pairs[::-1].ravel()
        order = starts.argsort()
        neighbors = Ragged(
            set_indices[ends[order]], compute_offsets(np.bincount(starts, minlength=len(contents)))
        )
        shared_counts, covered_counts = np.empty_like(starts), np.empty_like(set_indices)
        max_size = int(self._sizes.max())
        _count_shared_shingles(
            self._payloads, self._sizes, set_indices, neighbors, allocate_scratch_slots(max_size),
            np.empty(max_size, np.bool_), shared_counts, covered_counts,
        )  # fmt: skip
        overlaps = shared_counts[order.argsort()].reshape(pairs.shape)
        sizes = self._sizes[set_indices].clip(min=1)
        scores = overlaps[0] / (sizes[pairs].sum(axis=0) - overlaps[0])
        return Overlaps(scores, overlaps / sizes[pairs], covered_counts / sizes)


@kernel
def _count_shared_shingles(
    payloads: Ragged, sizes: I64, set_indices: I64, neighbors: Ragged, scratch: I32,
    is_covered: Flags, shared_counts: I64, covered_counts: I64,
) -> None:  # fmt: skip
    """Count the shingles of each document that are in each of its `neighbors`, and in any."""
    for document, set_index in enumerate(set_indices):
        payload, size = get_row(payloads, set_index), sizes[set_index]
        sets.build_member_table(payload, size, scratch)
        table, covered_count = scratch[: compute_slot_count(size)], 0
        for index in range(size):
            is_covered[index] = False
        for edge in range(neighbors.offsets[document], neighbors.offsets[document + 1]):
            other_index, shared_count = neighbors.values[edge], 0
            other, other_size = get_row(payloads, other_index), sizes[other_index]
            for index in range(other_size):
                member_index = sets.find_member(payload, size, other, other_size, index, table)
                if member_index != ABSENT:
                    shared_count += 1
                    covered_count += not is_covered[member_index]
                    is_covered[member_index] = True
            shared_counts[edge] = shared_count
        covered_counts[document] = covered_count
