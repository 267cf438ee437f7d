"""Measures how much of a PDF page is pictures or drawn text, which cannot be read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, PdfObject, raw

from streamdedup.formats.extracted import FULL_PAGE_LENGTH, MAX_LOGO_AREA, MIN_SCAN_AREA

_MAX_STAMP_LENGTH = 400  # characters in a stamp, header or footer that is added to a scan
# Path segments: handwriting, a drawing or outlined text has more than a logo or a table has.
_MIN_DRAWING_SEGMENTS, _MIN_SEGMENTS_WITHOUT_TEXT = 2000, 50
_MAX_OVERLAY_TESTS = 64  # each test scans all of the page's characters


class Graphics(NamedTuple):
    picture_area: float = 0.0  # as a fraction of the page
    is_scan: bool = False


def measure_graphics(page: Any, text_page: Any, text_length: int) -> Graphics:
    if text_length >= FULL_PAGE_LENGTH:
        return Graphics()
    is_sparse = text_length < _MAX_STAMP_LENGTH
    boxes, segment_count = [], 0
    for handle, object_type, matrix in _iterate_objects(page, PdfMatrix()):
        if object_type == raw.FPDF_PAGEOBJ_IMAGE:
            boxes.append(matrix.on_rect(*PdfObject(handle, page=page).get_bounds()))
        elif is_sparse and object_type == raw.FPDF_PAGEOBJ_PATH:
            segment_count += raw.FPDFPath_CountSegments(handle)
        elif is_sparse and object_type == raw.FPDF_PAGEOBJ_TEXT and _is_invisible(handle):
            return Graphics()  # the text layer of OCR
    page_area, picture_area = max(page.get_width() * page.get_height(), 1), 0.0
    for index, (left, bottom, right, top) in enumerate(boxes):
        area = min((right - left) * (top - bottom) / page_area, 1)
        # A picture with running text on it is a letterhead, or has been through OCR.
        is_tested = not is_sparse and index < _MAX_OVERLAY_TESTS
        overlay = text_page.get_text_bounded(left, bottom, right, top) if is_tested else ""
        picture_area += area if len(overlay) < _MAX_STAMP_LENGTH * area else 0
    if text_length:
        is_scan = picture_area >= MIN_SCAN_AREA or segment_count >= _MIN_DRAWING_SEGMENTS
    else:
        is_scan = picture_area > MAX_LOGO_AREA or segment_count >= _MIN_SEGMENTS_WITHOUT_TEXT
    return Graphics(min(picture_area, 1) * (picture_area > MAX_LOGO_AREA), is_scan and is_sparse)


def _is_invisible(text_object: Any) -> bool:
    return bool(raw.FPDFTextObj_GetTextRenderMode(text_object) == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _iterate_objects(page: Any, matrix: Any, form: Any = None) -> Iterator[tuple[Any, int, Any]]:
    """Each object's handle and type, and the matrix from its form's space to the page's.

    `page.get_objects` gives no such matrix, and takes several times as long.
    """
    count = raw.FPDFFormObj_CountObjects(form) if form else raw.FPDFPage_CountObjects(page)
    get_object = raw.FPDFFormObj_GetObject if form else raw.FPDFPage_GetObject
    parent = form or page.raw
    for index in range(count):
        handle = get_object(parent, index)
        object_type = raw.FPDFPageObj_GetType(handle)
        if object_type == raw.FPDF_PAGEOBJ_FORM:
            inner_matrix = PdfObject(handle, page=page).get_matrix().multiply(matrix)
            yield from _iterate_objects(page, inner_matrix, handle)
        else:
            yield handle, object_type, matrix
