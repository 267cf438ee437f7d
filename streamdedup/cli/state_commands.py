"""Commands that inspect or modify a state."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click
import msgspec

from streamdedup.cli import terminal
from streamdedup.cli.options import add_setting_options
from streamdedup.core.errors import SettingError
from streamdedup.core.terminal_json import write_json_lines
from streamdedup.settings import PERSISTED_SETTINGS, Settings, parse_settings
from streamdedup.settings.declaration import to_flag_name
from streamdedup.settings.state import StateSettings
from streamdedup.settings.window import Window

if TYPE_CHECKING:
    from streamdedup.keywords.categories import RankingMethod

commands = click.Group()


@commands.command("forget")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--scope", multiple=True, metavar="VALUE",
    help="The ids' scope: a value for each scope-field of the state.",
)  # fmt: skip
@add_setting_options(StateSettings)
def forget_ids(ids: tuple[str, ...], scope: tuple[str, ...], settings: Settings) -> None:
    """Remove every revision of these ids from a state."""
    from streamdedup.core.documents import hash_ids
    from streamdedup.engine.engine import Engine

    with Engine(_prepare_settings(settings), create=False) as engine:
        found_count = engine.forget_ids(hash_ids(ids, scope, engine.settings.scope_field))
    terminal.print_message(
        f"Forgot {found_count:,} of {terminal.format_count(len(set(ids)), 'id')}"
    )


@commands.command("set-window")
@click.argument("window")
@add_setting_options(StateSettings)
def set_window(window: str, settings: Settings) -> None:
    """Change a state's window, and delete the documents outside it.

    WINDOW is a time such as 30d, a count of documents, or none.
    """
    from streamdedup.engine.engine import Engine

    parsed_window = Window.from_setting(window)
    with Engine(_prepare_settings(settings), create=False) as engine:
        expired_count = engine.set_window(parsed_window)
        engine.run_maintenance(is_final=True)
    terminal.print_message(
        f"The window is {parsed_window}. Deleted {terminal.format_count(expired_count, 'document')}"
    )


@commands.command("ignore")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--encoding", default="utf-8", metavar="NAME", help="Encoding of text files.")
@add_setting_options(StateSettings)
def add_ignored_files(files: tuple[str, ...], encoding: str, settings: Settings) -> None:
    """Exclude the text of these files or directories from the documents that a state gets next.

    Running workers and servers apply it from their next batch.
    """
    from streamdedup.engine.engine import Engine

    values = settings.get_values(_prepare_settings(settings).explicit_names)
    values |= {"ignore": files, "encoding": encoding}
    with Engine(parse_settings(values), create=False) as engine:
        terminal.print_message(f"{engine.backend_name} ignores this text from now on")


@commands.command("stats")
@add_setting_options(StateSettings)
def show_stats(settings: Settings) -> None:
    """Show a state's documents, window, bytes and settings, as JSON."""
    from streamdedup.engine.engine import Engine

    with Engine(_prepare_settings(settings), create=False, read_only=True) as engine:
        status_counts, stored_values = engine.get_status_counts(), engine.settings.get_values
        stats = {
            "documents": sum(status_counts.values()),
            **status_counts,
            "last_seq": engine.get_head().next_seq - 1,
            "window": str(engine.get_head().window),
            "bytes": engine.get_stats().size_bytes,
            "settings": {to_flag_name(k): v for k, v in stored_values(PERSISTED_SETTINGS).items()},
            "format_version": engine.header.version,
            "unicode_version": engine.header.unicode,
        }
    write_json_lines(msgspec.json.format(msgspec.json.encode(stats)) + b"\n")


@commands.command("terms")
@click.option(
    "--category", metavar="NAME", help="Rank the terms by how well they distinguish this category."
)
@click.option(
    "--by", type=click.Choice(["usefulness", "ctd"]),
    help="With --category: |P(term | C) − P(term | not C)|, which is the default, or the "
    "Category Term Descriptor, for categories of very unequal size.",
)  # fmt: skip
@click.option(
    "--top", type=click.IntRange(min=0), default=50, show_default=True, metavar="NUMBER",
    help="How many terms to list; 0 for all.",
)  # fmt: skip
@add_setting_options(StateSettings)
def list_terms(
    category: str | None, by: "RankingMethod | None", top: int, settings: Settings
) -> None:
    """List terms by document frequency, or a category's top terms, as JSON Lines."""
    from streamdedup.engine.engine import Engine

    if by and category is None:
        raise SettingError("--by ranks the terms of a category: name one with --category")
    with Engine(_prepare_settings(settings), create=False, read_only=True) as engine:
        if category is None:
            frequencies = engine.get_term_frequencies()
            lines = frequencies.list_most_frequent(top or len(frequencies.terms))
        else:
            category_counts = engine.get_category_counts()
            frequencies = category_counts.overall
            lines = category_counts.list_top_terms(
                category, by or "usefulness", top or len(frequencies.terms)
            )
    write_json_lines(msgspec.json.Encoder().encode_lines(lines))
    documents = terminal.format_count(frequencies.document_count, "document")
    terminal.print_message(
        f"{len(lines):,} of {terminal.format_count(len(frequencies.terms), 'term')} in {documents}"
    )


def _prepare_settings(settings: Settings) -> Settings:
    """Require `state`, and ignore a configured `window`, which would replace the stored one."""
    if settings.state is None:
        raise SettingError("there is no state to use: give its path or URL with --state")
    return replace(settings, explicit_names=settings.explicit_names - {"window"})
