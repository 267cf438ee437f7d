"""Small helpers that several test files use."""

from contextlib import closing

import msgspec

from streamdedup.core.results import AlertLine, KeywordsLine
from streamdedup.settings import parse_settings
from streamdedup.state.backends.factory import open_backend


def get_statuses(results):
    return [result.status for result in results]


def build_output_streams(results):
    """Return the expected keywords and duplicates streams for `results`, as built-in types."""
    keywords = [KeywordsLine(r.id, r.seq, r.status, r.cluster, r.keywords) for r in results]
    alerts = [
        AlertLine(r.id, r.seq, r.status, r.cluster, r.matches, r.coverage)
        for r in results
        if r.alerts
    ]
    return msgspec.to_builtins(keywords), msgspec.to_builtins(alerts)


def read_stored_counts(settings):
    """Return the document frequencies in the backend's checkpoint."""
    state_settings = {name: settings.get(name) for name in ("state", "namespace")}
    with closing(open_backend(parse_settings(state_settings), create=False)) as backend:
        return backend.read_checkpoint()[1]
