"""The text of a PDF. PDFium must be used by one thread at a time."""

from contextlib import closing
from typing import IO, Any

import pypdfium2

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.extracted import ExtractedText, has_significant_pictures, read_binary_file
from streamdedup.formats.pdf_annotations import is_xfa, read_annotations, read_xfa_values
from streamdedup.formats.pdf_graphics import measure_graphics
from streamdedup.formats.pdf_words import is_garbled, read_page_text, resolve_hyphens
from streamdedup.formats.streams import Stream
from streamdedup.parser.contents import format_size_error
from streamdedup.settings import Settings

_MIN_ENTRY_SHARE = 1 / 4  # below it, a form's printed text masks a difference in its entries


def read_pdf_file(stream: Stream, settings: Settings) -> dict[str, str]:
    return read_binary_file(read_pdf, stream, settings)


def read_pdf(file: IO[bytes], settings: Settings) -> ExtractedText:
    try:
        with closing(pypdfium2.PdfDocument(file)) as pdf:
            extracted = _read_pages(pdf, settings)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise InvalidRecordError("the PDF has a password: save a copy without one") from None
        raise
    if not extracted.text.strip():
        raise InvalidRecordError("the PDF has no text; is it scanned? Put it through OCR first")
    return extracted


def _read_pages(pdf: Any, settings: Settings) -> ExtractedText:
    has_xfa = is_xfa(pdf)
    if not has_xfa:  # for XFA it logs advice to rebuild PDFium
        pdf.init_forms()
    parts: list[str] = []
    length = entry_length = scan_count = 0
    picture_area, has_unread_annotation, has_garbled_page = 0.0, False, False
    for page in pdf:
        with closing(page):
            text_page = page.get_textpage()
            text = read_page_text(text_page)
            graphics = measure_graphics(page, text_page, len(text.strip()))
            annotations = read_annotations(page)
        parts += [text, *annotations.entries]
        length += len(text)
        entry_length += sum(map(len, annotations.entries))
        if length + entry_length > settings.max_document_bytes:
            raise InvalidRecordError(format_size_error(settings))
        scan_count += graphics.is_scan
        picture_area += graphics.picture_area
        has_unread_annotation |= annotations.has_unread
        has_garbled_page |= is_garbled(text)
    if has_xfa:
        parts += read_xfa_values(pdf, settings.max_document_bytes)
    conditions = {
        f"only a picture on {scan_count} of the {len(pdf)} pages": scan_count > 0,
        "large pictures": has_significant_pictures(picture_area, length),
        "a font with no Unicode mapping": has_garbled_page,
        "an XFA form": has_xfa,
        "attachments": pdf.count_attachments() > 0,
        "drawings, stamps or signatures": has_unread_annotation,
        "form entries or notes too short to affect its score": (
            0 < entry_length < _MIN_ENTRY_SHARE * length
        ),
    }
    reason = next((reason for reason, applies in conditions.items() if applies), None)
    return ExtractedText(resolve_hyphens("\n".join(parts)), reason)
