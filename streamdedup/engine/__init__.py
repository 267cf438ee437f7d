"""The engine: analyzes batches, decides each document's status, and appends to the state."""
