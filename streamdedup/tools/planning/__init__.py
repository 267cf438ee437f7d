"""Estimates from a sample how given settings will behave on a whole collection."""
