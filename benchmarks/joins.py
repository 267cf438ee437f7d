"""`streamdedup.join` against exact peers on one thread, from texts in memory to all pairs."""

import argparse
import random
import time
from functools import partial

from benchmarks import peers
from benchmarks.common import read_records, time_implementations
from benchmarks.shingling import compute_shingles, get_text, split_words
from streamdedup import join
from tests import corpus

MIN_THRESHOLD = 0.001  # so that only the edit distance limits the matches


def count_join_pairs(texts, **settings):
    return sum(1 for _ in join(texts, threads=1, **settings))


def time_call(run):
    start, result = time.perf_counter(), run()
    return time.perf_counter() - start, result


def print_comparison(title, peer_timing, run):
    (peer_seconds, peer_pair_count) = peer_timing
    (seconds, pair_count) = time_implementations({"": run}, rounds=3)[""]
    print(
        f"{title:<34}{peer_seconds:9.2f}{seconds:9.3f}{peer_seconds / seconds:8.1f}"
        f"{peer_pair_count:12,}{pair_count:12,}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", help="JSON Lines with text and title")
    parser.add_argument("--names", help="JSON Lines with short texts")
    arguments, rng = parser.parse_args(), random.Random(0)
    if not arguments.texts and not arguments.names:
        records = [
            record | {"title": corpus.generate_text(rng, 8)}
            for record in corpus.generate_documents(5000)
        ]
        names = [corpus.generate_text(rng, 2) for _ in range(20_000)]
    else:
        records = read_records(arguments.texts) if arguments.texts else []
        names = list(map(get_text, read_records(arguments.names))) if arguments.names else []
    print(f"{'':<34}{'peer, s':>9}{'ours, s':>9}{'ratio':>8}{'its pairs':>12}{'our pairs':>12}")
    texts = list(map(get_text, records))
    titles = [record["title"] for record in records if record.get("title")]
    for name, sample, shingle, split_text in (
        ("Texts", texts, 3, compute_shingles),
        ("Titles", titles, 1, split_words),
    ):
        for threshold in (0.8, 0.5) if sample else ():
            peer_timing = time_call(
                partial(peers.run_set_similarity_search, sample, threshold, split_text)
            )
            run = partial(count_join_pairs, sample, threshold=threshold, shingle=shingle)
            print_comparison(f"{name} at {threshold}", peer_timing, run)
    rng.shuffle(names)
    for sample in (names[: len(names) // 4], names[: len(names) // 2], names) if names else ():
        peer_timing = time_call(partial(peers.run_rapidfuzz, sample))
        for threshold in (0.8, MIN_THRESHOLD):
            run = partial(count_join_pairs, sample, measure="edit", threshold=threshold)
            print_comparison(f"{len(sample):,} names, 2 edits, {threshold}", peer_timing, run)


if __name__ == "__main__":
    main()
