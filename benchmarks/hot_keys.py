"""Time on input that creates hot index keys, relative to as many bytes of ordinary text.

Use a corpus of at least 200,000 documents.
"""

import random
from functools import partial

from benchmarks.common import load_corpus, time_implementations
from benchmarks.shingling import get_text
from streamdedup import Detector

DOCUMENT_COUNT, PLANTED_COUNT, LARGE_DOCUMENT_BYTES = 200_000, 1000, 16 << 20


def take_texts(texts, size_bytes):
    """Return the shortest prefix of `texts` that has at least `size_bytes` bytes."""
    selected = []
    for text in texts:
        if size_bytes <= 0:
            return selected
        selected.append(text)
        size_bytes -= len(text.encode())
    raise SystemExit("The corpus is too small to compare with.")


def generate_cases(texts):
    """Yield a case's name, its documents, and the number of planted near-copies at their end."""
    rng = random.Random(0)
    words = [word for text in texts[:20_000] for word in text.split()]
    source_words, template = words[:120], " ".join(words[:96])

    def replace_words(tokens, change_count):
        tokens = list(tokens)
        for _ in range(change_count):
            tokens[rng.randrange(len(tokens))] = rng.choice(words)
        return " ".join(tokens)

    yield "copies of one text", [" ".join(source_words)] * DOCUMENT_COUNT, DOCUMENT_COUNT - 1
    near_copies = [replace_words(source_words, rng.randint(1, 8)) for _ in range(DOCUMENT_COUNT)]
    planted = [replace_words(source_words, 1) for _ in range(PLANTED_COUNT)]
    yield "near-copies of one text", [" ".join(source_words), *near_copies, *planted], PLANTED_COUNT
    pages = [f"{template} {' '.join(rng.choices(words, k=24))}" for _ in range(DOCUMENT_COUNT)]
    planted = [replace_words(page.split(), 1) for page in rng.sample(pages, PLANTED_COUNT)]
    yield "pages of one template", pages + planted, PLANTED_COUNT
    encoded = " ".join(take_texts(texts, LARGE_DOCUMENT_BYTES)).encode()
    large_text = encoded[: LARGE_DOCUMENT_BYTES - 10].decode(errors="ignore")
    yield "one 16 MiB document", [large_text], 0
    yield "the same, then its near-copy", [large_text, large_text + " more"], 1


def count_planted_duplicates(texts, planted_count, keywords):
    with Detector(keywords=keywords, threads=1) as detector:
        results = detector.add(texts)
    return sum(result.status == "duplicate" for result in results[len(results) - planted_count :])


def main():
    texts = list(
        map(get_text, load_corpus(__doc__, synthetic_count=DOCUMENT_COUNT + DOCUMENT_COUNT // 5))
    )
    print(f"{'time over ordinary':<32}{'no tags':>9}{'ten tags':>10}{'planted copies found':>24}")
    for name, documents, planted_count in generate_cases(texts):
        ordinary_texts = take_texts(texts, sum(len(text.encode()) for text in documents))
        ratios = []
        for keywords in (0, 10):
            timings = time_implementations(
                {
                    "ordinary": partial(count_planted_duplicates, ordinary_texts, 0, keywords),
                    name: partial(count_planted_duplicates, documents, planted_count, keywords),
                },
                rounds=2,
            )
            ratios.append(timings[name][0] / timings["ordinary"][0])
        found = f"{timings[name][1]:,} of {planted_count:,}"
        print(f"{name:<32}{ratios[0]:>9.2f}{ratios[1]:>10.2f}{found:>24}", flush=True)


if __name__ == "__main__":
    main()
