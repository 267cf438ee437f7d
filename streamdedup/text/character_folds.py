"""Character-level text folds. Each function expects text that is already case-folded."""

import functools
import re
import unicodedata
from collections.abc import Callable
from itertools import filterfalse
from operator import methodcaller

import regex

# Excludes Indic and Thai vowel signs and kana voicing marks. U+0640 only elongates Arabic words.
_ACCENT_PATTERN = regex.compile(
    r"[[\p{Inherited}\p{Arabic}\p{Hebrew}\p{Cyrillic}]&&\p{Mn}--[\u3099\u309a\u034f]]|\u0640",
    regex.V1,
)
_LETTER_REPLACEMENTS = dict(zip("øłđðħŧıæœþ", [*"olddhti", "ae", "oe", "th"], strict=True))
_REPLACED_LETTER_PATTERN = re.compile(f"[{''.join(_LETTER_REPLACEMENTS)}]")

# Case is folded first, so a letter is listed if either its uppercase or lowercase form looks Latin.
_CYRILLIC_LOOKALIKES, _LATIN_LOOKALIKES = "авеікмнорстухјѕ", "abeikmhopctyxjs"
_TO_LATIN = (
    str.maketrans(_CYRILLIC_LOOKALIKES, _LATIN_LOOKALIKES)
    | str.maketrans("һԁԛԝүӏѵ", "hdqwylv")
    | str.maketrans("αβγεζηικμνορτυχωϳ", "abyezhikmvoptuxwj")
)
_TO_CYRILLIC = str.maketrans(_LATIN_LOOKALIKES, _CYRILLIC_LOOKALIKES)
_TO_GREEK = str.maketrans("abyezhikmvoptuxw", "αβγεζηικμνορτυχω")
_SEARCH_CYRILLIC, _SEARCH_GREEK = (
    regex.compile(rf"\p{{{script}}}").search for script in ("Cyrillic", "Greek")
)
_HAN_PATTERN = regex.compile(r"\p{Han}+")
# OpenCC converts these characters only within certain words.
_CONTEXT_DEPENDENT_HAN = str.maketrans("瞭藉覆像彷揹薰甦暱馀锺", "了借复象仿背熏苏昵余钟")
_HYPHENATION_PATTERN = regex.compile(r"(?<=[\p{L}\p{M}])[-\u2010] *(?=\p{L})")
_NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d+)*")

NUMBER_PLACEHOLDER = "0"


def remove_accents(text: str) -> str:
    return _transform_decomposed(
        text,
        lambda decomposed: _REPLACED_LETTER_PATTERN.sub(
            lambda match: _LETTER_REPLACEMENTS[match[0]], _ACCENT_PATTERN.sub("", decomposed)
        ),
    )


def fold_lookalikes(text: str) -> str:
    """Replace the Cyrillic and Greek letters that look like Latin letters with those letters."""
    return _transform_decomposed(text, lambda decomposed: decomposed.translate(_TO_LATIN))


def restore_original_scripts(words: list[str]) -> list[str]:
    """Reverse `fold_lookalikes` in the `words` that still contain a Cyrillic or Greek letter."""
    restored_words: dict[str, str] = {}
    for has_script, table in ((_SEARCH_GREEK, _TO_GREEK), (_SEARCH_CYRILLIC, _TO_CYRILLIC)):
        script_words = list(filter(has_script, filterfalse(str.isascii, words)))
        lines = _transform_decomposed("\n".join(script_words), methodcaller("translate", table))
        restored_words |= zip(script_words, lines.split("\n"), strict=False)
    return list(map(restored_words.get, words, words))


def to_simplified_chinese(text: str) -> str:
    """Replace each Chinese character with one simplified form, regardless of its context."""
    return _HAN_PATTERN.sub(lambda match: "".join(map(_to_simplified_character, match[0])), text)


def remove_hyphenation(text: str) -> str:
    return _HYPHENATION_PATTERN.sub("", text)


def mask_numbers(text: str) -> str:
    return _NUMBER_PATTERN.sub(NUMBER_PLACEHOLDER, text)


def _transform_decomposed(text: str, transform: Callable[[str], str]) -> str:
    """Apply `transform` to the NFD form of `text`, and return NFC. ASCII text is unchanged."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", transform(unicodedata.normalize("NFD", text)))


@functools.lru_cache(1 << 16)
def _to_simplified_character(character: str) -> str:
    for convert in _load_converters() * 2:  # a simplified form can be simplified again
        character = convert(character)
    return character.translate(_CONTEXT_DEPENDENT_HAN)


@functools.cache
def _load_converters() -> list[Callable[[str], str]]:
    from opencc import OpenCC

    return [OpenCC(config).convert for config in ("tw2s", "hk2s", "t2s")]
