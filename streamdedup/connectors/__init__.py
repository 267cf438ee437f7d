"""Sources and sinks, and the batch loop that connects them to the engine."""
