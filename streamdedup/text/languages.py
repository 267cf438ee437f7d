"""Stop words and stemmers by language. Languages are identified by ISO 639-1 code."""

import functools

import Stemmer
import stopwordsiso

from streamdedup.text import english, ukrainian
from streamdedup.text.characters import fold_case

# Some stopwords-iso lists were built by frequency and contain topic words, which are excluded.
_TOPIC_WORDS = {
    "de": "ag ei ende ernst gott mann mensch menschen mittel morgen ordnung recht rechte suche uhr",
    "es": "acuerdo cuenta embargo empleo estado estados general medio pais poder trabajo valor",
    "fr": "droite essai force état été mine naturel naturelle naturelles parole pièce sein valeur",
    "it": "città citta consiglio forza futuro generale gruppo mondo paese stato stati uomo vita",
    "ms": "jan feb mac apr jun julai ogos sept okt nov dis",
    "pt": "apoio conselho direita estado grupo obra poder povo sistema trabalho valor viagem área",
    "ru": """белый вечер вода война вопрос глаз голова голос город дверь дело деньги дом дорога друг
        душа жена женщина жизнь земля книга комната лицо люди мать машина мир мира москва народ нога
        ночь окно отец плечо пол правда путь работа ребенок россия рука русский свет сила слово
        советский стол страна товарищ улица утро человек""",
}
_EXTRA_STOP_WORDS = {"uk": ukrainian.STOP_WORDS}


@functools.cache
def get_stop_words(language: str) -> frozenset[str]:
    """Return the stop words of `language`, folded like tokens. The set may be empty."""
    if language == "en":
        return english.STOP_WORDS
    iso_words = fold_case("\n".join(stopwordsiso.stopwords(language))).split("\n")
    topic_words = _TOPIC_WORDS.get(language, "").split()
    return (
        frozenset(iso_words)
        .union(_EXTRA_STOP_WORDS.get(language, ()))
        .difference(topic_words, [""])
    )


def stem_words(words: list[str], language: str) -> list[str]:
    """Return the stem of each folded word, or `words` itself if `language` has no stemmer."""
    if language == "uk":
        return list(map(ukrainian.stem_word, words))
    try:
        stemmer = Stemmer.Stemmer(language, 0)  # cheap to create, and not thread-safe
    except KeyError:
        return words
    stemmed: list[str] = stemmer.stemWords(words)
    return (
        stemmed
        if all(stemmed)
        else [stem or word for stem, word in zip(stemmed, words, strict=True)]
    )
