"""The HTTP service: documents in requests, results in responses."""
