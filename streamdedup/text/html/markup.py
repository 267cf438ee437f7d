"""The HTML pre-pass: one scan of a page's tags before the parser runs.

It removes scripts, styles, images, comments, empty elements and long attributes, which are most
of a typical page, and flattens menus. It labels the elements that `class_names` classifies.
It rejects a page whose estimated parsing cost is out of proportion to its size.
"""

import functools
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import PADDING, Ragged, copy_array, find_byte, pack_strings
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import ZERO, hash_bytes, make_low_mask
from streamdedup.kernels.intrinsics import load_word
from streamdedup.kernels.tables import ABSENT, create_empty_slots, find_slot
from streamdedup.kernels.types import I32, I64, U8, U64, Flags
from streamdedup.text.html import class_names, element_stack, lists, scanner
from streamdedup.text.html.scanner import (
    EXCLAMATION_MARK,
    QUESTION_MARK,
    SLASH,
    TAG_CLOSE,
    TAG_OPEN,
)

# Resiliparse discards a single 3-byte character between tags as an icon, though it may be
# Chinese. Appending this invisible character preserves it.
WORD_JOINER = "\u2060"
# Replaces "<" in raw text, so that no tag is left there even where the parser would accept one.
ESCAPED_LESS_THAN = "\x01"

_BASE_STEP_BUDGET = 10_000_000
_STEP_BUDGET_PER_BYTE = 8  # a typical page takes under one step per byte
_REOPENING_STEPS = 25
_MAX_DEPTH = 4096
_MAX_SKIPPED_SPACES = 512
_SPACES = tuple(b" \t\n\r")
_QUOTE, _EQUALS, _SPACE = b'"= '
_SAFE_PRECEDING_BYTES = tuple(b"> \n\t")
_REMOVABLE_ATTRIBUTE_PREFIXES = tuple(
    np.uint64(int.from_bytes(prefix, "little"))
    for prefix in b"data- href= title oncli targe tabin xlink xmlns viewB width heigh".split()
)
_AD_ATTRIBUTE_PREFIXES = tuple(  # resiliparse tests for the presence of these attributes
    np.uint64(int.from_bytes(prefix, "little")) for prefix in (b"data-ad", b"data-te")
)
_KEYWORDS, _LOWERCASE_BITS = (
    np.uint64(int.from_bytes(word, "little")) for word in (b"keywords", b" " * 8)
)
_CATEGORY_ATTRIBUTE, _ESCAPED_LESS_THAN = map(
    ord, (class_names.CATEGORY_ATTRIBUTE, ESCAPED_LESS_THAN)
)
_WORD_JOINER_BYTES, _EMPTY_COMMENT = tuple(WORD_JOINER.encode()), tuple(b"<!-->")


class _TraitTable(NamedTuple):
    """A hash table from the hash of an element's name to its traits, if it has any."""

    slots: I32
    names: U64
    traits: I32


class TrimmedPage(NamedTuple):
    markup: str
    encoded: U8  # `markup` in UTF-8, followed by padding
    size: int  # bytes of `encoded` before the padding
    # The names in `TRAITS` that occur in the page, so the tree is not searched for absent ones.
    element_names: set[str]


def trim_page(page: bytes) -> TrimmedPage | None:
    """Remove the invisible markup from `page` (UTF-8). Return None if it is too complex."""
    trimmed, stack = (
        np.empty(2 * len(page) + len(PADDING), np.uint8),
        element_stack.create_stack(_MAX_DEPTH),
    )
    is_seen = np.zeros(len(element_stack.TRAITS), np.bool_)
    start_tags = np.empty((_MAX_DEPTH, 2), np.int64)
    size = _trim_markup(
        pack_strings([page]).values,
        len(page),
        _build_trait_table(),
        stack,
        start_tags,
        trimmed,
        is_seen,
    )
    if size < 0:
        return None
    trimmed[size : size + len(PADDING)] = 0
    element_names = set(compress(element_stack.TRAITS, is_seen.tolist()))
    return TrimmedPage(str(trimmed.data[:size], "utf-8"), trimmed, size, element_names)


@functools.cache
def _build_trait_table() -> _TraitTable:
    traits_by_name = element_stack.TRAITS
    traits = np.array(list(traits_by_name.values()), np.int32)
    trait_table = _TraitTable(
        create_empty_slots(4 * len(traits_by_name)),
        np.empty(len(traits_by_name), np.uint64),
        traits,
    )
    _insert_names(pack_strings(list(map(str.encode, traits_by_name))), trait_table)
    return trait_table


@kernel
def _insert_names(names: Ragged, trait_table: _TraitTable) -> None:
    for element_index in range(len(trait_table.names)):
        name, _ = scanner.read_name(
            names.values, names.offsets[element_index], names.offsets[element_index + 1]
        )
        trait_table.slots[find_slot(trait_table.slots, trait_table.names, name)] = element_index
        trait_table.names[element_index] = name


@kernel
def _trim_markup(
    page: U8, stop: int, trait_table: _TraitTable, stack: element_stack.ElementStack,
    start_tags: I64,
    trimmed: U8, is_seen: Flags,
) -> int:  # fmt: skip
    """Write `page[:stop]`, trimmed, to `trimmed`. Return its size, or -1 if it is too complex.

    `page[:copied_end]` has been either copied or omitted. `line_start` is the offset in `trimmed`
    after the last line-breaking tag. `start_tags`, of shape (_MAX_DEPTH, 2), holds the start and
    end in `trimmed` of each open element's start tag. The end is -1 if the element must be kept
    even when it is empty.
    """
    offset = copied_end = size = depth = step_count = searched_count = uncertain_count = 0
    line_start = -1
    while offset < stop:
        start = find_byte(page, offset, stop, TAG_OPEN)
        if scanner.is_lone_character(page, offset, start):
            size, copied_end = _copy_bytes(page, copied_end, start, trimmed, size) + 3, start
            trimmed[size - 3], trimmed[size - 2], trimmed[size - 1] = _WORD_JOINER_BYTES
        if start == stop:
            break
        is_end_tag = page[start + 1] == SLASH
        # After any other byte, removing the tag could join its neighbours into a new tag.
        can_remove_tag = page[max(start - 1, 0)] in _SAFE_PRECEDING_BYTES
        name, offset = scanner.read_name(page, start + 1 + is_end_tag, stop)
        if scanner.is_comment_start(page, start):
            offset = scanner.find_comment_end(page, start, stop, False)
            size, copied_end = _copy_bytes(page, copied_end, start, trimmed, size), offset
            if not can_remove_tag:
                size = lists.write_bytes(trimmed, size, _EMPTY_COMMENT)
        elif offset > start + 1 + is_end_tag:
            element_index = trait_table.slots[find_slot(trait_table.slots, trait_table.names, name)]
            traits = element_stack.INLINE
            if element_index != ABSENT:
                traits, is_seen[element_index] = int(trait_table.traits[element_index]), True
            if traits & element_stack.METADATA and not _has_keywords_value(page, offset, stop):
                traits |= element_stack.TEXTLESS
            # An `input` closes an open `select`, so it must be kept there.
            is_in_select = depth and stack.traits[depth - 1] & element_stack.SELECT
            if traits & element_stack.TEXTLESS and can_remove_tag and not is_in_select:
                size = _copy_bytes(page, copied_end, start, trimmed, size)
                offset = copied_end = scanner.find_tag_end(page, offset, stop)
                continue
            size, copied_end = _copy_bytes(page, copied_end, start, trimmed, size), start
            text_end = _skip_spaces_backward(trimmed, size)
            closes_innermost = is_end_tag and depth > 0 and stack.names[depth - 1] == name
            if closes_innermost and start_tags[depth - 1, 1] == text_end:  # the element is empty
                has_space, size, depth = size > text_end, start_tags[depth - 1, 0], depth - 1
                if traits & element_stack.LINE_BREAKING:
                    line_start = size
                elif has_space:
                    size = lists.write_bytes(trimmed, size, (_SPACE,))
                offset = copied_end = scanner.find_tag_end(page, offset, stop)
                continue
            if traits & element_stack.LINE_BREAKING and text_end == line_start:
                size = line_start
            elif text_end == line_start:
                size = min(size, line_start + 1)
            tag_offset, previous_depth = size, depth
            # Inline elements are not labelled: highlighted code has `<span class="comment">`.
            is_block = traits & element_stack.RANK_MASK in (
                element_stack.LOOSE_BLOCK,
                element_stack.BLOCK,
                element_stack.TABLE,
            )
            offset, attribute_count, size, copied_end = _trim_attributes(
                page, offset, stop, trimmed, size, copied_end, is_block
            )
            if not is_end_tag:
                traits = element_stack.resolve_traits(
                    stack, depth, traits, page[offset - 2] == SLASH
                )
                # The SVG or MathML may have ended, in which case this element stays open.
                uncertain_count += traits == element_stack.VOID | element_stack.FOREIGN
                if traits & element_stack.SEARCHES_PREVIOUS:
                    searched_count += max(attribute_count, 1)
                    step_count += searched_count * max(attribute_count, 1) // 8
            step_count += depth + uncertain_count // 8 + attribute_count * attribute_count // 16
            size, copied_end = _copy_bytes(page, copied_end, offset, trimmed, size), offset
            is_removable = bool(traits & element_stack.CONTAINER) and can_remove_tag
            if traits & element_stack.LINE_BREAKING:
                is_removable &= tag_offset == line_start
                if not is_end_tag or closes_innermost:
                    line_start = size
            if is_end_tag or traits & element_stack.CLOSES_SAME_NAME:
                open_index = element_stack.find_open_element(stack, depth, name, traits, is_end_tag)
                if open_index < 0 and traits & element_stack.LIST:  # the parser may still match it
                    lists.restore_open_lists(trimmed, stack, depth)
                depth, unclosed_count, size, moved_bytes = _close_element(
                    stack, depth, open_index, traits, trimmed, tag_offset, size
                )
                uncertain_count, step_count = (
                    uncertain_count + unclosed_count,
                    step_count + moved_bytes,
                )
                line_start = -1 if moved_bytes else line_start
                for index in range(open_index if open_index >= 0 else depth, depth):
                    start_tags[index, 1] = -1  # the element has moved in the stack
            step_count += _REOPENING_STEPS * element_stack.count_reopened(stack, depth)
            if step_count > _BASE_STEP_BUDGET + _STEP_BUDGET_PER_BYTE * stop or depth == _MAX_DEPTH:
                return -1
            if is_end_tag or traits & element_stack.VOID:
                continue
            if traits & element_stack.INVISIBLE:
                root_name = element_stack.get_foreign_root_name(stack, depth, name)
                offset = copied_end = scanner.find_content_end(page, offset, stop, name, root_name)
                if scanner.read_name(page, offset + 2, stop)[0] != name and offset < stop:
                    size = lists.write_bytes(trimmed, tag_offset, _EMPTY_COMMENT)
                    continue  # the element is never closed
            if traits & element_stack.RAW_TEXT:
                offset = stop
                if not traits & element_stack.UNTERMINATED:
                    offset = scanner.find_content_end(page, copied_end, stop, name, name)
                size, copied_end = _copy_raw_text(page, copied_end, offset, trimmed, size), offset
            if traits & element_stack.CODE and can_remove_tag:
                name_end = min(scanner.read_name(page, offset + 2, stop)[1], stop)
                offset = copied_end = scanner.find_tag_end(page, name_end, stop)
                size = tag_offset
                continue
            is_formatting = traits & element_stack.RANK_MASK == element_stack.FORMATTING
            tag = hash_bytes(page, start, offset, ZERO) if is_formatting else np.uint64(tag_offset)
            lists.rewrite_start_tag(trimmed, tag_offset, traits, stack, depth)
            depth = element_stack.push_element(stack, depth, name, tag, traits)
            is_removable &= depth > previous_depth  # otherwise its start tag closed an element
            start_tags[depth - 1, 0], start_tags[depth - 1, 1] = (
                tag_offset,
                size if is_removable else -1,
            )
        elif is_end_tag or page[offset] in (EXCLAMATION_MARK, QUESTION_MARK):
            offset = find_byte(page, offset, stop, TAG_CLOSE)
    return _copy_bytes(page, copied_end, stop, trimmed, size)


@inline
def _trim_attributes(
    page: U8, offset: int, stop: int, trimmed: U8, size: int, copied_end: int, should_classify: bool
) -> tuple[int, int, int, int]:
    """Return the tag's end offset, its attribute count, and the new `size` and `copied_end`."""
    offset, attribute_count = scanner.find_attribute_start(page, offset, stop), 0
    while offset < stop and page[offset] != TAG_CLOSE:
        value_start, end = scanner.find_attribute_value(page, offset, stop)
        next_start = scanner.find_attribute_start(page, end, stop)
        if page[value_start] == _QUOTE and _is_removable_attribute(page, offset):
            # Otherwise removing it could change how its neighbours are tokenized.
            if page[offset - 1] == _SPACE and page[next_start] != _EQUALS:
                size, copied_end = (
                    _copy_bytes(page, copied_end, offset, trimmed, size),
                    min(end, stop),
                )
        elif should_classify and class_names.is_name_attribute(page, offset):
            category = class_names.classify_value(page, value_start, min(end, stop))
            if category:
                size, copied_end = _copy_bytes(page, copied_end, offset, trimmed, size), offset
                label = (_CATEGORY_ATTRIBUTE, _EQUALS, category, _SPACE)
                size = lists.write_bytes(trimmed, size, label)
        offset, attribute_count = next_start, attribute_count + 1
    return min(offset + 1, stop), attribute_count, size, copied_end


@inline
def _close_element(
    stack: element_stack.ElementStack,
    depth: int,
    open_index: int,
    traits: int,
    trimmed: U8,
    end_tag_offset: int,
    size: int,
) -> tuple[int, int, int, int]:
    """Close the element at stack index `open_index`, if that is not negative.

    Returns the new depth, the count of elements that may still be open, the new size of `trimmed`,
    and the count of bytes moved.
    """
    if open_index < 0:
        return depth, 0, size, 0
    open_traits, start_tag_offset = stack.traits[open_index], int(np.int64(stack.tags[open_index]))
    depth, unclosed_count = element_stack.close_element(stack, depth, open_index, traits)
    if open_traits & element_stack.UNORDERED_LIST:
        lists.close_list(trimmed, start_tag_offset, end_tag_offset)
    elif open_traits & element_stack.MENU and depth == open_index and not unclosed_count:
        return (
            depth,
            0,
            lists.flatten_menu(trimmed, start_tag_offset, end_tag_offset),
            end_tag_offset - start_tag_offset,
        )
    return depth, unclosed_count, size, 0


@inline
def _is_removable_attribute(page: U8, offset: int) -> bool:
    """Whether the attribute at `offset` is a long one that does not affect text extraction."""
    word = load_word(page, offset)
    return (
        word & make_low_mask(40) in _REMOVABLE_ATTRIBUTE_PREFIXES
        and word & make_low_mask(56) not in _AD_ATTRIBUTE_PREFIXES
    )


@inline
def _has_keywords_value(page: U8, name_end: int, stop: int) -> bool:
    """Whether any attribute value of the tag starts with "keywords", quoted or not."""
    index = scanner.find_attribute_start(page, name_end, stop)
    while index < stop and page[index] != TAG_CLOSE:
        value_start, end = scanner.find_attribute_value(page, index, stop)
        for start in range(value_start, value_start + 2):
            if load_word(page, start) | _LOWERCASE_BITS == _KEYWORDS:
                return True
        index = scanner.find_attribute_start(page, end, stop)
    return False


@inline
def _skip_spaces_backward(trimmed: U8, size: int) -> int:
    """Return the end of `trimmed[:size]` without up to `_MAX_SKIPPED_SPACES` trailing spaces."""
    limit = max(size - _MAX_SKIPPED_SPACES, 0)
    while size > limit and trimmed[size - 1] in _SPACES:
        size -= 1
    return size


@inline
def _copy_raw_text(page: U8, start: int, stop: int, trimmed: U8, size: int) -> int:
    for index in range(start, stop):
        trimmed[size], size = (
            _ESCAPED_LESS_THAN if page[index] == TAG_OPEN else page[index],
            size + 1,
        )
    return size


@inline
def _copy_bytes(page: U8, start: int, stop: int, trimmed: U8, size: int) -> int:
    """Append `page[start:stop]` to `trimmed[:size]`, and return the new size."""
    source = page[start:stop]
    copy_array(source, trimmed[size:])
    return size + len(source)
