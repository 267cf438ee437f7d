"""Warm-up calls the kernels that the settings require."""

from streamdedup.engine.warmup import warm_up_kernels
from streamdedup.keywords import tagger
from streamdedup.settings import parse_settings


def test_warm_up_uses_configured_weighting(monkeypatch):
    calls, original_function = [], tagger.select_words

    def record_call(*args):
        calls.append(args)
        return original_function(*args)

    monkeypatch.setattr(tagger, "select_words", record_call)
    warm_up_kernels(parse_settings({"weighting": "words"}))
    assert calls
