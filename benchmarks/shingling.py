"""Text splitting for the peers. It has no imports, so peers do not pay to load streamdedup."""

THRESHOLD = 0.8


def get_text(record):
    title = record.get("title")
    return f"{title}\n{record['text']}" if title else record["text"]


def split_words(text):
    return text.lower().split()


def compute_shingles(text):
    tokens = text.lower().split()
    trigrams = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return list(map(" ".join, trigrams)) or [" ".join(tokens)]


def compute_character_shingles(text):
    """Return character trigrams, for Chinese text, which has no spaces between words."""
    return [text[start : start + 3] for start in range(max(len(text) - 2, 1))]
