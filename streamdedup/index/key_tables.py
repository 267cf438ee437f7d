"""Hash tables from 32-bit keys to the rows that have them.

A bucket is one cache line of keys, which are compared in one step, followed by one cache line of
their rows. A full bucket overflows into the next. A key's home bucket increases with the key, so a
rebuild accesses memory sequentially.
"""

import numpy as np

from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ONE, ZERO, scale_hash
from streamdedup.kernels.intrinsics import (
    CACHE_LINE_WORDS,
    find_lowest_bit,
    mask_equal_words,
    prefetch_element,
)
from streamdedup.kernels.types import I32, I64, U8, U32, Array
from streamdedup.similarity.minhash import NO_KEY

_MIN_SLOT_COUNT = 64
# The size of a bucket and the offset of its rows, in 32-bit words.
_BUCKET_WORDS, _ROWS_OFFSET = np.uint64(2 * CACHE_LINE_WORDS), np.uint64(CACHE_LINE_WORDS)


class KeyTables:
    """Tables of at least `slot_count` slots. `words` [tables, 2 * slots] is cache line aligned."""

    def __init__(self, table_count: int, slot_count: int) -> None:
        self._allocate_tables(table_count, slot_count)

    def rebuild_tables(self, slot_count: int, live_rows: range, row_shift: int) -> I64:
        """Keep only `live_rows`, reduced by `row_shift`. Return the used slots of each table."""
        old_buffer, old_start = self._buffer, self._aligned_start
        table_count, old_table_words = self.words.shape
        self._allocate_tables(table_count, slot_count)
        used_counts = np.empty(table_count, np.int64)
        for index in reversed(range(table_count)):
            old_table = old_buffer[old_start + index * old_table_words :][:old_table_words]
            bucket_sizes = np.zeros(self.slot_count // CACHE_LINE_WORDS, np.uint8)
            _rehash_table(
                old_table, self.words[index], bucket_sizes, live_rows.start, live_rows.stop,
                row_shift,
            )  # fmt: skip
            used_counts[index] = bucket_sizes.sum()
            # Freeing each old table immediately keeps peak memory near the size of the new index.
            old_buffer.resize(old_start + index * old_table_words, refcheck=False)
        return used_counts

    def _allocate_tables(self, table_count: int, slot_count: int) -> None:
        bucket_count = -(-max(slot_count, _MIN_SLOT_COUNT) // CACHE_LINE_WORDS)
        self.slot_count = bucket_count * CACHE_LINE_WORDS
        word_count = table_count * 2 * self.slot_count
        self._buffer = np.zeros(word_count + CACHE_LINE_WORDS, np.uint32)
        self._aligned_start = -self._buffer.ctypes.data // self._buffer.itemsize % CACHE_LINE_WORDS
        self.words = self._buffer[self._aligned_start :][:word_count].reshape(table_count, -1)


@inline
def _get_home_bucket(table: U32, key: np.uint32) -> np.uint64:
    """Return the word offset of the first bucket to probe for `key`."""
    return scale_hash(key, np.uint64(len(table)) // _BUCKET_WORDS) * _BUCKET_WORDS


@inline
def _get_next_bucket(table: U32, bucket: np.uint64) -> np.uint64:
    return ZERO if bucket + _BUCKET_WORDS == np.uint64(len(table)) else bucket + _BUCKET_WORDS


@inline
def _is_bucket_full(table: U32, bucket: np.uint64) -> bool:
    return bool(table[bucket + _ROWS_OFFSET - ONE] != NO_KEY)


@inline
def prefetch_key(table: U32, key: np.uint32) -> None:
    """Prefetch the keys of the first two buckets of `key`."""
    bucket = _get_home_bucket(table, key)
    prefetch_element(table, np.int64(bucket))
    prefetch_element(table, np.int64(bucket + _BUCKET_WORDS))


@inline
def prefetch_rows(table: U32, key: np.uint32) -> None:
    prefetch_element(table, np.int64(_get_home_bucket(table, key) + _ROWS_OFFSET))


@inline
def insert_key(table: U32, key: np.uint32, row: int) -> None:
    bucket = _get_home_bucket(table, key)
    while _is_bucket_full(table, bucket):
        bucket = _get_next_bucket(table, bucket)
    slot = bucket + np.uint64(find_lowest_bit(mask_equal_words(table, bucket, NO_KEY)))
    table[slot], table[slot + _ROWS_OFFSET] = key, row


@inline
def replace_row(table: U32, key: np.uint32, old_row: int, new_row: int) -> None:
    """Give `new_row` the slot in which `old_row` has `key`. That slot must exist."""
    bucket = _get_home_bucket(table, key)
    while True:
        match_mask = mask_equal_words(table, bucket, key)
        match_mask &= mask_equal_words(table, bucket + _ROWS_OFFSET, old_row)
        if match_mask:
            table[bucket + _ROWS_OFFSET + np.uint64(find_lowest_bit(match_mask))] = new_row
            return
        bucket = _get_next_bucket(table, bucket)


@inline
def find_rows(table: U32, key: np.uint32, min_row: int, rows: Array | None, output: I32) -> int:
    """Write the rows from `min_row` on that have `key` until `output` is full; return their count.

    Rows that are forgotten in `rows`, if that is given, are skipped.
    """
    bucket, count = _get_home_bucket(table, key), 0
    while True:
        match_mask = mask_equal_words(table, bucket, key)
        while match_mask:
            row = table[bucket + _ROWS_OFFSET + np.uint64(find_lowest_bit(match_mask))]
            match_mask &= match_mask - ONE
            if row < min_row or (rows is not None and rows[row]["forgotten"]):
                continue
            output[np.uint64(count)], count = row, count + 1
            if count == len(output):
                return count
        if not _is_bucket_full(table, bucket):
            return count
        bucket = _get_next_bucket(table, bucket)


@kernel
def _rehash_table(
    old_table: U32, new_table: U32, bucket_sizes: U8, first_row: int, stop_row: int, row_shift: int
) -> None:
    """Copy the entries of rows `first_row` to `stop_row`, subtracting `row_shift` from each row.

    `bucket_sizes` counts each new bucket's keys, because comparing a cache line that was just
    written is slow.
    """
    bucket_count = np.uint64(len(bucket_sizes))
    for start in range(0, len(old_table), 2 * CACHE_LINE_WORDS):
        keys, rows = old_table[start:], old_table[start + CACHE_LINE_WORDS :]
        for index in range(
            min(find_lowest_bit(mask_equal_words(old_table, start, NO_KEY)), CACHE_LINE_WORDS)
        ):
            if first_row <= rows[index] < stop_row:
                bucket = scale_hash(keys[index], bucket_count)
                while bucket_sizes[bucket] == CACHE_LINE_WORDS:
                    bucket = ZERO if bucket + ONE == bucket_count else bucket + ONE
                slot = bucket * _BUCKET_WORDS + bucket_sizes[bucket]
                new_table[slot] = keys[index]
                new_table[slot + _ROWS_OFFSET] = rows[index] - row_shift
                bucket_sizes[bucket] += 1
