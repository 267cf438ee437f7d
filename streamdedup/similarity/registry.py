"""Everything that the rest of the package knows about each value of the `measure` setting."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from streamdedup.settings import Settings
from streamdedup.similarity import overlap
from streamdedup.similarity.bands import choose_banding
from streamdedup.similarity.cosine import STREAM_MAX_POSTINGS_PER_KEY, Cosine
from streamdedup.similarity.edit import EditDistance, validate_edit_input
from streamdedup.similarity.fields import FieldSimilarity
from streamdedup.similarity.jaccard import Jaccard
from streamdedup.similarity.measure import NO_LIMIT, IndexKeys, Measure
from streamdedup.similarity.prefix_filter import PrefixFilter, select_prefixes_by_frequency
from streamdedup.similarity.shingles import ShingleConfig


class FilterDescription(NamedTuple):
    """What the `plan` command prints about a measure's candidate filter."""

    text: str
    # The probability of finding a pair with a given score. None means that every match is found.
    compute_probability: Callable[[float], float] | None = None
    has_recall: bool = True  # whether that probability is a function of the score at all


class MeasureDefinition(NamedTuple):
    create_measure: Callable[[Settings, bool], Measure]  # has the arguments of `choose_measure`
    describe_filter: Callable[[Settings], FilterDescription]
    # Receives a document's content and `is_set`, and raises `InvalidRecordError` to reject it.
    validate_input: Callable[[bytes, bool], None] | None = None
    # Receives the keys of every batch of a join, and returns the keys to index and look up.
    select_join_keys: Callable[[list[IndexKeys]], list[IndexKeys]] = list
    persisted_settings: tuple[str, ...] = ()  # stored by its states, besides `PERSISTED_SETTINGS`
    has_shingles: bool = False  # if so, matches have a containment and alerts a coverage
    warm_up_settings: Sequence[Mapping[str, object]] = ({},)  # together, they reach its kernels
    # For `plan`: whether to shuffle a sample by character, and the words per synthetic document.
    compares_characters: bool = False
    typical_word_count: int = 200


def choose_measure(settings: Settings, for_join: bool = False) -> Measure:
    """Return the measure for `settings`. With `for_join`, its filter misses no matching pair."""
    return MEASURES[settings.measure].create_measure(settings, for_join)


def _create_jaccard(settings: Settings, for_join: bool) -> Jaccard:
    threshold = float(settings.threshold)
    banding = None if for_join else choose_banding(threshold, settings.recall)
    shingle_config = ShingleConfig(settings.shingle, settings.multiset)
    min_containment = math.inf if for_join else settings.containment_threshold or math.inf
    return Jaccard(threshold, shingle_config, banding or PrefixFilter(for_join), min_containment)


def _describe_jaccard_filter(settings: Settings) -> FilterDescription:
    if banding := choose_banding(settings.threshold, settings.recall):
        return FilterDescription(
            f"MinHash with {banding.bands} bands of {banding.rows} rows. "
            "Candidates are scored exactly.",
            banding.compute_candidate_probability,
        )
    return FilterDescription(
        "The lossless filter indexes the rarest shingles of each set, and misses no pair."
    )


MEASURES = {
    "jaccard": MeasureDefinition(
        create_measure=_create_jaccard,
        describe_filter=_describe_jaccard_filter,
        select_join_keys=select_prefixes_by_frequency,
        has_shingles=True,
        warm_up_settings=({}, {"preset": "news"}, {"recall": 1, "passages": True}),
    ),
    "edit": MeasureDefinition(
        create_measure=lambda settings, _: EditDistance(
            float(settings.threshold), settings.max_edits
        ),
        describe_filter=lambda _: FilterDescription(
            "Segments of each text are indexed, and no pair is missed."
        ),
        validate_input=validate_edit_input,
        warm_up_settings=({"weighting": "words"},),
        compares_characters=True,
        typical_word_count=2,
    ),
    "cosine": MeasureDefinition(
        create_measure=lambda settings, for_join: Cosine(
            float(settings.threshold),
            settings.cosine_terms,
            NO_LIMIT if for_join else STREAM_MAX_POSTINGS_PER_KEY,
        ),
        describe_filter=lambda _: FilterDescription(
            f"No pair is missed, unless {STREAM_MAX_POSTINGS_PER_KEY} later documents share one "
            "of its terms."
        ),
        persisted_settings=("tf", "idf"),
    ),
    "fields": MeasureDefinition(
        create_measure=lambda settings, _: FieldSimilarity.from_settings(settings),
        describe_filter=lambda _: FilterDescription(
            "MinHash of each record's words. The nearest candidates are scored exactly.",
            has_recall=False,
        ),
        persisted_settings=("text_field",),
        warm_up_settings=({"keywords": 0},),
        typical_word_count=12,
    ),
    "overlap": MeasureDefinition(
        create_measure=lambda _, for_join: overlap.NgramOverlap(
            NO_LIMIT if for_join else overlap.STREAM_MAX_POSTINGS_PER_KEY
        ),
        describe_filter=lambda _: FilterDescription(
            "Every document is indexed and kept. Only check and join find matches.",
            has_recall=False,
        ),
        warm_up_settings=({"keywords": 0},),
    ),
}
