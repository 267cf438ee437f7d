"""Resolves a command's settings from flags, then the environment, then a TOML file."""

import functools
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streamdedup.core.errors import SettingError
from streamdedup.settings import DECLARATIONS, make_unknown_name_error, parse_settings
from streamdedup.settings.declaration import Declaration, format_value, to_flag_name
from streamdedup.settings.fields import FieldSettings
from streamdedup.settings.files import FileSettings
from streamdedup.settings.kafka import KafkaSettings, WorkerSettings
from streamdedup.settings.keep import KeepSettings
from streamdedup.settings.keywords import KeywordSettings
from streamdedup.settings.matching import MeasureSettings, StreamSettings
from streamdedup.settings.normalization import NormalizationSettings
from streamdedup.settings.server import WebSettings
from streamdedup.settings.speed import SpeedSettings
from streamdedup.settings.state import StateSettings

_VARIABLE_PREFIX = "STREAMDEDUP_"
_CONFIG_VARIABLE = f"{_VARIABLE_PREFIX}CONFIG"

# The headings of `--help`, in order. Any other option is listed before them.
_GROUPS_BY_HEADING = {
    "Input": (FieldSettings, FileSettings),
    "Matching": (NormalizationSettings, MeasureSettings, StreamSettings, KeepSettings),
    "Tags": (KeywordSettings,),
    "Speed": (SpeedSettings,),
    "State and servers": (StateSettings, KafkaSettings, WorkerSettings, WebSettings),
}

Command = Callable[..., None]


class _SectionedCommand(click.Command):
    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            parameter.name: record
            for parameter in self.get_params(context)
            if isinstance(parameter, click.Option)
            and (record := parameter.get_help_record(context))
        }
        sections = {
            heading: [
                records.pop(name)
                for name, declaration in DECLARATIONS.items()
                if name in records and declaration.group in groups
            ]
            for heading, groups in _GROUPS_BY_HEADING.items()
        }
        for heading, section in ({"Options": list(records.values())} | sections).items():
            if section:
                with formatter.section(heading):
                    formatter.write_dl(section)


class CommandGroup(click.Group):
    """A group whose commands list their settings under headings in `--help`."""

    command_class = _SectionedCommand


def add_setting_options(*groups: type, **defaults: Any) -> Callable[[Command], Command]:
    """Return a decorator that adds a flag per setting of `groups` and passes `settings`."""
    declarations = [
        declaration for declaration in DECLARATIONS.values() if declaration.group in groups
    ]

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def invoke_command(config: Path | None, **arguments: Any) -> None:
            flag_values = {
                declaration.name: arguments.pop(declaration.name) for declaration in declarations
            }
            explicit_values = {
                name: value for name, value in flag_values.items() if value not in (None, ())
            }
            settings = parse_settings(
                defaults | _read_config_file(config) | _read_environment() | explicit_values
            )
            command(settings=settings, **arguments)

        decorated: Command = invoke_command
        for declaration in reversed(declarations):
            decorated = _make_option(declaration)(decorated)
        return click.option(
            "--config", type=Path, metavar="FILE", envvar=_CONFIG_VARIABLE,
            help="A TOML file of settings. Flags and STREAMDEDUP_<NAME> variables override it.",
        )(decorated)  # fmt: skip

    return decorate_command


def _make_option(declaration: Declaration) -> Callable[[Command], Command]:
    """Return a click option with no default, so that the state can supply an omitted setting."""
    name, default = to_flag_name(declaration.name), format_value(declaration.default)
    help_text = declaration.description + ("" if default == "none" else f"  [default: {default}]")
    if declaration.value_type is bool:
        return click.option(f"--{name}/--no-{name}", default=None, help=help_text)
    metavar = "NUMBER" if declaration.value_type in (int, float) else "TEXT"
    return click.option(
        f"--{name}", multiple=declaration.is_repeatable, metavar=metavar, help=help_text
    )


def _read_environment() -> dict[str, Any]:
    variables = {
        f"{_VARIABLE_PREFIX}{name.upper()}": declaration
        for name, declaration in DECLARATIONS.items()
    }
    values: dict[str, Any] = {}
    for variable, value in os.environ.items():
        if declaration := variables.get(variable):
            if value:
                values[declaration.name] = value.split(",") if declaration.is_repeatable else value
        elif variable.startswith(_VARIABLE_PREFIX) and variable != _CONFIG_VARIABLE:
            raise make_unknown_name_error(variable, variables, " in the environment")
    return values


def _read_config_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingError(f"cannot read {path}: {error.strerror}. Check --config") from None
    except ValueError as error:
        raise SettingError(f"{path} is not TOML in UTF-8 ({error}): correct it") from None
    for key in table:
        if key.replace("-", "_") not in DECLARATIONS:
            raise make_unknown_name_error(key, map(to_flag_name, DECLARATIONS), f" in {path}")
    return {key.replace("-", "_"): value for key, value in table.items()}
