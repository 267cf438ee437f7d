"""Ctrl-C at any point of `add` leaves a detector usable, with all earlier documents."""

import random
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from streamdedup import Detector
from streamdedup.state.backends import temporary
from tests import corpus
from tests.support import get_statuses


@pytest.fixture(params=["temporary", "sqlite", "redis"])
def state_settings(request, tmp_path, monkeypatch):
    monkeypatch.setattr(temporary, "_MEMORY_FILE_BYTES", 3000)
    monkeypatch.setattr(temporary, "_MIN_FILE_BYTES", 3000)
    if request.param == "redis":
        return {"state": request.getfixturevalue("redis_server").url, "namespace": tmp_path.name}
    return {"state": tmp_path / "state.db"} if request.param == "sqlite" else {}


def call_with_interrupt(method, records, event_index):
    """Raise `KeyboardInterrupt` at that call or return from C, where Python handles signals.

    Returns the exception, if any, and the number of events that were reached.
    """
    event_count = 0

    def count_event(frame, event, _):
        nonlocal event_count
        modules = [
            caller.f_globals.get("__name__", "") for caller in (frame, frame.f_back) if caller
        ]
        if event in ("call", "c_return") and any(m.startswith("streamdedup") for m in modules):
            event_count += 1
            if event_count == event_index:
                raise KeyboardInterrupt

    try:
        sys.setprofile(count_event)
        method(records)
    except KeyboardInterrupt as interrupt:
        return interrupt, event_count
    finally:
        sys.setprofile(None)
    return None, event_count


# An interrupt that lands in a generator's finalizer is reported, and not raised.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("settings", [{}, {"window": 12, "recall": 1}], ids=["default", "window"])
def test_interrupted_add_stores_whole_batch_or_nothing(settings, state_settings):
    rng, interrupts = random.Random(0), []  # kept alive, as a notebook keeps tracebacks
    step_count = 50 if state_settings else 100
    texts = [
        record["text"][:300]
        for record in corpus.generate_documents(3 * step_count + 6, duplicate_rate=0.3)
    ]
    with Detector(**settings, **state_settings) as detector, Detector(**settings) as reference:
        assert detector.add(texts[:2]) == reference.add(texts[:2])
        _, total_event_count = call_with_interrupt(detector.add, texts[2:4], 0)
        last_seq = reference.add(texts[2:4])[-1].seq
        for step in range(step_count):
            batch, next_text = texts[3 * step + 4 : 3 * step + 6], texts[3 * step + 6]
            event_index = 1 + int((step + rng.random()) / step_count * total_event_count)
            interrupts.append(call_with_interrupt(detector.add, batch, event_index)[0])
            if str(state_settings.get("state")).endswith(".db"):
                with closing(sqlite3.connect(state_settings["state"], timeout=0)) as other:
                    other.execute("BEGIN IMMEDIATE")  # no lock was left behind
            if step % 5 == 0:  # also interrupt the recovery
                call_with_interrupt(detector.check, ["x"], rng.randrange(1, total_event_count))
            probes = [next_text, texts[3 * step + 3], *batch]
            results = detector.add(probes)
            if results[0].seq > last_seq + 1:
                reference.add(batch)
            assert results == reference.add(probes), event_index
            last_seq = results[-1].seq
    assert sum(map(bool, interrupts)) > step_count * 0.7


def test_signal_during_threaded_add_keeps_earlier_documents(state_settings):
    rng = random.Random(1)
    earlier = [{"id": f"e{index}", "text": corpus.generate_text(rng)} for index in range(20)]
    texts = [f"word{index} common text" for index in range(50_000)]
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with Detector(batch_size=50, threads=2, **state_settings) as detector:
            detector.add(earlier)
            for _ in range(10):
                with pytest.raises(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.001, 0.02), 0.5)
                    detector.add(texts)
                signal.setitimer(signal.ITIMER_REAL, 0)
                assert get_statuses(detector.add(earlier)) == ["repeat"] * len(earlier)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
