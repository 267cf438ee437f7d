"""Weighs the members of each field by IDF, and scores a pair by one cosine per field."""

import math
from typing import NamedTuple

import numpy as np

from streamdedup.core.batching import iter_slices
from streamdedup.core.threads import map_parallel
from streamdedup.engine.joining.collection import Collection
from streamdedup.kernels.arrays import (
    Ragged,
    concatenate_columns,
    gather_spans,
    get_row,
    pack_strings,
)
from streamdedup.kernels.compiler import inline, inline_view, kernel
from streamdedup.kernels.methods import method
from streamdedup.kernels.tables import (
    ABSENT,
    allocate_scratch_slots,
    compute_slot_count,
    find_slot,
    hash_strings,
)
from streamdedup.kernels.types import F64, I32, U32, Array
from streamdedup.similarity.field_features import (
    NUMBER_STOP,
    extract_field_features,
    get_descriptor,
)
from streamdedup.similarity.field_keys import compute_keys
from streamdedup.similarity.fields import MIN_REQUIRED_SCORE, FieldSimilarity, compare_field
from streamdedup.similarity.measure import Features, IndexKeys, TokenBatch

_IDF_SMOOTHING_COUNT = 100  # added records, without which tiny inputs would discount shared members
_CONFLICT_FACTOR = 0.7  # for the score of a field in which each record has a number of its own
_SMOOTHING_KEY_COUNT = 3  # added unique keys, which make a short, common value weak evidence
_MAX_SERIES_FIELDS = 4  # records with this few fields that differ only in numbers are distinct
_NON_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_MIN_BUCKET_COUNT = 1 << 20
_CHUNK_SIZE = 100_000  # pairs


class LinkMeasure(FieldSimilarity):
    """Its keys are a record's members, then its words and bands, which are rarer at scale.

    The last key is a hash of its letters, which the records of a numbered series share.
    """

    def extract_features(self, batch: TokenBatch) -> Features:
        features = extract_field_features(batch, len(self.weights), joins_words=True)
        sizes, payloads = features.sizes, features.payloads
        sketches, bands = compute_keys(features)
        starts = payloads.offsets[:-1]
        members = gather_spans(payloads.values, starts, starts + sizes)
        letters = [content.lower().translate(None, _NON_LETTERS) for content in batch.contents]
        letter_hashes = (hash_strings(pack_strings(letters)) + batch.scopes).astype(np.uint32)
        letter_keys = Ragged(letter_hashes, np.arange(len(letters) + 1))
        keys = concatenate_columns([members, features.words, bands.keys, letter_keys])
        return Features(sizes, payloads, sketches, IndexKeys.from_keys(keys))

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        return True


class KeyStatistics(NamedTuple):
    counts: I32  # [hash buckets, 2]: the records of each input that have a key of the bucket
    # Per key of each record: its squared component, as a fraction of its field's smoothed total.
    # The keys after the members count as one more field.
    weights: Array

    @classmethod
    def from_collection(cls, collection: Collection, field_count: int) -> "KeyStatistics":
        keys = collection.index_keys.keys
        bucket_count = max(1 << (len(keys.values) // 4).bit_length(), _MIN_BUCKET_COUNT)
        statistics = cls(np.zeros((bucket_count, 2), np.int32), np.empty(len(keys.values), "f4"))
        _write_statistics(
            keys, collection.payloads, collection.rows, collection.left_count, field_count,
            statistics,
        )  # fmt: skip
        return statistics


def score_fields(
    collection: Collection, statistics: KeyStatistics, measure: LinkMeasure, lefts: I32,
    rights: I32, thread_count: int,
) -> tuple[Array, F64]:  # fmt: skip
    """Return the scores [pairs, fields], and each field's mean weight by its length.

    A score is NaN if either record lacks the field. All of a pair's scores are NaN if a required
    field disagrees, or if the records differ only in numbers.
    """
    scores = np.empty((len(lefts), len(measure.weights)), np.float32)
    keys = collection.index_keys.keys
    weights, letter_hashes = (
        Ragged(statistics.weights, keys.offsets),
        keys.values[keys.offsets[1:] - 1],
    )
    max_size = int(collection.rows["size"].max())

    def score_chunk(chunk: slice) -> F64:
        weight_sums = np.zeros((2, len(measure.weights)))
        _write_field_scores(
            measure, collection.payloads, weights, letter_hashes, collection.rows, lefts[chunk],
            rights[chunk], allocate_scratch_slots(max_size), scores[chunk], weight_sums,
        )  # fmt: skip
        return weight_sums

    chunk_sums = map_parallel(score_chunk, iter_slices(lefts, _CHUNK_SIZE), thread_count)
    weight_sums, pair_counts = sum(chunk_sums, np.zeros((2, len(measure.weights))))
    return scores, weight_sums / np.maximum(pair_counts, 1)


@inline_view
def get_frequencies(counts: I32, key: np.uint32) -> Array:
    """Return the frequency of `key` in each input. A collision can only increase it."""
    return counts[key & (len(counts) - 1)]  # type: ignore[no-any-return]


@kernel
def _write_statistics(
    keys: Ragged, payloads: Ragged, rows: Array, left_count: int, field_count: int,
    statistics: KeyStatistics,
) -> None:  # fmt: skip
    counts, weights = statistics
    for index in range(len(weights)):
        get_frequencies(counts, keys.values[index])[int(index >= keys.offsets[left_count])] += 1
    for index in range(len(weights)):
        frequencies = get_frequencies(counts, keys.values[index])
        weights[index] = frequencies[0] + frequencies[1]
    smoothing = _SMOOTHING_KEY_COUNT * _compute_squared_component(len(rows), 1.0)
    for row in range(len(rows)):
        payload, start = get_row(payloads, row), keys.offsets[row]
        for field in range(field_count + 1):
            stop, squared_length = keys.offsets[row + 1], smoothing
            if field < field_count:
                stop = keys.offsets[row] + _get_field_stop(payload, rows[row]["size"], field)
            for index in range(start, stop):
                weights[index] = _compute_squared_component(len(rows), weights[index])
                squared_length += weights[index]
            for index in range(start, stop):
                weights[index] /= squared_length
            start = stop


@kernel
def _write_field_scores(
    measure: LinkMeasure, payloads: Ragged, weights: Ragged, letter_hashes: U32, rows: Array,
    lefts: I32, rights: I32, scratch: I32, scores: Array, weight_sums: F64,
) -> None:  # fmt: skip
    """The rows of `weight_sums` receive each field's total weight and its number of pairs."""
    for pair in range(len(lefts)):
        left, right, is_allowed = lefts[pair], rights[pair], True
        start = right_start = compared_count = 0
        has_text_conflict = False
        payload, size = get_row(payloads, right), rows[right]["size"]
        other, other_size = get_row(payloads, left), rows[left]["size"]
        if pair == 0 or right != rights[pair - 1]:
            measure.prepare_query(payload, size, scratch)
        table = scratch[: compute_slot_count(size)]
        right_weights, left_weights = get_row(weights, right), get_row(weights, left)
        for field in range(scores.shape[1]):
            stop = _get_field_stop(other, other_size, field)
            right_stop, dot_product = _get_field_stop(payload, size, field), 0.0
            for index in range(start, stop):
                member_index = table[find_slot(table, payload, np.uint64(other[index]))]
                if member_index != ABSENT:
                    dot_product += math.sqrt(left_weights[index] * right_weights[member_index])
            cosine = dot_product / math.sqrt(
                _sum_weights(left_weights[start:stop])
                * _sum_weights(right_weights[right_start:right_stop])
            )
            comparison = compare_field(payload, size, other, other_size, scratch, field)
            if math.isnan(comparison.score) or (comparison.is_numeric and comparison.score == 1):
                cosine = comparison.score
            elif comparison.has_conflict:
                cosine *= _CONFLICT_FACTOR
                has_text_conflict |= not comparison.is_numeric
            scores[pair, field] = min(cosine, 1)
            if not math.isnan(cosine):
                weight_sums[0, field] += comparison.weight
                weight_sums[1, field] += 1
                compared_count += 1
            if measure.is_required[field] and comparison.weight:
                is_allowed &= comparison.score >= MIN_REQUIRED_SCORE
            start, right_start = stop, right_stop
        if has_text_conflict and compared_count <= _MAX_SERIES_FIELDS:
            is_allowed &= letter_hashes[left] != letter_hashes[right]
        for field in range(0 if is_allowed else scores.shape[1]):
            scores[pair, field] = np.nan


@inline
def _compute_squared_component(record_count: int, frequency: float) -> float:
    """Return the square of a member's component, which is its IDF to the power of 1.5."""
    return math.log1p((record_count + _IDF_SMOOTHING_COUNT) / frequency) ** 3


@inline
def _sum_weights(weights: Array) -> float:
    total = 0.0
    for index in range(len(weights)):
        total += weights[index]
    return total


@inline
def _get_field_stop(payload: U32, size: int, field: int) -> int:
    return int(np.int64(get_descriptor(payload, size, field)[NUMBER_STOP]))
