"""Stored terms do not reveal word order, and only the owner can read a state file."""

import os
import random
import sqlite3
import stat
from contextlib import closing

import pytest

from streamdedup import Detector
from streamdedup.state.backends.interface import Checkpoint
from streamdedup.state.terms import TermLists

WORDS = [f"zq{first}{second}x" for first in "bcdfg" for second in "hjklmnp"]


@pytest.mark.parametrize("settings", [{}, {"measure": "cosine"}], ids=["jaccard", "cosine"])
def test_stored_terms_are_identical_for_any_word_order(settings, monkeypatch, tmp_path):
    def store_documents(seed):
        """Return all term data sent to the backend, which is the same for every backend."""
        rng, sent = random.Random(seed), []

        def shuffle_text(words):
            return " ".join(rng.sample(words, len(words)))

        with Detector(state=tmp_path / f"{seed}.db", window=3, **settings) as detector:
            engine = detector._engine
            backend = engine._follower.backend
            append, fold = backend.compare_and_append, backend.write_checkpoint
            monkeypatch.setattr(
                backend,
                "compare_and_append",
                lambda request: sent.append(request.delta) or append(request),
            )
            monkeypatch.setattr(
                backend,
                "write_checkpoint",
                lambda checkpoint: sent.append(checkpoint) or fold(checkpoint),
            )
            engine._next_maintenance_time = float("inf")
            detector.check([shuffle_text(WORDS)])  # the counters see these terms first
            for start in (0, 15):
                detector.add(
                    {"id": index, "category": "c", "text": shuffle_text(words + words[:3])}
                    for index in (start, start + 5)
                    if (words := WORDS[index : index + 12])
                )
                sent.append(
                    engine._follower.bodies.read_term_lists(engine._follower.head.last_entry)
                )
            detector.forget([15])
            sent_types = set(map(type, sent))
            assert sent_types == {bytes, Checkpoint, TermLists}
            return [
                list(item.counts.items()) if isinstance(item, Checkpoint) else item for item in sent
            ]

    assert store_documents(1) == store_documents(2)


def test_state_file_and_journal_have_mode_0600(tmp_path):
    previous_umask = os.umask(0)
    try:
        Detector(state=tmp_path / "state.db").close()
        with closing(sqlite3.connect(tmp_path / "state.db")) as database:
            database.execute("UPDATE state SET folded = 1")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    finally:
        os.umask(previous_umask)
    assert modes == {"state.db": 0o600, "state.db-journal": 0o600}
