"""A PDF's form entries and notes, which are not part of its pages' text."""

import ctypes
import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pypdfium2 import raw

# These add nothing to a page but their note, if they have one.
_TEXT_ONLY_SUBTYPES = {
    raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_HIGHLIGHT, raw.FPDF_ANNOT_UNDERLINE,
    raw.FPDF_ANNOT_SQUIGGLY, raw.FPDF_ANNOT_WATERMARK,
}  # fmt: skip
_IGNORED_SUBTYPES = {
    raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_PRINTERMARK, raw.FPDF_ANNOT_TRAPNET,
}  # fmt: skip
_DRAWS_TEXT = re.compile(r"[^\s(<\[]\s*[)>][\s\d.\]-]*T[jJ]\b")  # a string that is not blank
_DRAWS_OBJECT = re.compile(r"\sDo\b")
_XML_TAG = re.compile(r"<[^<>]*>")


class Annotations(NamedTuple):
    entries: list[str]
    has_unread: bool


def read_annotations(page: Any) -> Annotations:
    entries, has_unread = [], False
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            entry = _read_annotation(annotation, page.formenv)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)
        has_unread |= entry is None
        if entry and entry.strip():
            entries.append(entry.replace("\r\n", "\n").replace("\r", "\n"))
    return Annotations(entries, has_unread)


def is_xfa(pdf: Any) -> bool:
    return pdf.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND)


def read_xfa_values(pdf: Any, max_bytes: int) -> list[str]:
    """The values in the form's `datasets` packet, unless it is over `max_bytes`."""
    for index in range(raw.FPDF_GetXFAPacketCount(pdf)):
        name, size = ctypes.create_string_buffer(16), ctypes.c_ulong()
        raw.FPDF_GetXFAPacketName(pdf, index, name, len(name))
        if name.value == b"datasets":
            raw.FPDF_GetXFAPacketContent(pdf, index, None, 0, size)
            content = ctypes.create_string_buffer(size.value if size.value <= max_bytes else 0)
            raw.FPDF_GetXFAPacketContent(pdf, index, content, len(content), size)
            values = _XML_TAG.split(content.raw.decode(errors="replace"))
            return [html.unescape(value) for value in values if value.strip()]
    return []


def _read_annotation(annotation: Any, form: Any) -> str | None:
    """Return the annotation's text, or None if it displays content that cannot be read."""
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if subtype in _IGNORED_SUBTYPES:
        return ""
    if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
        return ""
    if subtype == raw.FPDF_ANNOT_WIDGET:
        return _read_field(annotation, form)
    note = _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    is_read = subtype in _TEXT_ONLY_SUBTYPES or (subtype == raw.FPDF_ANNOT_FREETEXT and note)
    return note if is_read else None


def _read_field(widget: Any, form: Any) -> str | None:
    """`form` is None if the file lists no fields: then only the widget's own keys are known."""
    field_type = raw.FPDFAnnot_GetFormFieldType(form, widget)
    state = _read_string(raw.FPDFAnnot_GetStringValue, widget, b"AS")
    value = _read_string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    value = value or _read_string(raw.FPDFAnnot_GetStringValue, widget, b"V")
    if state or field_type in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        if state in ("", "Off"):  # a script may set the value and not the appearance state
            state = _read_string(raw.FPDFAnnot_GetStringValue, widget, b"V")
        name = _read_string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        name = name or _read_string(raw.FPDFAnnot_GetStringValue, widget, b"T")
        return "" if state in ("", "Off") else f"{name}: {state}"
    if field_type == raw.FPDF_FORMFIELD_SIGNATURE:
        return None if raw.FPDFAnnot_HasKey(widget, b"V") else ""
    if field_type == raw.FPDF_FORMFIELD_LISTBOX:
        labels = [
            _read_string(raw.FPDFAnnot_GetOptionLabel, form, widget, index)
            for index in range(raw.FPDFAnnot_GetOptionCount(form, widget))
            if raw.FPDFAnnot_IsOptionSelected(form, widget, index)
        ]
        return "\n".join(labels) or value
    if value:
        return value
    appearance = _read_string(raw.FPDFAnnot_GetAP, widget, raw.FPDF_ANNOT_APPEARANCEMODE_NORMAL)
    has_text = field_type != raw.FPDF_FORMFIELD_PUSHBUTTON and _DRAWS_TEXT.search(appearance)
    return None if has_text or _DRAWS_OBJECT.search(appearance) else ""


def _read_string(getter: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium function that fills a buffer with UTF-16 and returns its size in bytes."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
