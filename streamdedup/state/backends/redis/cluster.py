"""A Redis Cluster connection that routes each command to the primary for its key's hash slot.

redis-py's cluster client cannot confirm that a write has reached a shard's replicas: WAIT must be
sent on the connection that wrote, and that client resends redirected commands on other connections.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError, TryAgainError

from streamdedup.state.backends.redis.config import Host, RedisConfig
from streamdedup.state.backends.redis.connection import Command, RedisConnection, check_replies
from streamdedup.state.backends.redis.single_primary import ServerConnection

_KEY_INDEX_BY_COMMAND = {"EVAL": 3, "MEMORY": 2}  # in other commands, the key follows the name
_MAX_REDIRECTS = 5


class ClusterConnection(RedisConnection):
    supports_failover = is_sharded = True

    def __init__(self, config: RedisConfig, replica_count: int) -> None:
        super().__init__(f"Redis Cluster at {config!r}", replica_count)
        self._config = config
        self._clients: dict[Host, Any] = {}
        self._known_nodes = config.hosts  # candidates for CLUSTER SLOTS
        self._slot_primaries: list[Host] = []  # indexed by slot; empty when invalidated

    def fetch_server_info(self) -> list[dict[str, Any]]:
        with self._translate_errors():
            return [self._get_client(host).info() for host in set(self._get_slot_primaries())]

    def scan_keys(self, pattern: str) -> Iterator[str]:
        for host in set(self._run_operation(self._get_slot_primaries)):  # SCAN covers one shard
            with closing(ServerConnection(self._config, host, 0)) as server:
                yield from server.scan_keys(pattern)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _get_primary_client(self) -> Any:
        return self._get_client(self._get_slot_primaries()[0])

    def _execute_once(self, commands: Sequence[Command], wait_for_replicas: bool) -> list[Any]:
        replies: list[Any] = [None] * len(commands)
        pending_indices = list(range(len(commands)))
        try:
            for _ in range(_MAX_REDIRECTS):
                routes = self._route_commands(commands, replies, pending_indices)
                for (host, is_asking), indices in routes.items():
                    prefix = [("ASKING",)] * is_asking  # applies to the next command only
                    pipeline = [part for index in indices for part in (*prefix, commands[index])]
                    node_replies = self._send_pipeline(
                        self._get_client(host), pipeline, wait_for_replicas
                    )
                    command_replies = node_replies[1::2] if is_asking else node_replies
                    for index, reply in zip(indices, command_replies, strict=True):
                        replies[index] = reply
                        if isinstance(reply, AskError):
                            reply.host = _resolve_hostname(reply.host, host)
                pending_indices = [
                    index for index in pending_indices if isinstance(replies[index], AskError)
                ]
                if not pending_indices:
                    return check_replies(replies)
            raise TryAgainError("the nodes disagree about a slot")
        except Exception:
            self._slot_primaries = []  # the failed node may no longer be a primary
            raise

    def _route_commands(
        self, commands: Sequence[Command], replies: list[Any], pending_indices: list[int]
    ) -> dict[tuple[Host, bool], list[int]]:
        """Group `pending_indices` by target node and by whether the command needs ASKING."""
        slot_primaries, routes = self._get_slot_primaries(), defaultdict(list)
        for index in pending_indices:
            command, redirect = commands[index], replies[index]
            if redirect is None:
                key = command[_KEY_INDEX_BY_COMMAND.get(command[0], 1)]
                routes[slot_primaries[key_slot(key.encode())], False].append(index)
            else:
                has_moved = isinstance(redirect, MovedError)
                routes[(redirect.host, redirect.port), not has_moved].append(index)
                if has_moved:
                    self._slot_primaries = []  # other slots have probably moved too
        return routes

    def _get_slot_primaries(self) -> list[Host]:
        """Return each slot's primary, cached from the first node that reports all slots."""
        if self._slot_primaries:
            return self._slot_primaries
        last_error: redis.RedisError = ClusterDownError("some slots have no primary")
        # Use a random order, because any node may be partitioned from the cluster.
        for node in random.sample(self._known_nodes, len(self._known_nodes)):
            try:
                slot_ranges = self._get_client(node).execute_command("CLUSTER", "SLOTS")
            except (redis.ConnectionError, redis.TimeoutError) as error:
                last_error = error
                continue
            slot_primaries, known_nodes = [], list(self._config.hosts)
            for first_slot, last_slot, *servers in sorted(slot_ranges, key=lambda shard: shard[0]):
                hosts = [
                    (_resolve_hostname((hostname or b"").decode(), node), port)
                    for hostname, port, *_ in servers
                ]
                slot_primaries += [hosts[0]] * (last_slot - first_slot + 1)
                known_nodes += hosts
            if len(slot_primaries) == REDIS_CLUSTER_HASH_SLOTS:
                self._slot_primaries, self._known_nodes = slot_primaries, list(set(known_nodes))
                return slot_primaries
        raise last_error

    def _get_client(self, host: Host) -> Any:
        if host not in self._clients:
            self._clients[host] = self._config.create_client(host)
        return self._clients[host]


def _resolve_hostname(hostname: str, queried_node: Host) -> str:
    """Return `hostname`. In a cluster reply, an empty one stands for the queried node's host."""
    return hostname or queried_node[0]
