"""Splits chunks of text into lines, and stores lines as offsets into their block."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamdedup.kernels.arrays import gather_spans
from streamdedup.kernels.types import I64, U8, Array


@dataclass(slots=True)
class Lines(Sequence[bytes]):
    """A sequence of lines, each without its line feed.

    One object per line would be allocated on one thread, read on a second, and written and freed on
    a third, all under the GIL and with CPU cache misses.
    """

    text: U8
    starts: I64
    stops: I64

    @classmethod
    def from_block(cls, block: bytearray) -> "Lines":
        """Index the lines of `block`, of which the last may lack its line feed."""
        text = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        stops = np.flatnonzero(text == ord("\n"))
        return cls(text, np.append(0, stops[:-1] + 1), stops)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, selector: int | slice | Array) -> Any:
        """Return one line for an integer, and `Lines` for a slice or an array."""
        if isinstance(selector, int):
            return self.text[self.starts[selector] : self.stops[selector]].tobytes()
        return Lines(self.text, self.starts[selector], self.stops[selector])

    def __iter__(self) -> Iterator[bytes]:
        return iter(gather_spans(self.text, self.starts, self.stops).to_bytes())

    def join_lines(self) -> memoryview:
        """Concatenate the lines, including their line feeds."""
        text, offsets = gather_spans(self.text, self.starts, self.stops + 1)
        return text.data[: offsets[-1]]


def split_at_line_ends(
    chunks: Iterable[bytes], max_line_bytes: int, splits_at_cr: bool = False
) -> Iterator[bytearray]:
    """Yield the lines that each chunk completes, as one block. The last may lack its line end.

    A line ends with LF or, if `splits_at_cr`, also with a lone CR. The part of a line that later
    chunks add beyond `max_line_bytes` is discarded.
    """
    line_ends = b"\n\r" if splits_at_cr else b"\n"
    pending, trailing_cr = bytearray(), b""
    for chunk in chunks:
        if splits_at_cr:  # only the next chunk shows whether a trailing CR is half of a CRLF
            chunk = trailing_cr + chunk
            trailing_cr = b"\r" if chunk.endswith(b"\r") else b""
            chunk = chunk.removesuffix(trailing_cr)
        first_end = min((end for end in map(chunk.find, line_ends) if end >= 0), default=len(chunk))
        pending += chunk[: min(max(max_line_bytes - len(pending), 0), first_end)]
        if first_end < len(chunk):
            stop = max(map(chunk.rfind, line_ends)) + 1
            yield pending + memoryview(chunk)[first_end:stop]
            pending = bytearray(chunk[stop:])
    if last_line := pending + trailing_cr:
        yield last_line
