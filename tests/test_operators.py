"""Signs and operators count, layout does not, and variants of one character are equal."""

import random
import textwrap

import numpy as np
import pytest

from streamdedup import Detector
from streamdedup.text.characters import get_character_table
from streamdedup.text.tokens import tokenize, tokenize_with_plain
from tests.test_tokens import EDGE_CASE_FRAGMENTS

DIFFERENT_SYMBOLS = [
    ("Balance: -500 USD", "Balance: 500 USD"), ("-500", "500"), ("loss −3", "loss 3"),
    ("fell to –4 C", "fell to 4 C"), ("net -$5", "net $5"), ("net $-5", "net $5"),
    ("x = -.5", "x = .5"), ("total 500-", "total 500"), ("气温-5度", "气温5度"),
    ("6 * 3", "6 / 3"), ("6*3", "6-3"), ("6 * 3", "6 - 3"), ("6 × 3", "6 ÷ 3"), ("2**3", "2*3"),
    ("7 // 2", "7 / 2"), ("(a)*(b)", "(a)(b)"), ("x*-1", "x/-1"), ("x^2", "x*2"),
    ("x < y", "x > y"), ("x<y", "x<=y"), ("x = y", "x == y"), ("a == b", "a != b"),
    ("x <y", "x >y"), ("p ≤ 0.05", "p ≥ 0.05"), ("≤ 5", "≥ 5"), (">5 mg", "5 mg"),
    ("a << 2", "a >> 2"), ("a && b", "a || b"), ("a & b", "a | b"), ("if (!x)", "if (x)"),
    ("x -= 1", "x = 1"), ("x *= 2", "x /= 2"), ("y = -x", "y = x"), ("return -x;", "return x;"),
    ("count--;", "count;"), ("C# developer", "C developer"), ("F#", "F"), ("~5 km", "5 km"),
    ("Dose .5 mg", "Dose 5 mg"), ("Fee is 5%", "Fee is 5"), ("5‰", "5%"), ("涨５％", "涨５"),
    ("Grade A-", "Grade A"), ("rated BBB- now", "rated BBB now"), ("type AB-, O-", "type AB, O"),
]  # fmt: skip
SAME_MEANING = [
    ("6 * 3", "6*3"), ("x < y", "X<Y."), ("5 %", "5%"), ("−5", "-5"), ("x ＜ y", "x < y"),
    ("½ cup", "1/2 cup"), ("C# (remote)", "c#, remote"), ("**6** * 3", "6 * 3"),
    ("well-known", "well known"), ("2-1", "2 – 1"), ("5%-10%", "5% - 10%"), ("a--b", "a — b"),
    ("wait...5 more", "wait … 5 more"), ("pre- and post-war", "pre and post war"),
    ("> > one\n>> two\n>three", "one two three"), ("* one\n  * two\n- 3", "one two 3"),
    ("→ one\n• two", "one two"), ("## One ##\n=====\n* * *\n---\ntwo", "one two"),
    ("== One ==\ntwo\n===", "one two"), ("*one* **two** ***three*** _four_", "one two three four"),
    ("**5** or *6*, ~~7~~", "5 or 6, 7"), ("*well*-known", "well-known"),
    ("这是**重点**内容和*强调*文字", "这是重点内容和强调文字"), ("Stop! Go!", "stop go"),
    ("| a | 5 |\n|---|:-:|\n| b | 6 |", "a 5 b 6"), ("<<one>> two", "«one» two"),
    ("#one #2", "one 2"), ("5\u200b% of -\u200b3", "5% of -3"),
]  # fmt: skip
VARIANTS = [
    ("Премʼєр і пʼять", "Прем'єр і п’ять"), ("قیمت کشور", "قيمت كشور"),
    ("٢٥ ۲۵ २५ -٣", "25 25 25 -3"),
]  # fmt: skip


def is_exact_match(first, second, **settings):
    with Detector(threshold=1, **settings) as detector:
        return detector.add([first, second])[1].status == "duplicate"


@pytest.mark.parametrize("settings", [{}, {"preset": "mirror"}, {"preset": "plagiarism"}])
def test_signs_and_operators_distinguish_texts(settings):
    assert [pair for pair in DIFFERENT_SYMBOLS if is_exact_match(*pair, **settings)] == []


def test_fold_symbols_ignores_signs_and_operators():
    assert all(is_exact_match(*pair, fold="symbols") for pair in DIFFERENT_SYMBOLS)


@pytest.mark.parametrize("settings", [{}, {"fold": "accents"}])
def test_layout_and_variants_do_not_distinguish_texts(settings):
    pairs = SAME_MEANING + VARIANTS
    assert [pair for pair in pairs if not is_exact_match(*pair, **settings)] == []


def test_edit_measure_unifies_variants():
    pairs = [*VARIANTS, ("Ca’ d’Oro", "Ca' d'Oro")]
    assert all(is_exact_match(*pair, measure="edit") for pair in pairs)


@pytest.mark.parametrize("settings", [{}, {"fold": "stems"}, {"measure": "edit"}])
def test_turkish_case_keeps_dotted_and_dotless_i_apart(settings):
    assert is_exact_match("ILIK İZMİR I\u0307LE", "ılık İzmir ile", language="tr", **settings)
    assert not is_exact_match("KIR", "kir", language="tr", **settings)
    assert is_exact_match("KIR", "kir", **settings)


def test_fold_digits_includes_the_sign():
    assert is_exact_match("net -1,250.5 or .5 cts", "net 3 or 4 cts", fold="digits")


@pytest.mark.parametrize("preset", ["mirror", "plagiarism"])
def test_presets_ignore_line_end_hyphenation(preset):
    text = "A well-known committee recommended additional COVID-19 funding для регіонів"
    broken = "A well-\nknown com-\r\n  mittee recom\u00ad\nmended addi- tional COVID-\n19 funding "
    broken += "для регі-\nонів"
    assert is_exact_match(text, broken, preset=preset)
    assert not is_exact_match(text, broken)


def test_passage_offsets_span_hyphenated_words():
    words = "alpha bravo charlie delta echo foxtrot golf hotel india juliett kilo lima mike oscar"
    copied = f"inter-\nnational {words} trans-\nport"
    with Detector(preset="plagiarism") as detector:
        results = detector.add([f"international {words} transport", f"so be it: {copied} ends"])
    [passage] = results[1].matches[0].passages
    assert (passage.start, passage.end) == (10, 10 + len(copied))


def test_quoting_and_wrapping_keep_the_operators_of_prose():
    text = "Acme <ACM> said 1986/87 profit rose 5% to -3.5 mln, p < .05, at AT&T and C# shops. " * 3
    for width in range(12, 80):
        lines = textwrap.wrap(text, width, break_on_hyphens=False)
        assert is_exact_match(text, "\n".join(f"> {line}" for line in lines), keywords=0)


@pytest.mark.parametrize("seed", range(3))
def test_extended_tokens_agree_across_code_paths(seed):
    rng = random.Random(seed)
    pieces = [*EDGE_CASE_FRAGMENTS, *"-.*/<>=#%!&|^~ 55aa" * 3, *"−≤→ʼی"]
    is_set, table = np.zeros(1, np.bool_), get_character_table(True, False)
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randrange(40)))
        tokens, plain = tokenize_with_plain([text.encode()], is_set, table)
        expected = tokenize([text.encode()])
        assert plain.hashes.tolist() == expected.hashes.tolist()
        assert plain.starts.tolist() == expected.starts.tolist()
        if "I" not in text.upper() and "İ" not in text:  # Turkish never takes the ASCII path
            by_character = tokenize([text.encode()], is_set, get_character_table(True, True))
            assert tokens.hashes.tolist() == by_character.hashes.tolist(), text
