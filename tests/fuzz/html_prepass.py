"""Fuzzes the HTML pre-pass: `python -m tests.fuzz.html_prepass -max_total_time=600 -max_len=256`.

The kernels run without the JIT, so atheris sees their branches and NumPy checks their indices.
The oracle is the parser: the pre-pass must not change the text outside `nav`. It only approximates
the rules for SVG and MathML, so inputs with those are checked for indices alone.
"""

import os
import sys

os.environ["NUMBA_DISABLE_JIT"] = "1"

import atheris
import numpy as np
from resiliparse.extract.html2text import extract_plain_text

from streamdedup.kernels import intrinsics

ELEMENT_NAMES = """a b body button div font form h1 iframe li math nav noscript ol option p
    plaintext script select span style svg table td template textarea title tr ul xmp"""
# Each input byte from 128 up expands to one of these, so that short inputs reach deep states.
MARKUP_TOKENS = [
    *(f"<{slash}{name}>" for name in ELEMENT_NAMES.split() for slash in ("", "/")),
    *("<!--", "-->", "--!>", "<![CDATA[", "]]>", "<img ", "<path ", "<g>", "</g>", "<input>"),
    *("<ul ", "<nav ", "<script ", "<a ", "/>", ' href="', ' data-x="', ' title="', '">'),
    *("&amp;", "&ndash;", "円", "é", "😀", "word ", "<br>", "<foreignObject>"),
    *("<meta ", " name=keywords", " id=cookie", ' class="has-modal comments', " role=dialog"),
]


def read_checked_slice(array, start, size):
    assert 0 <= start <= len(array) - size, f"read of {size} bytes at {start} of {len(array)}"
    return array[start : start + size]


def load_word(array, start):
    return read_checked_slice(array, start, 8).view(np.uint64)[0]


def mask_bytes_between(array, start, low, high):
    block = read_checked_slice(array, start, intrinsics.BLOCK_BYTES)
    return np.packbits((block >= low) & (block <= high), bitorder="little").view(np.uint64)[0]


def find_lowest_bit(bits):
    return (int(bits) & -int(bits)).bit_length() - 1 if bits else 64


# LLVM intrinsics cannot be called from Python.
intrinsics.load_word, intrinsics.mask_bytes_in_range = load_word, mask_bytes_between
intrinsics.find_lowest_bit = find_lowest_bit
np.seterr(over="ignore")

with atheris.instrument_imports(include=["streamdedup.text"], enable_loader_override=False):
    from streamdedup.text.html.markup import ESCAPED_LESS_THAN, WORD_JOINER, trim_page


def expand_input(data):
    return "".join(
        chr(byte) if byte < 128 else MARKUP_TOKENS[(byte - 128) % len(MARKUP_TOKENS)]
        for byte in data
    )


def extract_characters(markup):
    text = extract_plain_text(
        markup, skip_elements=["nav, title"], noscript=True,
        list_bullets=False, alt_texts=False,
    )  # fmt: skip
    return "".join(text.replace(WORD_JOINER, "").replace(ESCAPED_LESS_THAN, "<").split())


def check_input(data):
    html = expand_input(data)
    trimmed = trim_page(html.encode())
    if trimmed is not None and "<svg" not in html and "<math" not in html:
        assert extract_characters(trimmed.markup) == extract_characters(html), repr(html)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_input)
    atheris.Fuzz()
