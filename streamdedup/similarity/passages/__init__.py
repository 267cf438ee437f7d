"""Finds the passages that two documents share."""
