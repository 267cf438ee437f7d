"""Formats the output of the `plan` command as lines of text."""

from collections.abc import Iterator

from streamdedup.core.documents import Document
from streamdedup.formats import format_compared_text
from streamdedup.settings import DECLARATIONS, Settings
from streamdedup.similarity.registry import MEASURES
from streamdedup.tools.planning.examples import ExamplePair
from streamdedup.tools.planning.forecast import Forecast, PairEstimate

_BAR_WIDTH = 40
_MAX_EXCERPT_CHARACTERS = 76


def format_filter_lines(settings: Settings) -> Iterator[str]:
    """Describe the candidate filter, and chart its probability of finding a pair by similarity."""
    has_threshold = settings.measure in DECLARATIONS["threshold"].measures
    yield f"Measure {settings.measure}" + f", threshold {settings.threshold:g}" * has_threshold
    text, compute_probability, has_recall = MEASURES[settings.measure].describe_filter(settings)
    yield f"  {text}"
    if not has_recall:
        return
    yield ""
    yield "  Similarity  Chance that a pair is found"
    similarities = {round(step / 10, 1) for step in range(1, 11)} | {settings.threshold}
    for similarity in sorted(similarities, reverse=True):
        is_match = similarity >= settings.threshold
        probability = compute_probability(similarity) if compute_probability else is_match
        bar = ("█" if is_match else "░") * round(probability * _BAR_WIDTH)
        note = "threshold" if similarity == settings.threshold else ""
        note = "scored, but no match" if not is_match and probability >= 0.0001 else note
        yield f"  {similarity:10.3g}  {bar:<{_BAR_WIDTH}} {probability:7.2%}  {note}".rstrip()


def format_forecast_lines(forecast: Forecast, is_sampled: bool) -> Iterator[str]:
    """Format memory and pair estimates. `is_sampled` is false for synthetic documents."""
    yield f"  Memory of each worker  {_format_bytes(forecast.worker_bytes)}"
    yield f"  Memory of Redis        {_format_bytes(forecast.redis_bytes)}"
    yield ""
    for label, estimate in (("Candidates", forecast.candidates), ("Matches", forecast.matches)):
        yield f"  {label:<23}{_format_pair_estimate(estimate, forecast.pair_scale, is_sampled)}"
    if is_sampled and forecast.pair_scale > 1:
        yield (
            "  If the sample was drawn at random, or templates recur throughout, up to "
            f"{_format_rounded(forecast.candidates.upper_bound)} and "
            f"{_format_rounded(forecast.matches.upper_bound)}."
        )
    if forecast.is_dominated_by_chance:
        yield ""
        yield "  Warning: chance would swamp the true matches. Raise the threshold, compare more"
        yield "  text or longer shingles, or narrow the search with scope-field or window."


def format_example_lines(examples: list[ExamplePair], threshold: float) -> Iterator[str]:
    yield "Pairs near the threshold" if examples else "The sample has no pair near the threshold."
    for score, left, right in examples:
        yield f"  {score:.4f}  {'match' if score >= threshold else 'no match'}"
        yield from (f"    {document.id}: {_format_excerpt(document)}" for document in (left, right))


def _format_pair_estimate(estimate: PairEstimate, pair_scale: float, is_sampled: bool) -> str:
    if estimate.by_chance:
        chance_text = _format_rounded(estimate.by_chance)
    else:
        chance_text = f"under {_format_rounded(max(pair_scale, 1))}"
    total_text = f"{_format_rounded(estimate.total)} pairs; " if is_sampled else ""
    return f"{total_text}{chance_text} by chance alone"


def _format_rounded(value: float) -> str:
    """Format `value` as an integer with two significant digits."""
    return f"{float(f'{value:.2g}'):,.0f}"


def _format_bytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.0f} MB" if size_bytes < 1e9 else f"{size_bytes / 1e9:,.1f} GB"


def _format_excerpt(document: Document) -> str:
    text = " ".join(format_compared_text(document.content, document.is_set).split())
    if len(text) <= _MAX_EXCERPT_CHARACTERS:
        return text
    return f"{text[: _MAX_EXCERPT_CHARACTERS - 1]}…"
