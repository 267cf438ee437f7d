"""Formats an alert as one line of terminal output."""

import json
from datetime import datetime

import msgspec

from streamdedup.connectors.kafka.output_lines import KafkaAlertLine
from streamdedup.core.results import Id

_MAX_MATCHES, _MAX_QUOTED_BYTES = 3, 200


def format_alert(timestamp_ms: int, value: bytes | None, as_json: bool) -> str:
    """Format the message `value`. Control characters are escaped, since ids are untrusted."""
    try:
        alert = msgspec.json.decode(value or b"", type=KafkaAlertLine)
    except (ValueError, RecursionError):
        quoted = (value or b"")[:_MAX_QUOTED_BYTES].decode(errors="replace")
        return json.dumps({"not_an_alert": quoted}) if as_json else f"not an alert: {quoted!r}"
    if as_json:
        return json.dumps(msgspec.json.decode(value or b""))
    matches = [
        f"{_format_id(match.id)} {match.score:.2f}" for match in alert.matches[:_MAX_MATCHES]
    ]
    if omitted_count := len(alert.matches[_MAX_MATCHES:]):
        matches.append(f"and {omitted_count} more")
    if alert.truncated:
        matches.append("truncated")
    line = f"{datetime.fromtimestamp(timestamp_ms / 1000):%H:%M:%S}  {alert.status:<9}"
    return f"{line}  {_format_id(alert.id)}" + (
        f"  matches {', '.join(matches)}" if matches else ""
    )


def _format_id(document_id: Id | None) -> str:
    return str(document_id) if str(document_id).isprintable() else repr(document_id)
