"""Adding `ignore` files to a state that is in use."""

import random
from contextlib import closing

import pytest

from streamdedup import Detector, SettingError
from streamdedup.engine.engine import Engine
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from streamdedup.state.log import SourceProgress
from tests import corpus
from tests.support import get_statuses


@pytest.fixture
def footer(tmp_path):
    """The text of `footer.txt`, whose hashes need several pages."""
    text = corpus.generate_text(random.Random(0), 1500)
    (tmp_path / "footer.txt").write_text(text)
    return text


def generate_pages(seed, footer, count):
    rng = random.Random(seed)
    return [f"{corpus.generate_text(rng, 40)} {footer}" for _ in range(count)]


def test_added_text_applies_to_later_documents_of_every_process(
    footer, persistent_state_settings, tmp_path
):
    with Detector(window=4, **persistent_state_settings) as running:
        assert get_statuses(running.add(generate_pages(1, footer, 2))) == ["original", "duplicate"]
        Detector(ignore=tmp_path / "footer.txt", **persistent_state_settings).close()
        assert running.check([footer])[0].status == "empty"
        for seed in range(2, 6):  # the window passes the addition
            assert not any(
                result.matches for result in running.add(generate_pages(seed, footer, 3))
            )
    with Detector(**persistent_state_settings) as restarted:
        [page] = generate_pages(5, "", 1)
        assert get_statuses(restarted.add([footer, page])) == ["empty", "duplicate"]


def test_replay_uses_ignored_text_of_first_decision(footer, persistent_state_settings, tmp_path):
    pages = generate_pages(1, footer, 6)
    with closing(Engine(parse_settings(persistent_state_settings))) as engine:

        def analyze_pages(start, stop):
            documents = DocumentParser(engine.settings).parse_objects(pages[start:stop]).documents
            documents.columns["origin"] = [n * 0x9E3779B1 for n in range(start + 1, stop + 1)]
            return engine.analyze_batch(documents)

        expected = list(engine.add_batch(analyze_pages(0, 2), {"feed": SourceProgress(2)}))
        prefetched = analyze_pages(2, 4)
        Detector(ignore=tmp_path / "footer.txt", **persistent_state_settings).close()
        expected += engine.add_batch(prefetched)
        replayed = list(engine.add_batch(analyze_pages(0, 6), validates_replay=True))
    assert replayed[:4] == expected
    assert get_statuses(replayed) == ["original", "duplicate"] + ["original"] * 4


def test_only_ignore_command_and_writers_add_text(footer, cli, tmp_path):
    corpus.write_jsonl(tmp_path / "in.jsonl", [{"text": footer}])
    Detector(state=tmp_path / "s.db").close()
    check_command = ["check", "in.jsonl", "--state", "s.db", "--ignore", "footer.txt"]
    assert "add the text to the state with `streamdedup ignore`" in cli(*check_command).err
    assert cli("ignore", "footer.txt", "--state", "s.db").status == 0
    assert "1 empty" in cli(*check_command).err
    state_bytes = (tmp_path / "s.db").read_bytes()
    assert cli("ignore", "footer.txt", "--state", "s.db").status == 0
    assert (tmp_path / "s.db").read_bytes() == state_bytes


def test_ignore_rejects_too_short_text(tmp_path):
    (tmp_path / "short.txt").write_text("four words are few")
    with pytest.raises(SettingError, match="no text of 5 tokens"):
        Detector(ignore=tmp_path / "short.txt")
