"""Creates the index that a measure requires."""

from streamdedup.index.inverted_index import InvertedIndex
from streamdedup.index.lsh_index import LshIndex
from streamdedup.index.search import CandidateIndex


def create_index(keys_per_document: int, expected_row_count: int = 0) -> CandidateIndex:
    """Return an empty index. `keys_per_document` comes from the `MeasureRequirements`."""
    return LshIndex(keys_per_document, expected_row_count) if keys_per_document else InvertedIndex()
