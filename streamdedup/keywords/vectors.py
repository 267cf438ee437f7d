"""Builds a sparse matrix of TF-IDF weights."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamdedup.kernels.arrays import compute_offsets, pack_strings
from streamdedup.kernels.tables import StringTable
from streamdedup.keywords.categories import TermFrequencies
from streamdedup.keywords.lexicon import Terms
from streamdedup.keywords.weights import compute_idf, compute_tf_idf
from streamdedup.settings import Settings


def build_tf_idf_matrix(
    batches: Iterable[Terms], columns: list[str], frequencies: TermFrequencies, settings: Settings
) -> Any:
    """Return a CSR matrix with one row per document and one column per term of `columns`.

    Terms without a column are dropped before a row is normalized.
    """
    from scipy import sparse  # slow to import

    frequency_by_term = dict(
        zip(frequencies.terms, frequencies.document_frequencies.tolist(), strict=True)
    )
    column_frequencies = np.array([frequency_by_term.get(term, 0) for term in columns], np.int64)
    idf = np.append(compute_idf(frequencies.document_count, column_frequencies, settings), 0)
    table, column_count = StringTable(), len(columns)
    table.intern_strings(pack_strings(list(map(str.encode, columns))))
    blocks = [sparse.csr_matrix((0, column_count))]
    for terms in batches:
        column_indices = table.intern_strings(terms.vocabulary).clip(max=column_count)[
            terms.lists.values
        ]
        weights = compute_tf_idf(terms, idf[column_indices], settings)
        is_nonzero = weights != 0
        csr_arrays = (
            weights[is_nonzero],
            column_indices[is_nonzero],
            compute_offsets(is_nonzero)[terms.lists.offsets],
        )
        blocks.append(sparse.csr_matrix(csr_arrays, shape=(len(terms.languages), column_count)))
    return sparse.vstack(blocks, format="csr").sorted_indices()
