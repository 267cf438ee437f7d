"""Splits a batch of texts into tokens, each a hash of its folded bytes and a span of the text.

ASCII is scanned 64 bytes at a time with bit masks, and other text one character at a time. Both
paths give a word the same hash.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdedup.core.documents import MEMBER_END
from streamdedup.kernels.arrays import Ragged, gather_spans, get_max_length
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import (
    GOLDEN_RATIO,
    ONE,
    ZERO,
    finish_hash,
    hash_bytes,
    make_low_mask,
    mix_bits,
)
from streamdedup.kernels.intrinsics import (
    BLOCK_BYTES,
    count_bits,
    find_lowest_bit,
    load_word,
    mask_bytes_in_range,
    mask_bytes_in_set,
)
from streamdedup.kernels.types import I64, U8, U32, U64, Array, Flags
from streamdedup.text.characters import (
    IGNORED,
    LETTER,
    MARK,
    OPERATOR,
    SEPARATOR,
    UNSPACED,
    CharacterTable,
    decode_code_point,
    get_character_table,
    unpack_entry,
)
from streamdedup.text.operators import (
    OperatorRules,
    TextSpan,
    get_operator_rules,
    hash_operator,
    is_operator,
    is_operator_hash,
    mask_operator_candidates,
)

_MAX_TOKENS_PER_BYTE = 2  # the three bytes of "㌖" fold to six kana
_LOWER_CASE = np.uint64(0x2020202020202020)  # digits, "$" and "+" have this bit already
_NOT_ASCII = np.uint64(0x8080808080808080)
_POINT = ord(".")
_MEMBER_END = MEMBER_END[0]


class Tokens(NamedTuple):
    """Document `d` has the tokens from `offsets[d]` to `offsets[d + 1]`."""

    text: U8
    hashes: U64
    starts: U32
    stops: U32
    offsets: I64
    bounds: I64  # where each document starts in the text, and where the last one stops

    @classmethod
    def allocate_tokens(cls, texts: Ragged, capacity: int) -> "Tokens":
        """Return uninitialized arrays of `capacity` tokens of `texts`, for a kernel to fill."""
        return cls(
            texts.values, np.empty(capacity, np.uint64), np.empty(capacity, np.uint32),
            np.empty(capacity, np.uint32), np.zeros(len(texts.offsets), np.int64), texts.offsets,
        )  # fmt: skip

    def trim_capacity(self) -> "Tokens":
        """Return views of the arrays without their unused capacity."""
        text, hashes, starts, stops, offsets, bounds = self
        used = slice(offsets.item(-1))
        return Tokens(text, hashes[used], starts[used], stops[used], offsets, bounds)

    def get_strings(self, indices: Array | slice) -> list[bytes]:
        """Return the tokens at `indices` as the text spells them."""
        return gather_spans(self.text, self.starts[indices], self.stops[indices]).to_bytes()


def tokenize(
    texts: Sequence[bytes], is_set: Flags | None = None, table: CharacterTable | None = None
) -> Tokens:
    """Split UTF-8 texts into tokens, by the plain character table unless `table` is given.

    A ready-made set is split into its members, which are not folded.
    """
    if is_set is None:
        is_set = np.zeros(len(texts), np.bool_)
    table = table or get_character_table()
    return _tokenize_packed(table.prepare_texts(texts, is_set)[0], is_set, table)


def tokenize_with_plain(
    texts: Sequence[bytes], is_set: Flags, table: CharacterTable
) -> tuple[Tokens, Tokens]:
    """Return the tokens by `table` and by the plain table, from one pass where that is possible."""
    packed, has_variants = table.prepare_texts(texts, is_set)
    tokens = _tokenize_packed(packed, is_set, table)
    if has_variants or not table.is_extended:
        return tokens, tokenize(texts, is_set) if has_variants else tokens
    plain_tokens = Tokens.allocate_tokens(packed, len(tokens.hashes))
    _copy_without_operators(tokens, plain_tokens)
    return tokens, plain_tokens.trim_capacity()


def _tokenize_packed(packed: Ragged, is_set: Flags, table: CharacterTable) -> Tokens:
    # Ordinary text needs a sixth of the worst-case capacity, which is much faster to allocate.
    size, rules = len(packed.values), get_operator_rules(table.is_extended)
    for capacity in (
        size // 3 + _MAX_TOKENS_PER_BYTE * get_max_length(packed.offsets),
        _MAX_TOKENS_PER_BYTE * size,
    ):
        tokens = Tokens.allocate_tokens(packed, capacity)
        if _tokenize_documents(
            packed, is_set, table.entries, rules, table.has_custom_ascii, tokens
        ):
            break
    return tokens.trim_capacity()


@kernel
def _copy_without_operators(tokens: Tokens, plain: Tokens) -> None:
    count = 0
    for document in range(len(tokens.offsets) - 1):
        for token in range(tokens.offsets[document], tokens.offsets[document + 1]):
            index = np.uint64(token)
            token_hash = tokens.hashes[index]
            _emit_token(plain, count, token_hash, tokens.starts[index], tokens.stops[index])
            count += not is_operator_hash(token_hash)
        plain.offsets[document + 1] = count


@kernel
def _tokenize_documents(
    texts: Ragged, is_set: Flags, table: I64, rules: OperatorRules, has_custom_ascii: bool,
    tokens: Tokens,
) -> bool:  # fmt: skip
    """Fill `tokens`, or return False if it may be too small."""
    for document in range(len(is_set)):
        index, stop = texts.offsets[document], texts.offsets[document + 1]
        count = tokens.offsets[document]
        if count + _MAX_TOKENS_PER_BYTE * (stop - index) > len(tokens.hashes):
            return False
        if is_set[document]:
            count = _split_members(index, stop, tokens, count)
        else:
            span = TextSpan(tokens.text, table, index, stop)
            while index < stop:
                if not has_custom_ascii:  # the masks fold as the plain table does
                    index, count = _tokenize_ascii(span, index, rules, tokens, count)
                index, count = _tokenize_characters(span, index, rules, tokens, count)
        tokens.offsets[document + 1] = count
    return True


@inline
def _emit_token(tokens: Tokens, count: int, token_hash: np.uint64, start: int, stop: int) -> int:
    index = np.uint64(count)
    tokens.hashes[index], tokens.starts[index], tokens.stops[index] = token_hash, start, stop
    return count + 1


@inline
def _split_members(start: int, stop: int, tokens: Tokens, count: int) -> int:
    for index in range(start, stop):
        if tokens.text[index] == _MEMBER_END:
            token_hash = hash_bytes(tokens.text, start, index, ZERO)
            count, start = _emit_token(tokens, count, token_hash, start, index), index + 1
    return count


@inline
def _tokenize_ascii(
    span: TextSpan, index: int, rules: OperatorRules, tokens: Tokens, count: int
) -> tuple[int, int]:
    """Tokenize from `index` until the text ends, or the next token is not ASCII or exceeds a block.

    Returns the next index and the token count.
    """
    text = tokens.text
    while index < span.stop:
        non_ascii = mask_bytes_in_range(text, index, 0x80, 0xFF)
        width = min(find_lowest_bit(non_ascii), span.stop - index, BLOCK_BYTES - 1)
        in_block, digits = make_low_mask(width), mask_bytes_in_set(text, index, "09")
        words = (mask_bytes_in_set(text, index, "AZaz") | digits) & in_block
        candidates = mask_operator_candidates(text, index, words, digits | non_ascii) & in_block
        operators = _select_operators(span, rules, index, candidates) if len(rules.masks) else ZERO
        symbols = mask_bytes_in_set(text, index, "$$++") & in_block | operators
        first_bytes = words & ~(words << ONE) | symbols
        last_bytes = words & ~(words >> ONE) | symbols
        if index + width < span.stop:  # a word that touches the edge may continue beyond it
            last_bytes &= in_block >> ONE | symbols
        first_token, token_ends = count, last_bytes
        while last_bytes:
            start = index + find_lowest_bit(first_bytes)
            stop = index + find_lowest_bit(last_bytes) + 1
            token_hash = hash_bytes(text, start, stop, _LOWER_CASE)
            count = _emit_token(tokens, count, token_hash, start, stop)
            first_bytes &= first_bytes - ONE
            last_bytes &= last_bytes - ONE
        while operators:  # hashed again here, which keeps a test out of the loop above
            offset = find_lowest_bit(operators)
            token = first_token + count_bits(token_ends & make_low_mask(offset))
            tokens.hashes[np.uint64(token)] = hash_operator(text[np.uint64(index + offset)])
            operators &= operators - ONE
        advance = min(find_lowest_bit(first_bytes), width)
        if advance == 0:
            break
        index += advance
    return index, count


@inline
def _select_operators(
    span: TextSpan, rules: OperatorRules, block: int, candidates: np.uint64
) -> np.uint64:
    """Mask those of a block's candidate bytes that are operators."""
    operators = ZERO
    while candidates:
        index = block + find_lowest_bit(candidates)
        if is_operator(span, rules, index, index + 1, np.uint64(span.text[np.uint64(index)])):
            operators |= ONE << np.uint64(index - block)
        candidates &= candidates - ONE
    return operators


@inline
def _tokenize_characters(
    span: TextSpan, index: int, rules: OperatorRules, tokens: Tokens, count: int
) -> tuple[int, int]:
    """Tokenize from `index` until the text ends, or eight ASCII bytes follow a separator.

    Returns the next index and the token count.
    """
    token_kind, start, stop = SEPARATOR, index, index
    state, tail, tail_size = GOLDEN_RATIO, ZERO, 0
    while index < span.stop:
        entry_index, next_index = decode_code_point(tokens.text, index)
        encoded, size, kind, next_entry = unpack_entry(span.table[np.uint64(entry_index)])
        if (kind == token_kind) & (kind == UNSPACED) & (next_entry == 0):  # most of Chinese text
            count = _emit_token(tokens, count, finish_hash(state, tail, tail_size), start, stop)
            state, tail, tail_size, start = GOLDEN_RATIO, encoded, size, index
            index = stop = next_index
            continue
        while True:  # over the characters that this one folds to
            encoded, size, kind, entry_index = unpack_entry(span.table[np.uint64(entry_index)])
            continues_token = (
                (kind == LETTER and token_kind == LETTER)
                or (kind == MARK and token_kind in (LETTER, UNSPACED))
                or kind == IGNORED
            )
            if not continues_token:
                if token_kind != SEPARATOR:
                    token_hash = finish_hash(state, tail, tail_size)
                    count = _emit_token(tokens, count, token_hash, start, stop)
                if kind == OPERATOR:
                    is_full_stop = encoded == _POINT and token_kind == LETTER
                    # More entries follow the slash of a fraction such as ½.
                    if not is_full_stop and (
                        entry_index or is_operator(span, rules, index, next_index, encoded)
                    ):
                        count = _emit_token(
                            tokens, count, hash_operator(encoded), index, next_index
                        )
                    kind = SEPARATOR
                token_kind, start = SEPARATOR if kind == MARK else kind, index
                state, tail, tail_size = GOLDEN_RATIO, ZERO, 0
            if kind != IGNORED:
                state, tail, tail_size = _update_hash(state, tail, tail_size, encoded, size)
                stop = next_index
            if entry_index == 0:
                break
        index = next_index
        if token_kind == SEPARATOR and not load_word(tokens.text, index) & _NOT_ASCII:
            break
    if token_kind != SEPARATOR:
        count = _emit_token(tokens, count, finish_hash(state, tail, tail_size), start, stop)
    return index, count


@inline
def _update_hash(
    state: np.uint64, tail: np.uint64, tail_size: int, encoded: np.uint64, size: int
) -> tuple[np.uint64, np.uint64, int]:
    """Add one character's bytes to a hash in progress, as `hash_bytes` would."""
    tail |= encoded << np.uint64(8 * tail_size)
    if tail_size + size < 8:
        return state, tail, tail_size + size
    return mix_bits(state ^ tail), encoded >> np.uint64(8 * (8 - tail_size)), tail_size + size - 8
