"""The Kafka commands: `worker`, `watch` and `schema`."""

import contextlib
import json
import logging
import os
import signal
import threading
import time

import click

from streamdedup.cli.options import add_setting_options
from streamdedup.cli.worker_log import configure_worker_log, show_summary
from streamdedup.settings import ENGINE_GROUPS, Settings, parse_settings
from streamdedup.settings.fields import FieldSettings
from streamdedup.settings.kafka import KafkaSettings, WorkerSettings
from streamdedup.settings.state import DEFAULT_WORKER_STATE

_SHUTDOWN_TIMEOUT_SECONDS = 8  # Docker sends SIGKILL 10 s after SIGTERM

_log = logging.getLogger(__name__)

commands = click.Group()


@commands.command("worker")
@click.option(
    "--rebuild", is_flag=True,
    help="First restore lost state from the input topics, without emitting results again.",
)  # fmt: skip
@add_setting_options(KafkaSettings, WorkerSettings, *ENGINE_GROUPS, state=DEFAULT_WORKER_STATE)
def run_worker_command(rebuild: bool, settings: Settings) -> None:
    """Read documents from Kafka, and write alerts and tags to Kafka.

    Workers of one group share the partitions and the state. SIGTERM or Ctrl-C stops one cleanly.
    """
    stop_event, start_time = _install_stop_handlers(), time.monotonic()
    as_json = settings.log_format == "json"
    with configure_worker_log(as_json):
        from streamdedup.connectors.kafka.worker import run_worker

        show_summary(
            run_worker(settings, stop_event, rebuild), time.monotonic() - start_time, as_json
        )


@commands.command("watch")
@click.option("--duplicates-topic", metavar="TEXT", help="Topic of alerts.  [default: duplicates]")
@click.option("--from-start", is_flag=True, help="Begin with the oldest alert, not the next one.")
@click.option("--json", "as_json", is_flag=True, help="Print each alert as JSON.")
@add_setting_options(KafkaSettings)
def watch_alerts(
    duplicates_topic: str | None, from_start: bool, as_json: bool, settings: Settings
) -> None:
    """Print the workers' alerts, one per line, until Ctrl-C.

    It joins no consumer group, and prints only committed alerts.
    """
    from streamdedup.cli.alert_view import format_alert
    from streamdedup.connectors.kafka.topic_follower import follow_topic

    topic_settings = parse_settings(
        {"duplicates_topic": duplicates_topic or settings.duplicates_topic}
    )
    with contextlib.suppress(KeyboardInterrupt):
        for records in follow_topic(settings, topic_settings.duplicates_topic, from_start):
            click.echo("\n".join(format_alert(r.timestamp, r.value, as_json) for r in records))


@commands.command("schema")
@click.argument("stream", type=click.Choice(["documents", "duplicates", "keywords", "rejected"]))
@add_setting_options(FieldSettings)
def print_schema(stream: str, settings: Settings) -> None:
    """Print the JSON Schema of a stream's messages.

    The schema of the documents stream depends on the field settings.
    """
    from streamdedup.connectors.kafka.schemas import build_schema

    click.echo(json.dumps(build_schema(stream, settings), indent=2))


def _install_stop_handlers() -> threading.Event:
    stop_event = threading.Event()

    def exit_after_timeout() -> None:
        stop_event.wait()
        time.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
        _log.warning("Shutdown timed out. The current batch will be read again.")
        os._exit(0)

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        # A handler can interrupt a holder of the event's lock, so another thread sets it.
        signal.signal(signal_number, lambda *_: threading.Thread(target=stop_event.set).start())
    threading.Thread(target=exit_after_timeout, daemon=True).start()
    return stop_event
