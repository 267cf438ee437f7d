"""64-bit hash functions. Stored states contain their output, so it must never change."""

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.intrinsics import load_word
from streamdedup.kernels.types import U8

# Numba promotes uint64 combined with a signed integer to a float, so every constant is typed.
ZERO, ONE, HALF_WORD_BITS = np.uint64(0), np.uint64(1), np.uint64(32)
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


@inline
def mix_bits(value: np.uint64) -> np.uint64:
    """Apply the SplitMix64 finalizer: a bijection in which every bit affects every other."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inline
def scale_hash(key: np.uint32 | np.uint64, size: int | np.uint64) -> np.uint64:
    """Map the 32-bit hash `key` to an index below `size`. The mapping is monotonic."""
    return np.uint64(key) * np.uint64(size) >> HALF_WORD_BITS


@inline
def make_low_mask(bit_count: int) -> np.uint64:
    """Return a mask of the lowest `bit_count` bits. `bit_count` must be below 64."""
    return (ONE << np.uint64(bit_count)) - ONE


@inline
def finish_hash(state: np.uint64, tail: np.uint64, tail_size: int) -> np.uint64:
    """Finalize `state` with `tail`, the `tail_size` (0 to 7) bytes after the last whole word."""
    return mix_bits(state ^ tail ^ (np.uint64(tail_size) << np.uint64(56)))


@inline
def hash_bytes(text: U8, start: int, stop: int, set_bits: np.uint64) -> np.uint64:
    """Hash `text[start:stop]`, with `set_bits` ORed into each 8-byte word.

    Reads up to 8 bytes past `stop`, so `text` must be padded.
    """
    state = GOLDEN_RATIO
    while stop - start >= 8:
        state = mix_bits(state ^ (load_word(text, start) | set_bits))
        start += 8
    tail = (load_word(text, start) | set_bits) & make_low_mask(8 * (stop - start))
    return finish_hash(state, tail, stop - start)
