"""Other tools that do the same job, each called in the fastest way that we know.

The deduplicators return the number of duplicates, and the joins return the number of pairs.
"""

from itertools import pairwise

import numpy as np
from datasketch import MinHash, MinHashLSH

from benchmarks.shingling import THRESHOLD, compute_shingles


def run_rensa(texts, threshold=THRESHOLD, split_text=compute_shingles):
    from rensa import RMinHashDeduplicator

    index = RMinHashDeduplicator(threshold, 128, True)
    items = ((str(key), split_text(text)) for key, text in enumerate(texts))
    return index.add_pairs(items).count(False)


def run_gaoya(texts):
    from gaoya.minhash import MinHashStringIndex

    index = MinHashStringIndex(32, THRESHOLD, 16, 6, None, "word", True, (3, 3))
    duplicate_count = 0
    for key, text in enumerate(texts):
        if index.query(text):
            duplicate_count += 1
        else:
            index.insert_document(key, text)
    return duplicate_count


def run_datasketch(texts):
    index, duplicate_count = MinHashLSH(THRESHOLD), 0
    encoded = ([shingle.encode() for shingle in compute_shingles(text)] for text in texts)
    for key, signature in enumerate(MinHash.generator(encoded)):
        if index.query(signature):
            duplicate_count += 1
        else:
            index.insert(key, signature)
    return duplicate_count


def run_set_similarity_search(texts, threshold=THRESHOLD, split_text=compute_shingles):
    from SetSimilaritySearch import all_pairs

    sets = [members for text in texts if (members := set(split_text(text)))]
    return sum(1 for _ in all_pairs(sets, similarity_threshold=threshold))


def run_rapidfuzz(names, block_size=2000):
    """Count pairs within two edits, computing only the blocks on and above the diagonal."""
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cdist

    names, pair_count = sorted((name.casefold() for name in names), key=len), 0
    for start in range(0, len(names), block_size):
        distances = cdist(
            names[start : start + block_size], names[start:], scorer=Levenshtein.distance,
            score_cutoff=2, dtype=np.uint8, workers=1,
        )  # fmt: skip
        is_match = distances <= 2
        pair_count += np.count_nonzero(np.triu(is_match[:, :block_size], 1))
        pair_count += np.count_nonzero(is_match[:, block_size:])
    return pair_count


def run_sparse_cosine(texts, analyzer="word", block_size=2000):
    """Multiply scikit-learn's TF-IDF vectors, only in the blocks on and above the diagonal."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    matrix = TfidfVectorizer(analyzer=analyzer, max_df=0.1).fit_transform(texts)
    products = (
        matrix[start : start + block_size] @ matrix[start:].T
        for start in range(0, len(texts), block_size)
    )
    return sum(np.count_nonzero(product.data >= THRESHOLD) for product in products)


def extract_top_words(texts, analyzer="word"):
    """Return each text's top ten words by scikit-learn's TF-IDF, fitted on the whole corpus."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(
        analyzer=analyzer, stop_words="english" if analyzer == "word" else None
    )
    matrix = vectorizer.fit_transform(texts)
    words, offsets = vectorizer.get_feature_names_out(), matrix.indptr
    return [
        words[matrix.indices[start:stop][np.argsort(matrix.data[start:stop])[:-11:-1]]]
        for start, stop in pairwise(offsets)
    ]
