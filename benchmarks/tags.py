"""F1 score of the top ten tags against the reference keyphrases in each record's `keywords`."""

import statistics
import sys

import Stemmer

from benchmarks.common import load_corpus
from streamdedup import Detector
from streamdedup.text.tokens import tokenize

_stem_word = Stemmer.Stemmer("porter").stemWord


def stem_phrases(phrases):
    token_lists = (tokenize([phrase.encode()]).get_strings(slice(None)) for phrase in phrases)
    return {
        tuple(_stem_word(token.decode().casefold()) for token in tokens) for tokens in token_lists
    }


def compute_f1(record, result):
    expected = stem_phrases(record["keywords"])
    actual = stem_phrases(tag.term for tag in result.keywords)
    return 2 * len(expected & actual) / (10 + len(expected))


def main():
    if len(sys.argv) < 2:
        sys.exit("Pass a JSON Lines file whose records have a text and a list of keywords.")
    records = load_corpus(__doc__)
    for weighting in ("phrases", "words"):
        with Detector(weighting=weighting) as detector:
            mean_f1 = statistics.fmean(map(compute_f1, records, detector.add(records)))
        print(f"{weighting:<8}{100 * mean_f1:>6.1f}")


if __name__ == "__main__":
    main()
