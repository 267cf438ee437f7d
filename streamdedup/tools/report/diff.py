"""Aligns two texts, and finds the spans of each that have no counterpart in the other."""

import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import LCSseq, Levenshtein, MatchingBlock

from streamdedup.kernels.hashing import GOLDEN_RATIO
from streamdedup.tools.report.tokenizer import Spans, TokenizedText

_MAX_NAME_CHARACTERS, _MAX_NAME_EDITS = 80, 4
# Long runs are aligned first, so that a common word or phrase cannot displace them.
_LONG_RUN_TOKENS, _SHORT_RUN_TOKENS = 10, 3
# Single tokens are aligned in a short text, and in a gap where this fraction of them agrees.
_MAX_SHORT_TEXT_TOKENS, _MAX_GAP_TOKENS, _MIN_GAP_AGREEMENT = 20, 200, 1 / 3
_MAX_LCS_CELLS = 1 << 30  # the matrix has one bit per cell

_UNALIGNED_RUN = re.compile(b"\0+")

PassageOffsets = list[int]  # start and end in the left text, then in the right
_Region = tuple[range, range]  # token indices in the left text and in the right text


class DiffInput(NamedTuple):
    """A text with its n-gram hashes, which every pair that has the text reuses."""

    tokenized: TokenizedText
    ngrams_by_width: dict[int, "array[int]"]

    @classmethod
    def from_text(cls, tokenized: TokenizedText) -> "DiffInput":
        ngrams = tokens = tokenized.hashes
        ngrams_by_width = {1: array("Q", tokens.tobytes())}
        for width in range(2, _LONG_RUN_TOKENS + 1):
            ngrams = ngrams[:-1] * GOLDEN_RATIO + tokens[width - 1 :]
            if width in (_SHORT_RUN_TOKENS, _LONG_RUN_TOKENS):
                ngrams_by_width[width] = array("Q", ngrams.tobytes())
        return cls(tokenized, ngrams_by_width)

    def get_ngrams(self, token_indices: range, width: int) -> "array[int]":
        """Return the hashes of the n-grams that lie wholly within `token_indices`."""
        stop = max(token_indices.stop - width + 1, 0)
        return self.ngrams_by_width[width][token_indices.start : stop]

    def find_tokens(self, start: int, end: int) -> range:
        """Return the indices of the tokens that start between these character offsets."""
        return range(*self.tokenized.starts.searchsorted(np.array([start, end], np.uint32)))


def find_differences(
    left: DiffInput, right: DiffInput, passages: list[PassageOffsets]
) -> tuple[Spans, Spans]:
    """Return the spans of `left` and of `right` whose tokens are not aligned.

    Each of `passages` is aligned separately; without any, the whole texts are. For names that are
    a few edits apart, return the spans of the edited characters instead. Records are compared field
    by field.
    """
    texts = left.tokenized, right.tokenized
    if texts[0].field_spans and texts[1].field_spans:
        return _find_field_differences(*texts)
    if left.ngrams_by_width[1] == right.ngrams_by_width[1]:
        return [], []
    if texts[0].is_set or texts[1].is_set:
        masks = (
            np.isin(text.hashes, other.hashes).tobytes() for text, other in (texts, texts[::-1])
        )
        left_spans, right_spans = map(_find_unaligned_spans, texts, masks)
        return left_spans, right_spans
    if edited_spans := _find_edited_characters(texts[0].text, texts[1].text):
        return edited_spans
    alignment = _Alignment(left, right)
    for start, end, right_start, right_end in passages:
        alignment.align_region(
            (left.find_tokens(start, end), right.find_tokens(right_start, right_end))
        )
    if not passages:
        alignment.align_region((range(len(texts[0].hashes)), range(len(texts[1].hashes))))
    left_spans, right_spans = map(_find_unaligned_spans, texts, alignment.masks)
    return left_spans, right_spans


def _find_field_differences(left: TokenizedText, right: TokenizedText) -> tuple[Spans, Spans]:
    """Return the differences of two records. A token is aligned only within its own field."""
    left_spans, right_spans = Spans(), Spans()
    for index in range(0, len(left.field_spans), 2):
        left_start, left_end = left.field_spans[index : index + 2]
        right_start, right_end = right.field_spans[index : index + 2]
        if left.text[left_start:left_end] == right.text[right_start:right_end]:
            continue
        left_offsets, right_offsets = find_differences(
            DiffInput.from_text(left.slice_text(left_start, left_end)),
            DiffInput.from_text(right.slice_text(right_start, right_end)),
            [],
        )
        left_spans += (left_start + offset for offset in left_offsets)
        right_spans += (right_start + offset for offset in right_offsets)
    return left_spans, right_spans


class _Alignment:
    """`masks` has a byte for each token of each text, which is 1 once the token is aligned."""

    def __init__(self, left: DiffInput, right: DiffInput) -> None:
        self._texts = left, right
        self.masks = [bytearray(len(text.tokenized.hashes)) for text in self._texts]

    def align_region(self, region: _Region) -> None:
        if max(map(len, region)) <= _MAX_SHORT_TEXT_TOKENS:
            self._mark_blocks(region, self._find_blocks(region, 1), 1)
            return
        gaps = self._align_runs(region, _LONG_RUN_TOKENS)
        self._align_moved_runs(gaps)
        for gap in filter(all, gaps):
            for inner_gap in filter(all, self._align_runs(gap, _SHORT_RUN_TOKENS)):
                if (token_count := max(map(len, inner_gap))) <= _MAX_GAP_TOKENS:
                    blocks = self._find_blocks(inner_gap, 1)
                    if sum(block.size for block in blocks) >= _MIN_GAP_AGREEMENT * token_count:
                        self._mark_blocks(inner_gap, blocks, 1)

    def _align_runs(self, region: _Region, width: int) -> list[_Region]:
        """Align the runs of `width` tokens or more in order, and return the gaps between them."""
        if min(map(len, region)) < width:
            return [region]
        return self._mark_blocks(region, self._find_blocks(region, width), width)

    def _find_blocks(self, region: _Region, width: int) -> list[MatchingBlock]:
        """Return the blocks of a longest common subsequence of the n-grams in `region`."""
        left, right = map(DiffInput.get_ngrams, self._texts, region, (width, width))
        if len(left) * len(right) <= _MAX_LCS_CELLS:
            edits = LCSseq.editops(left, right)
        else:  # needs linear memory, and with a hint, time in proportion to the distance
            edits = Levenshtein.editops(left, right, score_hint=_MAX_GAP_TOKENS)
        return edits.as_matching_blocks()[:-1]

    def _mark_blocks(
        self, region: _Region, blocks: list[MatchingBlock], width: int
    ) -> list[_Region]:
        """Mark the tokens of `blocks` of n-grams, and return the gaps between the blocks."""
        (left, right), gaps = region, []
        left_stop = right_stop = 0  # of the previous block, relative to `region`
        for block in blocks:
            # N-grams overlap, but a token must not be aligned twice.
            overlap = max(left_stop - block.a, right_stop - block.b, 0)
            left_start, right_start = block.a + overlap, block.b + overlap
            gaps.append((left[left_stop:left_start], right[right_stop:right_start]))
            token_count = block.size + width - 1 - overlap
            self._mark_tokens(0, left.start + left_start, token_count)
            self._mark_tokens(1, right.start + right_start, token_count)
            left_stop, right_stop = left_start + token_count, right_start + token_count
        return [*gaps, (left[left_stop:], right[right_stop:])]

    def _align_moved_runs(self, gaps: list[_Region]) -> None:
        """Mark the long runs that are in a gap of both texts, such as reordered paragraphs."""
        width = _LONG_RUN_TOKENS
        long_gaps = [[gap[side] for gap in gaps if len(gap[side]) >= width] for side in (0, 1)]
        if not all(long_gaps):
            return
        left, right = (dict(self._iterate_ngrams(side, long_gaps[side])) for side in (0, 1))
        for ngram in left.keys() & right.keys():
            self._mark_tokens(0, left[ngram], width)
            self._mark_tokens(1, right[ngram], width)

    def _iterate_ngrams(self, side: int, gaps: list[range]) -> Iterator[tuple[int, int]]:
        """Yield the hash and the first token index of each long n-gram in `gaps`."""
        for gap in gaps:
            yield from zip(self._texts[side].get_ngrams(gap, _LONG_RUN_TOKENS), gap, strict=False)

    def _mark_tokens(self, side: int, start: int, token_count: int) -> None:
        self.masks[side][start : start + token_count] = b"\1" * token_count


def _find_edited_characters(left: str, right: str) -> tuple[Spans, Spans] | None:
    """Return the edited spans of two names, or None if they are too long or too different."""
    if max(len(left), len(right)) > _MAX_NAME_CHARACTERS:
        return None
    edits = Levenshtein.editops(*(list(map(str.casefold, name)) for name in (left, right)))
    if len(edits) > _MAX_NAME_EDITS:
        return None
    left_spans, right_spans = Spans(), Spans()
    for opcode in edits.as_opcodes():
        if opcode.tag in ("replace", "delete"):
            left_spans += opcode.src_start, opcode.src_end
        if opcode.tag in ("replace", "insert"):
            right_spans += opcode.dest_start, opcode.dest_end
    return left_spans, right_spans


def _find_unaligned_spans(text: TokenizedText, mask: bytes | bytearray) -> Spans:
    """Return the span of each run of tokens whose byte in `mask` is 0."""
    spans = Spans()
    for run in _UNALIGNED_RUN.finditer(mask):
        # A span that has the first or last token also covers the leading or trailing punctuation.
        start, stop = run.span()
        spans.append(text.starts.item(start) if start else 0)
        spans.append(text.stops.item(stop - 1) if stop < len(mask) else len(text.text))
    return spans
