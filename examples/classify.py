"""Trains a scikit-learn classifier on a detector's vectors.

    python examples/classify.py [FILE.jsonl]

Each line of the file has a text and a category. Without a file, built-in sentences are used.
"""

import json
import sys
from itertools import compress

from sklearn.svm import LinearSVC
from xopen import xopen

from streamdedup import Detector

SENTENCES = {
    "farming": [
        "Rain has delayed the wheat harvest",
        "Farmers expect a record corn crop",
        "Drought cut the harvest of wheat and barley",
        "Farmers are planting less corn this spring",
        "The wheat crop survived the drought",
        "Frost damaged the coffee crop",
        "A late harvest worries barley farmers",
        "Heavy rain has stopped the planting of corn",
    ],
    "banking": [
        "The central bank raised interest rates",
        "Lenders wrote off bad loans",
        "Interest on savings fell again",
        "The bank cut its mortgage rates",
        "Banks are making fewer loans",
        "Mortgage lenders face new rules",
        "Savings flowed out of small banks",
        "Rates on loans rose for a third month",
    ],
}

if len(sys.argv) > 1:
    with xopen(sys.argv[1], "rb") as lines:
        records = [record for record in map(json.loads, lines) if record.get("category")]
else:
    records = [
        {"text": text, "category": category}
        for category in SENTENCES
        for text in SENTENCES[category]
    ]
held_out = records[::4]
training = [record for index, record in enumerate(records) if index % 4]

with Detector(tf="log", normalize="l2") as detector:
    # Drop duplicates, because a held-out copy of a training document would inflate the accuracy.
    training = list(compress(training, (result.kept for result in detector.add(training))))
    held_out = list(compress(held_out, (result.kept for result in detector.check(held_out))))
    training_vectors, terms = detector.vectors(training, best=5000)
    held_out_vectors, _ = detector.vectors(held_out, terms=terms)

classifier = LinearSVC().fit(training_vectors, [record["category"] for record in training])
correct_count = sum(
    classifier.predict(held_out_vectors) == [record["category"] for record in held_out]
)
print(f"{correct_count:,} of {len(held_out):,} held-out documents are classified correctly")
