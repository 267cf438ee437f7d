"""Recovers the settings and hashes of the run that a report describes."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamdedup.connectors.files.provenance import PROVENANCE_ROW
from streamdedup.engine.engine import Engine
from streamdedup.engine.ignored_files import read_ignored_texts
from streamdedup.kernels.types import Array
from streamdedup.settings import Settings, parse_settings
from streamdedup.similarity.ignored_text import hash_ignored_texts
from streamdedup.tools.report.alerts import ResultFiles


class RunContext(NamedTuple):
    settings: Settings
    ignored: bytes  # the n-gram hashes of the ignored text
    has_ignored_additions: bool  # if so, `ignored` may not reproduce an earlier document's scores
    rows: Array  # of `PROVENANCE_ROW`; empty if the results have no provenance
    engine: Engine | None  # the state, if one was given

    @property
    def field_names(self) -> tuple[str, ...]:
        """The fields that are scored separately, starting with the title, or none."""
        return self.settings.field_names if self.settings.measure == "fields" else ()

    def get_stored_digests(self, seqs: Iterable[int]) -> dict[int, int]:
        """Return the digest of each of `seqs` for which the state has one."""
        if self.engine is None or self.settings.has_record_digests:
            return {}
        seq_array = np.fromiter(seqs, np.int64)
        digests = zip(seq_array.tolist(), self.engine.get_digests(seq_array).tolist(), strict=True)
        return {seq: digest for seq, digest in digests if digest}


def load_run_context(results: ResultFiles, settings: Settings, cleanup: ExitStack) -> RunContext:
    """Take the settings that `settings` omits from the provenance of `results`, then the state.

    The state stays open until `cleanup` is closed.
    """
    engine, rows = None, np.empty(0, PROVENANCE_ROW)
    if provenance := results.read_provenance():
        explicit_values = settings.get_values(settings.explicit_names)
        settings = parse_settings(provenance.header.settings | explicit_values)
    if settings.state:
        state_settings = replace(
            settings, ignore=(), explicit_names=settings.explicit_names - {"ignore", "window"}
        )
        engine = cleanup.enter_context(Engine(state_settings, create=False, read_only=True))
        settings = engine.settings
    if provenance:  # the state may have been given more ignored text since the run
        header, rows = provenance
        return RunContext(settings, header.ignored, header.has_ignored_additions, rows, engine)
    if engine:
        history = engine.ignored_history
        return RunContext(settings, history.get_ngrams(), history.latest_version > 0, rows, engine)
    ignored = hash_ignored_texts(read_ignored_texts(settings), settings)
    return RunContext(settings, ignored, False, rows, None)
