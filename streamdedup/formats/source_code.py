"""Source files, each of which is one document."""

import contextlib
import re

from w3lib.encoding import read_bom

from streamdedup.core.documents import InvalidRecordError
from streamdedup.formats.extracted import read_file_bytes
from streamdedup.formats.source_trees import is_binary
from streamdedup.formats.streams import Stream
from streamdedup.settings import Settings

# Python, Ruby, Emacs and Vim all accept this in one of the first two lines.
_CODING_DECLARATION = re.compile(rb"(?:.*\n)??.*?coding[:=][ \t]*([-\w.]+)")


def read_source_file(stream: Stream, settings: Settings) -> dict[str, str]:
    data = read_file_bytes(stream, settings)
    if is_binary(data):
        raise InvalidRecordError("it has a NUL byte, so it is binary: name only source files")
    return {settings.text_field[0]: _decode_source(data, settings.encoding)}


def _decode_source(data: bytes, default_encoding: str) -> str:
    """Decode `data` by the first encoding that fits. One tree often has several."""
    bom_encoding, bom = read_bom(data)
    data = data.removeprefix(bom or b"")
    declaration = _CODING_DECLARATION.match(data[:1024])
    declared_encoding = declaration and declaration[1].decode()
    for encoding in filter(None, (bom_encoding, "utf-8", declared_encoding, default_encoding)):
        with contextlib.suppress(LookupError, ValueError):
            return data.decode(encoding)
    return data.decode("latin-1")  # never fails, and equal bytes still give equal text
