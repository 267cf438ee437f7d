"""Counts and reports the records that a command rejects."""

import logging
from dataclasses import dataclass

from streamdedup.core.documents import Rejection

_MAX_LOGGED_REJECTIONS = 10

_log = logging.getLogger(__name__)


@dataclass
class RecordCounts:
    accepted: int = 0
    rejected: int = 0


def log_rejections(rejections: list[Rejection], previous_count: int) -> int:
    """Log `rejections`, up to `_MAX_LOGGED_REJECTIONS` per command, and return the new total."""
    for count, rejection in enumerate(rejections, previous_count + 1):
        if count <= _MAX_LOGGED_REJECTIONS:
            _log.warning("Rejected %s: %s", rejection.origin, rejection.reason)
        elif count == _MAX_LOGGED_REJECTIONS + 1:
            _log.warning("Further rejections are not shown. With run --out, all are kept.")
    return previous_count + len(rejections)


def format_no_records_error(first_rejection: Rejection) -> str:
    """Return the error message for inputs in which every record was rejected."""
    return f"no record could be read. At {first_rejection.origin}, {first_rejection.reason}"
