"""Reads or creates a state's header, and reconciles the settings with the stored ones."""

import logging
import secrets
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from streamdedup.core.errors import SettingError, StateError
from streamdedup.settings import DECLARATIONS, PERSISTED_SETTINGS, Settings, parse_settings
from streamdedup.settings.declaration import format_value, to_flag_name
from streamdedup.settings.validation import validate_combination
from streamdedup.settings.window import Window
from streamdedup.similarity.ignored_text import hash_ignored_texts
from streamdedup.similarity.registry import MEASURES
from streamdedup.state.backends.interface import StateBackend
from streamdedup.state.format import VERSION, Head, Header, encode_value, generate_write_id

_log = logging.getLogger(__name__)


class _HeaderVersion(msgspec.Struct):
    version: int


def open_state(
    backend: StateBackend, settings: Settings, create: bool, ignored_texts: Sequence[bytes] = ()
) -> tuple[Header, Settings]:
    """Return the state's header, and `settings` with omitted values taken from the state.

    With `create`, a missing state is created with `ignored_texts`. Raises `StateError` if the state
    is missing, damaged or too new, and `SettingError` if an explicit setting conflicts with it.
    """
    encoded = backend.read_header()
    if encoded is None and create:
        validate_combination(settings)
        identity = secrets.token_hex(8)
        persisted_values = settings.get_values(_list_persisted_names(settings))
        ignored_ngrams = hash_ignored_texts(ignored_texts, settings)
        header = Header(
            VERSION, identity, unicodedata.unidata_version, persisted_values, ignored_ngrams
        )
        head = Head(generate_write_id(), window=Window.from_setting(settings.window))
        backend.create_state(msgspec.json.encode(header), encode_value(head))
        encoded = backend.read_header()
    if encoded is None:
        raise StateError(f"there is no state in {backend.name}: check state and namespace")
    header, stored_settings = _read_header(encoded, backend.name)
    for name in _list_persisted_names(stored_settings):
        value, stored_value = getattr(settings, name), getattr(stored_settings, name)
        is_stored_value = (
            header.version < 3 and name == "fold" and (*value, "symbols") == stored_value
        )
        if name in settings.explicit_names and value != stored_value and not is_stored_value:
            raise SettingError(
                f"{to_flag_name(name)} is {format_value(value)}, but the state in {backend.name} "
                f"was made with {format_value(stored_value)}: leave {to_flag_name(name)} out, "
                "or start a new state"
            )
    if header.unicode != unicodedata.unidata_version:
        _log.warning(
            "The state was made with Unicode %s and this Python has %s: "
            "characters that only one of them knows may not match.",
            header.unicode, unicodedata.unidata_version,
        )  # fmt: skip
    merged = parse_settings(
        settings.get_values(settings.explicit_names)
        | stored_settings.get_values(_list_persisted_names(stored_settings))
    )
    explicit_names = settings.explicit_names
    if stored_settings.text_field != DECLARATIONS["text_field"].default:
        explicit_names |= {"text_field"}  # so that the title stays excluded
    merged = replace(merged, explicit_names=explicit_names, has_record_digests=header.version < 3)
    validate_combination(merged)
    return header, merged


def _list_persisted_names(settings: Settings) -> tuple[str, ...]:
    return *PERSISTED_SETTINGS, *MEASURES[settings.measure].persisted_settings


def _read_header(encoded: bytes, backend_name: str) -> tuple[Header, Settings]:
    try:
        version = msgspec.json.decode(encoded, type=_HeaderVersion).version
        if version > VERSION:
            raise StateError(
                f"the state in {backend_name} has format version {version}, and this release "
                f"reads up to {VERSION}: upgrade streamdedup"
            )
        header = msgspec.json.decode(encoded, type=Header)
        # A setting that is newer than the state has its default, even if the preset now sets it.
        values = {name: DECLARATIONS[name].default for name in PERSISTED_SETTINGS} | header.settings
        if version < 3 and values.get("measure") != "cosine":  # operators were not tokens
            values = values | {"fold": [*values.get("fold", ()), "symbols"]}
        return header, parse_settings(values)
    except (msgspec.DecodeError, UnicodeDecodeError, SettingError):
        raise StateError(
            f"the state in {backend_name} has a damaged or foreign header: "
            "restore it from a backup, or use another state"
        ) from None
