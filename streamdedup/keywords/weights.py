"""TF-IDF formulas, including IDF over counts that are updated document by document."""

import math
from typing import Any

import numpy as np

from streamdedup.kernels.arrays import Ragged
from streamdedup.kernels.compiler import inline, kernel
from streamdedup.kernels.types import F64, I64, Array, Flags
from streamdedup.keywords.lexicon import Terms
from streamdedup.settings import Settings

# The parameters (a, b, scale, shift) of `_apply_idf_formula`, for each value of the `idf` setting.
_IDF_PARAMETERS = {
    "smooth": (1, 1, 1.0, 1.0),
    "log2": (0, 0, float(1 / np.log(2)), 0.0),
    "plus-one": (0, 1, 1.0, 0.0),
    "none": (0, 0, 0.0, 1.0),
}
_LOG_TABLE = np.log(np.arange(1 << 14).clip(1))  # most counts are small


def _apply_idf_formula(log_count: Any, log_frequency: Any, scale: float, shift: float) -> Any:
    """Return (ln(N + a) - ln(n + b)) * scale + shift, given both logarithms as scalars or arrays.

    N is the document count and n the document frequency. Callers take the logarithms, so that the
    kernel can use a lookup table and compute ln(N + a) once per document.
    """
    return (log_count - log_frequency) * scale + shift


_apply_idf_formula_inline = inline(_apply_idf_formula)


def compute_idf(document_count: Array | int, frequencies: Array, settings: Settings) -> F64:
    """Return the IDF for the document `frequencies` among `document_count` documents.

    The logarithm of 0 is taken as 0.
    """
    count_offset, frequency_offset, scale, shift = _IDF_PARAMETERS[settings.idf]
    log_count = np.log(np.maximum(document_count + count_offset, 1))
    log_frequencies = np.log(np.maximum(frequencies + frequency_offset, 1))
    idf: F64 = _apply_idf_formula(log_count, log_frequencies, scale, shift)
    return idf


def compute_running_idf(
    lists: Ragged,
    is_counted: Flags,
    initial_frequencies: I64,
    initial_document_count: int,
    settings: Settings,
) -> F64:
    """Return the IDF for each value of `lists`, which has a row of term IDs per document.

    The counts start at `initial_document_count` and `initial_frequencies`, which is indexed by term
    ID. They include each document flagged in `is_counted`, up to and including the current one, so
    the result does not depend on batch boundaries.
    """
    idf, frequencies = np.empty(len(lists.values)), initial_frequencies.copy()
    _fill_running_idf(
        lists,
        is_counted,
        frequencies,
        initial_document_count,
        _IDF_PARAMETERS[settings.idf],
        _LOG_TABLE,
        idf,
    )
    return idf


def compute_tf_idf(terms: Terms, idf: F64, settings: Settings) -> F64:
    """Return the weight per term index of `terms`, under the settings `tf` and `normalize`."""
    tf, sizes = terms.counts.astype(np.float64), terms.lists.get_sizes()
    if settings.tf == "log":
        tf = 1 + np.log(tf)
    elif settings.tf == "relative":
        tf /= np.diff(terms.words.offsets).repeat(sizes)
    elif settings.tf == "max":
        tf /= _reduce_rows(np.maximum, tf, terms.lists)
    weights: F64 = tf * idf
    if settings.normalize == "l2":
        norms = np.sqrt(_reduce_rows(np.add, weights * weights, terms.lists))
        np.divide(weights, norms, out=weights, where=norms > 0)
    return weights


def _reduce_rows(operation: np.ufunc, values: F64, lists: Ragged) -> F64:
    """Reduce `values` over each row of `lists`, and repeat the result for each of its elements."""
    sizes = lists.get_sizes()
    reduced: F64 = operation.reduceat(values, lists.offsets[:-1][sizes > 0])
    return reduced.repeat(sizes[sizes > 0])


@kernel
def _fill_running_idf(
    lists: Ragged,
    is_counted: Flags,
    frequencies: I64,
    document_count: int,
    parameters: tuple[int, int, float, float],
    log_table: F64,
    idf: F64,
) -> None:
    count_offset, frequency_offset, scale, shift = parameters
    for document in range(len(is_counted)):
        document_count += is_counted[document]
        log_count = _compute_log(document_count + count_offset, log_table)
        for term_index in range(lists.offsets[document], lists.offsets[document + 1]):
            term = lists.values[term_index]
            frequencies[term] += is_counted[document]
            log_frequency = _compute_log(frequencies[term] + frequency_offset, log_table)
            idf[term_index] = _apply_idf_formula_inline(log_count, log_frequency, scale, shift)


@inline
def _compute_log(count: int, log_table: F64) -> float:
    return float(log_table[max(count, 0)] if count < len(log_table) else math.log(count))
