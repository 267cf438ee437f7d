"""The temporary state backend, used when `state` is not set."""

import random

import pytest

from streamdedup import Detector, UnavailableError
from streamdedup.state.backends import temporary
from tests import corpus
from tests.support import get_statuses


@pytest.fixture(autouse=True)
def _limit_file_sizes(monkeypatch):
    monkeypatch.setattr(temporary, "_MEMORY_FILE_BYTES", 5000)
    monkeypatch.setattr(temporary, "_MIN_FILE_BYTES", 20_000)


@pytest.mark.parametrize("window", [None, 60])
def test_temporary_backend_matches_sqlite_and_frees_expired_files(window, tmp_path):
    rng, records = random.Random(0), corpus.generate_documents(1500, duplicate_rate=0.3)
    with (
        Detector(window=window) as temporary_detector,
        Detector(window=window, state=tmp_path / "s") as sqlite_detector,
    ):
        for start in range(0, len(records), 30):
            batch = records[start : start + 30]
            assert temporary_detector.add(batch) == sqlite_detector.add(batch)
            forgotten_ids = [rng.choice(records[max(start - 90, 0) : start + 30])["id"]]
            assert temporary_detector.forget(forgotten_ids) == sqlite_detector.forget(forgotten_ids)
        backend = temporary_detector._engine._follower.backend
        assert (backend.size(0) < 100_000) == bool(window)
        assert len(backend._files) < (6 if window else 30)


def test_unwritable_tmpdir_is_reported_without_data_loss(monkeypatch, tmp_path):
    texts = [corpus.generate_text(random.Random(seed)) for seed in range(40)]
    with Detector(keywords=0) as detector:
        detector.add(texts[:30])
        with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="TMPDIR"):
            patch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
            detector.add(texts[30:])
        assert get_statuses(detector.add(texts)) == ["duplicate"] * 30 + ["original"] * 10
