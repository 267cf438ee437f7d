"""Copied passages, ignored text and owners."""

import random
import unicodedata
from contextlib import closing

import pytest

from streamdedup import Detector, Passage
from streamdedup.engine import passage_search
from streamdedup.engine.engine import Engine
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import parse_settings
from tests import corpus, oracle
from tests.support import get_statuses


def generate_english_text(rng, word_count):
    return corpus.generate_text(rng, word_count) + ". "


def generate_chinese_text(rng, character_count):
    characters = [chr(0x4E00 + n) for n in range(3000)]
    weights = [1 / (rank + 3) for rank in range(3000)]
    return "".join(rng.choices(characters, weights, k=character_count)) + "。"


def insert_passage(rng, generate_text, passage, token_count):
    """Surround `passage` with about `token_count` tokens. Return the text and its start offset."""
    prefix = f"{generate_text(rng, token_count // 3)}x{token_count} "
    suffix = f" y{token_count} {generate_text(rng, token_count - token_count // 3)}"
    return prefix + passage + suffix, len(prefix)


@pytest.mark.parametrize("generate_text", [generate_english_text, generate_chinese_text])
@pytest.mark.parametrize("sizes", [(100_000, 30), (30, 100_000)])
@pytest.mark.parametrize("settings", [{"passages": True}, {"preset": "plagiarism"}])
def test_short_passage_is_found_in_long_document(generate_text, sizes, settings):
    rng = random.Random(sizes[0])
    passage = generate_text(rng, 60).rstrip(". 。")
    (source, source_start), (suspect, suspect_start) = (
        insert_passage(rng, generate_text, passage, size) for size in sizes
    )
    result = Detector(keywords=0, **settings).add([source, suspect])[1]
    [match] = result.matches
    assert (result.status, result.cluster, match.id) == ("original", "#2", "#1")
    assert match.passages == [
        Passage(
            suspect_start, suspect_start + len(passage), source_start, source_start + len(passage)
        )
    ]
    shingles = oracle.compute_shingles(suspect)
    shared_count = len(shingles & oracle.compute_shingles(source))
    assert match.containment == pytest.approx(shared_count / len(shingles), abs=1e-4)
    expected_score = oracle.compute_jaccard(
        oracle.compute_shingles(source), oracle.compute_shingles(suspect)
    )
    assert match.score == pytest.approx(expected_score, abs=1e-4)


@pytest.mark.parametrize("min_passage", [5, 8, 9, 25, 61])
def test_shared_run_is_found_only_from_min_passage_tokens(min_passage):
    rng, unused_words = random.Random(min_passage), (f"w{index}" for index in range(10**9))

    def take_unused_words(count):
        return [next(unused_words) for _ in range(count)]

    texts = []
    for index in range(200):
        shared_run = take_unused_words(min_passage - index % 2)
        texts += [
            " ".join(
                take_unused_words(rng.randint(0, 40))
                + shared_run
                + take_unused_words(rng.randint(9, 40))
            )
            for _ in "ab"
        ]
    results = Detector(passages=True, min_passage=min_passage, keywords=0).add(texts)
    assert [len(result.matches) for result in results] == [0, 1, 0, 0] * 100


def test_passage_spans_rewording_but_not_long_gaps():
    rng = random.Random(1)
    first, second = corpus.generate_text(rng, 90), corpus.generate_text(rng, 50)
    source, separated = (" ".join([first, *rng.sample(corpus.WORDS, 80), second]) for _ in "ab")
    reworded = corpus.edit_text(rng, first, 12)
    detector = Detector(passages=True)
    detector.add([source])
    reworded_match, separated_match = (
        result.matches[0] for result in detector.check([reworded, separated])
    )
    [passage] = reworded_match.passages
    assert passage.end - passage.start == pytest.approx(len(reworded), rel=0.05)
    shingles = oracle.compute_shingles(reworded)
    shared_count = len(shingles & oracle.compute_shingles(source))
    assert reworded_match.containment == round(shared_count / len(shingles), 4)
    assert [separated[passage.start : passage.end] for passage in separated_match.passages] == [
        first,
        second,
    ]


def generate_unique_words(prefix, count):
    return [f"{prefix}{index}" for index in range(count)]


def align_words(words, source_words, min_passage=15):
    """Return each passage as its words in the document and its words in the source."""
    text, source = " ".join(words), " ".join(source_words)
    result = Detector(passages=True, min_passage=min_passage, keywords=0).add([source, text])[1]
    return [
        (text[span.start : span.end].split(), source[span.source_start : span.source_end].split())
        for match in result.matches
        for span in match.passages
    ]


def interleave_runs(rng, runs, prefix, filler_count):
    """Return `runs` in order, with `filler_count` unique words at random positions between them."""
    words = generate_unique_words(prefix, filler_count)
    indices = sorted(rng.sample(range(filler_count), len(runs)), reverse=True)
    for index, run in zip(indices, reversed(runs), strict=True):
        words[index:index] = run
    return words


@pytest.mark.parametrize("seed", range(5))
def test_quotations_from_distant_parts_of_source_have_exact_bounds(seed):
    rng, source = random.Random(seed), generate_unique_words("s", 8000)
    starts = rng.sample(range(0, 8000, 400), 10)
    quotations = [source[start : start + rng.randint(15, 40)] for start in starts]
    passages = align_words(interleave_runs(rng, quotations, "d", 100), source)
    assert passages == [(quotation, quotation) for quotation in quotations]


def test_nearby_shared_phrase_does_not_extend_verbatim_passage():
    source = generate_unique_words("s", 200)
    words = [*source[:40], *generate_unique_words("d", 10), *source[50:53], "end"]
    assert align_words(words, source) == [(source[:40], source[:40])]


def test_changed_word_does_not_split_passage():
    source = generate_unique_words("s", 200)
    words = [*source[20:60], "changed", *source[61:100]]
    assert align_words(words, source) == [(words, source[20:100])]


@pytest.mark.parametrize("is_same_order", [False, True])
def test_scattered_shared_phrases_do_not_form_long_passage(is_same_order):
    rng = random.Random(8)
    for _ in range(10):
        phrases = [generate_unique_words(f"p{index}x", rng.randint(3, 6)) for index in range(40)]
        filler_count = 4 * sum(map(len, phrases))
        source = interleave_runs(rng, phrases, "s", filler_count)
        phrases = phrases if is_same_order else rng.sample(phrases, len(phrases))
        words = interleave_runs(rng, phrases, "d", filler_count)
        assert all(len(passage) < len(words) / 2 for passage, _ in align_words(words, source))


def test_repeated_phrase_does_not_form_passage():
    phrase = generate_unique_words("p", 7)
    source = [*generate_unique_words("s", 50), *phrase, "end"]
    assert align_words(interleave_runs(random.Random(9), [phrase] * 8, "d", 30), source) == []


def test_summary_is_one_passage_over_its_source():
    source = generate_unique_words("s", 1000)
    phrases = [source[start : start + 7] for start in (0, 310, 120, 480, 650, 560, 830, 993)]
    words = [word for phrase in phrases for word in (*phrase, "and", "so", "on")][:-3]
    assert align_words(words, source) == [(words, source)]


@pytest.mark.parametrize(("separator", "punctuation"), [(" ", ". "), ("", "。")])
def test_reworded_passage_extends_to_punctuation(separator, punctuation):
    first_code = 0xAC00 if separator else 0x4E00  # Hangul is spaced, and Han is not
    words = [chr(first_code + index) for index in range(300)]
    reworded = [
        words[200 + index] if index % 10 == 0 or not 6 <= index < 54 else words[index]
        for index in range(60)
    ]
    source, text = (
        punctuation.join(map(separator.join, clauses))
        for clauses in (
            [words[100:120], words[:60], words[120:140]],
            [words[140:160], reworded, words[160:180]],
        )
    )
    detector = Detector(passages=True, min_passage=15, keywords=0)
    [span] = detector.add([source, text])[1].matches[0].passages
    assert text[span.start : span.end] == separator.join(reworded)
    assert source[span.source_start : span.source_end] == separator.join(words[:60])


@pytest.mark.parametrize("min_passage", [5, 15, 40])
def test_passages_cover_every_shared_run_of_min_passage_tokens(min_passage):
    rng, source = random.Random(min_passage), generate_unique_words("s", 3000)
    for _ in range(20):
        # The runs are near each other in the source, so that chains compete for them.
        starts = [60 * index + rng.randrange(9) for index in rng.sample(range(12), 12)]
        runs = [source[start : start + rng.choice([3, 4, 8, min_passage])] for start in starts]
        passages = align_words(interleave_runs(rng, runs, "d", 40), source, min_passage)
        for run in runs:
            assert len(run) < min_passage or any(
                set(run) <= set(words) & set(source_words) for words, source_words in passages
            )


def test_passage_offsets_count_characters_of_original_title_and_text():
    passage = " ".join(f"crème{n} ﬁn" for n in range(15))
    source = {
        "title": "Naïve 😀",
        "text": unicodedata.normalize("NFD", f"Été, été: {passage}. Fin"),
    }
    suspect = f"Zero\u200bwidth — {passage.upper()}"
    [span] = Detector(passages=True).add([source, suspect])[1].matches[0].passages
    assert suspect[span.start : span.end] == passage.upper()
    quoted = oracle.get_record_text(source)[span.source_start : span.source_end]
    assert quoted == unicodedata.normalize("NFD", passage)


def test_duplicates_have_passages_and_can_be_sources():
    rng = random.Random(2)
    story = corpus.generate_text(rng, 600)
    copied_text, added_text = corpus.generate_text(rng, 30), corpus.generate_text(rng, 30)
    records = [
        {"id": "story", "text": story},
        {"id": "other", "text": copied_text},
        {"id": "copy", "text": f"{copied_text} {story} {added_text}"},
        {"id": "late", "text": f"{added_text} {corpus.generate_text(rng, 30)}"},
        {"id": "story", "text": story + " revised"},
    ]
    _, _, copy, late, revised = Detector(passages=True).add(records)
    assert (copy.status, copy.cluster) == ("duplicate", "story")
    assert [match.id for match in copy.matches] == ["story", "other"]
    assert (late.status, [match.id for match in late.matches]) == ("original", ["copy"])
    assert revised.matches == []  # members of its own cluster are excluded too


def test_repetitive_text_has_full_containment():
    results = Detector(passages=True, keywords=0).add(["la " * 50_000 + "x", "la la, " * 40_000])
    assert results[1].matches[0].containment == 1


def generate_essays(rng, count):
    records = []
    for index in range(count):
        parts = [corpus.generate_text(rng, rng.randint(5, 60))]
        if records and rng.random() < 0.7:
            words = rng.choice(records[-20:])["text"].split()
            parts.append(" ".join(words[rng.choice([0, 0, 10]) :]))
        records.append({"id": index % 70, "text": " ".join(parts[rng.random() < 0.3 :] or parts)})
    return records


@pytest.mark.parametrize("window", [None, 12])
def test_results_are_independent_of_batches_restarts_and_replays(window, persistent_state_settings):
    records = generate_essays(random.Random(3), 100)
    settings = {"passages": True, "protect_numbers": True, "window": window, "keywords": 0}
    expected = Detector(**settings).add(records)
    assert {r.status for r in expected if r.matches} == {"original", "duplicate"}
    for start in range(0, 100, 10):
        with closing(Engine(parse_settings(settings | persistent_state_settings))) as engine:
            documents = (
                DocumentParser(engine.settings).parse_objects(records[start : start + 10]).documents
            )
            documents.columns["origin"] = [(start + offset) * 0x9E3779B1 for offset in range(1, 11)]
            for _ in range(2):
                assert (
                    list(engine.add_batch(engine.analyze_batch(documents)))
                    == expected[start : start + 10]
                )


@pytest.mark.parametrize("source_id", [7, 'a,"cluster":', "b,", "ї" * 120, "x" * 245, "y" * 4000])
def test_match_reports_source_id_of_any_type_and_length(source_id, persistent_state_settings):
    text = " ".join(f"w{index}" for index in range(60))
    with Detector(passages=True, keywords=0, **persistent_state_settings) as detector:
        detector.add([{"id": f"{source_id}!", "text": f"{text} {'first ' * 5}"}])
        detector.add([{"id": source_id, "text": " ".join([text, *map(str, range(99))])}])
        [result] = detector.add([" ".join([text, *map(str, range(200, 299))])])
    assert [match.id for match in result.matches] == [f"{source_id}!", source_id]


def test_results_are_independent_of_thread_count(monkeypatch):
    records = corpus.generate_documents(300, duplicate_rate=0.3)
    expected = Detector(preset="plagiarism", threads=1).add(records)
    monkeypatch.setattr(passage_search, "_PAIRS_PER_TASK", 7)
    assert sum(bool(match.passages) for result in expected for match in result.matches) > 50
    assert Detector(preset="plagiarism", threads=3).add(records) == expected


def test_forget_erases_source_passages_and_id(tmp_path):
    rng, path = random.Random(4), tmp_path / "state.db"
    story, added_text = corpus.generate_text(rng, 400), corpus.generate_text(rng, 30)
    with Detector(passages=True, state=path) as detector:
        detector.add(
            [{"id": "a", "text": story}, {"id": "secret", "text": f"{story} {added_text}"}]
        )
        assert detector.check([added_text])[0].matches[0].id == "secret"
        detector.forget(["secret"])
        assert detector.check([added_text])[0].matches == []
    assert b"secret" not in path.read_bytes()


@pytest.mark.parametrize("settings", [{}, {"preset": "plagiarism"}, {"measure": "cosine"}])
def test_ignore_excludes_shared_prompt_from_matching(settings, tmp_path):
    rng = random.Random(5)
    prompt = corpus.generate_text(rng, 1500)
    (tmp_path / "prompt.txt").write_text(prompt)
    texts = [f"{prompt.upper()}\n{corpus.generate_text(rng, 100)}" for _ in range(30)]
    assert all(result.matches for result in Detector(**settings).add(texts)[1:])
    with Detector(ignore=tmp_path / "prompt.txt", state=tmp_path / "s.db", **settings) as detector:
        assert not any(result.matches for result in detector.add(texts))
    with Detector(state=tmp_path / "s.db") as detector:  # the state persists `ignore`
        copy_result, prompt_result = detector.check([texts[7].partition("\n")[2], prompt])
    assert (copy_result.cluster, copy_result.matches[0].containment in (None, 1)) == ("#8", True)
    assert prompt_result.status == "empty"


def test_documents_of_same_owner_do_not_match():
    text = corpus.generate_text(random.Random(6))
    records = [{"text": text, "by": owner} for owner in ("ann", "ann", "bo")]
    results = Detector(passages=True, owner_field="by").add(records)
    assert get_statuses(results) == ["original", "original", "duplicate"]
    assert [len(result.matches) for result in results] == [0, 0, 2]


@pytest.mark.parametrize(
    ("kept_numbers", "later_numbers", "is_dropped"),
    [
        ("3.5", "3.5", True), ("3.5", "5.3", False), ("3.5", "35", False), ("A4", "A5", False),
        ("7 8", "8", True), ("8", "7 8", False), ("12, 5", "12. 5.", True), ("42", "٤٢", True),
        ("42", "４３", False), ("12, 5", "5. 12.", False),
    ],
)  # fmt: skip
def test_protect_numbers_drops_only_copies_whose_numbers_are_a_subsequence(
    kept_numbers, later_numbers, is_dropped
):
    text = corpus.generate_text(random.Random(7))
    result = Detector(protect_numbers=True).add(
        [f"{text} {kept_numbers}", f"{text} {later_numbers}"]
    )[1]
    assert (result.kept, [match.id for match in result.matches]) == (not is_dropped, ["#1"])
