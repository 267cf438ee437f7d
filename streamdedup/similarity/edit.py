"""Edit distance in characters, with the Pass-Join filter, which misses no pair.

If a text is split into one more segment than there are edits, at least one segment is unchanged.
A text's segments are therefore its index keys, and its probes are the substrings that could equal a
segment of a matching text. `index/segment_searcher.py` computes both.
"""

from typing import NamedTuple

import numpy as np

from streamdedup.core.documents import InvalidRecordError
from streamdedup.kernels.arrays import Ragged, compute_offsets, copy_array, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.hashing import HALF_WORD_BITS
from streamdedup.kernels.methods import method
from streamdedup.kernels.types import I32, U32, U64
from streamdedup.similarity.measure import (
    Features,
    IndexKeys,
    MeasureRequirements,
    TokenBatch,
    compute_sketch,
)

_MAX_CHARACTERS = 1000  # per text
_MAX_KEYS_PER_EDIT = 64  # per text: limits the memory that subdividing its segments can use
SCOPE_WORDS = 2  # a payload is the text's code points, then its 64-bit scope hash
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)  # mixes a code point into the top bits for the sketch


class EditDistance(NamedTuple):
    threshold: float
    max_edits: int

    @property
    def requirements(self) -> MeasureRequirements:
        return MeasureRequirements()

    def extract_features(self, batch: TokenBatch) -> Features:
        texts = _normalize_texts(batch)
        document_count, sizes = len(batch.contents), texts.get_sizes()
        payloads = Ragged(
            np.empty(len(texts.values) + SCOPE_WORDS * document_count, np.uint32),
            compute_offsets(sizes + SCOPE_WORDS),
        )
        character_hashes = Ragged(texts.values * _HASH_MULTIPLIER, texts.offsets)
        sketches = np.empty((document_count, 2), np.uint64)
        _write_features(texts, character_hashes, batch.scopes, payloads, sketches)
        return Features(sizes, payloads, sketches, SegmentKeys.from_payloads(payloads, self))

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        # A substitution flips at most two bits of the sketch, and an insertion flips one.
        size_difference = abs(size - other_size)
        min_edits = max(size_difference, (differing_bits + size_difference + 1) >> 1)
        return min_edits <= compute_max_edits(self, max(size, other_size))

    @method
    def prepare_query(self, payload: U32, size: int, scratch: I32) -> None:
        pass

    @method
    def score_pair(
        self, payload: U32, size: int, other: U32, other_size: int, scratch: I32
    ) -> float:
        max_size = max(size, other_size)
        max_edits = compute_max_edits(self, max_size)
        if payload[size] != other[other_size] or payload[size + 1] != other[other_size + 1]:
            return 0.0  # a key collision between two scopes
        edit_count = _compute_distance(payload[:size], other[:other_size], max_edits, scratch)
        score = (max_size - edit_count) / max_size
        return score if edit_count <= max_edits and score >= self.threshold else 0.0


class SegmentKeys(IndexKeys):
    """Has payloads as its `keys` and `probes`, from which the searcher derives the actual keys."""

    measure: EditDistance

    @classmethod
    def from_payloads(cls, payloads: Ragged, measure: EditDistance) -> "SegmentKeys":
        quotas = np.full(len(payloads.offsets) - 1, _MAX_KEYS_PER_EDIT * measure.max_edits + 1)
        segment_keys = cls(payloads, payloads, np.empty(0), quotas)
        segment_keys.measure = measure
        return segment_keys


def validate_edit_input(content: bytes, is_set: bool) -> None:
    """Raise `InvalidRecordError` if `content` is a token set or too long for the edit measure."""
    if is_set:
        raise InvalidRecordError("measure edit compares text, not tokens: use measure jaccard")
    if len(content.decode()) > _MAX_CHARACTERS:
        raise InvalidRecordError(
            f"the text is over {_MAX_CHARACTERS:,} characters, too long for measure edit: "
            "use measure jaccard"
        )


def _normalize_texts(batch: TokenBatch) -> Ragged:
    """Return each text's code points, with case folded and whitespace collapsed."""
    texts = list(map(bytes.decode, batch.contents))
    # One call for the whole batch is much faster. No character folds to a line feed or composes
    # with one, so it is a safe separator.
    lines = "\n".join([" ".join(text.split()) for text in texts])
    folded_texts = batch.folds.fold_text(lines).split("\n") if texts else []
    texts = [" ".join(text.split()) for text in folded_texts]
    code_points = np.frombuffer(bytearray("".join(texts), "utf-32-le"), np.uint32)
    return Ragged(code_points, compute_offsets(np.fromiter(map(len, texts), np.int64, len(texts))))


@inline
def compute_max_edits(measure: EditDistance, max_size: int) -> int:
    """Return the maximum edit distance of a match whose longer text has `max_size` characters."""
    return min(measure.max_edits, int((1 - measure.threshold) * max_size + 1e-6))


@inline
def count_segments(measure: EditDistance, length: int) -> int:
    """Return one more than the maximum edit distance of any match with a text of `length`."""
    edits_at_threshold = (1 - measure.threshold) * length / measure.threshold + 1e-6
    return int(min(measure.max_edits, edits_at_threshold)) + 1


@kernel
def _write_features(
    texts: Ragged, character_hashes: Ragged, scopes: U64, payloads: Ragged, sketches: U64
) -> None:
    for document in range(len(scopes)):
        text, payload = get_row(texts, document), get_row(payloads, document)
        size, scope = len(text), scopes[document]
        copy_array(text, payload)
        payload[size], payload[size + 1] = scope, scope >> HALF_WORD_BITS
        sketches[document, 0], sketches[document, 1] = compute_sketch(
            get_row(character_hashes, document)
        )


@inline
def _compute_distance(first: U32, second: U32, max_edits: int, furthest_indices: I32) -> int:
    """Return the Levenshtein distance, or `max_edits + 1` if it exceeds `max_edits`.

    `furthest_indices` is scratch space of `2 * max_edits + 3` elements. For each diagonal, it holds
    the furthest index into `first` that is reachable with the current number of edits.
    """
    center, final_diagonal = max_edits + 1, len(second) - len(first)
    for slot in range(2 * center + 1):
        furthest_indices[slot] = -2
    furthest_indices[center] = -1
    for edit_count in range(max_edits + 1):
        left = -2  # the furthest index of the previous diagonal, with one edit fewer
        for diagonal in range(-min(edit_count, len(first)), min(edit_count, len(second)) + 1):
            current = furthest_indices[center + diagonal]
            right = furthest_indices[center + diagonal + 1]
            stop = min(len(first), len(second) - diagonal)
            index = min(max(left, current + 1, right + 1), stop)
            while index < stop and first[index] == second[index + diagonal]:
                index += 1
            if diagonal == final_diagonal and index == stop:
                return edit_count
            left, furthest_indices[center + diagonal] = current, index
    return max_edits + 1
