"""Connections to a single primary, at a fixed address or discovered through Sentinel."""

from collections.abc import Sequence
from typing import Any

import redis

from streamdedup.state.backends.redis.config import Host, RedisConfig
from streamdedup.state.backends.redis.connection import Command, RedisConnection, check_replies


class _SinglePrimaryConnection(RedisConnection):
    _client: Any

    def fetch_server_info(self) -> list[dict[str, Any]]:
        with self._translate_errors():
            return [self._client.info()]

    def close(self) -> None:
        self._client.close()

    def _get_primary_client(self) -> Any:
        return self._client

    def _execute_once(self, commands: Sequence[Command], wait_for_replicas: bool) -> list[Any]:
        return check_replies(self._send_pipeline(self._client, commands, wait_for_replicas))


class ServerConnection(_SinglePrimaryConnection):
    def __init__(self, config: RedisConfig, host: Host, replica_count: int) -> None:
        super().__init__(f"Redis at {host[0]}:{host[1]}", replica_count)
        self._client = config.create_client(host)


class SentinelConnection(_SinglePrimaryConnection):
    supports_failover = True

    def __init__(self, config: RedisConfig, replica_count: int) -> None:
        super().__init__(
            f"Redis {config.service_name} of the sentinels at {config!r}", replica_count
        )
        options = dict(config.options)
        options["ssl"] = options.pop("connection_class", None) is redis.SSLConnection
        transport_options = {
            name: options[name] for name in options if name.startswith(("ssl", "socket"))
        }
        self._sentinels: Any = redis.Sentinel(
            config.hosts, sentinel_kwargs=transport_options | config.sentinel_credentials
        )
        self._client = self._sentinels.master_for(config.service_name, **options)

    def close(self) -> None:
        super().close()
        self._sentinels.close()
