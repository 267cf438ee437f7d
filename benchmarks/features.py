"""Each measure and preset against its fastest peer, through the library on one thread.

It runs on short and long texts of each corpus: one at a time, a thousand at once, and all at once.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import rjieba

from benchmarks import peers
from benchmarks.common import read_records, time_implementations
from benchmarks.library import run_streamdedup, run_streamdedup_unbatched
from benchmarks.shingling import compute_character_shingles, compute_shingles, get_text, split_words
from streamdedup import Detector
from streamdedup.similarity import registry
from streamdedup.similarity.measure import NO_LIMIT
from tests import corpus

SHORT_TEXT_CHARACTERS, UNBATCHED_COUNT, SMALL_BATCH_SIZE = 40, 500, 1000


class Language(NamedTuple):
    """The functions with which the peers split texts in one language."""

    split_words: Any = split_words
    compute_shingles: Any = compute_shingles
    analyzer: Any = "word"


CHINESE = Language(list, compute_character_shingles, rjieba.cut)


def make_rensa_peer(threshold):
    return lambda texts, language: peers.run_rensa(texts, threshold, language.compute_shingles)


def run_tagging_peer(texts, language):
    return peers.extract_top_words(texts, language.analyzer), make_rensa_peer(0.8)(texts, language)


def make_all_pairs_peer(threshold, splitter_name):
    return lambda texts, language: peers.run_set_similarity_search(
        texts, threshold, getattr(language, splitter_name)
    )


def run_cosine_peer(texts, language):
    return peers.run_sparse_cosine(texts, language.analyzer)


# Each value is the streamdedup settings and the peer to compare with. No peer finds passages, so
# rensa is the baseline for plagiarism, although it does far less work.
CONFIGURATIONS = {
    "no tags": ({}, make_rensa_peer(0.8)),
    "ten tags": ({"keywords": 10}, run_tagging_peer),
    "recall 1": ({"recall": 1}, make_all_pairs_peer(0.8, "compute_shingles")),
    "cosine": ({"measure": "cosine"}, run_cosine_peer),
    "news": ({"preset": "news"}, make_rensa_peer(0.6)),
    "mirror": ({"preset": "mirror"}, make_rensa_peer(0.5)),
    "plagiarism": ({"preset": "plagiarism"}, make_rensa_peer(0.8)),
}
SHORT_TEXT_CONFIGURATIONS = {
    "edit": ({"measure": "edit"}, lambda texts, _: peers.run_rapidfuzz(texts)),
}


def compare_with_peers(title, texts, language, configurations):
    print(f"\n{title:<32}{'singly':>9}{'1,000':>9}{'ratio':>7}{len(texts):>9,}{'ratio':>7}")
    for name, (overrides, peer) in configurations.items():
        settings = {"keywords": 0, "threads": 1} | overrides
        seconds = time_implementations(
            {"": partial(run_streamdedup_unbatched, texts[:UNBATCHED_COUNT], **settings)}, rounds=2
        )[""][0]
        line = f"  {name:<30}{len(texts[:UNBATCHED_COUNT]) / seconds:>9,.0f}"
        for sample in (texts[:SMALL_BATCH_SIZE], texts):
            [(peer_seconds, _)] = time_implementations(
                {"": partial(peer, sample, language)}, 2 if len(sample) <= SMALL_BATCH_SIZE else 1
            ).values()
            [(seconds, _)] = time_implementations(
                {"": partial(run_streamdedup, sample, **settings)}, rounds=2
            ).values()
            line += f"{len(sample) / seconds:>9,.0f}{peer_seconds / seconds:>7.1f}"
        print(line, flush=True)


def measure_cosine_recall(texts, threshold):
    """Compare with a search of unlimited depth, which the tests show to equal brute force."""
    duplicate_counts, default_depth = [], registry.STREAM_MAX_POSTINGS_PER_KEY
    for registry.STREAM_MAX_POSTINGS_PER_KEY in (NO_LIMIT, default_depth):
        results = Detector(measure="cosine", threshold=threshold, keywords=0).add(texts)
        duplicate_counts.append(sum(not result.kept for result in results))
    exact_count, found_count = duplicate_counts
    recall = found_count / exact_count
    print(f"Cosine at {threshold} drops {found_count:,} of {exact_count:,}: {recall:.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", help="JSON Lines with text and optional title")
    corpora = {Path(path).name: read_records(path) for path in parser.parse_args().corpora}
    corpora = corpora or {"synthetic": corpus.generate_documents(5000, duplicate_rate=0.03)}
    print("Documents per second, and the speedup over the peer.")
    for name, records in corpora.items():
        texts = list(map(get_text, records))
        language = CHINESE if "的" in "".join(texts[:20]) else Language()
        compare_with_peers(name, texts, language, CONFIGURATIONS)
        short_texts = [text[:SHORT_TEXT_CHARACTERS] for text in texts]
        compare_with_peers(
            f"Its first {SHORT_TEXT_CHARACTERS} characters",
            short_texts,
            language,
            CONFIGURATIONS | SHORT_TEXT_CONFIGURATIONS,
        )
    print()
    for threshold in (0.8, 0.5):
        measure_cosine_recall(list(map(get_text, next(iter(corpora.values())))), threshold)


if __name__ == "__main__":
    main()
