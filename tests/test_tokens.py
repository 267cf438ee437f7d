import itertools
import random
import unicodedata

import pytest

from streamdedup.text.characters import fold_case
from streamdedup.text.tokens import tokenize
from tests import oracle

EDGE_CASE_FRAGMENTS = [
    *"abAZ09 \n\t.,-_'$+=<",
    *"éÉßẞİıΣςǰŉÅﬁ½²™…€😀‍️­﻿　 ",
    *"中文かカｶﾞ゙ー㌖㈱ﷺ한각ㄱᅡﬃ",
    *"̸̣́̈ͅᾳΐกี้ำक़्िொালдЙ٣ْ",
    "word", "Longer_Than_Eight", "x" * 62, "y" * 70, " " * 9, "plain ascii text ",
]  # fmt: skip


def assert_tokens_match_oracle(texts):
    """Assert that token counts match the oracle's, and that hashes map one-to-one to tokens."""
    tokens = tokenize([text.encode() for text in texts])
    expected = [oracle.tokenize_text(text) for text in texts]
    counts = (tokens.offsets[1:] - tokens.offsets[:-1]).tolist()
    assert [
        text
        for text, expected_tokens, count in zip(texts, expected, counts, strict=True)
        if len(expected_tokens) != count
    ] == []
    pairs = set(zip(itertools.chain.from_iterable(expected), tokens.hashes.tolist(), strict=True))
    assert len(pairs) == len({token for token, _ in pairs}) == len({value for _, value in pairs})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat's 2 HATS, re-used", ["the", "cat", "s", "2", "hats", "re", "used"]),
        ("C++ costs $5 or 4€ 👍👍", ["c", "+", "+", "costs", "$", "5", "or", "4", "€", "👍", "👍"]),
        ("ＦＵＬＬ ﬁt Straße", ["full", "fit", "strasse"]),
        ("in\u00advis\u200bible", ["invisible"]),
        ("iPhone手机15です", ["iphone", "手", "机", "15", "で", "す"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("हिन्दी 한국어", ["हिन्दी", "한국어"]),
        ("cafe\u0301 CAFÉ", ["café", "café"]),
        ("... _ ", []),
    ],
)
def test_documented_examples_tokenize_as_expected(text, expected):
    assert oracle.tokenize_text(text) == expected
    assert_tokens_match_oracle([text, *expected])


def test_every_assigned_character_matches_oracle_alone_and_in_word():
    all_characters = map(chr, range(0x110000))
    assigned = [
        character
        for character in all_characters
        if unicodedata.category(character) not in ("Cn", "Co", "Cs")
    ]
    assert_tokens_match_oracle([f"{character} a{character}b" for character in assigned])


@pytest.mark.parametrize("seed", range(3))
def test_random_mixed_script_texts_match_oracle(seed):
    rng = random.Random(seed)
    assert_tokens_match_oracle(
        ["".join(rng.choices(EDGE_CASE_FRAGMENTS, k=rng.randrange(30))) for _ in range(4000)]
    )


def test_words_at_varied_block_offsets_match_oracle():
    cases = itertools.product(range(0, 66, 5), range(1, 135), ("", "é", "$", " z"))
    assert_tokens_match_oracle(
        [" " * padding + ("Ab" * 70)[:length] + suffix for padding, length, suffix in cases]
    )


def test_text_may_fold_to_more_tokens_than_bytes():
    assert_tokens_match_oracle(["㌖" * 500] * 40)


def test_token_strings_keep_original_spelling():
    tokens = tokenize(["Ünï CODE, ＷＩＤＥ 中文!".encode()])
    assert [token.decode() for token in tokens.get_strings(slice(None))] == [
        "Ünï",
        "CODE",
        "ＷＩＤＥ",
        "中",
        "文",
    ]


def test_long_combining_mark_sequence_is_normalized_in_bounded_runs():
    text = "a" + "\u0301\u0323" * 200_000
    assert fold_case(text).count("\u034f") == 400_000 // 128
    assert len(tokenize([text.encode()]).hashes) == 1
