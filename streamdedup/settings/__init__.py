"""Declares every setting once, for flags, environment variables, TOML keys and the library."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from typing import Any

import msgspec

from streamdedup.core.errors import SettingError
from streamdedup.settings.declaration import Declaration, list_declarations, to_flag_name
from streamdedup.settings.fields import (
    KAFKA_KEY,
    METADATA_SETTINGS,
    PARTLY_READ_FIELD,
    PATH_SETTINGS,
    WHOLE_RECORD,
    ComparedFields,
    FieldSettings,
)
from streamdedup.settings.files import FileSettings
from streamdedup.settings.kafka import KafkaSettings, WorkerSettings
from streamdedup.settings.keep import KeepSettings
from streamdedup.settings.keywords import KeywordSettings
from streamdedup.settings.matching import MeasureSettings, StreamSettings
from streamdedup.settings.normalization import NormalizationSettings
from streamdedup.settings.presets import PRESETS
from streamdedup.settings.server import WebSettings
from streamdedup.settings.speed import SpeedSettings
from streamdedup.settings.state import StateSettings
from streamdedup.settings.window import Window

_BOOLEAN_WORDS = {"on": True, "yes": True, "off": False, "no": False}


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings(
    StateSettings, NormalizationSettings, MeasureSettings, StreamSettings, KeepSettings,
    KeywordSettings, FieldSettings, FileSettings, SpeedSettings, KafkaSettings, WorkerSettings,
    WebSettings,
):  # fmt: skip
    """Validated settings. Create them with `parse_settings`."""

    explicit_names: frozenset[str] = frozenset()  # names set by the user, not by a preset
    has_record_digests: bool = False  # the state is of format version 1 or 2

    def __repr__(self) -> str:
        visible_names = sorted(
            name for name in self.explicit_names if not DECLARATIONS[name].is_secret
        )
        return f"Settings({', '.join(f'{name}={getattr(self, name)!r}' for name in visible_names)})"

    def get_values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    @cached_property
    def containment_threshold(self) -> float:
        """The lowest containment that makes a match, or 0 if none does."""
        return min(filter(None, (self.min_containment, self.drop_containment)), default=0.0)

    @cached_property
    def compared_fields(self) -> ComparedFields:
        """The content paths. An explicit `text_field` disables the other paths' defaults."""
        has_explicit_text = "text_field" in self.explicit_names
        title, html, tokens = (
            getattr(self, name) if name in self.explicit_names or not has_explicit_text else ""
            for name in ("title_field", "html_field", "tokens_field")
        )
        prefers_html = "html_field" in self.explicit_names and not has_explicit_text
        return ComparedFields(
            self.text_field,
            title,
            html,
            tokens,
            prefers_html,
            "tokens_field" in self.explicit_names,
        )

    @property
    def field_names(self) -> tuple[str, ...]:
        """The paths of the fields that the measure `fields` scores. The title's may be empty."""
        return self.compared_fields.title, *self.text_field

    @cached_property
    def named_paths(self) -> dict[str, str]:
        """Maps each explicitly set field path to the name of its setting."""
        names = (name for name in PATH_SETTINGS if name in self.explicit_names)
        paths = {path: name for name in names for path in self.get_paths(name)}
        return {self.keep_field: "keep"} | paths if self.keep_field else paths

    @cached_property
    def field_paths(self) -> tuple[str, ...] | None:
        """Every field path that the parser may read, or None if it needs whole records."""
        if self.has_record_digests or WHOLE_RECORD in self.change_field:
            return None
        texts, title, html, tokens = self.compared_fields[:4]
        metadata_paths = (path for name in METADATA_SETTINGS for path in self.get_paths(name))
        paths = (*texts, title, html, tokens, *metadata_paths, self.keep_field, PARTLY_READ_FIELD)
        return tuple(dict.fromkeys(filter(None, paths)))


DECLARATIONS = {
    setting.name: setting for group in Settings.__bases__ for setting in list_declarations(group)
}
PERSISTED_SETTINGS = tuple(
    name for name, declaration in DECLARATIONS.items() if declaration.is_persisted
)
# The groups that configure how two documents are compared, and those that every engine uses.
COMPARISON_GROUPS = (
    NormalizationSettings,
    MeasureSettings,
    KeywordSettings,
    FieldSettings,
    SpeedSettings,
)
ENGINE_GROUPS = (StateSettings, *COMPARISON_GROUPS[:2], StreamSettings, *COMPARISON_GROUPS[2:])


def parse_settings(values: Mapping[str, Any]) -> Settings:
    """Validate and convert `values`, which may be strings. A value of None counts as omitted.

    Raises `SettingError` for an unknown name or an invalid value.
    """
    for name in values:
        if name not in DECLARATIONS:
            raise make_unknown_name_error(name, DECLARATIONS)
    explicit_values = {
        name: _convert_value(DECLARATIONS[name], value)
        for name, value in values.items()
        if value is not None
    }
    preset = explicit_values.get("preset")
    if preset is not None and preset not in PRESETS:
        raise SettingError(f"preset cannot be {preset!r}: choose from {', '.join(PRESETS)}")
    defaults = PRESETS.get(preset or "", {})
    if explicit_values.get("measure", "jaccard") != "jaccard":  # the rest of `news` still applies
        defaults = defaults | {"min_containment": 0.0, "drop_containment": 0.0}
    settings = Settings(**defaults | explicit_values, explicit_names=frozenset(explicit_values))
    Window.from_setting(settings.window)
    return settings


def validate_id_field(settings: Settings) -> Settings:
    """Return `settings`. Raise `SettingError` if `id_field` is `@key`, which needs a worker."""
    if settings.id_field == KAFKA_KEY:
        raise SettingError(f"id-field {KAFKA_KEY} is for a worker: here, name a field")
    return settings


def make_unknown_name_error(
    name: str, known_names: Iterable[str], location: str = ""
) -> SettingError:
    suggestions = difflib.get_close_matches(name, list(known_names), n=1, cutoff=0.75)
    remedy = (
        f"did you mean {suggestions[0]}?"
        if suggestions
        else "remove it, or see --help for the names"
    )
    return SettingError(f"unknown setting {name}{location}: {remedy}")


def _convert_value(declaration: Declaration, value: Any) -> Any:
    if declaration.name == "field_weight" and isinstance(value, Mapping):
        value = [f"{name}={weight}" for name, weight in value.items()]
    if (
        declaration.is_repeatable
        and not isinstance(value, str | PathLike)
        and isinstance(value, Iterable)
    ):
        value = tuple(map(_to_builtin, value))
    else:
        value = (_to_builtin(value),) if declaration.is_repeatable else _to_builtin(value)
    if declaration.value_type is bool and isinstance(value, str):
        value = _BOOLEAN_WORDS.get(value.lower(), value)
    if declaration.value_type is float and isinstance(value, str) and value.startswith("."):
        value = f"0{value}"
    try:
        return msgspec.convert(value, declaration.annotation, strict=False)
    except msgspec.ValidationError as error:
        displayed = "that" if declaration.is_secret else repr(value)
        cause = str(error).replace("`", "")
        raise SettingError(
            f"{to_flag_name(declaration.name)} cannot be {displayed} ({cause}). "
            f"{declaration.description}"
        ) from None


def _to_builtin(value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy scalars and arrays
