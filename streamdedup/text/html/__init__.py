"""Extracts the main text of web pages."""
