"""The package's entry point: extracts a batch's terms, and then ranks its keywords."""

import numpy as np

from streamdedup.core.documents import DocumentBatch
from streamdedup.core.results import SCORE_DIGITS, Keyword
from streamdedup.kernels.types import F64, U8
from streamdedup.keywords.chinese import ChineseSegmenter
from streamdedup.keywords.field_boost import apply_field_boosts, compute_title_boosts
from streamdedup.keywords.keyword_spans import build_keywords, select_words
from streamdedup.keywords.lexicon import Lexicon, Terms
from streamdedup.keywords.phrases import select_phrases
from streamdedup.keywords.segmentation import TOKEN_SET_LANGUAGE, merge_tokens
from streamdedup.keywords.weights import compute_tf_idf
from streamdedup.keywords.word_analyzer import WordAnalyzer
from streamdedup.settings import Settings
from streamdedup.text.language_detection import detect_languages
from streamdedup.text.tokens import Tokens, tokenize

_WEIGHT_DIGITS = 8  # enough to compare with a textbook's figures


class Tagger:
    """Extracts terms and keywords from batches of documents. It is thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._segmenter = settings, ChineseSegmenter(settings.dictionary)
        self._lexicon = Lexicon(WordAnalyzer(settings, self._segmenter))

    def extract_terms(self, documents: DocumentBatch, tokens: Tokens) -> Terms:
        languages = detect_languages(tokens, self.settings.language)
        languages[documents.get_array("is_set", np.bool_)] = TOKEN_SET_LANGUAGE
        terms = self._extract_terms(tokens, languages)
        needs_phrases = self.settings.keywords and self.settings.weighting == "phrases"
        return terms._replace(
            boosts=self._compute_boosts(documents, terms) if needs_phrases else None,
            categories=documents.columns.get("category", ()),
        )

    def rank_keywords(self, terms: Terms, idf: F64) -> list[list[Keyword]]:
        """Return each document's keywords, best first. `idf` has one element per term index."""
        max_keywords, text = self.settings.keywords, terms.words.text
        if terms.boosts is None:
            selected = select_words(terms, compute_tf_idf(terms, idf, self.settings), max_keywords)
            return build_keywords(text, selected, _WEIGHT_DIGITS)
        return build_keywords(
            text, select_phrases(terms, idf, terms.boosts, max_keywords), SCORE_DIGITS
        )

    def _extract_terms(self, tokens: Tokens, languages: U8) -> Terms:
        return self._lexicon.extract_terms(
            merge_tokens(tokens, languages, self._segmenter), languages
        )

    def _compute_boosts(self, documents: DocumentBatch, terms: Terms) -> F64:
        settings = self.settings
        has_title = documents.get_array("has_title", np.bool_)
        boosts = compute_title_boosts(terms, has_title, settings.title_weight)
        if pages := {
            index: page
            for index, page in enumerate(documents.columns.get("boosted_fields", ()))
            if page
        }:
            factors = (
                settings.heading_weight,
                settings.emphasis_weight,
                settings.meta_keywords_weight,
            )
            texts = [(page.headings, page.emphasis, page.meta_keywords) for page in pages.values()]
            tokens = tokenize([text.encode() for page_texts in texts for text in page_texts])
            field_documents = np.repeat(list(pages), len(factors))
            field_terms = self._extract_terms(tokens, terms.languages[field_documents])
            apply_field_boosts(
                terms, field_terms, field_documents, np.tile(factors, len(pages)), boosts
            )
        return boosts
