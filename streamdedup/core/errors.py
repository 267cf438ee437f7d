"""User-facing errors. Each message is one line that names the cause and the remedy."""


class StreamdedupError(Exception):
    """The base class of every error that streamdedup raises deliberately."""


class SettingError(StreamdedupError, ValueError):
    """A setting or an argument is unknown, out of range, or in conflict with the state."""


class InputError(StreamdedupError):
    """An input as a whole cannot be read. One bad record is a rejection instead."""


class OutputError(StreamdedupError):
    """The results cannot be written."""


class StateError(StreamdedupError):
    """The state is damaged, foreign, of a newer format, or has lost writes."""


class LostWritesError(StateError):
    """The state backend no longer has data that it acknowledged."""

    def __init__(self, backend_name: str, lost_data: str) -> None:
        super().__init__(
            f"{backend_name} has lost {lost_data}: restore it from a backup, "
            "or rebuild it from its input (for a topic, with worker --rebuild)"
        )


class SupersededError(StreamdedupError):
    """Another process has advanced the same source, so this process's batch may be stale."""


class UnavailableError(StreamdedupError):
    """Kafka or the state backend is temporarily unavailable. Retrying is safe."""
