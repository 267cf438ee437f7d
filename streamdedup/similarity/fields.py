"""Compares two records field by field, and combines the scores. It needs no training and no state.

A field's score is the fraction of its 3-grams that both records have. The record's score is 1 minus
the weighted root mean square of the fields' differences, so one field that disagrees completely
costs more than several that differ a little. docs/records.md explains the constants.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdedup.kernels.arrays import Ragged, get_max_length, get_row
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.methods import method
from streamdedup.kernels.tables import ABSENT, allocate_scratch_slots, compute_slot_count, find_slot
from streamdedup.kernels.types import F64, I32, I64, U32, Flags
from streamdedup.settings import Settings
from streamdedup.similarity import field_keys, sets
from streamdedup.similarity.field_features import (
    DIGIT_COUNT,
    DIGITS_HASH,
    GRAM_STOP,
    INITIALS_STOP,
    LAST_DIGITS,
    NUMBER_CHECKSUM,
    NUMBER_STOP,
    PHONE_DIGITS,
    extract_field_features,
    get_descriptor,
)
from streamdedup.similarity.measure import Features, MeasureRequirements, TokenBatch

MIN_REQUIRED_SCORE = 0.8  # of a field that `require-field` names

_LONGER_VALUE_EXPONENT = 0.15  # the score is mostly relative to the shorter value
_CHANCE_GRAM_COUNT = 200  # a text with this many 3-grams has half of those of any other
_CONFLICT_FACTOR = 0.3  # for the score of a field in which each record has a number of its own
_LENGTH_EXPONENT = 0.75  # a field's weight is this power of the logarithm of its length
_NUMERIC_WEIGHT = 0.7  # of a field without letters, such as a phone number, which is often outdated
_IDENTIFIER_WEIGHT = 4.0  # of a text with a number in both records, such as an address or a model
_MISSING_WEIGHT = 0.04  # of a field that one record lacks, which counts as a disagreement
_MIN_COMPARED_FRACTION = 0.4  # of the weight must be in fields that both records have
_MAX_SERIES_FIELDS = 4  # records with this few fields that differ only in numbers are distinct


class FieldComparison(NamedTuple):
    score: float  # NaN if either record lacks the field
    weight: float  # by its length; 0 if both records lack it
    is_numeric: bool
    is_identifier: bool
    has_conflict: bool


class FieldSimilarity(NamedTuple):
    threshold: float
    weights: F64  # per field, starting with the title
    is_required: Flags

    @classmethod
    def from_settings(cls, settings: Settings) -> "FieldSimilarity":
        names, weights = settings.field_names, settings.field_weights
        return cls(
            float(settings.threshold),
            np.array([weights.get(name, 1.0) for name in names]),
            np.array([name in settings.require_field for name in names]),
        )

    @property
    def requirements(self) -> MeasureRequirements:
        return MeasureRequirements(field_keys.KEY_COUNT, field_keys.JOIN_MAX_POSTINGS_PER_KEY)

    def extract_features(self, batch: TokenBatch) -> Features:
        features = extract_field_features(batch, len(self.weights))
        return Features(features.sizes, features.payloads, *field_keys.compute_keys(features))

    def score_fields(self, payloads: Ragged, sizes: I64, others: Ragged, other_sizes: I64) -> F64:
        """Return the score of each field [pairs, fields], or NaN where either record lacks it."""
        scores = np.empty((len(sizes), len(self.weights)))
        scratch = allocate_scratch_slots(get_max_length(payloads.offsets))
        _write_field_scores(payloads, sizes, others, other_sizes, scratch, scores)
        return scores

    @method
    def may_match(self, size: int, other_size: int, differing_bits: int, evidence: float) -> bool:
        return field_keys.is_candidate(differing_bits, evidence)

    @method
    def prepare_query(self, payload: U32, size: int, scratch: I32) -> None:
        sets.build_member_table(payload, size, scratch)

    @method
    def score_pair(
        self, payload: U32, size: int, other: U32, other_size: int, scratch: I32
    ) -> float:
        error = total_weight = compared_weight = missing_weight = 0.0
        compared_count, differs_only_in_numbers, has_conflict = 0, True, False
        for field in range(len(self.weights)):
            comparison = compare_field(payload, size, other, other_size, scratch, field)
            score, weight = comparison.score, comparison.weight * self.weights[field]
            if self.is_required[field] and comparison.weight and not score >= MIN_REQUIRED_SCORE:
                return 0.0
            if math.isnan(score) or not weight:
                missing_weight += weight
                continue
            compared_count, compared_weight = compared_count + 1, compared_weight + weight
            differs_only_in_numbers &= score == 1 or comparison.is_numeric
            has_conflict |= comparison.has_conflict
            weight *= _IDENTIFIER_WEIGHT if comparison.is_identifier else 1
            error, total_weight = error + weight * (1 - score) ** 2, total_weight + weight
        is_series = (
            differs_only_in_numbers and has_conflict and compared_count <= _MAX_SERIES_FIELDS
        )
        if is_series or compared_weight <= _MIN_COMPARED_FRACTION * (
            compared_weight + missing_weight
        ):
            return 0.0
        missing_weight *= _MISSING_WEIGHT
        score = 1 - math.sqrt((error + missing_weight) / (total_weight + missing_weight))
        return score if score >= self.threshold else 0.0


@kernel
def _write_field_scores(
    payloads: Ragged, sizes: I64, others: Ragged, other_sizes: I64, scratch: I32, scores: F64
) -> None:
    for pair in range(len(scores)):
        payload, other = get_row(payloads, pair), get_row(others, pair)
        size, other_size = sizes[pair], other_sizes[pair]
        sets.build_member_table(payload, size, scratch)
        for field in range(scores.shape[1]):
            scores[pair, field] = compare_field(
                payload, size, other, other_size, scratch, field
            ).score


@inline
def compare_field(
    payload: U32, size: int, other: U32, other_size: int, scratch: I32, field: int
) -> FieldComparison:
    """Compare one field. Requires a previous `build_member_table(payload, size, scratch)`."""
    own, others = get_descriptor(payload, size, field), get_descriptor(other, other_size, field)
    start = np.int64(get_descriptor(payload, size, field - 1)[NUMBER_STOP] if field else 0)
    other_start = np.int64(
        get_descriptor(other, other_size, field - 1)[NUMBER_STOP] if field else 0
    )
    gram_count, other_gram_count = own[GRAM_STOP] - start, others[GRAM_STOP] - other_start
    min_count, max_count = min(gram_count, other_gram_count), max(gram_count, other_gram_count)
    is_numeric = bool(own[DIGIT_COUNT] or others[DIGIT_COUNT])
    weight = math.log2(1 + (min_count or max_count)) ** _LENGTH_EXPONENT
    weight *= _NUMERIC_WEIGHT if is_numeric else 1
    if min_count == 0:
        return FieldComparison(np.nan, weight, is_numeric, False, False)

    table = scratch[: compute_slot_count(size)]
    shared_count = own_initials_count = other_initials_count = shared_number_count = 0
    for index in range(other_start, others[NUMBER_STOP]):
        member_index = table[find_slot(table, payload, np.uint64(other[index]))]
        if member_index != ABSENT:
            is_gram, is_other_gram = member_index < own[GRAM_STOP], index < others[GRAM_STOP]
            shared_count += is_gram and is_other_gram
            own_initials_count += is_other_gram and not is_gram
            other_initials_count += is_gram and not is_other_gram
            shared_number_count += index >= others[INITIALS_STOP]
    shared_count = min(shared_count + max(own_initials_count, other_initials_count), min_count)
    chance_score = max_count / (max_count + _CHANCE_GRAM_COUNT)
    score = max(shared_count / min_count - chance_score, 0) / (1 - chance_score)
    score *= (min_count / max_count) ** _LONGER_VALUE_EXPONENT

    number_count = np.int64(own[NUMBER_STOP]) - np.int64(own[INITIALS_STOP])
    other_number_count = np.int64(others[NUMBER_STOP]) - np.int64(others[INITIALS_STOP])
    min_number_count = min(number_count, other_number_count)
    if shared_number_count == number_count == other_number_count:
        # Among a million part numbers, a hundred pairs have equal 32-bit hashes.
        shared_number_count -= own[NUMBER_CHECKSUM] != others[NUMBER_CHECKSUM]
    has_conflict = bool(shared_number_count < min_number_count)
    if is_numeric and (
        shared_number_count == max(number_count, other_number_count)
        or _has_same_digits(own, others)
    ):
        score, has_conflict = 1.0, False
    elif has_conflict and not (is_numeric and shared_number_count):  # as in 2141-2147, 2142-2147
        score *= _CONFLICT_FACTOR
    is_identifier = bool(min_number_count) and not is_numeric
    return FieldComparison(score, weight, is_numeric, is_identifier, has_conflict)


@inline
def _has_same_digits(descriptor: U32, other: U32) -> bool:
    """Return whether two long numbers are equal but for punctuation, or a prefix of one."""
    if min(descriptor[DIGIT_COUNT], other[DIGIT_COUNT]) < PHONE_DIGITS:
        return False
    if descriptor[DIGIT_COUNT] == other[DIGIT_COUNT]:
        return bool(descriptor[DIGITS_HASH] == other[DIGITS_HASH])
    return bool(descriptor[LAST_DIGITS] == other[LAST_DIGITS])
