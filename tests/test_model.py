"""Compares the engine with a brute-force model, on every backend and with random batch sizes."""

import random

import pytest
from xxhash import xxh3_64_intdigest

from streamdedup import Detector
from streamdedup.core.documents import hash_ids
from streamdedup.engine.engine import Engine
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from streamdedup.settings.window import Window
from streamdedup.state.log import SourceProgress
from tests import corpus, oracle
from tests.oracle import ReferenceModel
from tests.support import read_stored_counts


def make_scenario(seed):
    """Return an RNG, settings and their model. `seed` cycles through the candidate filters.

    The other settings are random.
    """
    rng = random.Random(seed)
    shared_settings = {
        "threshold": rng.choice([0.5, 2 / 3, 0.8, 1]),
        "max_matches": rng.choice([1, 10]),
        "window": [None, 7, 60][seed % 3],
        "protect_numbers": rng.random() < 0.3,
        "owner_field": rng.choice([None, None, "author"]),
        "revisions": seed % 5 != 4,
    }
    is_scoped = rng.random() < 0.5
    if seed % 4 == 3:
        scoring = {"max_edits": rng.choice([2, 8])}
        settings, score = {"measure": "edit"}, oracle.make_edit_scorer(**scoring)
    else:
        scoring = {"shingle": rng.choice([1, 2, 3]), "multiset": rng.random() < 0.3}
        settings, score = (
            {"recall": 1 if seed % 4 == 2 else 0.999999},
            oracle.make_jaccard_scorer(**scoring),
        )
    settings |= shared_settings | scoring | {"scope_field": ["site"] * is_scoped}
    return rng, settings, ReferenceModel(**shared_settings, score=score, scoped=is_scoped)


def split_into_random_batches(rng, records):
    while records:
        size = rng.choice([1, 1, 2, 5, 40])
        yield records[:size]
        records = records[size:]


def assert_matches_model(results, expected):
    for result, (*decision, matches, revision) in zip(results, expected, strict=True):
        assert [result.id, result.seq, result.status, result.cluster] == decision
        assert [(m.id, m.seq) for m in result.matches] == [match[:2] for match in matches]
        assert [m.score for m in result.matches] == pytest.approx([m[2] for m in matches], abs=6e-5)
        assert (result.revision, result.cut_short) == (revision, False)


@pytest.mark.parametrize("seed", range(24))
def test_temporary_state_matches_model(seed):
    rng, settings, model = make_scenario(seed)
    with Detector(**settings) as detector:
        for batch in split_into_random_batches(rng, corpus.generate_edge_case_records(rng, 300)):
            assert_matches_model(detector.add(batch), map(model.add, batch))
            if rng.random() < 0.2:
                document_id, site = rng.randrange(40), rng.choice("ab") if model.scoped else None
                detector.forget([document_id], site or ())
                model.forget(document_id, site)


@pytest.mark.parametrize("seed", range(12))
def test_two_engines_match_model_across_restarts_replays_deletes_and_window_changes(
    seed, persistent_state_settings
):
    rng, settings, model = make_scenario(seed)
    engines = [Engine(parse_settings(settings | persistent_state_settings)) for _ in range(2)]
    reader, uncommitted, position = DocumentParser(engines[0].settings), [], 0

    def add_records(records, end_offset):
        documents = reader.parse_objects(records).documents
        offsets = range(end_offset - len(records), end_offset)
        documents.columns["origin"] = [
            xxh3_64_intdigest(str(offset).encode()) for offset in offsets
        ]
        engine = rng.choice(engines)
        return list(
            engine.add_batch(engine.analyze_batch(documents), {"feed": SourceProgress(end_offset)})
        )

    for batch in split_into_random_batches(rng, corpus.generate_edge_case_records(rng, 300)):
        position += len(batch)
        # These records are read again, as after a crash.
        replayed = uncommitted[rng.randint(0, len(uncommitted)) :]
        uncommitted += [(record, model.add(record)) for record in batch]
        records, expected = zip(*replayed, *uncommitted[-len(batch) :], strict=True)
        assert_matches_model(add_records(records, position), expected)
        engine, random_value = rng.choice(engines), rng.random()
        if random_value < 0.4:
            engine.release_positions({"feed": position})
            engine.run_maintenance(is_final=True)
            uncommitted.clear()
        elif random_value < 0.6:
            document_id, site = rng.randrange(40), rng.choice("ab") if model.scoped else None
            engine.forget_ids(
                hash_ids([document_id], [site] if site else [], engine.settings.scope_field)
            )
            model.forget(document_id, site)
        elif random_value < 0.7:
            engines.pop(0).close()
            window = rng.choice([None, None, 5, 50]) if model.window else None
            engines.append(
                Engine(parse_settings(settings | persistent_state_settings | {"window": None}))
            )
            if window:
                engines[-1].set_window(Window.from_setting(window))
            model.refresh_window()
            model.window = window or model.window
    for engine in engines:
        engine.close()
    assert (
        engines[-1]._follower.head.counted_documents,
        read_stored_counts(persistent_state_settings),
    ) == model.count_document_frequencies()


@pytest.mark.parametrize("batch_size", [1, 7, 5000])
def test_results_do_not_depend_on_batch_size_threads_or_backend(
    batch_size, persistent_state_settings
):
    records = corpus.generate_documents(600) + corpus.generate_edge_case_records(
        random.Random(3), 200
    )
    with Detector(batch_size=batch_size, threads=3, **persistent_state_settings) as detector:
        assert detector.add(records) == Detector(threads=1).add(records)
