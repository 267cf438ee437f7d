"""Commands that compare whole inputs, with no state."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import click
import msgspec

from streamdedup.cli import terminal
from streamdedup.cli.options import CommandGroup, add_setting_options
from streamdedup.core.errors import InputError
from streamdedup.core.terminal_json import write_json_lines
from streamdedup.settings import COMPARISON_GROUPS, Settings, validate_id_field
from streamdedup.settings.files import FileSettings
from streamdedup.settings.matching import StreamSettings
from streamdedup.settings.validation import validate_combination
from streamdedup.settings.window import Window

if TYPE_CHECKING:
    from streamdedup.core.documents import Document, DocumentBatch
    from streamdedup.formats import RecordCounts

_MAX_SAMPLE_DOCUMENTS, _MAX_SAMPLE_BYTES = 50_000, 50 << 20

commands = CommandGroup()


@commands.command("join")
@click.argument("input_name", metavar="INPUT")
@click.argument("other", required=False)
@click.option(
    "--one-to-one", is_flag=True,
    help="Link each document of INPUT to at most one of OTHER. With preset records, the threshold "
    "and the weights of the fields are estimated from the inputs.",
)  # fmt: skip
@add_setting_options(*COMPARISON_GROUPS, FileSettings)
def join_inputs(input_name: str, other: str | None, one_to_one: bool, settings: Settings) -> None:
    """List every pair within the threshold, or link two inputs.

    With OTHER, each pair has one document of INPUT and one of OTHER. Each is a file, a directory,
    a quoted pattern, or - for standard input. Pairs go to standard output.
    """
    from streamdedup.engine.joining.linkage import find_links
    from streamdedup.engine.joining.pairs import find_pairs

    start_time, pair_count, encode = time.monotonic(), 0, msgspec.json.Encoder().encode_lines
    left, left_counts = _open_inputs([input_name], validate_id_field(settings))
    right, right_counts = (None, None) if other is None else _open_inputs([other], settings)
    for pairs in (find_links if one_to_one else find_pairs)(left, right, settings):
        write_json_lines(encode(pairs))
        pair_count += len(pairs)
    sides = [counts for counts in (left_counts, right_counts) if counts]
    document_counts = " and ".join(
        terminal.format_count(side.accepted, "document") for side in sides
    )
    seconds = time.monotonic() - start_time
    terminal.print_message(
        f"{terminal.format_count(pair_count, 'pair')} of {document_counts} in {seconds:.1f} s"
    )
    if rejected_count := sum(side.rejected for side in sides):
        terminal.print_message(
            f"  {terminal.format_count(rejected_count, 'record')} could not be read."
        )


@commands.command("plan")
@click.argument("input_names", metavar="[SAMPLE]...", nargs=-1)
@click.option(
    "--documents", "document_count", type=click.IntRange(2, 10**12), default=1_000_000,
    show_default=True, metavar="NUMBER", help="How many documents the window will hold.",
)  # fmt: skip
@click.option(
    "--length", type=click.IntRange(1, 10**6), metavar="NUMBER",
    help="Without a sample, the words in a document.  [default: 200; with edit, 2]",
)  # fmt: skip
@add_setting_options(*COMPARISON_GROUPS, StreamSettings, FileSettings)
def plan_capacity(
    input_names: tuple[str, ...], document_count: int, length: int | None, settings: Settings
) -> None:
    """Show what these settings will do, before anything runs.

    It estimates the probability of finding a pair, the memory needed, and the number of chance
    matches. With SAMPLE files, it measures those, and shows pairs near the threshold.
    """
    from streamdedup.cli import plan_view
    from streamdedup.similarity.registry import MEASURES
    from streamdedup.tools.planning import examples, forecast, samples, trial

    validate_combination(validate_id_field(settings))
    document_count = max(
        min(document_count, Window.from_setting(settings.window).max_documents or document_count), 2
    )
    definition = MEASURES[settings.measure]
    length = length or definition.typical_word_count
    sample = (
        _read_sample(input_names, settings)
        if input_names
        else samples.generate_synthetic_documents(length)
    )
    _print_lines(plan_view.format_filter_lines(settings))
    sample_trial = chance_trial = trial.run_trial(sample, settings)
    source = f"synthetic texts of {length:,} words; give a sample to measure yours"
    if input_names:
        chance_trial = trial.run_trial(
            samples.shuffle_tokens(sample, definition.compares_characters), settings
        )
        source = (
            f"a sample of {len(sample):,}, of which {sample_trial.duplicate_count:,} are duplicates"
        )
    expected = forecast.compute_forecast(sample_trial, chance_trial, document_count, settings)
    _print_lines(["", f"{document_count:,} documents, from {source}"])
    _print_lines(plan_view.format_forecast_lines(expected, bool(input_names)))
    if input_names:
        near_pairs = examples.find_pairs_near_threshold(sample, settings)
        _print_lines(["", *plan_view.format_example_lines(near_pairs, settings.threshold)])


def _open_inputs(
    input_names: Iterable[str], settings: Settings
) -> "tuple[Iterator[DocumentBatch], RecordCounts]":
    """Return the document batches of `input_names`, and counts that grow as they are read."""
    from streamdedup import formats

    inputs, counts = formats.find_inputs(input_names, settings), formats.RecordCounts()
    formats.warn_if_single_text_file(inputs, settings)
    return formats.read_documents(inputs, settings, counts), counts


def _read_sample(input_names: tuple[str, ...], settings: Settings) -> "list[Document]":
    sample, size_bytes = [], 0
    batches, _ = _open_inputs(input_names, settings)
    for document in chain.from_iterable(batches):
        sample.append(document)
        size_bytes += len(document.content)
        if len(sample) == _MAX_SAMPLE_DOCUMENTS or size_bytes > _MAX_SAMPLE_BYTES:
            break
    if len(sample) < 2:
        raise InputError("the sample has fewer than 2 documents: give a few thousand")
    return sample


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(terminal.escape_control_characters(line))
