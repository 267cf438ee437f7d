"""The payload of a shingle set, and the exact Jaccard similarity of two sets."""

from typing import NamedTuple, Protocol

import numpy as np

from streamdedup.kernels.arrays import Ragged, copy_array, get_max_length
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.methods import method
from streamdedup.kernels.tables import ABSENT, clear_slots, compute_slot_count, find_slot
from streamdedup.kernels.types import I32, I64, U32, U64, Flags
from streamdedup.similarity.measure import Features, IndexKeys, TokenBatch, compute_sketch
from streamdedup.similarity.shingles import ShingleBuffers, ShingleConfig, compute_shingles

# One 32-bit hash collision could change a short text's status, so a small set stores all 64 bits.
MAX_SMALL_SET_SIZE = 32


class KeyWriter(Protocol):
    """Derives index keys from a shingle set. It is a NamedTuple, so that kernels can call it."""

    def write_keys(self, high_halves: U32, low_halves: U32, keys: U32) -> int:
        """Write the `keys` of a set, given its hashes in 32-bit halves, and return the key count.

        May overwrite `low_halves`.
        """


class MemberKeyWriter(NamedTuple):
    """Uses one half of each shingle's hash as a key."""

    uses_low_half: bool = False

    @method
    def write_keys(self, high_halves: U32, low_halves: U32, keys: U32) -> int:
        copy_array(low_halves if self.uses_low_half else high_halves, keys)
        return len(high_halves)


def extract_set_features(
    batch: TokenBatch, shingle_config: ShingleConfig, key_writer: KeyWriter, key_capacity: int
) -> Features:
    """Return the features of each document's shingle set, with at most `key_capacity` keys in all.

    A payload is the high half of each shingle's hash and then, for a small set, each low half.
    """
    tokens, document_count = batch.tokens, len(batch.scopes)
    token_count, max_tokens = len(tokens.hashes), get_max_length(tokens.offsets)
    payload_capacity = token_count + min(token_count, MAX_SMALL_SET_SIZE * document_count)
    payloads = Ragged.allocate(payload_capacity, np.uint32, document_count)
    keys = Ragged.allocate(key_capacity, np.uint32, document_count)
    sizes, sketches = np.empty(document_count, np.int64), np.empty((document_count, 2), np.uint64)
    _write_features(
        tokens.hashes, tokens.offsets, batch.is_set, batch.scopes, shingle_config.size, key_writer,
        ShingleBuffers.allocate_buffers(max_tokens, shingle_config),
        np.empty(max_tokens, np.uint32), sizes, payloads, sketches, keys,
    )  # fmt: skip
    return Features(sizes, payloads, sketches, IndexKeys.from_keys(keys))


@kernel
def _write_features(
    token_hashes: U64, offsets: I64, is_set: Flags, scopes: U64, shingle_size: int,
    key_writer: KeyWriter, buffers: ShingleBuffers, low_halves: U32,
    sizes: I64, payloads: Ragged, sketches: U64, keys: Ragged,
) -> None:  # fmt: skip
    for document in range(len(sizes)):
        payload, first_key = payloads.values[payloads.offsets[document] :], keys.offsets[document]
        document_hashes = token_hashes[offsets[document] : offsets[document + 1]]
        size = compute_shingles(
            document_hashes, 1 if is_set[document] else shingle_size, scopes[document], buffers,
            payload, low_halves,
        )  # fmt: skip
        low_half_count = size if size <= MAX_SMALL_SET_SIZE else 0
        copy_array(low_halves[:low_half_count], payload[size:])
        sizes[document] = size
        payloads.offsets[document + 1] = payloads.offsets[document] + size + low_half_count
        sketches[document, 0], sketches[document, 1] = compute_sketch(payload[:size])
        key_count = key_writer.write_keys(
            payload[:size], low_halves[:size], keys.values[first_key:]
        )
        keys.offsets[document + 1] = first_key + key_count


@inline
def compute_min_overlap(size: int, other_size: int, threshold: float) -> float:
    """Return how many shingles two sets must share to match, minus a rounding tolerance."""
    return (size + other_size) * (threshold / (1 + threshold)) - 1e-6


@inline
def compute_max_overlap(size: int, other_size: int, differing_bits: int) -> int:
    """Return an upper bound on the shared shingles, from two sets' sizes and sketch distance."""
    return min((size + other_size - differing_bits) >> 1, size, other_size)


@inline
def build_member_table(payload: U32, size: int, scratch: I32) -> None:
    """Build a hash table of the first `size` words of `payload` at the start of `scratch`.

    The element after the table is the number of words that are not in their home slot.
    """
    table, displaced_count = clear_slots(scratch, size), 0
    for index in range(size):
        slot = find_slot(table, payload, np.uint64(payload[index]))
        table[slot] = index
        displaced_count += bool(slot != payload[index] & np.uint32(len(table) - 1))
    scratch[len(table)] = displaced_count


@inline
def bound_overlap(payload: U32, size: int, other: U32, other_size: int, scratch: I32) -> int:
    """Return an upper bound on the shared members. Without branches, it is faster than a count."""
    slot_count = compute_slot_count(size)
    mask, count = np.uint32(slot_count - 1), int(np.int64(scratch[slot_count]))
    for index in range(other_size):
        member_index = np.uint32(max(scratch[other[index] & mask], 0))
        count += payload[member_index] == other[index]
    return count


@inline
def find_member(
    payload: U32, size: int, other: U32, other_size: int, index: int, table: I32
) -> int:
    """Return the index in `payload` of the member of `other` at `index`, or `ABSENT`."""
    member_index = int(np.int64(table[find_slot(table, payload, np.uint64(other[index]))]))
    has_low_halves = size <= MAX_SMALL_SET_SIZE and other_size <= MAX_SMALL_SET_SIZE
    if member_index != ABSENT and has_low_halves:
        return member_index if payload[size + member_index] == other[other_size + index] else ABSENT
    return member_index


@inline
def compute_jaccard(
    payload: U32, size: int, other: U32, other_size: int, scratch: I32, min_overlap: float
) -> float:
    """Return the Jaccard similarity of two payloads, or 0 if they share under `min_overlap`.

    Requires a previous `build_member_table(payload, size, scratch)`.
    """
    table, overlap = scratch[: compute_slot_count(size)], other_size
    for index in range(other_size):
        overlap -= find_member(payload, size, other, other_size, index, table) == ABSENT
        if overlap < min_overlap:
            return 0.0
    return overlap / (size + other_size - overlap)


@inline
def compute_overlap(size: int, other_size: int, score: float) -> int:
    """Return the number of shingles that two sets share, given their Jaccard `score`."""
    return int(score * (size + other_size) / (1 + score) + 0.5)
