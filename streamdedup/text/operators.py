"""Applies `operator_rules.py` in kernels, and gives operator tokens their hashes."""

import functools
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline, subroutine
from streamdedup.kernels.hashing import ONE, mix_bits
from streamdedup.kernels.intrinsics import load_word, mask_bytes_in_set
from streamdedup.kernels.types import I64, U8, U64
from streamdedup.text.characters import (
    IGNORED,
    LETTER,
    MARK,
    OPERATOR,
    SYMBOL,
    UNSPACED,
    decode_code_point,
    unpack_entry,
)
from streamdedup.text.operator_rules import (
    LEFT_DONE,
    OPTIONAL,
    OTHER_LETTER,
    OTHER_OPERATOR,
    OTHER_PUNCTUATION,
    REJECTING,
    REPEATED,
    RIGHT_DONE,
    START,
    UNSPACED_LETTER,
    build_rule_table,
)

# These bits are zero in an operator's hash, and in a word's once in 2**32.
OPERATOR_TAG_MASK = np.uint64(0x0000FFFFFFFF0000)
_UNDECIDED, _LAYOUT, _TOKEN = range(3)
_MAX_CONTEXT_LENGTH = 24  # characters on each side, which keeps the work linear
_LINE_FEED, _FIELD_EDGE, _SPACE, _CURRENCY = b"\n\f $"


class OperatorRules(NamedTuple):
    masks: U64  # from `build_rule_table`; empty if no symbol is an operator
    decisions: U8  # a cache, by the three ASCII bytes around a symbol. Threads write equal values.


@functools.cache
def get_operator_rules(is_enabled: bool) -> OperatorRules:
    if not is_enabled:
        return OperatorRules(np.zeros((0, 0), np.uint64), np.zeros(0, np.uint8))
    return OperatorRules(build_rule_table(), np.zeros(128**3, np.uint8))


class TextSpan(NamedTuple):
    """One document, `text[start:stop]`, and the table that folds its characters."""

    text: U8
    table: I64
    start: int
    stop: int


@inline
def hash_operator(symbol: np.uint64) -> np.uint64:
    return mix_bits(np.uint64(symbol)) & ~OPERATOR_TAG_MASK


@inline
def is_operator_hash(token_hash: np.uint64) -> bool:
    return not token_hash & OPERATOR_TAG_MASK


@inline
def mask_operator_candidates(
    text: U8, index: int, words: np.uint64, digits: np.uint64
) -> np.uint64:
    """Mask the bytes of a block that need `is_operator`, given masks of the same block.

    `words` has its letters and digits, and `digits` the bytes that may begin a digit of any script.
    Full stops, and hyphens within words, are most of the punctuation and are ruled out here.
    """
    follows_word = words << ONE
    leading_points = mask_bytes_in_set(text, index, "..") & digits >> ONE & ~follows_word
    minuses = mask_bytes_in_set(text, index, "--") & ~(follows_word & words >> ONE)
    others = mask_bytes_in_set(text, index, "!!##%&**//<>^^||~~")
    mask: np.uint64 = others | leading_points | minuses
    return mask


@inline
def is_operator(
    span: TextSpan, rules: OperatorRules, start: int, stop: int, symbol: np.uint64
) -> bool:
    """Return whether the character `span.text[start:stop]`, folded to `symbol`, is a token."""
    context = np.int64(load_word(span.text, max(start - 1, 0)))  # a byte, the symbol, a byte
    key = np.uint64(context & 0x7F | context >> 1 & 0x3F80 | context >> 2 & 0x1FC000)
    is_cacheable = not context & 0x808080 and span.start < start and stop < span.stop
    if is_cacheable and rules.decisions[key] != _UNDECIDED:
        return bool(rules.decisions[key] == _TOKEN)
    is_token, is_local = _run_automaton(span, rules.masks, start, stop, symbol)
    if is_cacheable and is_local:
        rules.decisions[key] = _TOKEN if is_token else _LAYOUT
    return is_token


@subroutine
def _run_automaton(
    span: TextSpan, all_masks: U64, start: int, stop: int, symbol: np.uint64
) -> tuple[bool, bool]:
    """Return whether the rules accept the symbol, and whether one neighbour per side decided it."""
    masks = all_masks[symbol if symbol < 0x80 else np.uint64(OTHER_OPERATOR)]
    optional, repeated, done = masks[OPTIONAL], masks[REPEATED], masks[LEFT_DONE]
    active, index, length, is_left, is_local = masks[START], start, 0, True, True
    while True:
        active |= (optional + (active & optional)) ^ optional  # the carry skips optional states
        if active & ~done:
            code, index = read_neighbour(span, index, is_left)
            length, is_local = length + 1, is_local and length == 0
            code = code if length < _MAX_CONTEXT_LENGTH else _LINE_FEED
            matched = active & masks[np.uint64(code)]
            active = active & done | matched << ONE | matched & repeated
            active &= active if length <= _MAX_CONTEXT_LENGTH else done
        elif is_left:
            active, done, index, length, is_left = active << ONE, masks[RIGHT_DONE], stop, 0, False
        else:
            return bool(active) and not active & masks[REJECTING], is_local


@inline
def read_neighbour(span: TextSpan, index: int, is_left: bool) -> tuple[int, int]:
    """Return the next visible character from `index`, as rules see it, and the index beyond it."""
    while index != (span.start if is_left else span.stop):
        first = index - is_left
        while span.text[np.uint64(first)] & 0xC0 == 0x80:
            first -= 1
        code_point, end = decode_code_point(span.text, first)
        index = first if is_left else end
        encoded, _, kind, _ = unpack_entry(span.table[np.uint64(code_point)])
        if kind != IGNORED:
            return _classify_character(int(np.int64(encoded)), kind), index
    return _FIELD_EDGE, index


@inline
def _classify_character(encoded: int, kind: int) -> int:
    if encoded < 0x80:
        if encoded >= _SPACE or encoded == _FIELD_EDGE:
            return encoded
        return _LINE_FEED if 0x0A <= encoded <= 0x0D else _SPACE
    if MARK <= kind <= LETTER:
        return OTHER_LETTER
    if kind == UNSPACED:
        return UNSPACED_LETTER
    return (
        _CURRENCY if kind == SYMBOL else OTHER_OPERATOR if kind == OPERATOR else OTHER_PUNCTUATION
    )
