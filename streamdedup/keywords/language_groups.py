"""Keyword score factors that depend on the language group. Each table has a column per group.

Chinese words are already compounds, so single words score higher. In most other languages verbs are
not recognized, so a phrase must recur to score well.
"""

import numpy as np

from streamdedup.kernels.types import F64
from streamdedup.keywords.part_of_speech import (
    ADJECTIVE,
    AFFIX,
    GENERIC_NOUN,
    NOUN,
    PARTICIPLE,
    PROPER_NOUN,
    VERBAL_NOUN,
)
from streamdedup.settings.keywords import LANGUAGES

ENGLISH, UNSPACED, OTHER = range(3)

GROUP_BY_LANGUAGE = np.full(256, OTHER, np.uint8)
GROUP_BY_LANGUAGE[LANGUAGES.index("en")] = ENGLISH
GROUP_BY_LANGUAGE[[LANGUAGES.index(code) for code in ("zh", "ja", "th")]] = UNSPACED


def _build_factor_table(rows: dict[int, tuple[float, float, float]]) -> F64:
    return np.array([rows.get(row, (0, 0, 0)) for row in range(max(rows) + 1)], np.float64)


LENGTH_FACTORS = _build_factor_table(
    {1: (1.6, 6, 2), 2: (1, 1, 1), 3: (0.65, 0.5, 0.6), 4: (0.5, 0.25, 0.3)}
)
SINGLE_WORD_FACTORS = _build_factor_table({  # by the part of speech of a single-word keyword
    PARTICIPLE: (0.5, 0.5, 0.5),
    ADJECTIVE: (0.4, 0.4, 0.2),
    VERBAL_NOUN: (0.9, 0.4, 0.9),
    GENERIC_NOUN: (0.6, 0.5, 0.4),
    NOUN: (1, 1, 1),
    PROPER_NOUN: (1, 2.5, 1.4),
})  # fmt: skip
LAST_WORD_FACTORS = _build_factor_table({  # by the part of speech of a phrase's last word
    ADJECTIVE: (0.4, 0.4, 0.15),
    AFFIX: (1, 1, 1),
    VERBAL_NOUN: (0.7, 1, 0.7),
    GENERIC_NOUN: (0.5, 0.9, 0.5),
    NOUN: (1, 1, 1),
    PROPER_NOUN: (1, 1, 1.2),
})  # fmt: skip
RECURRENCE_FACTORS = np.array([1.5, 2.5, 1.8])  # for a phrase that occurs more than once
SUBSUMED_WORD_FACTORS = np.array([0.1, 0.4, 0.2])  # for a word of a recurring phrase
NESTED_OCCURRENCE_WEIGHTS = np.array([0.11, 0.3, 0.15])  # for an occurrence in a longer run
