"""The retention window."""

import re

import msgspec

from streamdedup.core.errors import SettingError

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Window(msgspec.Struct, frozen=True, array_like=True):
    """A retention limit, as a document count or an age in seconds. Zero means no limit."""

    max_documents: int = 0
    seconds: float = 0

    @classmethod
    def from_setting(cls, value: str | int | None) -> "Window":
        text = str(value).lower()
        if text == "none":
            return cls()
        if re.fullmatch(r"[1-9][0-9]{0,17}", text):
            return cls(max_documents=int(text))
        if (time := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])", text)) and float(time[1]):
            return cls(seconds=float(time[1]) * _SECONDS_PER_UNIT[time[2]])
        raise SettingError(
            f"window cannot be {value!r}: give a time such as 30d or 12h, a count of documents, "
            "or none"
        )

    def __str__(self) -> str:
        if self.seconds:
            unit = next((u for u in "dhm" if self.seconds % _SECONDS_PER_UNIT[u] == 0), "s")
            return f"{self.seconds / _SECONDS_PER_UNIT[unit]:g}{unit}"
        return str(self.max_documents or "none")
