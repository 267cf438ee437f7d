"""Boosts terms by field: the title, and a web page's headings, emphasis and meta keywords."""

import numpy as np

from streamdedup.core.documents import FIELD_END
from streamdedup.kernels.compiler import kernel
from streamdedup.kernels.tables import StringTable
from streamdedup.kernels.types import F64, I32, I64, Flags
from streamdedup.keywords.lexicon import NO_TERM_INDEX, Terms
from streamdedup.text.tokens import Tokens

_FIELD_END = ord(FIELD_END)


def compute_title_boosts(terms: Terms, has_title: Flags, factor: float) -> F64:
    """Return, per term index, `factor` if the term is in its document's title, or else 1."""
    boosts = np.ones(len(terms.counts))
    _boost_title_terms(terms.words, terms.term_indices, has_title, factor, boosts)
    return boosts


def apply_field_boosts(
    terms: Terms, field_terms: Terms, field_documents: I64, factors: F64, boosts: F64
) -> None:
    """Raise `boosts` in place to a field's factor, for each term that occurs in that field.

    `field_terms` has one row per field. Field `i` belongs to the document `field_documents[i]` and
    has the factor `factors[i]`.
    """
    table = StringTable()
    table.intern_strings(terms.vocabulary)
    field_term_ids = table.intern_strings(field_terms.vocabulary)[field_terms.lists.values]
    documents = np.arange(len(terms.languages))
    keys = documents.repeat(terms.lists.get_sizes()) * len(table) + terms.lists.values
    field_keys = field_documents.repeat(field_terms.lists.get_sizes()) * len(table) + field_term_ids
    for factor in np.unique(factors):
        is_boosted = np.isin(
            keys, field_keys[factors.repeat(field_terms.lists.get_sizes()) == factor]
        )
        np.maximum(boosts, factor, out=boosts, where=is_boosted)


@kernel
def _boost_title_terms(
    words: Tokens, term_indices: I32, has_title: Flags, factor: float, boosts: F64
) -> None:
    for document in range(len(has_title)):
        title_end, stop = words.bounds[document], words.bounds[document + 1]
        while has_title[document] and title_end < stop and words.text[title_end] != _FIELD_END:
            title_end += 1
        for word in range(words.offsets[document], words.offsets[document + 1]):
            if words.starts[word] >= title_end:
                break
            if term_indices[word] != NO_TERM_INDEX:
                boosts[term_indices[word]] = factor
