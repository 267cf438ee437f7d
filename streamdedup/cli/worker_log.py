"""Configures a worker's log on standard error, as text or as one JSON object per line."""

import contextlib
import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

import click
from msgspec.structs import asdict

from streamdedup.cli import terminal
from streamdedup.core.errors import SettingError, StreamdedupError
from streamdedup.core.results import Summary
from streamdedup.monitoring.events import FIELDS_ATTRIBUTE, build_event_fields

_log = logging.getLogger(__name__)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC)
        line = {
            "time": timestamp.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, FIELDS_ATTRIBUTE, {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


@contextlib.contextmanager
def configure_worker_log(as_json: bool) -> Iterator[None]:
    """Enable the worker's log. With `as_json`, a fatal error is logged as JSON too."""
    terminal.configure_logging(with_time=True)
    if not as_json:
        yield
        return
    for handler in logging.getLogger("streamdedup").handlers:
        handler.setFormatter(_JsonFormatter())
    try:
        yield
    except Exception as error:
        is_expected = isinstance(error, StreamdedupError)
        _log.error("%s", error, exc_info=not is_expected, extra=build_event_fields("failed"))
        raise click.exceptions.Exit(2 if isinstance(error, SettingError) else 1) from None


def show_summary(summary: Summary, elapsed_seconds: float, as_json: bool) -> None:
    if as_json:
        _log.info(
            "Stopped.",
            extra=build_event_fields(
                "stopped", seconds=round(elapsed_seconds, 3), **asdict(summary)
            ),
        )
    else:
        terminal.print_summary(summary, elapsed_seconds)
