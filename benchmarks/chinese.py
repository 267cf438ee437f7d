"""Speed of deduplication plus ten tags on Chinese, against jieba.analyse, which only tags."""

import logging
import random

import jieba.analyse
import rjieba

from benchmarks.common import load_corpus, time_implementations
from benchmarks.library import run_streamdedup
from benchmarks.shingling import get_text


def generate_chinese_texts(texts):
    """Replace each word of `texts` with a word from jieba's dictionary, sampled by frequency."""
    jieba.initialize()
    rng = random.Random(0)
    words = [*jieba.dt.FREQ, "，", "。"]
    weights = [*jieba.dt.FREQ.values(), jieba.dt.total // 10, jieba.dt.total // 20]
    sampled_words = iter(rng.choices(words, weights, k=sum(len(text.split()) for text in texts)))
    return ["".join(next(sampled_words) for _ in text.split()) for text in texts]


def main():
    jieba.setLogLevel(logging.WARNING)
    texts = list(map(get_text, load_corpus(__doc__, synthetic_count=5000)))
    if all(map(str.isascii, texts)):
        texts = generate_chinese_texts(texts)
    jieba.analyse.extract_tags(texts[0])  # load both dictionaries before timing
    run_streamdedup(texts[:1])
    implementations = {
        "jieba.analyse": lambda: [jieba.analyse.extract_tags(text, 10) for text in texts],
        "streamdedup, 1 thread": lambda: run_streamdedup(texts, threads=1),
        "streamdedup, 2 threads": lambda: run_streamdedup(texts, threads=2),
        "rjieba.cut alone": lambda: sum(map(len, map(rjieba.cut, texts))),
    }
    timings = time_implementations(implementations, rounds=3)
    baseline_seconds = timings["jieba.analyse"][0]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    print(f"{'':<28}{'MB/s':>8}{'ratio':>8}")
    for name, (seconds, _) in timings.items():
        print(f"{name:<28}{megabytes / seconds:>8.1f}{baseline_seconds / seconds:>8.1f}")


if __name__ == "__main__":
    main()
