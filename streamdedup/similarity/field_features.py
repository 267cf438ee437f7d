"""Extracts the features of each field of a record, for the measure `fields`.

A record's content is its fields, separated by `FIELD_END`. They are aligned from the last, because
the first, the title, is optional. A *word* is a run of letters or of digits.

A payload is the record's members, which are 32-bit hashes, and then a descriptor of each
field. Each field has three consecutive sections of members:

- the character 3-grams of its words, which are padded only at the start, so that an abbreviation's
  3-grams are a subset of the full word's
- the 3-grams of its initials, with which it can match an acronym
- its numbers, each with its sign and decimals
"""

from typing import Any, NamedTuple

import numpy as np

from streamdedup.core.documents import FIELD_END, MEMBER_END
from streamdedup.kernels.arrays import Ragged, get_max_length
from streamdedup.kernels.compiler import inline, inline_view, kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, HALF_WORD_BITS, ONE, ZERO, mix_bits
from streamdedup.kernels.tables import ABSENT, allocate_scratch_slots, clear_slots, find_slot
from streamdedup.kernels.types import I32, I64, U8, U32, U64
from streamdedup.similarity.measure import TokenBatch
from streamdedup.text.characters import decode_code_point
from streamdedup.text.operators import is_operator_hash
from streamdedup.text.tokens import Tokens, tokenize

# The words of a field's descriptor. The first three are the stops of its sections. The rest
# describe its digits, whose count is 0 if it has letters.
GRAM_STOP, INITIALS_STOP, NUMBER_STOP, DIGIT_COUNT, DIGITS_HASH, LAST_DIGITS = range(6)
NUMBER_CHECKSUM = 6  # the sum of the other halves of its numbers' 64-bit hashes
DESCRIPTOR_WORDS = 7
PHONE_DIGITS = 7  # a number of this length may have a prefix, such as an area code

_MAX_INITIALS = 8
_DIGITS_MULTIPLIER = 0x9E3779B1  # spreads a number over all keys
_FIELD_END, _DIGIT_0, _MINUS, _POINT, _COMMA = (FIELD_END + "0-.,").encode()
_WORD_START, _NUMBER_END = np.uint64(1), np.uint64(2)
_CODE_POINT_BITS, _GRAM_MASK = np.uint64(21), np.uint64(2**63 - 1)
_WORD_SALT, _NUMBER_SALT = np.uint64(1 << 40), np.uint64(2 << 40)


class FieldFeatures(NamedTuple):
    sizes: I64  # per record: the number of members
    payloads: Ragged
    words: Ragged  # per record: the hash of each word and its field
    number_sums: I64  # per record: the sum of a hash of each field's digits


class _Cursor(NamedTuple):
    """The record that is being written."""

    table: I32  # a hash table of `members`
    members: U32
    words: U32
    counts: I64  # of `members` and of `words`


def extract_field_features(
    batch: TokenBatch, field_count: int, joins_words: bool = False
) -> FieldFeatures:
    """With `joins_words`, the 3-grams that span word boundaries replace those of the initials."""
    contents = (content.replace(MEMBER_END, b" ") for content in batch.contents)
    # The kernel folds the case of ASCII, which the other applicable folds leave unchanged.
    texts = [
        content if content.isascii() else batch.folds.fold_text(content.decode()).encode()
        for content in contents
    ]
    tokens, record_count = tokenize(texts, None, batch.folds.table), len(texts)
    max_members = _count_max_members(get_max_length(tokens.bounds), field_count)
    capacity = _count_max_members(len(tokens.text), field_count * record_count)
    features = FieldFeatures(
        np.empty(record_count, np.int64), Ragged.allocate(capacity, np.uint32, record_count),
        Ragged.allocate(len(tokens.text), np.uint32, record_count),
        np.zeros(record_count, np.int64),
    )  # fmt: skip
    _write_features(
        tokens, batch.scopes, np.empty((field_count, DESCRIPTOR_WORDS), np.uint32),
        allocate_scratch_slots(max_members), np.empty(2, np.int64), joins_words, features,
    )  # fmt: skip
    return features


def _count_max_members(byte_count: int, field_count: int) -> int:
    """Bound a payload's words. One byte can have two 3-grams and a number or an initial."""
    return 3 * byte_count + DESCRIPTOR_WORDS * field_count


@inline_view
def get_descriptor(payload: U32, size: int, field: int) -> U32:
    return payload[size + field * DESCRIPTOR_WORDS :]


@kernel
def _write_features(
    tokens: Tokens, scopes: U64, descriptors: U32, slots: I32, counts: I64, joins_words: bool,
    output: FieldFeatures,
) -> None:  # fmt: skip
    text, payloads, words = tokens.text, output.payloads, output.words
    for record in range(len(scopes)):
        start, stop, token = (
            tokens.bounds[record],
            tokens.bounds[record + 1],
            tokens.offsets[record],
        )
        table = clear_slots(slots, 2 * (stop - start))
        members = payloads.values[payloads.offsets[record] :]
        cursor = _Cursor(table, members, words.values[words.offsets[record] :], counts)
        counts[0] = counts[1] = separator_count = 0
        for index in range(start, stop):
            separator_count += text[index] == _FIELD_END
        for field in range(len(descriptors)):
            # Advance to the field's end, where too few separators are left for one more field.
            while separator_count >= len(descriptors) - 1 - field and start < stop:
                start += 1
                if text[start - 1] == _FIELD_END:
                    separator_count -= 1
            first_token = token
            while token < tokens.offsets[record + 1] and tokens.starts[token] < start:
                token += 1
            salt = mix_bits(scopes[record] + np.uint64(field))
            _write_field(tokens, first_token, token, salt, cursor, descriptors[field], joins_words)
            is_phone = descriptors[field, DIGIT_COUNT] >= PHONE_DIGITS  # however it is punctuated
            digits = descriptors[field, LAST_DIGITS if is_phone else DIGITS_HASH]
            output.number_sums[record] += digits * _DIGITS_MULTIPLIER
        size = counts[0]
        for index, word in enumerate(descriptors.flat):
            members[size + index] = word
        output.sizes[record], words.offsets[record + 1] = size, words.offsets[record] + counts[1]
        payloads.offsets[record + 1] = payloads.offsets[record] + size + descriptors.size


@inline
def _write_field(
    tokens: Tokens, first_token: int, stop_token: int, salt: np.uint64, cursor: _Cursor,
    descriptor: U32, joins_words: bool,
) -> None:  # fmt: skip
    has_letters = False
    for token in range(first_token, stop_token):
        has_letters |= _write_grams(tokens, token, salt, cursor)
    descriptor[GRAM_STOP] = cursor.counts[0]
    gram = _WORD_START << _CODE_POINT_BITS | _WORD_START
    if joins_words:
        for token in range(first_token, stop_token):
            index = int(np.int64(tokens.starts[token]))
            while index < tokens.stops[token] and not is_operator_hash(tokens.hashes[token]):
                code_point, index = _read_character(tokens.text, index)
                gram = _shift_gram(gram, code_point)
                _add_member(cursor, gram + salt)
    elif 1 < stop_token - first_token <= _MAX_INITIALS:
        for start in tokens.starts[first_token:stop_token]:
            code_point, _ = _read_character(tokens.text, start)
            if not _is_digit(code_point):
                gram = _shift_gram(gram, code_point)
                _add_member(cursor, gram + salt)
    descriptor[INITIALS_STOP] = cursor.counts[0]
    descriptor[DIGIT_COUNT] = descriptor[DIGITS_HASH] = descriptor[LAST_DIGITS] = 0
    descriptor[NUMBER_CHECKSUM] = 0
    if first_token < stop_token:
        _write_numbers(tokens, first_token, stop_token, salt, cursor, descriptor)
    descriptor[DIGIT_COUNT] *= not has_letters
    descriptor[NUMBER_STOP] = cursor.counts[0]


@inline
def _write_grams(tokens: Tokens, token: int, salt: np.uint64, cursor: _Cursor) -> bool:
    """Add the 3-grams and the words of `token`, and return whether it has a letter."""
    text, index = tokens.text, int(np.int64(tokens.starts[token]))
    stop = np.int64(tokens.stops[token])
    if is_operator_hash(tokens.hashes[token]):
        _add_member(cursor, tokens.hashes[token] + salt)
        return False
    has_letters = False
    while index < stop:
        is_number = _is_digit(text[index])
        while text[index] == _DIGIT_0 and index + 1 < stop and _is_digit(text[index + 1]):
            index += 1
        gram, word_hash = _WORD_START << _CODE_POINT_BITS | _WORD_START, salt + _WORD_SALT
        while index < stop and _is_digit(text[index]) == is_number:
            code_point, index = _read_character(text, index)
            gram = _shift_gram(gram, code_point)
            word_hash = (word_hash + np.uint64(code_point)) * GOLDEN_RATIO
            _add_member(cursor, gram + salt)
        if is_number:
            _add_member(cursor, _shift_gram(gram, _NUMBER_END) + salt)
        cursor.words[cursor.counts[1]] = mix_bits(word_hash)
        cursor.counts[1] += 1
        has_letters |= not is_number and _is_letter(gram)
    return has_letters


@inline
def _write_numbers(
    tokens: Tokens, first_token: int, stop_token: int, salt: np.uint64, cursor: _Cursor,
    descriptor: U32,
) -> None:  # fmt: skip
    """Add the field's numbers, each once per occurrence, and describe its digits."""
    text, number, prefix = tokens.text, ZERO, ZERO
    for token in range(first_token, stop_token):
        start, stop = np.int64(tokens.starts[token]), np.int64(tokens.stops[token])
        if is_operator_hash(tokens.hashes[token]):
            is_prefix = text[start] in (_MINUS, _POINT) or text[start] >= 0x80
            prefix = np.uint64(_POINT if text[start] == _POINT else _MINUS * is_prefix)
            continue
        for index in range(start, stop):
            if not _is_digit(text[index]):
                continue
            digit = np.uint64(text[index] - _DIGIT_0)
            number, prefix = (number + mix_bits(prefix)) * np.uint64(11) + digit, ZERO
            descriptor[DIGIT_COUNT] += 1
            descriptor[DIGITS_HASH] = mix_bits(descriptor[DIGITS_HASH] + digit + ONE)
            descriptor[LAST_DIGITS] = (descriptor[LAST_DIGITS] * 10 + digit) % 10**PHONE_DIGITS
            continues = token + 1 < stop_token and tokens.starts[token + 1] == index + 2
            if continues and text[index + 1] in (_POINT, _COMMA) and _is_digit(text[index + 2]):
                number = (
                    number * np.uint64(11) + np.uint64(10) if _is_point(text, index) else number
                )
            elif index + 1 == stop or not _is_digit(text[index + 1]):
                member, number = number + salt + _NUMBER_SALT, ZERO
                descriptor[NUMBER_CHECKSUM] += mix_bits(member)
                while not _add_member(cursor, member):
                    member = mix_bits(member)
        prefix = ZERO


@inline
def _is_point(text: U8, index: int) -> bool:
    """Return whether the separator after `text[index]` is a decimal one, not one of thousands."""
    is_group = _is_digit(text[index + 3]) and _is_digit(text[index + 4])
    return not (text[index + 1] == _COMMA and is_group and not _is_digit(text[index + 5]))


@inline
def _add_member(cursor: _Cursor, value: np.uint64) -> bool:
    """Add the hash of `value`, and return whether it is new."""
    member = mix_bits(value) >> HALF_WORD_BITS
    slot = find_slot(cursor.table, cursor.members, member)
    is_new = bool(cursor.table[slot] == ABSENT)
    if is_new:
        cursor.table[slot], cursor.members[cursor.counts[0]] = cursor.counts[0], member
        cursor.counts[0] += 1
    return is_new


@inline
def _read_character(text: U8, index: int) -> tuple[int, int]:
    """Return the code point at `index` and the next index. ASCII is not yet in lower case."""
    code_point, next_index = decode_code_point(text, index)
    return code_point | 0x20 if code_point < 0x80 else code_point, next_index


@inline
def _shift_gram(gram: np.uint64, code_point: Any) -> np.uint64:
    return (gram << _CODE_POINT_BITS | np.uint64(code_point)) & _GRAM_MASK


@inline
def _is_digit(character: int) -> bool:
    return _DIGIT_0 <= character <= _DIGIT_0 + 9


@inline
def _is_letter(gram: np.uint64) -> bool:
    """Return whether the last character of `gram`, which is not a digit, is not `$` or `+`."""
    return bool(gram & (ONE << _CODE_POINT_BITS) - ONE > _DIGIT_0)
