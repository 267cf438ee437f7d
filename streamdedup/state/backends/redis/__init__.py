"""The Redis state backend, for a single server, a Sentinel deployment or a Redis Cluster."""

from streamdedup.core.errors import SettingError, StateError, UnavailableError
from streamdedup.settings import Settings
from streamdedup.state.backends.redis.backend import RedisBackend
from streamdedup.state.backends.redis.cluster import ClusterConnection
from streamdedup.state.backends.redis.config import RedisConfig
from streamdedup.state.backends.redis.connection import RedisConnection
from streamdedup.state.backends.redis.sharded import ShardedRedisBackend
from streamdedup.state.backends.redis.single_primary import SentinelConnection, ServerConnection

_MIN_REDIS_VERSION = 7  # the first major version with script flags


def open_redis_backend(settings: Settings) -> RedisBackend:
    connection = connect_deployment(RedisConfig.from_settings(settings), settings.replicas)
    try:
        _validate_servers(connection)
        connection.check_wait_command()
    except BaseException:
        connection.close()
        raise
    backend_class = ShardedRedisBackend if connection.is_sharded else RedisBackend
    return backend_class(connection, settings.namespace)


def connect_deployment(config: RedisConfig, replica_count: int) -> RedisConnection:
    """Connect to the deployment, whose type is detected from the first reachable host."""
    if config.service_name:
        return SentinelConnection(config, replica_count)
    for host in config.hosts:
        server = ServerConnection(config, host, replica_count)
        try:
            [info] = server.fetch_server_info()
            break
        except UnavailableError:
            if host == config.hosts[-1]:
                raise
    if not info.get("cluster_enabled") and "role" in info and len(config.hosts) == 1:
        return server
    server.close()
    if info.get("cluster_enabled"):
        return ClusterConnection(config, replica_count)
    if "role" in info:
        raise SettingError(f"{server.name} is not part of a cluster: set state to a single host")
    raise SettingError(
        f"{server.name} is a sentinel: write state as redis+sentinel://host:port/primary-name"
    )


def _validate_servers(connection: RedisConnection) -> None:
    """Raise `StateError` if a primary's version is unsupported or it may evict state keys."""
    for info in connection.fetch_server_info():
        if int(str(info["redis_version"]).partition(".")[0]) < _MIN_REDIS_VERSION:
            raise StateError(
                f"{connection.name} has unsupported version {info['redis_version']}: "
                f"upgrade it to version {_MIN_REDIS_VERSION} or later"
            )
        # State keys have no TTL, so the volatile-* policies never evict them.
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            raise StateError(
                f"{connection.name} may evict the state ({policy}): "
                "set maxmemory-policy to noeviction"
            )
