"""The log of everything decided, the stores that hold it, and its replica in memory."""
