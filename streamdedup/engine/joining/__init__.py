"""Similarity joins: every pair within the threshold, in one input or between two."""
