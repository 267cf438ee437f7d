"""The setting that selects which of several copies is kept."""

from dataclasses import dataclass
from typing import Annotated

from streamdedup.core.errors import SettingError
from streamdedup.settings.declaration import declare_setting


@dataclass(frozen=True, kw_only=True, repr=False)
class KeepSettings:
    keep: Annotated[str, declare_setting(
        "Which copy to keep: first, last, longest, or max:FIELD or min:FIELD for a field of "
        "numbers or ISO 8601 dates.", pattern=r"^(first|last|longest|(max|min):.+)\Z",
    )] = "first"  # fmt: skip

    @property
    def keep_field(self) -> str:
        """The path in `max:FIELD` or `min:FIELD`, or an empty string."""
        return self.keep.partition(":")[2]

    def validate_arrival_order(self, interface_name: str) -> None:
        """Raise `SettingError` unless `keep` is first, the only order that a stream can apply."""
        if self.keep != "first":
            raise SettingError(
                f"keep {self.keep} does not apply to {interface_name}, which decides documents as "
                "they arrive: omit keep, or use `streamdedup run` or streamdedup.deduplicate"
            )
