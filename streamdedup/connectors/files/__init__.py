"""Runs over input files, and their output."""
