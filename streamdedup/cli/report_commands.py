"""Commands that show the evidence behind alerts."""

from contextlib import ExitStack
from pathlib import Path

import click

from streamdedup.cli import terminal
from streamdedup.cli.options import add_setting_options
from streamdedup.core.errors import InputError
from streamdedup.core.terminal_json import write_json_lines
from streamdedup.settings import ENGINE_GROUPS, Settings, validate_id_field
from streamdedup.settings.fields import FieldSettings
from streamdedup.settings.files import FileSettings

commands = click.Group()


@commands.command("report")
@click.argument("results_path", metavar="RESULTS", type=Path)
@click.argument("input_names", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--earlier", "earlier_names", multiple=True, metavar="INPUT",
    help="Input that the state read before this run, such as a reference collection. May repeat.",
)  # fmt: skip
@click.option(
    "--out", "output_path", type=Path, default="report.html", show_default=True, metavar="FILE",
    help="The path of the report.",
)  # fmt: skip
@click.option("--force", is_flag=True, help="Replace an existing report.")
@click.option(
    "--id", "ids", multiple=True,
    help="Include only this document and the documents that it matches. May repeat.",
)  # fmt: skip
@click.option(
    "--max-text", "max_text_megabytes", type=click.FloatRange(0, 400), default=16,
    show_default=True, metavar="MB", help="Megabytes of document text to include.",
)  # fmt: skip
@add_setting_options(*ENGINE_GROUPS, FileSettings)
def generate_report(
    results_path: Path, input_names: tuple[str, ...], earlier_names: tuple[str, ...],
    output_path: Path, force: bool, ids: tuple[str, ...], max_text_megabytes: float,
    settings: Settings,
) -> None:  # fmt: skip
    """Show alerts side by side, in one HTML file.

    RESULTS is the --out directory of run or check, or a file of alerts. Pass the same INPUTs as
    to that command, and with a file of alerts, the same settings.
    """
    from streamdedup import formats
    from streamdedup.connectors.files import outputs
    from streamdedup.tools.report.alerts import ResultFiles
    from streamdedup.tools.report.generator import ReportRequest, validate_output_path, write_report
    from streamdedup.tools.report.run_context import load_run_context

    def is_output_file(path: Path) -> bool:
        return path == resolved_output_path or outputs.is_result_path(resolved_results_path, path)

    resolved_output_path, resolved_results_path = output_path.resolve(), results_path.resolve()
    results = ResultFiles(results_path)
    validate_output_path(output_path, results, settings.state, force)
    with ExitStack() as cleanup:
        run = load_run_context(results, settings, cleanup)
        earlier_inputs, inputs = (
            formats.find_inputs(names, validate_id_field(run.settings), is_output_file)
            for names in (earlier_names, input_names)
        )
        max_text_bytes = int(max_text_megabytes * 1e6)
        request = ReportRequest(results, earlier_inputs, inputs, set(ids), max_text_bytes)
        with terminal.show_progress(
            formats.compute_total_size(earlier_inputs + inputs)
        ) as advance_progress:
            alert_count, notes = write_report(
                request, output_path, run, lambda size: advance_progress(size, "reading")
            )
    for note in notes:
        terminal.print_message(note)
    alerts = terminal.format_count(alert_count, "alert")
    terminal.print_message(f"The report on {alerts} with a match is in {output_path}")


@commands.command("text")
@click.argument("input_names", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--id", "ids", multiple=True, help="Print only the documents with this id. May repeat."
)
@add_setting_options(FieldSettings, FileSettings)
def print_compared_text(
    input_names: tuple[str, ...], ids: tuple[str, ...], settings: Settings
) -> None:
    """Print the compared text, which passage offsets refer to.

    Each document is a JSON line with its id and text. For a web page that is the main text, and
    for a PDF the extracted text.
    """
    import msgspec

    from streamdedup import formats

    selected_ids, missing_ids = set(ids), set(ids)
    inputs = formats.find_inputs(input_names, validate_id_field(settings))
    for documents in formats.read_documents(inputs, settings):
        lines = [
            {
                "id": document.id,
                "text": formats.format_compared_text(document.content, document.is_set),
            }
            for document in documents
            if not selected_ids or str(document.id) in selected_ids
        ]
        write_json_lines(msgspec.json.Encoder().encode_lines(lines))
        missing_ids -= {str(line["id"]) for line in lines}
    if missing_ids:
        raise InputError(
            f"no document has the id {', '.join(sorted(missing_ids))}: check the inputs"
        )
