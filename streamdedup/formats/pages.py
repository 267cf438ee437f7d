"""Saved web pages."""

from w3lib.encoding import html_to_unicode
from xxhash import xxh3_64_hexdigest

from streamdedup.formats.extracted import read_file_bytes
from streamdedup.formats.streams import Stream
from streamdedup.settings import Settings
from streamdedup.settings.fields import PARTLY_READ_FIELD
from streamdedup.text.html.pages import read_page


def read_html_file(stream: Stream, settings: Settings) -> dict[str, str]:
    return extract_page_fields(read_file_bytes(stream, settings), settings)


def extract_page_fields(
    data: bytes, settings: Settings, content_type: str | None = None
) -> dict[str, str]:
    """Return the record fields of the HTML page `data`, decoded as a browser would."""
    html = html_to_unicode(content_type, data)[1]
    fields = {settings.html_field: html}
    if not settings.compared_fields.html:  # only `text_field` is read, so the text goes there
        page = read_page(html.encode(), with_boosted_fields=False)
        fields[settings.text_field[0]] = page.text
        if page.is_partial:
            fields[PARTLY_READ_FIELD] = xxh3_64_hexdigest(data)
    return fields
