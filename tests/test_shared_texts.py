"""The summary of a run quotes boilerplate that causes many alerts, and never a copied story."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from streamdedup.core.documents import DocumentBatch
from streamdedup.core.results import Match
from streamdedup.engine import shared_texts
from streamdedup.engine.outcome import Alert
from streamdedup.text.tokens import tokenize
from tests import corpus

FOOTER = "This message is confidential. " + corpus.generate_text(random.Random(0), 300)


def generate_messages(count, word_count=14, template="{}. {}", footer=FOOTER):
    rng = random.Random(count)
    return [template.format(corpus.generate_text(rng, word_count), footer) for _ in range(count)]


def run_records(cli, records, *options):
    """Return the summary and the terminal output of a run on texts or records."""
    lines = [json.dumps({"text": r} if isinstance(r, str) else r) + "\n" for r in records]
    Path("in.jsonl").write_text("".join(lines))
    status, _, errors = cli("run", "in.jsonl", "--out", "out", "--force", *options)
    assert status == 0, errors
    return json.loads(Path("out/summary.json").read_text()), errors


@pytest.mark.parametrize("options", [(), ("--batch-size", 3), ("--keep", "last")])
def test_footer_is_quoted_until_it_is_ignored(options, cli):
    messages = generate_messages(30)
    summary, errors = run_records(cli, messages, *options)
    [shared_text] = summary["shared_texts"]
    assert FOOTER.startswith(shared_text["start"]) and len(shared_text["start"]) > 40
    assert shared_text["alerts"] == summary["duplicate"] == 29
    assert f'"{shared_text["start"]}"' in errors and "--ignore" in errors
    Path("footer.txt").write_text(FOOTER)
    summary, errors = run_records(cli, messages, "--ignore", "footer.txt", *options)
    assert (summary["duplicate"], "shared_texts" in summary, "--ignore" in errors) == (0, 0, 0)


def test_prompt_of_kept_essays_is_quoted_but_ignored_text_is_not(cli):
    prompt = "Discuss the causes of the war. " + corpus.generate_text(random.Random(1), 30)
    essays = generate_messages(40, 200, f"{prompt}\n{{}}. {{}}")
    Path("footer.txt").write_text(FOOTER)
    summary, _ = run_records(cli, essays, "--preset", "plagiarism", "--ignore", "footer.txt")
    [shared_text] = summary["shared_texts"]
    assert prompt.startswith(shared_text["start"])
    assert (shared_text["alerts"], summary["duplicate"]) == (39, 0)


@pytest.mark.parametrize("kind", ["exact", "edited", "retitled", "cut", "updated", "few"])
def test_real_copies_are_not_reported(kind, cli):
    rng, words = random.Random(2), FOOTER.split()
    update = corpus.generate_text(rng, 30)
    generate_copy = {
        "exact": lambda: FOOTER,
        "edited": lambda: corpus.edit_text(rng, FOOTER, 10),
        "retitled": lambda: {"title": corpus.generate_text(rng, 14), "text": FOOTER},
        "cut": lambda: " ".join(words[: rng.randint(220, 300)]),
        "updated": lambda: f"{FOOTER} {rng.choice(['', update, update])} {rng.random()}",
        "few": lambda: f"{corpus.generate_text(rng, 14)}. {FOOTER}",
    }[kind]
    records = [FOOTER, *(generate_copy() for _ in range(8 if kind == "few" else 40))]
    summary, errors = run_records(cli, records, "--threshold", 0.6)
    assert summary["duplicate"] == len(records) - 1
    assert "shared_texts" not in summary and "--ignore" not in errors


def test_different_passages_of_one_source_are_not_reported(cli):
    rng = random.Random(3)
    paragraphs = [corpus.generate_text(rng, 40) for _ in range(20)]
    essays = [f"{corpus.generate_text(rng, 50)}. {paragraph}" for paragraph in paragraphs]
    summary, errors = run_records(cli, [" ".join(paragraphs), *essays], "--preset", "plagiarism")
    assert "20 with a match" in errors and "shared_texts" not in summary


def test_quotation_from_pipe_has_no_control_characters():
    footer = f"Sent \x1b[2J\x9b\u202e\r\nfrom {FOOTER}"
    lines = "".join(json.dumps({"text": t}) + "\n" for t in generate_messages(20, footer=footer))
    command = [sys.executable, "-m", "streamdedup", "run", "-"]
    errors = subprocess.run(command, input=lines.encode(), capture_output=True).stderr.decode()
    assert '"Sent [2J from This message' in errors
    assert errors.replace("\n", "").isprintable()


def test_sampler_evicts_small_groups_and_keeps_large_group(monkeypatch):
    monkeypatch.setattr(shared_texts, "_MAX_GROUP_COUNT", 50)
    monkeypatch.setattr(shared_texts, "_MAX_TOTAL_BYTES", 1 << 20)
    sampler, long_text = shared_texts.SharedTextSampler(), "語".encode() * 50_000
    for batch_index in range(60):
        seqs = [0] * 5 + [1 + 20 * batch_index + index // 4 for index in range(80)]
        texts = [*map(str.encode, generate_messages(batch_index + 5)[:5]), *[long_text] * 80]
        alerts = {index: Alert(seq, [Match(seq, seq, 0.9)]) for index, seq in enumerate(seqs)}
        sampler.add_batch(DocumentBatch(texts), alerts)
        samples = [sample for group in sampler._groups.values() for sample in group.samples]
        assert len(sampler._groups) <= 50
        assert sum(len(sample.text) for sample in samples) <= 1 << 20
    [shared_text] = sampler.find_shared_texts(lambda documents: tokenize(documents.contents))
    assert shared_text.alerts == 300 and FOOTER.startswith(shared_text.start)
