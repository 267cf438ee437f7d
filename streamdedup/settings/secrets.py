"""Reads a password from a setting, or from the file that its `-file` setting names."""

from pathlib import Path

from streamdedup.core.errors import SettingError


def read_secret(name: str, value: str, file: str) -> str:
    """Return `value`, or the content of `file` without its line ending, for the setting `name`.

    Raises `SettingError` if both are set or the file is unreadable.
    """
    if not file:
        return value
    if value:
        raise SettingError(f"{name} and {name}-file are both given: leave one out")
    try:
        return Path(file).expanduser().read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, ValueError) as error:  # the path is not shown: it may be the password
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise SettingError(f"cannot read {name}-file ({cause}): check the file") from None
