"""The index keys and the sketch of a record, for the measure `fields`.

Most keys are MinHash bands of the record's words. Words, unlike 3-grams, include rare ones, so
these keys stay selective among millions of records. A few bands of 3-grams find short records in
which every word has a typing error.
"""

import numpy as np

from streamdedup.kernels.arrays import Ragged, get_max_length, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ONE, ZERO
from streamdedup.kernels.types import U32, U64
from streamdedup.similarity.field_features import FieldFeatures
from streamdedup.similarity.measure import IndexKeys
from streamdedup.similarity.minhash import NO_KEY, BandKeyWriter

_SINGLE_WORD_BANDS, _WORD_PAIR_BANDS, _GRAM_BANDS, _GRAM_ROWS = 4, 16, 6, 4
_SKETCH_BITS = 128
# The bands, a key for all 3-grams, and one for all numbers. Each `BandKeyWriter` writes a key for
# its whole set after its bands, where the next writer starts.
KEY_COUNT = _SINGLE_WORD_BANDS + _WORD_PAIR_BANDS + _GRAM_BANDS + 2
# Unrelated records differ in about 60 bits, and those that share a third of their 3-grams in 43.
# Each shared key allows more differing bits, up to the maximum.
_BASE_DIFFERING_BITS, _BITS_PER_SHARED_KEY, _MAX_DIFFERING_BITS = 38, 4, 52
MAX_CANDIDATES = 8
JOIN_MAX_POSTINGS_PER_KEY = 64


@inline
def is_candidate(differing_bits: int, shared_key_count: float) -> bool:
    limit = _BASE_DIFFERING_BITS + _BITS_PER_SHARED_KEY * shared_key_count
    return differing_bits <= min(limit, _MAX_DIFFERING_BITS)


def compute_keys(features: FieldFeatures) -> tuple[U64, IndexKeys]:
    """Return the sketches [records, 2], which are 1-bit MinHash signatures, and the index keys."""
    record_count = len(features.sizes)
    keys = np.empty((record_count, KEY_COUNT), np.uint32)
    sketches = np.empty((record_count, 2), np.uint64)
    scratch_size = max(get_max_length(rows.offsets) for rows in (features.payloads, features.words))
    gram_writer = BandKeyWriter.from_shape(_GRAM_BANDS, _GRAM_ROWS)
    _write_keys(
        features, BandKeyWriter.from_shape(_SINGLE_WORD_BANDS, 1),
        BandKeyWriter.from_shape(_WORD_PAIR_BANDS, 2),
        gram_writer._replace(signature=np.empty(_SKETCH_BITS, np.uint32)),
        np.empty(scratch_size, np.uint32), keys, sketches,
    )  # fmt: skip
    index_keys = IndexKeys.from_keys(Ragged(keys.ravel(), np.arange(record_count + 1) * KEY_COUNT))
    return sketches, index_keys._replace(max_candidates=MAX_CANDIDATES)


@kernel
def _write_keys(
    features: FieldFeatures, word_writer: BandKeyWriter, pair_writer: BandKeyWriter,
    gram_writer: BandKeyWriter, scratch: U32, keys: U32, sketches: U64,
) -> None:  # fmt: skip
    for record in range(len(keys)):
        words, record_keys = get_row(features.words, record), keys[record]
        members = get_row(features.payloads, record)[: features.sizes[record]]
        _write_bands(word_writer, words, ONE, scratch, record_keys)
        _write_bands(pair_writer, words, ZERO, scratch, record_keys[_SINGLE_WORD_BANDS:])
        _write_bands(gram_writer, members, ZERO, scratch, record_keys[-_GRAM_BANDS - 2 :])
        record_keys[-1] = max(features.number_sums[record] & 0xFFFFFFFF, NO_KEY + 1)
        sketches[record, 0] = sketches[record, 1] = ZERO
        for bit in range(_SKETCH_BITS):
            value = np.uint64(gram_writer.signature[bit] >> 8 & 1)
            sketches[record, bit // 64] |= value << np.uint64(bit % 64)


@inline
def _write_bands(
    writer: BandKeyWriter, members: U32, salt: np.uint64, scratch: U32, keys: U32
) -> None:
    for index in range(len(members)):
        scratch[index] = members[index] + salt
    writer.write_keys(members, scratch[: len(members)], keys)
