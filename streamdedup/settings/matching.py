"""Settings that define a match, and how a stream handles matches."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from streamdedup.core.errors import SettingError
from streamdedup.settings.declaration import declare_setting
from streamdedup.settings.normalization import Fold

# By measure: the values of `fold` that it cannot apply.
UNSUPPORTED_FOLDS = {
    "edit": ("stopwords", "stems"),
    "cosine": get_args(Fold),
    "fields": ("digits", "stopwords", "stems", "hyphens"),
}

_JACCARD = ("jaccard",)
_FIELD_WEIGHT = re.compile(r"(.+?) *= *(\d{1,6}(\.\d*)?|\.\d+)")


@dataclass(frozen=True, kw_only=True, repr=False)
class MeasureSettings:
    measure: Annotated[Literal["jaccard", "edit", "cosine", "fields", "overlap"], declare_setting(
        "How similarity is scored: jaccard for texts and sets, edit for names, cosine for one "
        "story in other words, fields for records, or overlap for quotations of an evaluation set.",
        is_persisted=True,
    )] = "jaccard"  # fmt: skip
    threshold: Annotated[float, declare_setting(
        "A score at or above it is a match. Above 0 and at most 1.", gt=0, le=1, is_persisted=True,
        measures=("jaccard", "edit", "cosine", "fields"),
    )] = 0.8  # fmt: skip
    shingle: Annotated[int, declare_setting(
        "Tokens per shingle, from 1 to 256.",
        ge=1, le=256, is_persisted=True, measures=_JACCARD
    )] = 3  # fmt: skip
    multiset: Annotated[bool, declare_setting(
        "Count a repeated shingle each time.", is_persisted=True, measures=_JACCARD
    )] = False  # fmt: skip
    max_edits: Annotated[int, declare_setting(
        "With edit, a match is within this many edits, up to 10, and reaches the threshold.",
        ge=0, le=10, is_persisted=True, measures=("edit",),
    )] = 2  # fmt: skip
    cosine_terms: Annotated[int, declare_setting(
        "With cosine, how many of a document's highest-weighted terms are compared, up to 1000.",
        ge=1, le=1000, is_persisted=True, measures=("cosine",),
    )] = 32  # fmt: skip
    field_weight: Annotated[tuple[str, ...], declare_setting(
        "With fields, NAME=WEIGHT multiplies the weight of a compared field. May repeat.",
        is_persisted=True, measures=("fields",),
    )] = ()  # fmt: skip
    require_field: Annotated[tuple[str, ...], declare_setting(
        "With fields, a compared field that must agree in every match. May repeat.",
        is_persisted=True, measures=("fields",),
    )] = ()  # fmt: skip
    ignore: Annotated[tuple[str, ...], declare_setting(
        "A file or directory of text to exclude from scores, such as a prompt or a licence. May "
        "repeat.", measures=("jaccard", "cosine", "overlap"),
    )] = ()  # fmt: skip

    @property
    def field_weights(self) -> dict[str, float]:
        """The parsed `field_weight`. Raises `SettingError` for a malformed value."""
        weights = {}
        for value in self.field_weight:
            if not (match := _FIELD_WEIGHT.fullmatch(value)):
                raise SettingError(
                    f"field-weight cannot be {value!r}: give a field's name and a number below a "
                    "million, as in name=2"
                )
            weights[match[1]] = float(match[2])
        return weights


@dataclass(frozen=True, kw_only=True, repr=False)
class StreamSettings:
    recall: Annotated[float, declare_setting(
        "Probability of finding a Jaccard pair exactly at the threshold. 1 misses none.",
        gt=0, le=1, is_persisted=True, measures=_JACCARD,
    )] = 0.99  # fmt: skip
    protect_numbers: Annotated[bool, declare_setting(
        "A match drops a document only if it has all its numbers, with their signs and in their "
        "order.", is_persisted=True,
    )] = False  # fmt: skip
    min_containment: Annotated[float, declare_setting(
        "Also match a document if an earlier one has this fraction of its shingles. 0 is off.",
        ge=0, le=1, is_persisted=True, measures=_JACCARD,
    )] = 0.0  # fmt: skip
    drop_containment: Annotated[float, declare_setting(
        "Drop a document only if a kept match has this fraction of its shingles, whatever their "
        "score. 0 is off.", ge=0, le=1, is_persisted=True, measures=_JACCARD,
    )] = 0.0  # fmt: skip
    passages: Annotated[bool, declare_setting(
        "Also find copied passages.", is_persisted=True, measures=_JACCARD
    )] = False  # fmt: skip
    min_passage: Annotated[int, declare_setting(
        "Minimum number of tokens that a passage shares with its source, from 5 to 1000.",
        ge=5, le=1000, is_persisted=True, measures=_JACCARD,
    )] = 25  # fmt: skip
    max_matches: Annotated[int, declare_setting(
        "Maximum number of matches listed in an alert, from 1 to 1000.", ge=1, le=1000
    )] = 10  # fmt: skip
    window: Annotated[str | int | None, declare_setting(
        "How long documents are retained, by arrival: a duration such as 30d or 12h, a count of "
        "documents, or none."
    )] = None  # fmt: skip
