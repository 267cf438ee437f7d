import random

import numpy as np
import pytest

from streamdedup.settings import parse_settings
from streamdedup.text.folds import TextNormalizer
from streamdedup.text.positions import compute_character_spans
from streamdedup.text.tokens import tokenize
from tests import oracle
from tests.test_tokens import EDGE_CASE_FRAGMENTS


def extract_span_texts(texts, fold=()):
    """Return, for each text, the substring that each token's character span covers."""
    contents = [text.encode() for text in texts]
    tokens = TextNormalizer(parse_settings({"fold": fold})).fold_tokens(
        tokenize(contents), np.zeros(len(texts), bool)
    )
    spans = list(map(slice, *compute_character_spans(tokens, contents)))
    token_ranges = map(slice, tokens.offsets, tokens.offsets[1:])
    return [
        [text[span] for span in spans[token_range]]
        for text, token_range in zip(texts, token_ranges, strict=True)
    ]


@pytest.mark.parametrize(
    "words",
    [
        ["Plain", "x" * 200, "naïve", "中", "😀"],
        ["Cafe\u0301", "ﬁne", "Straße", "in\u200bvis\u00adible", "e\u0301\u200d\u0323", "ＷＩＤＥ"],
        ["\u0958\u093fला", "क्\u200dष", "हिन्दी", "ক\u09c7\u09be"],
        ["ที่", "นี่", "ก\u0e48\u0e38", "ﬃ"],
        ["\u1112\u1161\u11ab글", "ㅠㅠ", "ㄱㅏ", "ｶﾞ", "끝"],
        ["ΐ", "J\u030cOB", "İ", "\u1fb3\u0301", "end"],
        ["a" + "\u0301\u0323" * 200, "b" + "\u093e" * 300, "end"],
    ],
)
def test_spans_cover_words_in_original_spelling(words):
    texts = ["first é", "\ufeff" + " \u200b… \u2060".join(words), "", "last"]
    assert extract_span_texts(texts) == [["first", "é"], words, [], ["last"]]


def test_tokens_from_one_character_share_its_span():
    assert extract_span_texts(["½ x", "e\u0301 ½ x", "\u0301\u200b"]) == [
        ["½", "½", "x"],
        ["e\u0301", "½", "½", "x"],
        [],
    ]


def test_spans_of_folded_tokens_cover_original_text():
    text = "The cafe\u0301s took 1,250.50 in a day"
    assert extract_span_texts([text], ["stopwords", "digits", "stems"]) == [
        ["cafe\u0301s", "1,250.50", "day"]
    ]


def test_spans_of_random_text_contain_their_tokens():
    rng = random.Random(0)
    texts = ["".join(rng.choices(EDGE_CASE_FRAGMENTS, k=rng.randrange(20))) for _ in range(2000)]
    for text, spans in zip(texts, extract_span_texts(texts), strict=True):
        for token, span in zip(oracle.tokenize_text(text), spans, strict=True):
            assert token in oracle.tokenize_text(span), (text, token)
            assert span == span.strip(" \u200d\u00ad")
