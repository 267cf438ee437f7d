"""In-memory indexes that find the candidate matches of a document."""
