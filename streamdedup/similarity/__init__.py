"""Similarity measures: each has a candidate filter and an exact verifier."""
