"""Settings for terms, their weights and tags."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from streamdedup.core.errors import SettingError
from streamdedup.settings.declaration import declare_setting, to_flag_name

# At most 64. If a document's stop words match several languages equally, the first one wins.
_LANGUAGE_CODES = """
en zh es fr de pt ru ja it ar hi nl pl tr uk id sv no da cs af bg bn br ca el eo et eu fa fi ga gl
gu ha he hr hu hy ko ku la lt lv mr ms ne ro sk sl so sr st sw ta th tl ur vi yi yo zu
"""
LANGUAGES = tuple(_LANGUAGE_CODES.split())


@dataclass(frozen=True, kw_only=True, repr=False)
class KeywordSettings:
    keywords: Annotated[int, declare_setting(
        "Tags per document, up to 1000; 0 turns tagging off.", ge=0, le=1000
    )] = 10  # fmt: skip
    weighting: Annotated[Literal["phrases", "words"], declare_setting(
        "What tags are: phrases, or single words scored by tf × idf and nothing else."
    )] = "phrases"  # fmt: skip
    tf: Annotated[Literal["count", "relative", "max", "log"], declare_setting(
        "Term frequency, for words, vectors and cosine: count, relative, max or log."
    )] = "count"  # fmt: skip
    idf: Annotated[Literal["smooth", "log2", "plus-one", "none"], declare_setting(
        "Inverse document frequency: smooth, log2, plus-one or none."
    )] = "smooth"  # fmt: skip
    normalize: Annotated[Literal["none", "l2"], declare_setting(
        "With l2, a document's tf × idf weights are scaled to a length of 1. Or none."
    )] = "none"  # fmt: skip
    language: Annotated[str, declare_setting(
        "Language of the stop words and stems: auto, to detect it for each document, or an "
        "ISO 639-1 code such as en, de or zh.", is_persisted=True,
    )] = "auto"  # fmt: skip
    stems: Annotated[bool, declare_setting(
        "Count the forms of a word as one term.", is_persisted=True
    )] = True  # fmt: skip
    builtin_stop_words: Annotated[bool, declare_setting(
        "Exclude the language's stop words, numbers, symbols and single letters from the terms.",
        is_persisted=True,
    )] = True  # fmt: skip
    stop_words: Annotated[str | tuple[str, ...], declare_setting(
        "Your own stop words: a file with one on each line, or a list.", is_persisted=True
    )] = ()  # fmt: skip
    dictionary: Annotated[str | tuple[str, ...], declare_setting(
        "Chinese words to keep whole: a file in the format of jieba's, or a list.",
        is_persisted=True,
    )] = ()  # fmt: skip
    title_weight: Annotated[float, declare_setting(
        "In phrases, the factor for a word that is in the title.", ge=1, le=1000
    )] = 1.5  # fmt: skip
    heading_weight: Annotated[float, declare_setting(
        "In phrases, the factor for a word in a web page's headings.", ge=1, le=1000
    )] = 1.4  # fmt: skip
    emphasis_weight: Annotated[float, declare_setting(
        "In phrases, the factor for a word in a web page's bold and italic text.", ge=1, le=1000
    )] = 1.2  # fmt: skip
    meta_keywords_weight: Annotated[float, declare_setting(
        "In phrases, the factor for a word in a web page's meta keywords.", ge=1, le=1000
    )] = 1.5  # fmt: skip

    def __post_init__(self) -> None:
        if self.language not in ("auto", *LANGUAGES):
            codes = ", ".join(sorted(LANGUAGES))
            raise SettingError(f"language cannot be {self.language!r}: give auto or one of {codes}")
        # A state stores the words, not the path, so that it does not depend on the file.
        for name in ("stop_words", "dictionary"):
            value = getattr(self, name)
            lines = _read_lines(value, name) if isinstance(value, str) else value
            object.__setattr__(self, name, tuple(sorted(set(map(str.strip, lines)) - {""})))
        getattr(super(), "__post_init__", lambda: None)()


def _read_lines(path: str, setting_name: str) -> list[str]:
    try:
        return Path(path).expanduser().read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise SettingError(
            f"cannot read {path}: {error.strerror}. "
            f"{to_flag_name(setting_name)} takes a file or a list of words"
        ) from None
    except ValueError:
        raise SettingError(
            f"{path}, given as {to_flag_name(setting_name)}, is not UTF-8: convert it"
        ) from None
