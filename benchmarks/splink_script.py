"""Deduplicates a JSON array of rows with Splink, trained without labels: INPUT OUTPUT.

Writes `[seconds, cluster of each row]`. The model is derived from the columns by the rules in
`create_comparison` and `choose_blocking_rules`, which are not timed.
"""

import json
import logging
import sys
import time
from itertools import combinations
from pathlib import Path

import pandas as pd
import splink.comparison_library as comparisons
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

MAX_PAIRS_PER_ROW = 10  # for one blocking rule
MIN_PROBABILITY = 0.9


def create_comparison(column):
    """Compare numbers and long texts by edit distance, and names by Jaro-Winkler similarity."""
    values = column.dropna()
    length = values.str.len().mean()
    if values.str.contains("[a-zA-Z]").mean() < 0.5:
        comparison = comparisons.DamerauLevenshteinAtThresholds(
            column.name, [1, 2][: 1 + (length > 6)]
        )
    elif length > 40:
        comparison = comparisons.LevenshteinAtThresholds(column.name, [3, int(length / 4)])
    else:
        comparison = comparisons.JaroWinklerAtThresholds(column.name, [0.92, 0.8])
    return comparison.configure(term_frequency_adjustments=True)


def choose_blocking_rules(table):
    """Return the columns, and pairs of other columns, on which few enough rows agree."""

    def is_selective(names):
        sizes = table.groupby(list(names)).size()
        return 0 < (sizes * (sizes - 1) // 2).sum() <= MAX_PAIRS_PER_ROW * len(table)

    single_rules = list(filter(is_selective, combinations(table.columns, 1)))
    other_names = [name for name in table.columns if (name,) not in single_rules]
    return single_rules + list(filter(is_selective, combinations(other_names, 2)))


def main():
    logging.disable(logging.WARNING)
    table = pd.DataFrame(json.loads(Path(sys.argv[1]).read_text())).astype("string")
    table = table.apply(lambda column: column.str.lower().str.strip())
    rules = choose_blocking_rules(table)
    blocking_rules = [block_on(*names) for names in rules]
    settings = SettingsCreator(
        link_type="dedupe_only",
        comparisons=[create_comparison(table[name]) for name in table.columns],
        blocking_rules_to_generate_predictions=blocking_rules,
    )
    # A session cannot train the columns that it blocks on, so the two rules share none.
    training_rules = [rules[0], next(names for names in rules if not set(names) & set(rules[0]))]
    strict_rules = [
        block_on(*names) for names in combinations(table.columns, len(table.columns) // 2 + 1)
    ]
    table["unique_id"] = range(len(table))

    start = time.perf_counter()
    linker = Linker(DuckDBAPI().register(table), settings)
    linker.training.estimate_probability_two_random_records_match(strict_rules, recall=0.7)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    for names in training_rules:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*names))
    predictions = linker.inference.predict(threshold_match_probability=MIN_PROBABILITY)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(
        predictions, MIN_PROBABILITY
    ).as_pandas_dataframe()
    seconds = time.perf_counter() - start
    labels = clusters.sort_values("unique_id")["cluster_id"].tolist()
    Path(sys.argv[2]).write_text(json.dumps([seconds, labels]))


if __name__ == "__main__":
    main()
