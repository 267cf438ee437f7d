"""Finds pairs in a sample whose scores are just above and just below the threshold."""

from dataclasses import replace
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace as replace_fields

from streamdedup.core.batching import batch_documents
from streamdedup.core.documents import Document
from streamdedup.engine.joining.pairs import find_pairs
from streamdedup.settings import Settings

_EXAMPLES_PER_SIDE = 3
_MAX_PAIRS = 200_000
_MIN_SCORE_FRACTION = 0.8  # of the threshold


class ExamplePair(NamedTuple):
    score: float
    left: Document
    right: Document


def find_pairs_near_threshold(sample: list[Document], settings: Settings) -> list[ExamplePair]:
    """Return the pairs nearest to `settings.threshold` on each side, by descending score."""
    indexed = (replace_fields(document, id=index) for index, document in enumerate(sample))
    batches = batch_documents(indexed, settings.batch_size)
    min_score = _MIN_SCORE_FRACTION * settings.threshold
    pair_batches = find_pairs(batches, None, replace(settings, threshold=min_score))
    # Keep one pair per score, so that documents from a single template do not fill the list.
    by_score = {pair.score: pair for pair in islice(chain.from_iterable(pair_batches), _MAX_PAIRS)}
    pairs = sorted(by_score.values(), key=attrgetter("score"), reverse=True)
    match_count = sum(pair.score >= settings.threshold for pair in pairs)
    start, stop = max(match_count - _EXAMPLES_PER_SIDE, 0), match_count + _EXAMPLES_PER_SIDE
    return [
        ExamplePair(pair.score, sample[int(pair.left)], sample[int(pair.right)])
        for pair in pairs[start:stop]
    ]
