"""Settings for the state's location and credentials."""

from dataclasses import dataclass
from typing import Annotated

from streamdedup.settings.declaration import declare_setting

DEFAULT_WORKER_STATE = "redis://localhost:6379"


@dataclass(frozen=True, kw_only=True, repr=False)
class StateSettings:
    state: Annotated[str | None, declare_setting(
        "A file path, or a redis://, rediss:// or redis+sentinel:// URL. Without one, nothing "
        f"is persisted; a worker uses {DEFAULT_WORKER_STATE}.", secret=True,
    )] = None  # fmt: skip
    namespace: Annotated[str, declare_setting(
        "Prefix of every Redis key.", pattern=r"^[^{}\s]+\Z"
    )] = "streamdedup"  # fmt: skip
    replicas: Annotated[int, declare_setting(
        "Redis replicas that must acknowledge a result before it is emitted.", ge=0
    )] = 0  # fmt: skip
    redis_password: Annotated[str, declare_setting(
        "Password for Redis, instead of one in the URL.", secret=True
    )] = ""  # fmt: skip
    redis_password_file: Annotated[
        str, declare_setting("File that contains the Redis password.")
    ] = ""
    sentinel_password: Annotated[str, declare_setting(
        "Password for the sentinels, if they require one.", secret=True
    )] = ""  # fmt: skip
    sentinel_password_file: Annotated[
        str, declare_setting("File with the sentinels' password.")
    ] = ""
