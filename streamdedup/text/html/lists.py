"""Rewrites a page's lists and menus in the trimmed markup, while the pre-pass writes it.

For an open list or menu, `stack.tags` holds the offset of its start tag in `markup`.
"""

import numpy as np

from streamdedup.kernels.arrays import find_byte
from streamdedup.kernels.compiler import inline
from streamdedup.kernels.types import U8
from streamdedup.text.html.element_stack import LINK, UNORDERED_LIST, ElementStack
from streamdedup.text.html.scanner import TAG_CLOSE, TAG_OPEN

_O, _U = b"ou"
_MENU_START, _MENU_END = tuple(b"<nav><a>"), tuple(b"</a></nav>")


@inline
def rewrite_start_tag(
    markup: U8, start_tag_offset: int, traits: int, stack: ElementStack, depth: int
) -> None:
    """Rename a `ul` to `ol`, and undo that when a link opens inside it.

    Resiliparse classifies any `ul` that is not deeply nested as a menu.
    """
    if traits & UNORDERED_LIST:
        markup[start_tag_offset + 1] = _O
    if traits & LINK:
        restore_open_lists(markup, stack, depth)


@inline
def restore_open_lists(markup: U8, stack: ElementStack, depth: int) -> None:
    """Rename each open list that was a `ul` back to `ul`."""
    for index in range(depth):
        if stack.traits[index] & UNORDERED_LIST:
            markup[np.int64(stack.tags[index]) + 1] = _U


@inline
def close_list(markup: U8, start_tag_offset: int, end_tag_offset: int) -> None:
    """Give a list's end tag the same name as its start tag."""
    markup[end_tag_offset + 2] = markup[start_tag_offset + 1]


@inline
def flatten_menu(markup: U8, start_tag_offset: int, end_tag_offset: int) -> int:
    """Replace the content of a `nav` with one link around its text. Return the new markup size.

    Menus hold a fifth of all elements and are never main text. The link stays because resiliparse
    classifies the enclosing element by its proportion of link text.
    """
    offset, size = start_tag_offset, start_tag_offset
    while offset < end_tag_offset:
        text_start = min(find_byte(markup, offset, end_tag_offset, TAG_CLOSE) + 1, end_tag_offset)
        offset = find_byte(markup, text_start, end_tag_offset, TAG_OPEN)
        for index in range(text_start, offset):
            markup[size], size = markup[index], size + 1
    for index in range(size - 1, start_tag_offset - 1, -1):
        markup[index + len(_MENU_START)] = markup[index]
    write_bytes(markup, start_tag_offset, _MENU_START)
    return write_bytes(markup, size + len(_MENU_START), _MENU_END)


@inline
def write_bytes(markup: U8, start: int, values: tuple[int, ...]) -> int:
    """Write `values` to `markup` at `start`, and return the end offset."""
    for offset, byte in enumerate(values, start):
        markup[offset] = byte
    return start + len(values)
