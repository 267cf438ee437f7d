"""Decompresses and decodes an input in constant memory."""

import codecs
import contextlib
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from w3lib.encoding import read_bom
from xopen import xopen

from streamdedup.core.batching import BATCH_BYTES
from streamdedup.core.errors import StreamdedupError
from streamdedup.core.threads import prefetch_batches
from streamdedup.formats.format_detection import detect_compression
from streamdedup.formats.inputs import Input

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIPE_BYTES = 1 << 16
_ZSTD_MAGIC, _DICTIONARY_FRAME_MAGIC = b"\x28\xb5\x2f\xfd", b"\x5d\x2a\x4d\x18"
_MAX_DICTIONARY_BYTES = 64 << 20
_ENCODING_REMEDY = "name its encoding with --encoding, such as windows-1252, gb18030 or utf-16-le"


class MalformedError(StreamdedupError):
    """A file cannot be read any further. The handler adds the file name to the message."""


def describe_read_error(error: Exception) -> str:
    """Describe `error`, which may come from any decompressor or parser, for a message."""
    if isinstance(error, UnicodeDecodeError):
        context = repr(error.object[max(error.start - 20, 0) : error.end + 20])[1:]
        expected = "in that code page" if error.encoding == "charmap" else error.encoding.upper()
        return f"it is not {expected} near {context}: {_ENCODING_REMEDY}"
    if isinstance(error, MalformedError):
        return str(error)
    return (
        getattr(error, "strerror", None) or f"{str(error).rstrip('.')}; is it damaged or cut short?"
    )


class Stream:
    """An open input. `file` provides its decompressed bytes."""

    def __init__(self, source: Input, raw_file: io.BufferedReader) -> None:
        self.source, self._raw_file = source, raw_file
        has_dictionary = raw_file.peek(4).startswith(_DICTIONARY_FRAME_MAGIC)
        self.file: Any = (
            _open_with_dictionary(raw_file) if has_dictionary else xopen(raw_file, "rb", threads=0)
        )

    def get_position(self) -> int:
        """Return the number of stored (possibly compressed) bytes read, or 0 for a pipe."""
        return 0 if self.source.size is None else self._raw_file.tell()

    def iterate_chunks(self) -> Iterator[bytes]:
        """Iterate over decompressed chunks. From a pipe, a chunk is the data available so far."""
        if self.source.size is not None:
            return iter(partial(self.file.read, BATCH_BYTES), b"")
        blocks = iter(partial(self.file.read1, _PIPE_BYTES), b"")
        return map(b"".join, prefetch_batches(blocks, BATCH_BYTES // _PIPE_BYTES))

    @contextlib.contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Provide a seekable file, copying if necessary, for formats with a trailing index."""
        if self.file is self._raw_file and self.source.size is not None:
            yield self._raw_file
            return
        with tempfile.TemporaryFile() as temporary_file:
            shutil.copyfileobj(self.file, temporary_file)
            temporary_file.seek(0)
            yield temporary_file


def _open_with_dictionary(raw_file: IO[bytes]) -> zstd.ZstdFile:
    """Open a `.warc.zst` whose first frame holds its dictionary, which may itself be compressed."""
    frame_bytes = int.from_bytes(raw_file.read(8)[4:], "little")
    dictionary = raw_file.read(min(frame_bytes, _MAX_DICTIONARY_BYTES + 1))
    if dictionary.startswith(_ZSTD_MAGIC):
        dictionary = zstd.ZstdFile(io.BytesIO(dictionary)).read(_MAX_DICTIONARY_BYTES + 1)
    if max(frame_bytes, len(dictionary)) > _MAX_DICTIONARY_BYTES:
        raise MalformedError(
            f"its zstd dictionary is over {_MAX_DICTIONARY_BYTES:,} bytes: decompress it first"
        )
    return zstd.ZstdFile(raw_file, zstd_dict=zstd.ZstdDict(dictionary))


@contextlib.contextmanager
def open_stream(source: Input) -> Iterator[Stream]:
    # Not sys.stdin itself: a thread blocked on it would abort the interpreter's exit.
    raw_file = open(source.path or sys.stdin.fileno(), "rb", closefd=source.path is not None)  # noqa: SIM115
    if source.size is None:
        yield Stream(source, raw_file)
        raw_file.close()  # only at its end, since closing waits for a thread that is blocked on it
    else:
        with raw_file, (stream := Stream(source, raw_file)).file:
            yield stream


def open_output(path: Path, file: IO[bytes] | None = None) -> IO[bytes]:
    """Open `path` for writing, with the compression that its suffix indicates.

    With `file`, which is `path` already open, append one compressed member to it.
    """
    compression: Any = detect_compression(path)
    return xopen(file or path, "wb", threads=0, format=compression)


class DecodedText:
    """A text file in any encoding, transcoded to UTF-8 `chunks`. `head` is the first chunk."""

    def __init__(self, chunks: Iterator[bytes], encoding: str) -> None:
        first_chunk = next(chunks, b"")
        bom_encoding, bom = read_bom(first_chunk)
        self.encoding, self.byte_order_mark = (
            codecs.lookup(bom_encoding or encoding).name,
            bom or b"",
        )
        chunks = chain([first_chunk.removeprefix(self.byte_order_mark)], chunks)
        if self.encoding != "utf-8":
            chunks = map(str.encode, codecs.iterdecode(chunks, self.encoding))
        self.head = next(chunks, b"")
        if self.head.count(0, 0, 32) > 2:
            raise MalformedError(
                f"it is not text: name its format with --format, or {_ENCODING_REMEDY}"
            )
        self.chunks = chain([self.head], chunks)
