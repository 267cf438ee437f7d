"""Writes JSON to standard output, so that a terminal displays users' text and never executes it."""

import re
import sys

# JSON encoders escape only C0. These are DEL, C1, line separators and bidirectional controls.
_CONTROL = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def write_json_lines(data: bytes) -> None:
    """Write and flush UTF-8 JSON. On a terminal, controls become escapes with the same value."""
    if sys.stdout.isatty():
        data = _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", data.decode()).encode()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
