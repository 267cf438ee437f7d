"""`Detector.add` against its peers, from texts in memory to a status for each."""

from benchmarks import peers
from benchmarks.common import load_corpus, time_implementations
from benchmarks.shingling import get_text
from streamdedup import Detector


def run_streamdedup(documents, **settings):
    with Detector(**settings) as detector:
        return sum(result.status == "duplicate" for result in detector.add(documents))


def run_streamdedup_unbatched(documents, **settings):
    with Detector(**settings) as detector:
        return sum(detector.add([document])[0].status == "duplicate" for document in documents)


def run_rensa_and_scikit_learn(texts):
    peers.extract_top_words(texts)
    return peers.run_rensa(texts)


def print_timings(title, timings, document_count):
    """Print a table of throughputs, with ratios to the first entry of `timings`."""
    baseline_seconds = next(iter(timings.values()))[0]
    print(f"\n{title:<44}{'documents/s':>12}{'ratio':>8}{'dropped':>9}")
    for name, (seconds, duplicate_count) in timings.items():
        rate, ratio = document_count / seconds, baseline_seconds / seconds
        print(f"{name:<44}{rate:>12,.0f}{ratio:>8.2f}{duplicate_count:>9,}")


def main():
    records = load_corpus(__doc__)
    texts = list(map(get_text, records))
    without_tags = {
        "rensa": lambda: peers.run_rensa(texts),
        "gaoya": lambda: peers.run_gaoya(texts),
        "streamdedup, 1 thread": lambda: run_streamdedup(texts, keywords=0, threads=1),
        "streamdedup, 2 threads": lambda: run_streamdedup(texts, keywords=0, threads=2),
        "streamdedup, 1 thread, mappings with ids": lambda: run_streamdedup(
            records, keywords=0, threads=1
        ),
    }
    print_timings("Duplicates", time_implementations(without_tags), len(texts))
    with_tags = {
        "rensa, then scikit-learn": lambda: run_rensa_and_scikit_learn(texts),
        "streamdedup, 1 thread": lambda: run_streamdedup(texts, threads=1),
        "streamdedup, 2 threads": lambda: run_streamdedup(texts, threads=2),
    }
    print_timings("Duplicates and ten tags", time_implementations(with_tags), len(texts))
    unbatched = {
        "datasketch": lambda: peers.run_datasketch(texts),
        "streamdedup": lambda: run_streamdedup_unbatched(texts, keywords=0),
        "streamdedup, mappings with ids": lambda: run_streamdedup_unbatched(records, keywords=0),
        "streamdedup, ten tags": lambda: run_streamdedup_unbatched(texts),
    }
    print_timings("One document at a time", time_implementations(unbatched, rounds=2), len(texts))


if __name__ == "__main__":
    main()
