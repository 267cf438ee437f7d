"""Runs the engine on a sample, and measures the quantities that grow with a collection."""

from dataclasses import replace
from typing import NamedTuple

from streamdedup.core.batching import batch_documents
from streamdedup.core.documents import Document
from streamdedup.engine.engine import Engine
from streamdedup.settings import Settings


class TrialResult(NamedTuple):
    document_count: int
    candidate_count: int  # pairs that were scored exactly
    match_count: int
    duplicate_count: int
    body_bytes: int
    posting_count: int
    posting_bytes: int
    term_count: int
    halfway_term_count: int  # after the first half of the sample


def run_trial(sample: list[Document], settings: Settings) -> TrialResult:
    """Add `sample` to a temporary state that has no window, and return the resulting counts."""
    explicit_names = settings.explicit_names - {"state", "window"} | {"max_matches"}
    trial_settings = replace(
        settings, state=None, window=None, max_matches=100, explicit_names=explicit_names
    )
    match_count = duplicate_count = 0
    term_counts, midpoint = [], len(sample) // 2
    with Engine(trial_settings) as engine:
        for half in (sample[:midpoint], sample[midpoint:]):
            for batch in batch_documents(half, settings.batch_size):
                results = list(engine.add_batch(engine.analyze_batch(batch)))
                match_count += sum(len(result.matches) for result in results)
                duplicate_count += sum(result.status == "duplicate" for result in results)
            stats = engine.get_stats()
            term_counts.append(stats.term_count)
        return TrialResult(
            len(sample), engine.candidate_count, match_count, duplicate_count, stats.body_bytes,
            stats.posting_count, stats.posting_bytes, term_counts[1], term_counts[0],
        )  # fmt: skip
