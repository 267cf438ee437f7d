"""The library's interface: `Detector`, `deduplicate`, `annotate` and `join`."""
