"""The prefix and position filters of PPJoin for Jaccard similarity, which miss no pair.

A match shares at least `ceil(threshold * size)` members of a set. The suffix is the last members,
one fewer than that, and the prefix is the rest. In any order of the set, the prefix contains a
shared member, so only the prefix is indexed.

A join orders all shingles by frequency, and looks up only prefixes. A stream has no fixed global
order. It looks up every shingle, so each set can use as its prefix the shingles that are rarest in
the index at the time of insertion.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, get_max_length, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import HALF_WORD_BITS
from streamdedup.kernels.methods import method
from streamdedup.kernels.ranking import partition_smallest
from streamdedup.kernels.types import I64, U32, U64, Array
from streamdedup.similarity import sets
from streamdedup.similarity.measure import Features, IndexKeys, TokenBatch
from streamdedup.similarity.shingles import ShingleConfig

_MAX_BUCKET_COUNT = np.iinfo(np.uint16).max  # the counters saturate at this value


class PrefixFilter(NamedTuple):
    """The lossless `SetFilter`."""

    probes_only_prefixes: bool  # valid only for keys from `select_prefixes_by_frequency`

    @property
    def keys_per_document(self) -> int:
        return 0

    def extract_features(
        self, batch: TokenBatch, shingle_config: ShingleConfig, threshold: float
    ) -> Features:
        features = sets.extract_set_features(
            batch, shingle_config, sets.MemberKeyWriter(), len(batch.tokens.hashes)
        )
        _write_prefix_sizes(features.sizes, threshold, features.index_keys.quotas)
        return features

    @method
    def compute_overlap_bound(
        self, size: int, other_size: int, evidence: float, threshold: float
    ) -> float:
        # A shared shingle that no probe found is in the suffix of the set whose prefix ends first.
        max_size = max(other_size, size * self.probes_only_prefixes)
        return evidence + _compute_suffix_size(max_size, threshold)


@inline
def _compute_suffix_size(size: int, threshold: float) -> int:
    # The tolerance is needed because 0.55 * 100 is slightly above 55 in floating point.
    return max(math.ceil(threshold * size - 1e-6) - 1, 0)


@kernel
def _write_prefix_sizes(sizes: I64, threshold: float, prefix_sizes: I64) -> None:
    for index in range(len(sizes)):
        prefix_sizes[index] = sizes[index] - _compute_suffix_size(sizes[index], threshold)


def select_prefixes_by_frequency(key_batches: list[IndexKeys]) -> list[IndexKeys]:
    """Return each set's prefix in ascending order of frequency, without shingles unique to it.

    `key_batches` must cover the whole input of a join. Shingles are counted in hash buckets. A
    collision makes the filter less selective, but the order stays consistent across all sets.
    """
    key_count = sum(int(index_keys.keys.offsets[-1]) for index_keys in key_batches)
    counts = np.zeros(1 << (2 * key_count).bit_length(), np.uint16)
    for index_keys in key_batches:
        _count_keys(index_keys.keys.values[: index_keys.keys.offsets[-1]], counts)
    return [IndexKeys.from_keys(_select_prefixes(index_keys, counts)) for index_keys in key_batches]


def _select_prefixes(index_keys: IndexKeys, counts: Array) -> Ragged:
    prefixes = Ragged.allocate(index_keys.quotas.sum(), np.uint32, len(index_keys.quotas))
    sort_keys = np.empty(get_max_length(index_keys.keys.offsets), np.uint64)
    _write_rarest_keys(index_keys.keys, index_keys.quotas, counts, sort_keys, prefixes)
    return prefixes


@kernel
def _count_keys(keys: U32, counts: Array) -> None:
    mask = np.uint32(len(counts) - 1)
    for index in range(len(keys)):
        counts[keys[index] & mask] += counts[keys[index] & mask] < _MAX_BUCKET_COUNT


@kernel
def _write_rarest_keys(
    keys: Ragged, quotas: I64, counts: Array, sort_keys: U64, prefixes: Ragged
) -> None:
    """Write each document's rarest keys. Unique keys count toward its quota but are omitted."""
    mask = np.uint32(len(counts) - 1)
    for document in range(len(quotas)):
        members, shared_count = get_row(keys, document), 0
        for index in range(len(members)):
            frequency = counts[members[index] & mask]
            sort_keys[shared_count] = np.uint64(frequency) << HALF_WORD_BITS | np.uint64(
                members[index]
            )
            shared_count += frequency > 1
        prefix_size = max(quotas[document] - (len(members) - shared_count), 0)
        partition_smallest(sort_keys[:shared_count], prefix_size)
        start = prefixes.offsets[document]
        for index in range(prefix_size):
            prefixes.values[start + index] = sort_keys[index]
        prefixes.offsets[document + 1] = start + prefix_size
