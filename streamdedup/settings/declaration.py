"""A setting is declared as a field of its group's dataclass, annotated by `declare_setting`."""

import dataclasses
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec

_MAX_DISPLAYED_VALUES = 6  # for a repeatable setting


def declare_setting(
    description: str,
    *,
    is_persisted: bool = False,
    secret: bool = False,
    measures: tuple[str, ...] = (),
    **limits: Any,
) -> msgspec.Meta:
    """Build a setting's metadata. `limits` go to `msgspec.Meta`; `Declaration` has the others."""
    extra = {"is_persisted": is_persisted, "secret": secret, "measures": measures}
    return msgspec.Meta(description=description, extra=extra, **limits)


class Declaration(NamedTuple):
    """The name, type, default and metadata of one setting."""

    name: str
    value_type: Any
    meta: msgspec.Meta
    default: Any
    group: type
    is_persisted: bool  # it affects stored data, so a state stores it and rejects other values
    is_secret: bool  # its value may contain a password, and is never displayed
    measures: tuple[str, ...]  # the measures that it applies to; empty if it applies to all

    @property
    def annotation(self) -> Any:
        return Annotated[self.value_type, self.meta]

    @property
    def description(self) -> str:
        return self.meta.description or ""

    @property
    def is_repeatable(self) -> bool:
        return get_origin(self.value_type) is tuple


def list_declarations(group: type) -> list[Declaration]:
    result = []
    for field in dataclasses.fields(group):
        value_type, meta = get_args(field.type)
        options = meta.extra["is_persisted"], meta.extra["secret"], meta.extra["measures"]
        result.append(Declaration(field.name, value_type, meta, field.default, group, *options))
    return result


def to_flag_name(name: str) -> str:
    return name.replace("_", "-")


def format_value(value: Any) -> str:
    """Format a setting's value as a user would write it, abbreviating a long list."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        suffix = (
            f" and {len(value) - _MAX_DISPLAYED_VALUES:,} more"
            if len(value) > _MAX_DISPLAYED_VALUES
            else ""
        )
        value = ", ".join(map(str, value[:_MAX_DISPLAYED_VALUES])) + suffix
    return "none" if value in (None, "") else str(value)
