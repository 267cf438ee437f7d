"""The result for each document, and the lines of the output streams."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

Id = str | int | float
Status = Literal["original", "duplicate", "repeat", "empty", "rejected"]

SCORE_DIGITS = 4


class Passage(msgspec.Struct, frozen=True, gc=False):
    """A span that two documents share, as character offsets into each one's compared text."""

    start: int
    end: int
    source_start: int
    source_end: int


class Match(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """An earlier document that reaches the threshold or a containment, or shares a passage."""

    id: Id
    seq: int
    score: float
    passages: list[Passage] | None = None
    containment: float | None = None  # the fraction of the later document's shingles that it has
    fields: dict[str, float] | None = None  # the score of each field that both records have


class Pair(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """Two documents of a join that are within the threshold."""

    left: Id
    right: Id
    score: float
    fields: dict[str, float] | None = None  # as in `Match`


def name_field_scores(scores: Any, names: Sequence[str]) -> list[dict[str, float]]:
    """Convert an array [pairs, fields] of scores to one mapping per pair, omitting NaN."""
    return [
        {name: score for name, score in zip(names, row, strict=True) if not math.isnan(score)}
        for row in scores.round(SCORE_DIGITS).tolist()
    ]


def round_scores(scores: Any, threshold: float) -> list[float]:
    """Round an array of scores, without rounding one that reaches `threshold` to below it."""
    rounded = scores.round(SCORE_DIGITS)
    rounded[(rounded < threshold) & (scores > threshold - 1e-6)] = threshold
    return rounded.tolist()  # type: ignore[no-any-return]


class Keyword(msgspec.Struct, frozen=True, gc=False):
    """A tag, as the document spells it, and its TF-IDF weight."""

    term: str
    score: float


class _ImmutableEmptyList(list[Any]):
    """An immutable empty list, which any number of results can share."""

    def _reject_mutation(self, *_: Any) -> Any:
        raise TypeError("a result's lists are read-only: copy this one to change it")

    append = extend = insert = __setitem__ = __iadd__ = _reject_mutation


# A separate list per result would double the cost of a result, mostly in the garbage collector.
EMPTY_LIST = _ImmutableEmptyList()


class Result(msgspec.Struct, gc=False):
    """The result for one document. A rejected one has a `reason`, and no `seq` or `cluster`."""

    id: Id | None
    seq: int | None
    status: Status
    cluster: Id | None
    matches: list[Match]
    keywords: list[Keyword]
    revision: bool = False  # its id was seen before, with another record
    cut_short: bool = False  # the per-document search limit left candidates unchecked
    reason: str | None = None
    coverage: float | None = None  # the fraction of its shingles that any of its matches has

    @property
    def kept(self) -> bool:
        return self.status in ("original", "empty")

    @property
    def alerts(self) -> bool:
        return bool(self.matches) or self.status == "repeat"


class _Line(msgspec.Struct, gc=False):
    id: Id | None
    seq: int | None
    status: Status
    cluster: Id | None


class AlertLine(_Line, omit_defaults=True, gc=False):
    """A line of the duplicates stream."""

    matches: list[Match]
    coverage: float | None = None


class KeywordsLine(_Line, gc=False):
    """A line of the keywords stream."""

    keywords: list[Keyword]


class Summary(msgspec.Struct):
    """Record counts by status, and counts of revisions and truncated searches."""

    original: int = 0
    duplicate: int = 0
    repeat: int = 0
    empty: int = 0
    rejected: int = 0
    revisions: int = 0
    cut_short: int = 0

    @property
    def accepted_count(self) -> int:
        return self.original + self.duplicate + self.repeat + self.empty

    def add_counts(self, other: "Summary") -> None:
        for name in Summary.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class SharedText(msgspec.Struct, frozen=True):
    """A text, such as a footer, that accounts for most of the similarity in many alerts."""

    start: str  # its first words, with only printable characters
    alerts: int


class RunSummary(Summary):
    """The content of `summary.json`."""

    compared_fields: list[str] = []
    shared_texts: list[SharedText] | msgspec.UnsetType = msgspec.UNSET
    # For `check`: the documents in the state, and how many of them are listed as a match.
    stored_documents: int | msgspec.UnsetType = msgspec.UNSET
    matched_documents: int | msgspec.UnsetType = msgspec.UNSET
