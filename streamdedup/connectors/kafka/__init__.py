"""Consumes documents from Kafka and produces results to Kafka."""
