"""Parses the Redis connection configuration from the state URL and the password settings."""

import os
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import ExponentialBackoff
from redis.connection import parse_url
from redis.retry import Retry

from streamdedup.core.errors import SettingError
from streamdedup.settings import Settings
from streamdedup.settings.secrets import read_secret

Host = tuple[str, int]

_SOCKET_TIMEOUT_SECONDS = 10
_REDIS_PORT, _SENTINEL_PORT = 6379, 26379


class RedisConfig(NamedTuple):
    hosts: list[Host]
    options: dict[str, Any]  # keyword arguments for redis-py connections
    service_name: str  # the primary's name if `hosts` are sentinels, otherwise empty
    sentinel_credentials: dict[str, Any]

    @classmethod
    def from_settings(cls, settings: Settings) -> "RedisConfig":
        """Build the configuration. Raise `SettingError` for an invalid URL or unreadable file."""
        try:
            config = _parse_state_url(settings.state or "")
            config.create_client(config.hosts[0]).connection_pool.make_connection()
        except (ValueError, TypeError, redis.RedisError):  # messages may contain the password
            raise SettingError(
                "state is not a valid Redis URL: write redis://[user:password@]host[:port][/db] "
                "or redis+sentinel://[user:password@]host[:port],.../primary-name[/db], "
                "with any special characters in the password percent-encoded"
            ) from None
        for option in config.options.keys() & {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile"}:
            # redis-py would report an unreadable file as a connection error.
            if not os.access(config.options[option], os.R_OK):
                raise SettingError(f"cannot read {option} of the state's URL: check the path")
        for credentials, setting_prefix, inline_password, password_file in (
            (config.options, "redis", settings.redis_password, settings.redis_password_file),
            (config.sentinel_credentials, "sentinel", settings.sentinel_password,
             settings.sentinel_password_file),
        ):  # fmt: skip
            if password := read_secret(
                f"{setting_prefix}-password", inline_password, password_file
            ):
                credentials["password"] = password
        return config

    def __repr__(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.hosts)

    def create_client(self, host: Host) -> Any:
        options: dict[str, Any] = self.options | {"host": host[0], "port": host[1]}
        return redis.Redis.from_pool(redis.ConnectionPool(**options))


def _parse_state_url(url: str) -> RedisConfig:
    scheme, _, remainder = url.partition("://")
    scheme, has_sentinels = scheme.removesuffix("+sentinel"), scheme.endswith("+sentinel")
    # Split the hosts manually, because `urlsplit` does not support a host list.
    netloc = remainder.split("/")[0].split("?")[0].split("#")[0]
    if "@" in remainder and "@" not in netloc:
        raise ValueError("part of the password would be parsed as the host")
    credentials, separator, hosts = netloc.rpartition("@")
    url_parts, service_name = urlsplit(f"//host{remainder[len(netloc) :]}"), ""
    path = url_parts.path
    if has_sentinels:
        service_name, _, path = path.removeprefix("/").partition("/")
        if not service_name:
            raise ValueError("the primary has no name")
    options = {
        "socket_timeout": _SOCKET_TIMEOUT_SECONDS,
        "socket_connect_timeout": _SOCKET_TIMEOUT_SECONDS / 3,
        # Every request is idempotent, so the client may resend it after a lost reply.
        "retry": Retry(ExponentialBackoff(), 2, (redis.ConnectionError,)),
    } | parse_url(f"{scheme}://{credentials}{separator}/{path}?{url_parts.query}")  # type: ignore[no-untyped-call]
    default_port = _SENTINEL_PORT if has_sentinels else _REDIS_PORT
    host_urls = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
    parsed_hosts = [
        (unquote(host.hostname or "localhost"), host.port or default_port) for host in host_urls
    ]
    sentinel_credentials = {"username": options.pop("sentinel_username", None)}
    return RedisConfig(parsed_hosts, options, unquote(service_name), sentinel_credentials)
