"""A brute-force reference implementation of the documented behaviour, used as a test oracle."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache

import regex
from rapidfuzz.distance import Levenshtein

_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")


@cache
def _classify_character(character):
    def has_property(name):
        return regex.match(rf"\p{{{name}}}", character)

    if has_property("Default_Ignorable_Code_Point"):
        return "invisible"
    if has_property("Letter") or has_property("Number"):
        is_unspaced = character == "ー" or any(map(has_property, _UNSPACED_SCRIPTS))
        return "unspaced" if is_unspaced else "letter"
    if has_property("Mark"):
        return "mark"
    return "symbol" if character == "+" or has_property("So") or has_property("Sc") else "separator"


def tokenize_text(text):
    visible = "".join(
        character for character in text if _classify_character(character) != "invisible"
    )
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())
    token_list, previous_class = [], "separator"
    for character in folded:
        character_class = _classify_character(character)
        is_attached_mark = character_class == "mark" and previous_class in ("letter", "unspaced")
        if is_attached_mark or character_class == previous_class == "letter":
            token_list[-1] += character
            continue
        if character_class in ("letter", "unspaced", "symbol"):
            token_list.append(character)
        previous_class = character_class
    return token_list


def compute_shingles(text, size=3, multiset=False):
    """Return the set of token n-grams. With `multiset`, each has its occurrence number."""
    words, occurrences = tokenize_text(text), Counter()
    ngrams = zip(*(words[offset:] for offset in range(min(size, len(words)))), strict=False)
    return (
        {(ngram, occurrences.update([ngram]) or occurrences[ngram]) for ngram in ngrams}
        if multiset
        else set(ngrams)
    )


def compute_jaccard(first, second):
    return len(first & second) / len(first | second)


def make_jaccard_scorer(shingle=3, multiset=False):
    """Return a function that computes the Jaccard similarity of two texts' shingles."""
    get_shingles = cache(lambda text: compute_shingles(text, shingle, multiset))
    return lambda first, second: compute_jaccard(get_shingles(first), get_shingles(second))


def make_edit_scorer(max_edits=2):
    """Return a function that computes two texts' edit similarity, or 0 beyond `max_edits`."""

    def score_texts(*texts):
        folded = (unicodedata.normalize("NFKC", text).casefold() for text in texts)
        first, second = (" ".join(text.split()) for text in folded)
        distance, max_length = Levenshtein.distance(first, second), max(len(first), len(second))
        return (max_length - distance) / max_length if distance <= max_edits else 0

    return score_texts


def compute_tfidf_vector(text, document_count, document_frequencies, max_terms):
    """Return the L2-normalized vector of the top `max_terms` words by count times smooth IDF.

    Ties are broken by first occurrence in `text`.
    """
    counts = Counter(word for word in tokenize_text(text) if not word.isdigit())
    idf = {
        word: math.log(1 + document_count) - math.log(1 + document_frequencies[word]) + 1
        for word in counts
    }
    top_terms = Counter({word: counts[word] * idf[word] for word in counts}).most_common(max_terms)
    norm = math.hypot(*(weight for _, weight in top_terms))
    return {word: weight / norm for word, weight in top_terms}


def compute_dot_product(first, second):
    return sum(weight * second.get(word, 0) for word, weight in first.items())


def extract_numbers(text):
    return regex.findall(r"\d+(?:[.,]\d+)*", text)


def is_subsequence(items, sequence):
    remaining = iter(sequence)
    return all(item in remaining for item in items)


def get_record_text(record):
    return "\n".join(record[name] for name in ("title", "text") if name in record)


@dataclass(eq=False)
class StoredDocument:
    seq: int
    id: object
    key: object  # scope and id; None if the record had no id
    record: dict
    text: str
    status: str = "original"
    representative: "StoredDocument" = None  # the kept document of the cluster
    is_forgotten: bool = False


class ReferenceModel:
    """A reference detector that compares each document with every earlier one."""

    def __init__(
        self, threshold=0.8, score=None, scoped=False, max_matches=10, window=None,
        protect_numbers=False, owner_field=None, revisions=True,
    ):  # fmt: skip
        self.threshold, self.score, self.scoped = threshold, score or make_jaccard_scorer(), scoped
        self.max_matches, self.window = max_matches, window
        self.protect_numbers, self.owner_field = protect_numbers, owner_field
        self.revisions, self._documents, self._window_start = revisions, [], 0

    def refresh_window(self):
        """Advance the window start, and return the window's documents that are not forgotten."""
        if self.window:
            self._window_start = max(self._window_start, len(self._documents) - self.window)
        return [
            stored for stored in self._documents[self._window_start :] if not stored.is_forgotten
        ]

    def add(self, record):
        """Store `record` and return `(id, seq, status, cluster, matches, is_revision)`."""
        live_documents, seq, scope = (
            self.refresh_window(),
            len(self._documents) + 1,
            self._get_scope(record),
        )
        key = (scope, str(record["id"])) if "id" in record else None
        incoming = StoredDocument(
            seq, record.get("id", f"#{seq}"), key, record, get_record_text(record)
        )
        incoming.representative, matches = incoming, []
        previous = next(
            (stored for stored in reversed(live_documents) if key and stored.key == key), None
        )
        previous = previous if self.revisions else None
        is_revision = previous is not None and previous.text != incoming.text
        is_kept_id = (
            previous
            and previous.representative in live_documents
            and previous.representative.key == key
        )
        is_revision |= bool(previous) and previous.record.get("partly_read") != record.get(
            "partly_read"
        )
        must_keep = (is_revision and is_kept_id) or record.get("partly_read")
        if (
            previous
            and not is_revision
            and previous.representative in live_documents
            and self._is_current(previous.representative)
        ):
            incoming.status, incoming.representative = "repeat", previous.representative
        elif not tokenize_text(incoming.text):
            incoming.status = "empty"
        else:
            self._prepare_document(incoming)
            scored = [
                (self._score_pair(incoming, stored), stored)
                for stored in live_documents
                if self._is_candidate(incoming, stored)
            ]
            above_threshold = self._rank_matches(incoming, scored)
            reported = above_threshold[: self.max_matches]
            if kept_matches := [
                pair
                for pair in above_threshold
                if not must_keep and self._is_duplicate_of(incoming, pair[1])
            ]:
                incoming.status, incoming.representative = "duplicate", kept_matches[0][1]
                reported[-1] = reported[-1] if kept_matches[0] in reported else kept_matches[0]
            matches = [(stored.id, stored.seq, score) for score, stored in reported]
        self._documents.append(incoming)
        return incoming.id, seq, incoming.status, incoming.representative.id, matches, is_revision

    def forget(self, document_id, scope=None):
        for stored in self._documents:
            stored.is_forgotten |= stored.key == (scope, str(document_id))

    def count_document_frequencies(self):
        """Return the document count and each word's document frequency, without stemming."""
        counted_records = [
            stored.record for stored in self.refresh_window() if stored.status != "repeat"
        ]
        word_sets = (
            set(tokenize_text(f"{record.get('title', '')} {record['text']}"))
            for record in counted_records
        )
        return len(counted_records), Counter(
            word.encode() for word_set in word_sets for word in word_set if not word.isdigit()
        )

    def _prepare_document(self, incoming):
        """Hook called before scoring, for a measure that depends on the earlier documents."""

    def _rank_matches(self, incoming, scored):
        """Return the (score, document) pairs of `scored` that match, best first."""
        matches = [(score, stored) for score, stored in scored if score >= self.threshold]
        return sorted(matches, key=lambda pair: (-pair[0], pair[1].seq))

    def _score_pair(self, incoming, stored):
        return self.score(incoming.text, stored.text)

    def _is_candidate(self, incoming, stored):
        owner = incoming.record.get(self.owner_field)
        return (
            stored.status == "original"
            and self._get_scope(stored.record) == self._get_scope(incoming.record)
            and not (self.revisions and incoming.key and stored.key == incoming.key)
            and not (owner and stored.record.get(self.owner_field) == owner)
        )

    def _is_duplicate_of(self, incoming, stored):
        has_numbers = is_subsequence(extract_numbers(incoming.text), extract_numbers(stored.text))
        return self._is_current(stored) and (has_numbers or not self.protect_numbers)

    def _is_current(self, kept):
        if not (self.revisions and kept.key):
            return True
        later_documents = self._documents[kept.seq :]
        return all(
            stored.status == "repeat" for stored in later_documents if stored.key == kept.key
        )

    def _get_scope(self, record):
        return record["site"] if self.scoped else None
