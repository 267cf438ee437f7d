"""Structured fields of log records, which the JSON log format includes."""

FIELDS_ATTRIBUTE = "fields"  # the attribute of `logging.LogRecord`


def build_event_fields(name: str, **fields: object) -> dict[str, object]:
    """Return the `extra` argument for a logging call, with the event `name` and `fields`."""
    return {FIELDS_ATTRIBUTE: {"event": name, **fields}}
