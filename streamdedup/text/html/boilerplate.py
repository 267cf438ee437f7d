"""Removes consent banners, dialogs and readers' comments from a parsed page.

`anchor` is the page's content landmark, or else its `h1`, or None. It is never removed.
"""

import re
from itertools import islice
from typing import Any

from streamdedup.text.html.class_names import CATEGORY_ATTRIBUTE, COMMENTS, CONSENT
from streamdedup.text.html.extraction import select_elements

MAX_CANDIDATES = 32  # bounds the work on a page with thousands of nested candidates

CLASSIFIED = f"[{CATEGORY_ATTRIBUTE}], dialog"

_ARTICLE_BODY = "[itemprop=articleBody], .entry-content, .post-content, .article-body"
_MODAL = "dialog[open], [aria-modal=true], [role=dialog], [role=alertdialog]"
_CLOSED = "[hidden], [aria-hidden=true], [style*=none]"
_MIN_BANNER_LENGTH, MAX_BANNER_LENGTH = 80, 3000  # characters, if detected by its text alone
_MAX_CONTROL_LENGTH, _MAX_CONTROLS = 40, 500
_CONTROLS = "button, [role=button], a:is([class*=btn], [class*=button], [class*=accept], [id])"
# The terms and the pattern are matched against lowercase text.
_COOKIE_TERMS = """cookie çerez eväste ciastecz sütik slapuk sīkdat küpsis kolačić piškot kakor
    informasjonskaps témoins traceurs куки кукі бисквитк колачић クッキー 쿠키 คุกกี้ कुकी עוגיות
    الارتباط کوکی""".split()  # noqa: SIM905
_ACCEPT_PATTERN = re.compile(
    r"\bok\b|okay|got it|ac+ep|accett|aceit|ak[cz]ept|agree|allow|consent|understand|stimm"
    "|einverstanden|akkoord|zgadzam|souhlas|súhlas|elfogad|godk|godta|hyväksy|kabul|setuju|đồng ý"
    "|прин[яи]|соглас|погодж|прийн|прием|αποδ|同意|接受|동의|ยอมรับ|स्वीकार|موافق|قبول|אישור|מסכים"
)


def has_cookie_term(text: str) -> bool:
    return any(map(text.lower().__contains__, _COOKIE_TERMS))


def count_characters(text: str) -> int:
    """The length of `text` without its white space."""
    return sum(map(len, text.split()))


def remove_classified(body: Any, anchor: Any) -> list[Any]:
    """Remove what the pre-pass classified. Returns the comments and dialogs that were removed."""
    removed: list[Any] = []
    last_removed, kept_count = None, 0
    for element in select_elements(body, CLASSIFIED):
        if last_removed is not None and last_removed.contains(element):
            continue
        is_consent = element.getattr(CATEGORY_ATTRIBUTE, "") == chr(CONSENT)
        if _has_content(element, anchor) or (
            is_consent and not _is_consent_banner(element, anchor)
        ):
            if (kept_count := kept_count + 1) == MAX_CANDIDATES:
                break
            continue
        element.remove()
        last_removed = element
        if not is_consent:
            removed.append(element)
    return removed


def is_open_dialog(element: Any) -> bool:
    if element.getattr(CATEGORY_ATTRIBUTE, "") == chr(COMMENTS) or element.matches(_CLOSED):
        return False
    return bool(element.matches(_MODAL) or element.query_selector(_MODAL) is not None)


def remove_unclassified_banners(body: Any, anchor: Any) -> bool:
    """Remove each smallest element with an "accept" control and a text on cookies, if any."""
    has_removed = False
    controls = filter(_is_accept_control, select_elements(body, _CONTROLS, _MAX_CONTROLS))
    for element in islice(controls, MAX_CANDIDATES):
        while (element := element.parent_element) is not None and element.tag != "body":
            text = element.text
            if len(text) > MAX_BANNER_LENGTH or _has_content(element, anchor):
                break
            if count_characters(text) > _MIN_BANNER_LENGTH and has_cookie_term(text):
                element.remove()
                has_removed = True
                break
    return has_removed


def _has_content(element: Any, anchor: Any) -> bool:
    if element.matches(_ARTICLE_BODY):
        return True
    if anchor is None:
        return False
    has_title = anchor.contains(element) and element.query_selector("h1") is not None
    return bool(has_title or element.contains(anchor))


def _is_consent_banner(element: Any, anchor: Any) -> bool:
    """A class name is not enough: `cookie-recipe` and `consent-form` can be content."""
    text = element.text
    has_control = element.query_selector("button") is not None
    evidence_count = has_cookie_term(text) + bool(
        has_control or _ACCEPT_PATTERN.search(text.lower())
    )
    if anchor is None or anchor.tag == "h1":
        return evidence_count == 2 or has_control
    return evidence_count == 2 or not anchor.contains(element)


def _is_accept_control(element: Any) -> bool:
    label = element.text.strip().lower()
    return len(label) <= _MAX_CONTROL_LENGTH and _ACCEPT_PATTERN.search(label) is not None
