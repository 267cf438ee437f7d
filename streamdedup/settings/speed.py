"""Settings that affect speed but never results."""

from dataclasses import dataclass
from typing import Annotated

from streamdedup.settings.declaration import declare_setting


@dataclass(frozen=True, kw_only=True, repr=False)
class SpeedSettings:
    threads: Annotated[int, declare_setting(
        "Threads to use; 0 is one for each available core.", ge=0
    )] = 0  # fmt: skip
    batch_size: Annotated[int, declare_setting(
        "Maximum documents per batch. Results do not depend on it.", ge=1, le=100_000
    )] = 5000  # fmt: skip
