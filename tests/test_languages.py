"""Terms and keywords in languages other than English, and with user-defined word lists."""

import pytest
import rjieba

from streamdedup import Detector, SettingError
from streamdedup.settings.keywords import LANGUAGES
from streamdedup.text import languages
from streamdedup.text.language_detection import detect_languages
from streamdedup.text.tokens import tokenize
from tests.test_keywords import extract_keywords

SENTENCES = {
    "en": "Los Angeles police",
    "de": "Der Regen hat die Ernte im Süden des Landes verzögert, und die Preise steigen.",
    "fr": "La pluie a retardé la récolte dans le sud du pays, et les prix sont en hausse.",
    "es": "La lluvia ha retrasado la cosecha en el sur del país, y los precios están subiendo.",
    "pt": "A chuva atrasou a colheita no sul do país, e os preços não param de subir.",
    "it": "La pioggia ha ritardato il raccolto nel sud del paese, e i prezzi sono più alti.",
    "nl": "De regen heeft de oogst in het zuiden van het land vertraagd, maar niet veel.",
    "pl": "Deszcz opóźnił żniwa na południu kraju, ale ceny nie są jeszcze wysokie.",
    "ru": "Дождь задержал урожай на юге страны, и цены уже выше, чем были.",
    "uk": "Дощ затримав урожай на півдні країни, і ціни вже вищі, ніж були.",
    "ar": "أخر المطر الحصاد في جنوب البلاد، لكن الأسعار لم ترتفع بعد.",
    "zh": "可可涨价",
    "ja": "大雨でカカオの収穫が遅れ、価格が上昇している。",
}
CHINESE_TEXT = "巴西南部连降大雨，可可产量下降。出口商认为可可产量还会下降，巧克力价格将上涨。"


def extract_terms(text, **settings):
    return Detector(**settings).vectors([text])[1]


def test_language_is_detected_per_document():
    language_indices = detect_languages(
        tokenize([text.encode() for text in SENTENCES.values()]), "auto"
    )
    assert [LANGUAGES[index] for index in language_indices] == list(SENTENCES)


def test_language_without_stop_words_is_detected_by_letters():
    headlines = {"ru": "Банк снизил ставку", "uk": "Банк підняв ставку", "ko": "한국은행 금리 인하"}
    language_indices = detect_languages(
        tokenize([text.encode() for text in headlines.values()]), "auto"
    )
    assert [LANGUAGES[index] for index in language_indices] == list(headlines)


def test_language_setting_accepts_only_supported_codes():
    for language in LANGUAGES:
        assert extract_keywords("Xylophonq", language=language) == ["Xylophonq"]
    with pytest.raises(SettingError, match=r"language cannot be 'english'.* en, "):
        Detector(language="english")


def test_stop_words_and_stemming_use_document_language():
    texts = ["The die is in the war of the Preise", "Die Preise und der Preis war nicht hoch"]
    matrix, terms = Detector().vectors(texts)
    assert [{terms[index] for index in row.indices} for row in matrix] == [
        {"die", "war", "preis"},
        {"preis"},
    ]
    assert extract_terms(texts[0], language="de") == ["is", "of", "preis", "the"]


def test_topic_words_are_not_stop_words():
    assert set(extract_keywords("Россия и Москва: война уже идёт")) >= {"Россия", "Москва"}


def test_ukrainian_keywords_exclude_verbs_fragments_and_inflected_duplicates():
    text = "Міська рада продала об’єкт. Про об'єкт міської ради пишуть уже п’ять років у Львові."
    assert set(extract_keywords(text)) == {"Міська рада", "об’єкт", "Львові"}


@pytest.mark.parametrize(
    "forms", ["рада ради радою", "вартість вартості вартістю", "компанія компанії компаній"]
)
def test_ukrainian_inflections_share_one_stem(forms):
    assert len(set(languages.stem_words(forms.split(), "uk"))) == 1


def test_chinese_segmentation_matches_rjieba():
    text = CHINESE_TEXT * 200 + "他买了3件T恤和iPhone手机"
    settings = {"builtin_stop_words": False, "stems": False, "idf": "none"}
    matrix, terms = Detector(**settings).vectors([text])
    words = [word.lower() for word in rjieba.cut(text) if word.isalnum()]
    assert dict(zip(terms, matrix.toarray()[0], strict=True)) == {
        word: words.count(word) for word in words
    }


def test_chinese_keywords_are_words_and_phrases():
    keywords = extract_keywords(CHINESE_TEXT)
    assert keywords[0] == "可可产量"
    assert any("巴西" in keyword for keyword in keywords)
    assert not any(
        stop_word in keyword for keyword in keywords for stop_word in ("认为", "将", "还")
    )
    city_keywords = extract_keywords("北京市，北京，北京市，北京")
    assert len([keyword for keyword in city_keywords if "北京" in keyword]) == 1


def test_japanese_keywords_are_kanji_and_katakana_runs():
    assert set(extract_keywords(SENTENCES["ja"])) == {"大雨", "カカオ", "収穫", "価格", "上昇"}


def test_user_dictionary_affects_only_its_detector(tmp_path):
    text, path = "我们研究气调贮藏和5G基站", tmp_path / "words.txt"
    path.write_text("\ufeff气调贮藏 30 n\r\n\r\n5G基站\r\n")
    assert extract_terms(text, dictionary=path) == ["5g基站", "气调贮藏", "研究"]
    assert "气调贮藏" in extract_terms(text, dictionary=["气调贮藏"])
    assert "气调贮藏" not in extract_terms(text)


def test_stop_words_and_stemming_are_configurable():
    text = "The prices of 2 Reuter crops"
    assert extract_terms(text) == ["crop", "price", "reuter"]
    assert extract_terms(text, stop_words=["REUTER"], stems=False) == ["crops", "prices"]
    assert extract_terms(text, stop_words=["of"], builtin_stop_words=False) == [
        "2", "crop", "price", "reuter", "the",
    ]  # fmt: skip


def test_state_persists_stop_words_and_rejects_different_list(tmp_path):
    state_path, stop_words_path = tmp_path / "state.db", tmp_path / "stop.txt"
    stop_words_path.write_text("reuter\nsugar\n")
    Detector(state=state_path, stop_words=stop_words_path).close()
    Detector(state=state_path, stop_words=["sugar", "reuter"]).close()
    stop_words_path.unlink()
    with Detector(state=state_path) as detector:
        assert [keyword.term for keyword in detector.add(["cocoa, Reuter"])[0].keywords] == [
            "cocoa"
        ]
    with pytest.raises(SettingError, match="stop-words is rum, but the state"):
        Detector(state=state_path, stop_words=["rum"])
    with pytest.raises(SettingError, match=r"cannot read .*stop\.txt.* stop-words takes a file"):
        Detector(stop_words=stop_words_path)
