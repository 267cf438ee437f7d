"""Extracts a web page's main text with resiliparse."""

from typing import Any, NamedTuple

from streamdedup.core.documents import BoostedFields, InvalidRecordError
from streamdedup.text.html.extraction import (
    extract_blocks,
    parse_markup,
    select_elements,
    unwrap_element,
)
from streamdedup.text.html.highlights import extract_highlights
from streamdedup.text.html.main_text import PERIPHERAL, SIDEBARS, select_main_text
from streamdedup.text.html.markup import TrimmedPage, trim_page

_BLOCK_SEPARATOR = "\n\n"  # a single line feed is a line wrap, which a phrase can span
_TOO_COMPLEX_MESSAGE = (
    "the page has thousands of nested or unclosed elements, attributes or options: "
    "fix its markup, or provide its plain text"
)
_FULL_PAGE_ELEMENTS = {"html", "head", "body", "main", "nav"}
_SKIPPED_IN_FRAGMENTS = f"{PERIPHERAL}, :is({SIDEBARS}):not(:has(article, h1))"


class Page(NamedTuple):
    text: str
    boosted_fields: BoostedFields | None
    is_partial: bool = False  # content that could distinguish the page is missing from `text`


def read_page(page: bytes, with_boosted_fields: bool) -> Page:
    """Extract the text of a UTF-8 page or fragment, without menus, ads, footers and comments.

    `with_boosted_fields` also extracts headings, emphasis and meta keywords.
    Raises `InvalidRecordError` if `page` is too complex to parse, or resiliparse is not installed.
    """
    trimmed = _trim_or_raise(page)
    tree, element_names = parse_markup(trimmed.markup), trimmed.element_names
    if tree.body is None:  # a frameset
        return Page("", None)
    _normalize_tree(tree, element_names)
    if element_names & _FULL_PAGE_ELEMENTS:
        blocks, is_partial = select_main_text(tree)
    else:
        blocks, is_partial = extract_blocks(tree, skipped=_SKIPPED_IN_FRAGMENTS), False
        blocks = blocks or extract_blocks(tree)
    text = _BLOCK_SEPARATOR.join(blocks)
    return Page(
        text,
        _extract_boosted_fields(trimmed, tree, text) if with_boosted_fields else None,
        is_partial,
    )


def read_title(title: bytes) -> str:
    """Convert `title`, which may contain tags and entities, to plain text."""
    if b"<" not in title and b"&" not in title:
        return title.decode()
    return " ".join(extract_blocks(parse_markup(_trim_or_raise(title).markup)))


def _trim_or_raise(page: bytes) -> TrimmedPage:
    if (trimmed := trim_page(page)) is None:
        raise InvalidRecordError(_TOO_COMPLEX_MESSAGE)
    return trimmed


def _normalize_tree(tree: Any, element_names: set[str]) -> None:
    """Remove or unwrap the elements that resiliparse would wrongly keep or drop."""

    def select_by_name(name: str, condition: str = "") -> Any:
        return select_elements(tree.body, name + condition) if name in element_names else ()

    # Ruby annotations would split the words that they annotate.
    for annotation in (*select_by_name("rt"), *select_by_name("rp")):
        annotation.remove()
    if element_names & {"table", "pre"}:  # resiliparse treats every figure as an image
        for figure in select_by_name("figure", ":has(table, pre)"):
            unwrap_element(figure)


def _extract_boosted_fields(trimmed: TrimmedPage, tree: Any, text: str) -> BoostedFields:
    headings, emphasis = extract_highlights(trimmed.encoded, trimmed.size)
    blocks = set(text.split(_BLOCK_SEPARATOR))
    meta = tree.head.query_selector("meta[name=keywords i]")
    return BoostedFields(
        headings=_BLOCK_SEPARATOR.join(heading for heading in headings if heading in blocks),
        emphasis=_BLOCK_SEPARATOR.join(phrase for phrase in emphasis if phrase in text),
        meta_keywords="" if meta is None else meta.getattr("content", ""),
    )
