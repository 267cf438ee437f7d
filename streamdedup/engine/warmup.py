"""Compiles or loads the kernels ahead of the first batch."""

from dataclasses import replace

import numpy as np

from streamdedup.core.documents import Document, DocumentBatch
from streamdedup.engine.engine import Engine
from streamdedup.index.factory import create_index
from streamdedup.index.sample_index import SampleIndex
from streamdedup.kernels.arrays import Ragged
from streamdedup.settings import PERSISTED_SETTINGS, Settings, parse_settings
from streamdedup.similarity.registry import MEASURES, choose_measure
from streamdedup.text.html.highlights import extract_highlights
from streamdedup.text.html.markup import trim_page


def warm_up_kernels(settings: Settings | None = None) -> None:
    """Compile or load every kernel that `settings` needs, so that no batch waits for one."""
    # An engine keeps only the explicit settings and PERSISTED_SETTINGS.
    explicit_names = frozenset(["keywords", "weighting", "window"])
    values = settings.get_values([*PERSISTED_SETTINGS, *explicit_names]) if settings else {}
    with Engine(replace(parse_settings(values), window=1, explicit_names=explicit_names)) as engine:
        text = "Café au lait, one of 2 drinks. " * 9
        for iteration in range(1, 4):
            batch = [Document(text.encode(), "id", 1, iteration, 0, iteration)] * 40
            engine.add_batch(
                engine.analyze_batch(
                    DocumentBatch.from_documents([*batch, Document(f"{text * 3}カカオ".encode())])
                )
            )
    if page := trim_page(b"<p>"):
        extract_highlights(page.encoded, page.size)
    # Only loading another writer's entries runs these kernels.
    indexes = [create_index(choose_measure(engine.settings).requirements.keys_per_document)]
    if engine.settings.passages or engine.settings.containment_threshold:
        indexes.append(SampleIndex())
    for index in indexes:
        keys = np.zeros(index.keys_per_document, np.uint32)
        index.insert_keys(Ragged(keys, np.array([0, len(keys)])), 0, range(0))


def warm_up_all_kernels() -> None:
    """Compile or load the kernels for every combination of settings."""
    for name, definition in MEASURES.items():
        for values in definition.warm_up_settings:
            warm_up_kernels(parse_settings({"measure": name, **values}))
