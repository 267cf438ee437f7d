"""datatrove's four MinHash stages on Parquet shards: datatrove_script.py INPUT OUTPUT

It imports nothing from this project, so that it can run in a virtualenv of its own.
"""

import os
import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter
from datatrove.utils.text import TextNormConfig
from datatrove.utils.word_tokenizers import WordTokenizer

# The shingles and bands of `run`, which does not replace numbers either.
CONFIG = minhash.MinhashConfig(
    n_grams=3, num_buckets=16, hashes_per_bucket=6, norm_config=TextNormConfig(norm_numbers=False)
)


class SplitTokenizer(WordTokenizer):
    """Faster than the default, spaCy. The text has no punctuation left when it gets here."""

    def word_tokenize(self, text):
        return text.split()

    def sent_tokenize(self, text):
        return [text]

    def span_tokenize(self, text):
        return [(0, len(text))]


def main():
    input_directory, output_directory = sys.argv[1:]
    shard_count = len(list(Path(input_directory).iterdir()))
    signatures, buckets, removals, unique = (
        f"{output_directory}/{name}" for name in ("signatures", "buckets", "removals", "unique")
    )
    reader = ParquetReader(input_directory)
    stages = [
        (
            [reader, minhash.MinhashDedupSignature(signatures, CONFIG, SplitTokenizer())],
            shard_count,
        ),
        ([minhash.MinhashDedupBuckets(signatures, buckets, config=CONFIG)], CONFIG.num_buckets),
        ([minhash.MinhashDedupCluster(buckets, removals, config=CONFIG)], 1),
        ([reader, minhash.MinhashDedupFilter(removals), ParquetWriter(unique)], shard_count),
    ]
    for index, (pipeline, task_count) in enumerate(stages):
        LocalPipelineExecutor(
            pipeline, task_count, workers=min(len(os.sched_getaffinity(0)), task_count),
            logging_dir=f"{output_directory}/logs/{index}", start_method="fork",
        ).run()  # fmt: skip


if __name__ == "__main__":
    main()
