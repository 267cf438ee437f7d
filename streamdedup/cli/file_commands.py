"""Commands that read files."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from streamdedup.cli import terminal
from streamdedup.cli.options import CommandGroup, add_setting_options
from streamdedup.core.errors import InputError, SettingError
from streamdedup.core.results import Summary
from streamdedup.settings import ENGINE_GROUPS, Settings, validate_id_field
from streamdedup.settings.fields import FieldSettings
from streamdedup.settings.files import FileSettings
from streamdedup.settings.kafka import KafkaSettings
from streamdedup.settings.keep import KeepSettings

_INPUT_HELP = (
    "Each INPUT is a file, a directory, a quoted pattern, or - for standard input. JSON Lines, "
    "JSON, CSV, TSV, xlsx, Parquet, Arrow and WARC hold many documents; a .txt, .md, .html, "
    ".docx or .pdf is one, and with --preset code, so is a source file. Any may be compressed."
)

commands = CommandGroup()
_input_argument = click.argument("input_names", metavar="INPUT...", nargs=-1, required=True)
_output_option = click.option(
    "--out",
    "output_directory",
    type=Path,
    metavar="DIR",
    help="Write all the results to this directory.",
)
_force_option = click.option("--force", is_flag=True, help="Replace existing results.")
_annotate_option = click.option(
    "--annotate",
    is_flag=True,
    help="Write every record with its status, cluster and score, instead of the kept ones.",
)


@commands.command("run", epilog=_INPUT_HELP)
@_input_argument
@_output_option
@_force_option
@_annotate_option
@add_setting_options(*ENGINE_GROUPS, FileSettings, KeepSettings)
def run_files(
    input_names: tuple[str, ...], output_directory: Path | None, force: bool, annotate: bool,
    settings: Settings,
) -> None:  # fmt: skip
    """Find duplicates in files, with no server.

    Without --out, alerts go to standard output.
    """
    _process_files(input_names, output_directory, force, annotate, settings, is_check=False)


@commands.command("check", epilog=_INPUT_HELP)
@_input_argument
@_output_option
@_force_option
@_annotate_option
@add_setting_options(*ENGINE_GROUPS, FileSettings)
def check_files(
    input_names: tuple[str, ...], output_directory: Path | None, force: bool, annotate: bool,
    settings: Settings,
) -> None:  # fmt: skip
    """Compare files with a state, and change nothing.

    Each document is compared with those of --state, and not with the other inputs. Without --out,
    alerts go to standard output.
    """
    settings.validate_arrival_order("check")
    if not settings.state:
        raise SettingError("check needs --state: load one with run --state")
    _process_files(input_names, output_directory, force, annotate, settings, is_check=True)


@commands.command("send", epilog=_INPUT_HELP)
@_input_argument
@add_setting_options(KafkaSettings, FieldSettings, FileSettings)
def send_files(input_names: tuple[str, ...], settings: Settings) -> None:
    """Send files to the input topic, as one JSON message per record."""
    from streamdedup import formats
    from streamdedup.connectors.kafka.publisher import send_batches

    inputs = formats.find_inputs(input_names, validate_id_field(settings))
    formats.warn_if_single_text_file(inputs, settings)
    with terminal.show_progress(formats.compute_total_size(inputs)) as advance:

        def iter_raw_batches() -> Iterator[formats.RawBatch]:
            for batch in formats.read_raw_batches(inputs, settings):
                yield batch
                advance(batch.bytes_read, "sending")

        sent_count, skipped_count = send_batches(iter_raw_batches(), settings)
    terminal.print_message(
        f"Sent {terminal.format_count(sent_count, 'record')} to {settings.single_input_topic}"
    )
    if skipped_count:
        raise InputError(
            f"{terminal.format_count(skipped_count, 'record')} could not be sent: see above"
        )


def _process_files(
    input_names: tuple[str, ...],
    output_directory: Path | None,
    force: bool,
    annotate: bool,
    settings: Settings,
    is_check: bool,
) -> None:
    from streamdedup import formats
    from streamdedup.connectors.files import run

    start_time = time.monotonic()
    inputs = run.resolve_inputs(list(input_names), output_directory, force, settings, annotate)
    if not is_check:
        formats.warn_if_single_text_file(inputs, settings)
    prints_alerts_to_terminal = output_directory is None and sys.stdout.isatty()
    with terminal.show_progress(
        formats.compute_total_size(inputs), prints_alerts_to_terminal
    ) as advance:

        def on_progress(byte_count: int, summary: Summary) -> None:
            counts = f"{summary.accepted_count:,} documents, {summary.duplicate:,} duplicates"
            advance(byte_count, counts if summary.accepted_count else "reading")

        report = run.run_files(inputs, output_directory, settings, on_progress, is_check, annotate)
    summary, alert_count, rejection = report.summary, report.alert_count, report.first_rejection
    terminal.print_summary(summary, time.monotonic() - start_time, is_check)
    if matched_original_count := alert_count - summary.duplicate - summary.repeat:
        terminal.print_message(
            f"  Among the originals: {matched_original_count:,} with a match, and so with an alert."
        )
    for shared_text in summary.shared_texts or ():
        terminal.print_message(
            f"  {shared_text.alerts:,} alerts are mostly due to one shared text, which starts "
            f'"{shared_text.start}".'
        )
    if summary.shared_texts:
        terminal.print_message(
            "  If that is boilerplate, save all of it in a file and run again with --ignore FILE."
        )
    if rejection and not summary.accepted_count:
        raise InputError(formats.format_no_records_error(rejection))
    if rejection and summary.rejected > summary.accepted_count:
        raise InputError(
            f"most records were rejected ({summary.rejected:,} of "
            f"{summary.rejected + summary.accepted_count:,}), so the results are incomplete. "
            f"At {rejection.origin}, {rejection.reason}"
        )
    if output_directory is not None:
        if rejection:
            terminal.print_message(f"First rejection, at {rejection.origin}: {rejection.reason}")
        terminal.print_message(f"Results are in {output_directory}")
