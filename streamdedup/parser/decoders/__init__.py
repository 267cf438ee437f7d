"""Decoders from the bytes of a record to its fields."""
