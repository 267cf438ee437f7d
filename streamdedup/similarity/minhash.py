"""MinHash signatures, bit-identical to datasketch's `affine32` scheme, and their LSH keys."""

import functools
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, ZERO, mix_bits
from streamdedup.kernels.methods import method
from streamdedup.kernels.types import U32

DEFAULT_PERMUTATION_COUNT = 128
SEED = 1  # datasketch's default
SCHEME = "affine32"
NO_KEY = 0

_MEMBERS_PER_PASS = 8  # unrolling saves loads and stores of the signature


class BandKeyWriter(NamedTuple):
    """Writes a key for each band, then a key for the whole set, which always finds exact copies."""

    bands: int
    rows: int
    permutations: U32  # [2, permutations]
    signature: U32  # scratch space for one document

    @classmethod
    def from_shape(cls, bands: int, rows: int) -> "BandKeyWriter":
        required_count = bands * rows
        permutation_count = max(required_count, DEFAULT_PERMUTATION_COUNT)
        # A multiple of 32 fills whole SIMD vectors.
        signature_size = min(-(-required_count // 32) * 32, permutation_count)
        signature = np.empty(signature_size, np.uint32)
        return cls(bands, rows, _generate_permutations(permutation_count), signature)

    @method
    def write_keys(self, high_halves: U32, low_halves: U32, keys: U32) -> int:
        hash_sum = ZERO
        for index in range(len(low_halves)):
            hash_sum += low_halves[index]
        keys[self.bands] = _to_key(hash_sum)
        _write_signature(low_halves, self.permutations, self.signature)
        for band in range(self.bands):
            band_values, band_hash = self.signature[band * self.rows :], ZERO
            for row in range(self.rows):
                band_hash = (band_hash + band_values[row]) * GOLDEN_RATIO
            keys[band] = _to_key(band_hash)
        return self.bands + 1


def compute_signature(members: U32, permutation_count: int) -> U32:
    signature = np.empty(permutation_count, np.uint32)
    _write_signature_kernel(members.copy(), _generate_permutations(permutation_count), signature)
    return signature


@functools.cache
def _generate_permutations(count: int) -> U32:
    """Return datasketch's odd multipliers and addends for `num_perm=count`, shaped [2, count]."""
    generator = np.random.RandomState(SEED)
    multipliers = generator.randint(0, 1 << 31, count, dtype=np.uint32) * 2 + 1
    return np.array([multipliers, generator.randint(0, 1 << 32, count, dtype=np.uint32)])


@kernel
def _write_signature_kernel(members: U32, permutations: U32, signature: U32) -> None:
    _write_signature(members, permutations, signature)


@inline
def _write_signature(members: U32, permutations: U32, signature: U32) -> None:
    """Write the MinHash of `members` to `signature`. Overwrites `members` with their hashes."""
    multipliers, addends, last_index = permutations[0], permutations[1], len(members) - 1
    for index in range(len(members)):
        members[index] = _finalize_hash(members[index])
    for permutation in range(len(signature)):
        signature[permutation] = 0xFFFFFFFF
    for index in range(0, len(members), _MEMBERS_PER_PASS):
        group = (  # padded with the last member, since a repeated member changes no minimum
            members[index], members[min(index + 1, last_index)],
            members[min(index + 2, last_index)], members[min(index + 3, last_index)],
            members[min(index + 4, last_index)], members[min(index + 5, last_index)],
            members[min(index + 6, last_index)], members[min(index + 7, last_index)],
        )  # fmt: skip
        for permutation in range(len(signature)):
            minimum = signature[permutation]
            for member in group:
                minimum = min(
                    minimum, np.uint32(multipliers[permutation] * member + addends[permutation])
                )
            signature[permutation] = minimum


@inline
def _finalize_hash(value: np.uint32) -> np.uint32:
    """Apply MurmurHash3's 32-bit finalizer."""
    value = np.uint32((value ^ (value >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    value = np.uint32((value ^ (value >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(value ^ (value >> np.uint32(16)))


@inline
def _to_key(value: np.uint64) -> np.uint64:
    """Hash `value` to a 32-bit key other than `NO_KEY`."""
    return max(mix_bits(value) >> HALF_WORD_BITS, np.uint64(NO_KEY + 1))
