"""Maps tokens' byte offsets in normalized text to character offsets in the original text."""

from collections.abc import Callable, Sequence

import numpy as np

from streamdedup.kernels.arrays import Ragged, compute_offsets
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.hashing import make_low_mask
from streamdedup.kernels.intrinsics import BLOCK_BYTES, count_bits, mask_bytes_in_range
from streamdedup.kernels.types import I64, U32
from streamdedup.text.characters import RUN_END, compose_text, fold_case, get_character_table
from streamdedup.text.tokens import Tokens


def compute_character_spans(tokens: Tokens, contents: Sequence[bytes]) -> tuple[U32, U32]:
    """Return each token's start and stop, in characters of its own document.

    `contents` must be the UTF-8 texts from which `tokens` were produced.
    """
    starts, stops = np.empty((2, len(tokens.hashes)), np.uint32)
    texts = Ragged(tokens.text, tokens.bounds)
    _count_characters(texts, tokens.offsets, tokens.starts, starts)
    _count_characters(texts, tokens.offsets, tokens.stops, stops)
    for document, (normalized, original) in enumerate(zip(texts.to_bytes(), contents, strict=True)):
        if normalized != original:
            token_slice = slice(*tokens.offsets[document : document + 2])
            original_starts, original_stops = _map_to_original(
                original.decode(), normalized.decode()
            )
            starts[token_slice] = original_starts[starts[token_slice]]
            stops[token_slice] = original_stops[stops[token_slice] - 1]
    return starts, stops


@kernel
def _count_characters(texts: Ragged, token_offsets: I64, byte_offsets: U32, counts: U32) -> None:
    """Write to `counts` how many characters of its document precede each of `byte_offsets`.

    `byte_offsets` has one element per token, in ascending order within each document.
    """
    for document in range(len(token_offsets) - 1):
        offset, count = texts.offsets[document], 0
        for token in range(token_offsets[document], token_offsets[document + 1]):
            while offset < byte_offsets[token]:
                width = min(byte_offsets[token] - offset, BLOCK_BYTES - 1)
                continuations = mask_bytes_in_range(
                    texts.values, offset, 0x80, 0xBF
                ) & make_low_mask(width)
                offset, count = offset + width, count + width - count_bits(continuations)
            counts[token] = count


def _map_to_original(original: str, normalized: str) -> tuple[I64, I64]:
    """Return, for each character of `normalized`, the start and stop of its source in `original`.

    Normalization is independent for each cluster: a character and those that may merge with it.
    """
    normalize = compose_text if compose_text(original) == normalized else fold_case
    code_points = _to_code_points(original)
    # The text may have been tokenized with another table, so this one may not have its characters.
    get_character_table().prepare_texts([original.encode()], np.zeros(1, np.bool_))
    is_visible, may_merge = get_character_table().classify_code_points(code_points)
    visible_indices = np.flatnonzero(is_visible)
    if not len(visible_indices):
        return visible_indices, visible_indices
    code_points, may_merge = code_points[visible_indices], may_merge[visible_indices]
    unique_code_points, inverse_indices = np.unique(code_points, return_inverse=True)
    normal_forms = {
        code_point: normalize(chr(code_point)) for code_point in unique_code_points.tolist()
    }
    sizes = np.fromiter(map(len, normal_forms.values()), np.int64)[inverse_indices]
    stops = visible_indices + 1

    may_merge[1:] &= code_points[:-1] > ord(" ")  # no character merges with a space
    edges = np.diff(np.concatenate(([0], may_merge[1:], [0])))
    first_indices, last_indices = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
    text = code_points.tobytes().decode("utf-32-le")
    clusters = list(
        map(text.__getitem__, map(slice, first_indices.tolist(), (last_indices + 1).tolist()))
    )
    merged_sizes = _compute_merged_sizes(clusters, normal_forms, normalize)
    is_merged = merged_sizes > 0
    first_indices, last_indices = first_indices[is_merged], last_indices[is_merged]
    # A cluster that is normalized as a whole has its entire size assigned to its first character.
    depth_changes = np.zeros(len(sizes) + 1, np.int64)
    depth_changes[first_indices + 1], depth_changes[last_indices + 1] = 1, -1
    sizes[depth_changes.cumsum()[:-1] > 0] = 0
    sizes[first_indices], stops[first_indices] = merged_sizes[is_merged], stops[last_indices]

    normalized_indices = compute_offsets(_to_code_points(normalized) != ord(RUN_END))[:-1]
    source_indices = np.repeat(np.arange(len(sizes)), sizes).take(normalized_indices, mode="clip")
    return visible_indices[source_indices], stops[source_indices]


def _compute_merged_sizes(
    clusters: list[str], normal_forms: dict[int, str], normalize: Callable[[str], str]
) -> I64:
    """Return each cluster's normalized length, or 0 if its characters normalize independently."""
    sizes = {}
    for cluster in set(clusters):
        normalized = normalize(cluster).replace(RUN_END, "")
        sizes[cluster] = 0 if normalized == cluster.translate(normal_forms) else len(normalized)
    return np.fromiter(map(sizes.__getitem__, clusters), np.int64, len(clusters))


def _to_code_points(text: str) -> U32:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)
