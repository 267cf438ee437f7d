"""Resiliparse's parser and text extractor, which are imported on first use."""

import functools
import logging
from types import SimpleNamespace
from typing import Any

from streamdedup.core.documents import InvalidRecordError
from streamdedup.text.html.markup import ESCAPED_LESS_THAN, WORD_JOINER

_MISSING_LIBRARY_MESSAGE = "web pages need resiliparse: pip install 'streamdedup[html]'"

_log = logging.getLogger(__name__)


def parse_markup(markup: str) -> Any:
    """`markup` must come from the pre-pass, which bounds the parser's work."""
    return _get_resiliparse().parse(markup)


def select_elements(root: Any, selector: str, limit: int | None = None) -> list[Any]:
    """Return the first `limit` matches. Iterating over resiliparse's list takes quadratic time."""
    elements: list[Any] = root.query_selector_all(selector).values()
    return elements[:limit]


def unwrap_element(element: Any) -> None:
    element.replace_with(*element.child_nodes.values())


def extract_blocks(tree: Any, main_content: bool = False, skipped: str = "") -> list[str]:
    """The text of each block, without the elements that match the selector `skipped`."""
    text: str = _get_resiliparse().extract(
        tree, main_content=main_content, skip_elements=[skipped] if skipped else None,
        list_bullets=False, alt_texts=False, comments=False, post_meta=False,
    )  # fmt: skip
    text = text.replace(WORD_JOINER, "").replace(ESCAPED_LESS_THAN, "<")
    return list(filter(None, map(str.strip, text.split("\n"))))


def _get_resiliparse() -> SimpleNamespace:
    if (library := _import_resiliparse()) is None:
        raise InvalidRecordError(_MISSING_LIBRARY_MESSAGE)
    return library


@functools.cache
def _import_resiliparse() -> SimpleNamespace | None:
    try:
        from resiliparse.extract.html2text import extract_plain_text
        from resiliparse.parse.html import HTMLTree
    except ImportError:
        _log.warning("Pages are being rejected, because %s", _MISSING_LIBRARY_MESSAGE)
        return None
    return SimpleNamespace(extract=extract_plain_text, parse=HTMLTree.parse)
