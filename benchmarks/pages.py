"""Accuracy and speed of the preset `mirror` at matching web pages to their true main text."""

import argparse
import random

from resiliparse.extract.html2text import extract_plain_text

from benchmarks.common import read_records, time_implementations
from streamdedup import Detector
from tests import corpus
from tests.test_pages import make_page


def generate_pages(count):
    for index in range(count):
        rng = random.Random(index)
        paragraphs = [corpus.generate_text(rng, 40) for _ in range(12)]
        yield {"html": make_page(f"site{index % 5}", paragraphs), "main_text": " ".join(paragraphs)}


def run_resiliparse(pages):
    return [extract_plain_text(record["html"], main_content=True) for record in pages]


def run_streamdedup(pages, **settings):
    with Detector(preset="mirror", **settings) as detector:
        return detector.add(pages)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", help="JSON Lines of different pages: html, main_text")
    path = parser.parse_args().corpus
    records = read_records(path) if path else list(generate_pages(500))
    pages = [{"id": index, "html": record["html"]} for index, record in enumerate(records)]
    results = run_streamdedup(pages + [record["main_text"] for record in records])
    matched_ids = [[match.id for match in result.matches] for result in results]
    correct_count = sum(index in ids for index, ids in enumerate(matched_ids[len(pages) :]))
    print(f"{correct_count} of {len(pages)} pages match their true text.")
    print(f"{sum(map(len, matched_ids)) - correct_count} matches are between different articles.")
    implementations = {
        "resiliparse alone": lambda: run_resiliparse(pages),
        "streamdedup, no tags": lambda: run_streamdedup(pages, threads=1, keywords=0),
        "streamdedup, ten tags": lambda: run_streamdedup(pages, threads=1),
    }
    timings = time_implementations(implementations)
    baseline_seconds = timings["resiliparse alone"][0]
    print(f"\n{'On one thread':<28}{'pages/s':>10}{'ratio':>8}")
    for name, (seconds, _) in timings.items():
        print(f"{name:<28}{len(pages) / seconds:>10,.0f}{baseline_seconds / seconds:>8.2f}")


if __name__ == "__main__":
    main()
