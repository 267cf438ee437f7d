"""Keyword extraction: turns tokens into terms, and ranks words and phrases by TF-IDF."""
