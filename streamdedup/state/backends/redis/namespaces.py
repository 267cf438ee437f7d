"""Finds the Redis namespace of a state from its identity."""

from collections.abc import Container
from contextlib import closing, suppress

import msgspec

from streamdedup.settings import Settings
from streamdedup.state.backends.redis import connect_deployment
from streamdedup.state.backends.redis.config import RedisConfig
from streamdedup.state.format import Header


def find_namespace(settings: Settings, identities: Container[str]) -> str | None:
    with closing(connect_deployment(RedisConfig.from_settings(settings), 0)) as connection:
        for key in connection.scan_keys("*:{*}:header"):
            encoded_header = connection.execute_command("GET", key) or b""
            with suppress(msgspec.DecodeError):
                if msgspec.json.decode(encoded_header, type=Header).identity in identities:
                    return key.partition(":{")[0]
    return None
