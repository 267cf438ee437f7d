"""Worker monitoring: Prometheus metrics, health checks and periodic log summaries."""
