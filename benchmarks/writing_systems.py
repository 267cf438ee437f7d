"""Throughput without tags per writing system, and recall of `mirror` on disguised copies."""

import argparse
from functools import partial
from pathlib import Path

from opencc import OpenCC

from benchmarks.common import read_records, time_implementations
from benchmarks.library import run_streamdedup
from benchmarks.shingling import get_text
from streamdedup import Detector
from tests import corpus
from tests.test_writing_systems import CYRILLIC_TO_LATIN_HOMOGLYPHS

DISGUISES = {
    "Traditional characters": OpenCC("s2t").convert,
    "Taiwan's characters and words": OpenCC("s2twp").convert,
    "Latin look-alikes": lambda text: text.translate(CYRILLIC_TO_LATIN_HOMOGLYPHS),
}


def generate_corpora():
    texts = [record["text"] for record in corpus.generate_documents(5000)]
    cyrillic = str.maketrans("abdfgikmnoprtuvxz", "абдфгікмнопртувхз")
    han = {
        word: chr(0x4E00 + index % 3000) + chr(0x5A00 + index // 7)
        for index, word in enumerate(corpus.WORDS)
    }
    return {
        "Latin": texts,
        "Cyrillic": [text.translate(cyrillic) for text in texts],
        "Han": ["".join(map(han.get, text.split())) for text in texts],
    }


def count_matched_copies(texts, copies):
    """Count the `copies` that match their original in `texts`. Each pair has its own scope."""
    with Detector(preset="mirror", keywords=0, scope_field="pair") as detector:
        for side in (texts, copies):
            results = detector.add(
                [{"text": text, "pair": index} for index, text in enumerate(side)]
            )
    return sum(bool(result.matches) for result in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", nargs="*", help="JSON Lines with text; the first is the baseline"
    )
    paths = parser.parse_args().corpora
    corpora = {
        Path(path).name: list(map(get_text, read_records(path))) for path in paths
    } or generate_corpora()
    timings = time_implementations(
        {
            name: partial(run_streamdedup, texts, keywords=0, threads=1)
            for name, texts in corpora.items()
        }
    )
    speeds = {
        name: len("".join(texts).encode()) / timings[name][0] for name, texts in corpora.items()
    }
    print(f"{'On one thread':<28}{'MB/s':>10}{'ratio':>8}")
    for name, speed in speeds.items():
        print(f"{name:<28}{speed / 1e6:>10,.1f}{speed / next(iter(speeds.values())):>8.2f}")
    for name, texts in corpora.items():
        for disguise_name, disguise in DISGUISES.items():
            if sum(text != disguise(text) for text in texts[:100]) > 50:
                match_count = count_matched_copies(texts, list(map(disguise, texts)))
                print(
                    f"{name} with {disguise_name}: "
                    f"{match_count:,} of {len(texts):,} match their originals."
                )


if __name__ == "__main__":
    main()
