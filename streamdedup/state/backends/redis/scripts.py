"""Builds the commands that run the Lua scripts in `lua/`."""

import functools
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from streamdedup.state.backends.redis.connection import Command

ALLOW_OOM_SHEBANG = "#!lua flags=allow-oom\n"


def build_eval_command(source: str, keys: list[str], arguments: Iterable[Any]) -> Command:
    """Build an EVAL command. Unlike EVALSHA, it also works on a newly promoted primary."""
    return ("EVAL", source, len(keys), *keys, *arguments)


@functools.cache
def load_lua_source(*names: str) -> str:
    """Return the concatenated source of the scripts called `names`."""
    directory = files(__package__) / "lua"
    return "".join((directory / f"{name}.lua").read_text("utf-8") for name in names)
