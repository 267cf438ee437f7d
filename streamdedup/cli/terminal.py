"""Output to standard error: messages, the progress bar and the summary."""

import contextlib
import logging
import re
import sys
from collections.abc import Callable, Iterator

from streamdedup.core.results import RunSummary, Summary

_CREDENTIALS = re.compile(r":/+\S*@")
_STATUS_DESCRIPTIONS = {
    "original": "kept",
    "duplicate": "dropped: it matches a kept document",
    "repeat": "dropped: the same id and content again",
    "empty": "kept: nothing to compare",
    "rejected": "could not be read",
}

_CHECK_STATUS_DESCRIPTIONS = _STATUS_DESCRIPTIONS | {
    "original": "no document of the state would drop it",
    "duplicate": "a document of the state would drop it",
    "empty": "nothing to compare",
}


def print_message(message: str) -> None:
    """Print `message` to standard error, with the credentials of any URL in it masked."""
    print(
        escape_control_characters(_CREDENTIALS.sub("://***@", message)), file=sys.stderr, flush=True
    )


def escape_control_characters(text: str) -> str:
    """Escape non-printable characters, so that user text cannot control the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(self.format(record))


def configure_logging(with_time: bool) -> None:
    handler = _StderrHandler()
    if with_time:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("streamdedup")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


@contextlib.contextmanager
def show_progress(
    total_bytes: int | None, is_hidden: bool = False
) -> Iterator[Callable[[int, str], None]]:
    """Yield a callback that takes the bytes just read and a status. Only a terminal shows a bar."""
    if is_hidden or not sys.stderr.isatty():
        yield lambda _bytes, _status: None
        return
    from rich import console, progress

    columns = (
        progress.BarColumn(30),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn() if total_bytes else progress.TimeElapsedColumn(),
    )
    stderr_console = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=stderr_console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=total_bytes)
        yield lambda byte_count, status: bar.update(task, advance=byte_count, description=status)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_summary(summary: Summary, seconds: float, is_check: bool = False) -> None:
    total = summary.accepted_count + summary.rejected
    print_message(f"{format_count(total, 'record')} in {seconds:.1f} s")
    for status, description in (
        _CHECK_STATUS_DESCRIPTIONS if is_check else _STATUS_DESCRIPTIONS
    ).items():
        if count := getattr(summary, status):
            print_message(
                f"  {count:>{len(f'{total:,}')},} {status:<9} {count / total:6.1%}  {description}"
            )
    if isinstance(summary, RunSummary) and summary.compared_fields:
        print_message(f"  Compared fields: {', '.join(summary.compared_fields)}.")
    if isinstance(summary, RunSummary) and isinstance(summary.stored_documents, int):
        stored_documents = format_count(summary.stored_documents, "document")
        print_message(
            f"  Matched: {summary.matched_documents:,} of the state's {stored_documents}."
        )
    if summary.revisions:
        print_message(
            f"  Among them: {format_count(summary.revisions, 'revision')} of an earlier id."
        )
    if summary.cut_short:
        print_message(f"  For {summary.cut_short:,}, common text limited the search for matches.")
