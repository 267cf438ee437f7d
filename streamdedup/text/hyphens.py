"""Joins the parts of hyphenated words, for `fold hyphens`.

A hyphen at a line end may be the word's own or the typesetter's, and nothing tells which. So every
hyphen between letters is overlooked, with any white space after it.
"""

import numpy as np

from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import GOLDEN_RATIO, mix_bits
from streamdedup.kernels.types import I64, Flags
from streamdedup.text.characters import decode_code_point
from streamdedup.text.operator_rules import OTHER_LETTER
from streamdedup.text.operators import TextSpan, read_neighbour
from streamdedup.text.tokens import Tokens

_HYPHENS = tuple(map(ord, "-\u00ad\u2010\u2011"))
_FOLDED_GAP_CHARACTERS = "-\u2010 \t\v\f\r"


def join_hyphenated_tokens(tokens: Tokens, is_set: Flags, table: I64) -> Tokens:
    """Merge each hyphenated word into one token, whose hash only identifies its spelling."""
    joined = Tokens.allocate_tokens(Ragged(tokens.text, tokens.bounds), len(tokens.hashes))
    _join_tokens(tokens, is_set, table, joined)
    return joined.trim_capacity()


def remove_hyphens(words: list[str]) -> list[str]:
    """Spell the words of joined tokens without their hyphens and line ends."""
    lines = "\n".join(words)
    for character in _FOLDED_GAP_CHARACTERS:
        lines = lines.replace(character, "")
    return lines.split("\n")


@kernel
def _join_tokens(tokens: Tokens, is_set: Flags, table: I64, joined: Tokens) -> None:
    count = 0
    for document in range(len(is_set)):
        span = TextSpan(tokens.text, table, tokens.bounds[document], tokens.bounds[document + 1])
        first_token, gap_start = tokens.offsets[document], 0
        for token in range(first_token, tokens.offsets[document + 1]):
            index, gap_stop = np.uint64(token), int(np.int64(tokens.starts[np.uint64(token)]))
            can_join = token > first_token and not is_set[document]
            if can_join and _is_hyphenation(span, gap_start, gap_stop):
                combined = joined.hashes[count - 1] * GOLDEN_RATIO + tokens.hashes[index]
                joined.hashes[count - 1] = mix_bits(combined)
            else:
                joined.hashes[np.uint64(count)] = tokens.hashes[index]
                joined.starts[np.uint64(count)] = gap_stop
                count += 1
            gap_start = int(np.int64(tokens.stops[index]))
            joined.stops[np.uint64(count - 1)] = gap_start
        joined.offsets[document + 1] = count


@inline
def _is_hyphenation(span: TextSpan, gap_start: int, gap_stop: int) -> bool:
    first_byte = span.text[np.uint64(gap_start)]
    if (first_byte != ord("-")) & (first_byte < 0xC2) or gap_stop <= gap_start:
        return False
    code_point, index = decode_code_point(span.text, gap_start)
    while index < gap_stop and (span.text[index] == ord(" ") or 0x09 <= span.text[index] <= 0x0D):
        index += 1
    if code_point not in _HYPHENS or index < gap_stop:
        return False
    before, after = read_neighbour(span, gap_start, True), read_neighbour(span, gap_stop, False)
    return _is_letter(before[0]) and _is_letter(after[0])


@inline
def _is_letter(code: int) -> bool:
    return 0x61 <= code <= 0x7A or code == OTHER_LETTER
