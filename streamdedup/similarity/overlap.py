"""N-gram overlap: whether a document quotes a stored one, for decontamination.

A document matches if it shares `RUN_TOKENS` consecutive tokens with a stored document, or has the
whole of a shorter one. The score is the fraction of the stored document's runs that it has.

A seed is `SEED_TOKENS` consecutive tokens, or the whole of a shorter text. A payload has half of
the hash of each seed, and then the hash of the run that starts at each seed. The other half of a
seed's hash is its index key, so each comparison rests on 64 bits.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, compute_offsets, get_max_length, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, mix_bits
from streamdedup.kernels.methods import method
from streamdedup.kernels.tables import ABSENT, compute_slot_count, find_slot
from streamdedup.kernels.types import I32, U32, U64
from streamdedup.similarity import sets
from streamdedup.similarity.measure import (
    Features,
    IndexKeys,
    MeasureRequirements,
    TokenBatch,
    compute_sketch,
)
from streamdedup.similarity.shingles import write_rolling_hashes

RUN_TOKENS, SEED_TOKENS = 13, 8
STREAM_MAX_POSTINGS_PER_KEY = 256

_SEEDS_PER_RUN = RUN_TOKENS - SEED_TOKENS + 1  # so one seed in this many is indexed


class NgramOverlap(NamedTuple):
    max_postings_per_key: int

    @property
    def requirements(self) -> MeasureRequirements:
        return MeasureRequirements(0, self.max_postings_per_key, indexes_every_document=True)

    def extract_features(self, batch: TokenBatch) -> Features:
        token_counts = np.diff(batch.tokens.offsets)
        sizes = np.maximum(token_counts - SEED_TOKENS + 1, token_counts > 0)
        payloads, probes, keys = (
            Ragged(np.empty(lengths.sum(), np.uint32), compute_offsets(lengths))
            for lengths in (2 * sizes, sizes, -(-sizes // _SEEDS_PER_RUN))
        )
        sketches = np.empty((len(sizes), 2), np.uint64)
        _write_features(
            Ragged(batch.tokens.hashes, batch.tokens.offsets), batch.scopes,
            np.empty(get_max_length(batch.tokens.offsets), np.uint64), payloads, probes, keys,
            sketches,
        )  # fmt: skip
        return Features(sizes, payloads, sketches, IndexKeys.from_keys(keys, probes))

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        return True

    @method
    def prepare_query(self, payload: U32, size: int, scratch: I32) -> None:
        sets.build_member_table(payload[size:], _count_runs(size), scratch)

    @method
    def score_pair(
        self, payload: U32, size: int, other: U32, other_size: int, scratch: I32
    ) -> float:
        if other_size < _SEEDS_PER_RUN:
            return 1.0 if _has_sequence(payload[:size], other[:other_size]) else 0.0
        table, shared_count = scratch[: compute_slot_count(_count_runs(size))], 0
        for index in range(_count_runs(other_size)):
            start = table[find_slot(table, payload[size:], np.uint64(other[other_size + index]))]
            shared_count += start != ABSENT and payload[start] == other[index]
        return shared_count / _count_runs(other_size)


@inline
def _count_runs(seed_count: int) -> int:
    return max(int(np.int64(seed_count)) - _SEEDS_PER_RUN + 1, 0)


@inline
def _has_sequence(seeds: U32, sequence: U32) -> bool:
    for start in range(len(seeds) - len(sequence) + 1):
        length = 0
        while length < len(sequence) and seeds[start + length] == sequence[length]:
            length += 1
        if length == len(sequence):
            return True
    return False


@kernel
def _write_features(
    token_hashes: Ragged, scopes: U64, hashes: U64, payloads: Ragged, probes: Ragged, keys: Ragged,
    sketches: U64,
) -> None:  # fmt: skip
    for document in range(len(scopes)):
        tokens, payload = get_row(token_hashes, document), get_row(payloads, document)
        document_probes, document_keys = get_row(probes, document), get_row(keys, document)
        size = write_rolling_hashes(tokens, min(SEED_TOKENS, len(tokens)), scopes[document], hashes)
        for index in range(size):
            last_seed = hashes[min(index + _SEEDS_PER_RUN - 1, size - 1)]
            payload[index], document_probes[index] = hashes[index] >> HALF_WORD_BITS, hashes[index]
            payload[size + index] = mix_bits(hashes[index] * GOLDEN_RATIO + last_seed)
        for index in range(len(document_keys)):
            document_keys[index] = document_probes[index * _SEEDS_PER_RUN]
        sketches[document, 0], sketches[document, 1] = compute_sketch(payload[:size])
