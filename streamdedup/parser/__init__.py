"""Parses input records into documents."""
