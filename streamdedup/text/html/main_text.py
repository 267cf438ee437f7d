"""Selects a page's main text, and detects when it may miss what distinguishes the page.

Resiliparse classifies each element alone, so its result is checked against the page's anchor: the
landmark that the markup declares to be the content, or else the `h1`. Where two parts could each be
the content, both are read, and the page is partial if one could mask a difference in the other.
"""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from streamdedup.text.html import boilerplate
from streamdedup.text.html.boilerplate import (
    CLASSIFIED,
    MAX_BANNER_LENGTH,
    MAX_CANDIDATES,
    count_characters,
    has_cookie_term,
)
from streamdedup.text.html.extraction import (
    extract_blocks,
    parse_markup,
    select_elements,
    unwrap_element,
)

PERIPHERAL = "footer, nav, [role=navigation], [role=contentinfo]"
SIDEBARS = "aside, [role=complementary]"

_MAIN = "main, [role=main]"
_LANDMARKS = f"{_MAIN}, article"
_HIDDEN = f"{SIDEBARS}, nav, dialog, [role=dialog], [aria-hidden=true], [hidden]"
_EMBEDDED = "iframe, embed, object, video, audio, canvas"
_LINK_TAG, _LIST_TAG = re.compile(r"(</?)a\b(?!-)"), re.compile(r"(</?)ul\b(?!-)")
_MAX_UNWRAPPED = 4  # each takes time in proportion to its children
_WRAPPER = "<div><div><div>"  # resiliparse applies some rules only below this depth
# Lists of links that directly follow the title or a paragraph. The `~` combinator is quadratic.
_ADJACENT_LISTS = (
    ":is(ul, ol, dl, table):is(:is(h1, p) + *, :is(h1, p) + * + *, :is(h1, p) + * > *):has(a)"
)

# A main text below both this length and this share of the visible text is probably a false match.
_MIN_TEXT_LENGTH, _MIN_TEXT_SHARE = 200, 0.2
_SHORT_TEXT_LENGTH = 1000  # characters; a site's own text can outweigh a main text below this
_SIGNIFICANT_SHARE = 1 / 8  # two texts that differ in this share have a similarity of 0.8
# Two texts whose shared part is this many times their differing part have a similarity of 0.5.
_DOMINANCE_RATIO = 2


class MainText(NamedTuple):
    blocks: list[str]
    is_partial: bool


def select_main_text(tree: Any) -> MainText:
    """Return the blocks of main text, and whether they may be incomplete. Modifies `tree`."""
    body = tree.body
    anchor = _find_anchor(body)
    removed = boilerplate.remove_classified(body, anchor)
    dialogs = list(filter(boilerplate.is_open_dialog, removed[:MAX_CANDIDATES]))
    blocks, is_partial = extract_blocks(tree, main_content=True), any(map(_has_article, dialogs))
    if _is_plausible(blocks, anchor):
        return MainText(blocks, is_partial)
    has_banner = has_cookie_term("".join(blocks))
    has_changed = has_banner and boilerplate.remove_unclassified_banners(body, anchor)
    if _unhide_background(body, blocks) or has_changed:
        blocks = extract_blocks(tree, main_content=True)
    if anchor is not None:
        blocks, is_ambiguous = _merge_region(blocks, anchor)
        is_partial |= is_ambiguous
    length = _sum_lengths(blocks)
    if length < _MIN_TEXT_LENGTH and not (
        length and body.query_selector("article, main") is not None
    ):
        # Were peripheral text kept, all pages of one site that have no text would match.
        visible = extract_blocks(tree, skipped=f"{PERIPHERAL}, {SIDEBARS}")
        blocks = visible if length < _MIN_TEXT_SHARE * _sum_lengths(visible) else blocks
    scope = anchor if anchor is not None and _is_trusted(anchor) else body
    is_partial = is_partial or _is_cookie_notice(blocks, anchor) or _is_title_late(blocks, anchor)
    return MainText(blocks, is_partial or _has_unread_content(blocks, scope, removed))


def _find_anchor(body: Any) -> Any:
    headings = select_elements(body, "h1", MAX_CANDIDATES)
    candidates = [landmark for h1 in headings if (landmark := h1.closest(_LANDMARKS)) is not None]
    if not candidates:
        landmarks = select_elements(body, _LANDMARKS, MAX_CANDIDATES)
        candidates = [item for item in landmarks if item.matches(_MAIN) or not _is_labelled(item)]
    candidates = candidates or headings
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda item: (not _is_labelled(item), len(item.text)), default=None)


def _is_labelled(element: Any) -> bool:
    return element.closest(CLASSIFIED) is not None


def _is_trusted(anchor: Any) -> bool:
    """Whether `anchor` is a landmark of the page's own content. An `article` may be a teaser."""
    return bool(anchor.matches(_MAIN) or anchor.query_selector("h1") is not None)


def _has_article(dialog: Any) -> bool:
    """Whether a dialog could be the content, shown over a page that many others share."""
    text = dialog.text
    is_titled = dialog.query_selector("article, h1") is not None
    return is_titled and count_characters(text) >= _MIN_TEXT_LENGTH and not has_cookie_term(text)


def _is_plausible(blocks: list[str], anchor: Any) -> bool:
    """Whether `blocks` is consistent with `anchor`, so that no second extraction is needed."""
    length = _sum_lengths(blocks)
    if length < _SHORT_TEXT_LENGTH:
        return False
    if anchor is None or anchor.tag == "h1":
        if has_cookie_term("".join(blocks)) or _is_title_late(blocks, anchor):
            return False
        if anchor is None:
            return True
        region = anchor.parent_element
    else:
        region, text = anchor, anchor.text
        limit = (1 + _DOMINANCE_RATIO) * length
        if _DOMINANCE_RATIO * len(text) < length or (len(text) > limit < count_characters(text)):
            return False
    has_lists = region.query_selector("ul, ol, dl, table") is not None
    link_lists = select_elements(region, _ADJACENT_LISTS, MAX_CANDIDATES) if has_lists else []
    list_length = sum(count_characters(element.text) for element in link_lists)
    return list_length < _SIGNIFICANT_SHARE * length and anchor.closest(_HIDDEN) is None


def _unhide_background(body: Any, blocks: list[str]) -> bool:
    """An open dialog hides the rest of the page with `aria-hidden`. Undo that, if it applies."""
    if _sum_lengths(blocks) >= _MIN_TEXT_LENGTH:
        return False
    hidden = select_elements(body, ":is(body, body > *) > [aria-hidden=true]", MAX_CANDIDATES)
    if not hidden:
        return False
    max(hidden, key=lambda element: len(element.text)).remove_attribute("aria-hidden")
    return True


def _merge_region(blocks: list[str], anchor: Any) -> MainText:
    """Add what resiliparse omitted of the anchor's region, and drop the notices outside it."""
    region = _extract_region(anchor)
    extracted, in_region = set(blocks), set(region)
    restored_length = _sum_lengths(block for block in region if block not in extracted)
    shared_length = _sum_lengths(region) - restored_length
    is_trusted = _is_trusted(anchor)
    has_body_text = len(region) > (anchor.tag == "h1" or anchor.query_selector("h1") is not None)
    outside = [block for block in blocks if block not in in_region]
    if has_body_text and not has_cookie_term(region[0]):
        outside = [block for block in outside if not has_cookie_term(block)]
        blocks = list(filter({*outside, *region}.__contains__, blocks))
    outside_length, is_partial = _sum_lengths(outside), False
    if is_trusted and has_body_text and outside_length > _DOMINANCE_RATIO * _sum_lengths(region):
        if anchor.matches(_MAIN):
            blocks, outside, outside_length = [*filter(in_region.__contains__, blocks)], [], 0
        else:
            is_partial = True
    if restored_length <= _SIGNIFICANT_SHARE * (shared_length + outside_length):
        return MainText(blocks, is_partial)
    if not is_trusted and anchor.tag != "h1":
        is_partial |= 0 < _DOMINANCE_RATIO * outside_length < restored_length
    elif 0 < _DOMINANCE_RATIO * shared_length < restored_length:
        # Links under a heading of their own may be the site's, such as "Most read".
        container = anchor.parent_element if anchor.tag == "h1" else anchor
        is_partial |= container.query_selector("h2, h3, h4, h5, h6") is not None
    return MainText(outside + region, is_partial)


def _extract_region(anchor: Any) -> list[str]:
    """The main text of a landmark, or of an `h1` and what follows it, with its lists of links."""
    if anchor.tag == "h1":
        while anchor.next_element is None and anchor.parent_element.tag != "body":
            anchor = anchor.parent_element
        markup = anchor.parent_element.inner_html
        markup = markup[markup.find(anchor.outer_html) :]
    else:
        markup = anchor.inner_html
    if anchor.tag != "article" or _is_trusted(anchor):
        markup = _LIST_TAG.sub(r"\1ol", _LINK_TAG.sub(r"\1span", markup))
    tree = parse_markup(_WRAPPER + markup)
    title = tree.body.query_selector("h1")
    for _ in range(_MAX_UNWRAPPED):
        if title is None or (container := title.closest(_HIDDEN)) in (None, title):
            break
        unwrap_element(container)  # whatever encloses the title is content
    return extract_blocks(tree, main_content=True)


def _is_cookie_notice(blocks: list[str], anchor: Any) -> bool:
    """Whether text on cookies outweighs the rest, on a page whose title does not mention them."""
    if not has_cookie_term("".join(blocks)):
        return False
    notice_length = _sum_lengths(filter(has_cookie_term, blocks))
    if notice_length <= _sum_lengths(blocks) - notice_length:
        return False
    title = anchor if anchor is None or anchor.tag == "h1" else anchor.query_selector("h1")
    return title is None or not has_cookie_term(title.text)


def _is_title_late(blocks: list[str], anchor: Any) -> bool:
    """Whether the text before the `h1` outweighs the rest, on a page that has no landmark."""
    if (
        anchor is None
        or anchor.tag != "h1"
        or (title := " ".join(anchor.text.split())) not in blocks
    ):
        return False
    index = blocks.index(title)
    return _sum_lengths(blocks[:index]) > _DOMINANCE_RATIO * _sum_lengths(blocks[index:])


def _has_unread_content(blocks: list[str], scope: Any, removed: list[Any]) -> bool:
    """Whether a short text is outweighed by what was left out of `scope`, or by embedded media."""
    length = _sum_lengths(blocks)
    if not 0 < length < _SHORT_TEXT_LENGTH:
        return False
    if length < _MIN_TEXT_LENGTH and (
        scope.query_selector(_EMBEDDED) is not None
        or sum(count_characters(item.text) for item in removed if not has_cookie_term(item.text))
        > _DOMINANCE_RATIO * length
    ):
        return True
    text = "".join("".join(blocks).split())
    selector = "p, nav" if scope.tag != "body" else "p"
    candidates = select_elements(scope, selector, _SHORT_TEXT_LENGTH)
    unread = (
        "".join(element.text.split())
        for element in candidates
        if element.closest("footer, form, noscript, [role=contentinfo]") is None
    )
    lengths = (
        len(part)
        for part in unread
        if part not in text and (len(part) > MAX_BANNER_LENGTH or not has_cookie_term(part))
    )
    return any(total > length for total in accumulate(lengths))


def _sum_lengths(blocks: Iterable[str]) -> int:
    return sum(map(len, blocks))
