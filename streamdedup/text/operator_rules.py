"""The contexts in which a symbol is a sign or an operator, and so a token, rather than layout.

A rule is a pattern for the text before the symbol and one for the text after it. Patterns are
character classes with `?`, `*` or `+`, and `{s}` is the symbol. They see case-folded text, in
which capitals stand for what is not ASCII (see `OTHER_LETTER` and the rest), `$` for any currency
sign or emoji, and a form feed for the edge of a field. A symbol is a token if one of its `accepts`
matches and none of its `rejects` does. Stored shingles depend on these rules.
"""

import functools
import re
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.types import U64

OTHER_LETTER, UNSPACED_LETTER, OTHER_OPERATOR, OTHER_PUNCTUATION = b"LWMP"
# Columns of the table that no character uses. Each is a mask of states.
START, OPTIONAL, REPEATED, LEFT_DONE, RIGHT_DONE, REJECTING = range(6)

Rule = tuple[str, str]


class SymbolRules(NamedTuple):
    accepts: list[Rule]
    rejects: list[Rule]


_ALWAYS = ("", "")
_BEFORE_EQUALS = ("", "=")
_RUN_OF_THREE = [("{s}{s}", ""), ("{s}", "{s}"), ("", "{s}{s}")]
_LINE_START = r"[\n\f][ >*#-]*"  # through indentation, quote marks and bullets
_GAP, _EMPHASIS = r"[ \n>]+", "[*_`]*"
_LEFT_OPERAND, _RIGHT_OPERAND = r"[a-zLW0-9)\]}%]", r"[-.]?[a-zLW0-9(\[{$!\\]"
_NOT_IN_WORD = "[^a-zL0-9'-]"
_AFTER_GRADE = r"""[ \n\f,.;:)\]/|*_"'?!]"""
# An operator has white space on both sides or on neither. Emphasis and brackets have it on one.
_SPACED = (f"{_LEFT_OPERAND}{_EMPHASIS}{_GAP}{{s}}?", f"{{s}}?{_GAP}{_EMPHASIS}{_RIGHT_OPERAND}")
_UNSPACED = (f"{_LEFT_OPERAND}{_EMPHASIS}{{s}}?", f"{{s}}?{_EMPHASIS}{_RIGHT_OPERAND}")

RULES = {
    "%": SymbolRules([_ALWAYS], []),
    ".~": SymbolRules([(r"[^a-zL0-9.)\]}%~]", "[0-9]")], []),  # .5, ~5
    "#": SymbolRules([("[a-zL]", "[^a-zL]")], []),  # C#
    "!": SymbolRules([_BEFORE_EQUALS, (r"[ (\n\f]", "[a-zL(]")], []),
    "-": SymbolRules([
        (r"[^a-zL0-9.)\]}%-]", "[.$]?[0-9]"),  # -5, -.5, -$5
        ("[0-9]", r"[ \n]*\f"),  # 500-, as a ledger writes it
        (r"[=(+/<\[^] ?", "[a-zL(]"),  # y = -x
        (r"[^\n\f >*#-] ", "[a-z][^a-zL0-9]"),  # return -x
        ("[^-]", "="),
        ("[a-zL0-9]", r"-[;)\]]"),  # count--;
        (f"{_NOT_IN_WORD}[a-z]", _AFTER_GRADE),  # A-, O-
        (f"{_NOT_IN_WORD}[abc][abc][abc]?", _AFTER_GRADE),  # AB-, BBB-
    ], []),
    "/^&": SymbolRules([_SPACED, _UNSPACED, _BEFORE_EQUALS], []),
    "*": SymbolRules([
        (rf"{_LEFT_OPERAND}{_EMPHASIS} +\*?", _SPACED[1]),  # after a line end, it is a bullet
        _BEFORE_EQUALS,
        (r"[a-zL0-9)\]}%]", r"[a-zL(\[{]"),  # a*b
        (r"[a-zL0-9)\]}%]\*?", r"\*?[-.]?[0-9]"),  # a*2, a**2
    ], []),
    # A single bar separates table cells and the parts of a title.
    "|": SymbolRules([(f"{_LEFT_OPERAND} *", rf"\|[ \n]*{_RIGHT_OPERAND}"), _BEFORE_EQUALS], []),
    "=": SymbolRules([_ALWAYS], [
        ("===", ""), ("==", "="), ("=", "=="), ("", "==="),
        (r"[\n\f][ >=]*", "="), (r"[\n\f][ >=]*=", ""),  # == heading ==
        ("=", r"[ =]*[\n\f]"), ("", r"=[ =]*[\n\f]"),
    ]),
    "<": SymbolRules([_ALWAYS], [
        *_RUN_OF_THREE,
        (r"[^a-zL0-9)\]]", "<[a-zLW]"), (r"[^a-zL0-9)\]]<", "[a-zLW]"),  # <<quotation>>
    ]),
    ">": SymbolRules([_ALWAYS], [
        *_RUN_OF_THREE,
        ("[a-zLW.!?]", ">[^a-zL0-9(]"), ("[a-zLW.!?]>", "[^a-zL0-9(]"),
        (_LINE_START, "[^=0-9]"), (r"[^:]\n[ >]*", "[0-9]"),  # a quoted line
    ]),
    "M": SymbolRules([_ALWAYS], [*_RUN_OF_THREE, (_LINE_START, " +[^0-9 ]")]),  # → bullet
}  # fmt: skip

_ATOM = re.compile(r"(\[(?:\\.|[^]\\])+\]|\\.|.)([?*+]?)")
_ALPHABET = "".join(map(chr, range(128)))


@functools.cache
def build_rule_table() -> U64:
    """Compile `RULES` into a bit-parallel automaton per symbol, as a [symbol, character] table.

    Each atom of a pattern is a state, and a bit. A rule's states are in the order of reading:
    outwards to the left, `LEFT_DONE`, outwards to the right, `RIGHT_DONE`. An element has the
    states that accept its character.
    """
    table = np.zeros((128, 128), np.uint64)
    for symbols, rules in RULES.items():
        for symbol in symbols:
            table[ord(symbol)] = _compile_symbol(symbol, rules)
    return table


def _compile_symbol(symbol: str, rules: SymbolRules) -> U64:
    masks, state = np.zeros(128, np.uint64), 1
    for index, rule in enumerate(rules.accepts + rules.rejects):
        left, right = (_ATOM.findall(side.replace("{s}", re.escape(symbol))) for side in rule)
        masks[START] |= state  # raises OverflowError past 64 states
        for atoms, done in ((left[::-1], LEFT_DONE), (right, RIGHT_DONE)):
            for atom, quantifier in atoms:
                masks[_list_codes(atom)] |= state
                masks[OPTIONAL] |= state * (quantifier in ("?", "*"))
                masks[REPEATED] |= state * (quantifier in ("+", "*"))
                state <<= 1
            masks[done] |= state
            masks[REJECTING] |= state * (index >= len(rules.accepts))
            state <<= 1
    return masks


@functools.cache
def _list_codes(atom: str) -> list[int]:
    return list(map(ord, re.findall(atom, _ALPHABET[REJECTING + 1 :])))
