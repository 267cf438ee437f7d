"""Tracks the open elements of a page, to estimate the cost of parsing it.

An HTML parser searches the open elements for many tags, and reopens unclosed formatting elements
in each new block, so a small page can take minutes and gigabytes. This module approximates the
parser's rules without building a tree. In an uncertain case it treats an element as open.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.kernels.compiler import inline
from streamdedup.kernels.types import I32, U64

# An end tag closes its element unless one of a higher rank is open inside it.
INLINE, FORMATTING, LOOSE_BLOCK, BLOCK, BARRIER, TABLE = range(6)
RANK_MASK = 7  # selects the rank from an element's traits
VOID, CLOSES_SAME_NAME, INVISIBLE, FOREIGN, SEARCHES_PREVIOUS, TEXTLESS = (
    8 << bit for bit in range(6)
)
UNORDERED_LIST, MENU, LINK, CODE = (512 << bit for bit in range(4))
RAW_TEXT, UNTERMINATED, METADATA, SELECT = (8192 << bit for bit in range(4))
CONTAINER, LINE_BREAKING, LIST = (131072 << bit for bit in range(3))
_TABLE_PART, _CELL, _PARAGRAPH, _SVG_CONTAINER, _BUTTON, _REOPENED = (
    1048576 << bit for bit in range(6)
)

_MAX_IDENTICAL_TAGS = 3  # formatting elements with equal tags that a parser reopens
_NAMES_BY_TRAIT = {
    INLINE: "rp rt",
    FORMATTING: "a b big code em font i nobr s small strike strong tt u",
    LOOSE_BLOCK: "address div p",
    BLOCK: """article aside blockquote center dd details dialog dir dl dt fieldset figcaption figure
        footer form h1 h2 h3 h4 h5 h6 header hgroup li listing main menu nav noscript ol pre search
        section summary ul""",
    BARRIER: "applet button caption marquee object select tbody td tfoot th thead tr",
    TABLE: "plaintext table template xmp",
    VOID: """area base basefont bgsound body br col embed frame head hr html image img input keygen
        link meta param source track wbr""",
    CLOSES_SAME_NAME: "a dd dt li nobr option p tbody td th tr",
    INVISIBLE: "iframe noembed noframes script style textarea title",
    FOREIGN: "math svg",
    SEARCHES_PREVIOUS: "body html option",
    TEXTLESS: "circle defs g img input line link path polygon rect source stop use",
    UNORDERED_LIST: "ul",
    LIST: "ol ul",
    MENU: "nav",
    LINK: "a",
    CODE: "script style",
    RAW_TEXT: "plaintext xmp",
    UNTERMINATED: "plaintext",
    METADATA: "meta",
    CONTAINER: """a article aside b div em figure form header i label li noscript ol p picture
        section span strong svg symbol ul""",  # dropped if empty; not button, which may close one
    LINE_BREAKING: "article aside div figure footer form h1 h2 h3 h4 header li ol p section ul",
    SELECT: "optgroup option select",
    _TABLE_PART: "caption table tbody td tfoot th thead tr",
    _CELL: "td th",
    _PARAGRAPH: "p",
    _BUTTON: "button",
    _SVG_CONTAINER: "svg symbol",
}
TRAITS = {
    name: sum(trait for trait, names in _NAMES_BY_TRAIT.items() if name in names.split())
    for name in " ".join(_NAMES_BY_TRAIT.values()).split()
}


class ElementStack(NamedTuple):
    """The open elements, outermost first. Only the first `depth` entries are in use."""

    names: U64  # hashes
    # The hash of a formatting element's start tag, or the output offset of any other start tag.
    tags: U64
    traits: I32


def create_stack(capacity: int) -> ElementStack:
    return ElementStack(
        np.empty(capacity, np.uint64), np.empty(capacity, np.uint64), np.empty(capacity, np.int32)
    )


@inline
def resolve_traits(stack: ElementStack, depth: int, traits: int, has_slash: bool) -> int:
    """Return a start tag's `traits`, adjusted for the open elements that enclose it.

    In SVG and MathML, an element is void only if its tag ends with `/>` (`has_slash`).
    """
    is_foreign = traits & FOREIGN or (depth and stack.traits[depth - 1] & FOREIGN)
    if is_foreign and has_slash and traits & RANK_MASK == INLINE:
        return VOID | FOREIGN
    if is_foreign:
        return (
            traits & (RANK_MASK | INVISIBLE | (CONTAINER if traits & _SVG_CONTAINER else 0))
            | FOREIGN
        )
    if traits & _TABLE_PART and traits & RANK_MASK != TABLE:
        while depth and not stack.traits[depth - 1] & _TABLE_PART:
            depth -= 1
        return traits if depth else VOID
    return traits


@inline
def get_foreign_root_name(stack: ElementStack, depth: int, default_name: np.uint64) -> np.uint64:
    """Return the name hash of the enclosing `svg` or `math` element, or `default_name`."""
    while depth and stack.traits[depth - 1] & FOREIGN:
        depth -= 1
        default_name = stack.names[depth]
    return default_name


@inline
def push_element(
    stack: ElementStack, depth: int, name: np.uint64, tag: np.uint64, traits: int
) -> int:
    """Open an element, and return the new depth."""
    if traits & RANK_MASK == FORMATTING:
        identical_count = 0
        for index in range(depth):
            identical_count += (
                stack.tags[index] == tag and stack.traits[index] & RANK_MASK == FORMATTING
            )
        if identical_count >= _MAX_IDENTICAL_TAGS:
            traits &= ~RANK_MASK
    elif (
        traits & RANK_MASK in (LOOSE_BLOCK, BLOCK)
        and depth
        and stack.traits[depth - 1] & _PARAGRAPH
    ):
        depth -= 1
    stack.names[depth], stack.tags[depth], stack.traits[depth] = name, tag, traits
    return depth + 1


@inline
def find_open_element(
    stack: ElementStack, depth: int, name: np.uint64, traits: int, is_end_tag: bool
) -> int:
    """Return the stack index of the element that a tag closes, or -1 if none is in scope."""
    rank = traits & RANK_MASK
    if is_end_tag or rank == FORMATTING:
        max_rank = FORMATTING if rank == INLINE else max(rank, BLOCK)
    else:
        max_rank = BARRIER if rank == BARRIER else min(rank, LOOSE_BLOCK)
    # The end tag of a block other than a paragraph also closes a button.
    closed_traits = _BUTTON * (
        is_end_tag and rank in (LOOSE_BLOCK, BLOCK) and not traits & _PARAGRAPH
    )
    open_index = depth - 1
    while (
        open_index >= 0
        and stack.names[open_index] != name
        and (
            stack.traits[open_index] & RANK_MASK <= max_rank
            or stack.traits[open_index] & closed_traits
        )
    ):
        open_index -= 1
    return open_index if open_index >= 0 and stack.names[open_index] == name else -1


@inline
def close_element(stack: ElementStack, depth: int, open_index: int, traits: int) -> tuple[int, int]:
    """Close the element at `open_index`.

    Returns the new depth, and the count of elements popped with it that the parser may keep open.
    """
    rank, new_depth, uncertain_count = traits & RANK_MASK, open_index, 0
    for index in range(open_index, depth):
        inner_traits = stack.traits[index]
        if inner_traits & _CELL:  # closing a cell closes everything inside it
            break
        if index == open_index:
            continue
        if inner_traits & RANK_MASK == FORMATTING or (
            rank == FORMATTING and inner_traits & RANK_MASK > FORMATTING
        ):
            stack.names[new_depth], stack.tags[new_depth] = stack.names[index], stack.tags[index]
            stack.traits[new_depth] = inner_traits | (
                _REOPENED if inner_traits & RANK_MASK == FORMATTING else 0
            )
            new_depth += 1
        else:
            uncertain_count += not inner_traits & (CLOSES_SAME_NAME | _TABLE_PART)
    return new_depth, uncertain_count


@inline
def count_reopened(stack: ElementStack, depth: int) -> int:
    """Count the formatting elements whose parent has closed, and that the next text reopens."""
    count = 0
    while depth and not stack.traits[depth - 1] & _CELL:
        depth -= 1
        count += stack.traits[depth] >= _REOPENED
    return count
