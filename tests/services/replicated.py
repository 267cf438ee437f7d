"""A real Redis Cluster, and a real primary with replica and sentinels, as local processes."""

from contextlib import ExitStack, suppress

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOT_COUNT
from redis.crc import key_slot

from tests.services import local
from tests.services.common import reserve_port, wait_until

SHARD_COUNT = 3
_NO_SYNC_DELAY_OPTIONS = ("--repl-diskless-sync-delay", "0")


def _is_primary(node):
    return node.create_client().role()[0] == b"master"


def _is_replication_online(node):
    replication = node.create_client().info("replication")
    if replication["role"] == "master":
        return replication.get("slave0", {}).get("state") == "online"
    return replication["master_link_status"] == "up"


class _ServerGroup:
    def __enter__(self):
        with ExitStack() as stack:
            self._start_nodes(stack.enter_context)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class Cluster(_ServerGroup):
    def __init__(self, directory, replicas, *options):
        self._replicas_per_shard = replicas
        options += (
            "--cluster-enabled",
            "yes",
            "--cluster-node-timeout",
            "3000",
            *_NO_SYNC_DELAY_OPTIONS,
        )
        options += ("--cluster-replica-validity-factor", "0")
        self._bus_ports = [str(reserve_port()) for _ in range(SHARD_COUNT * (1 + replicas))]
        self.nodes = [
            local.Redis(directory / bus_port, *options, "--cluster-port", bus_port)
            for bus_port in self._bus_ports
        ]
        self.url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes[:2])

    def get_primaries(self):
        return list(filter(_is_primary, self.nodes))

    def get_key_owner(self, key):
        """Return the primary that owns the hash slot of `key`."""
        return self.get_slot_owners()[key_slot(key.encode())]

    def get_slot_owners(self, queried_node=None):
        """Return the primary of each hash slot, according to `queried_node` or the first node."""
        nodes_by_port, slot_owners = {node.port: node for node in self.nodes}, [None] * SLOT_COUNT
        for first, last, (_, port, *_), *_ in _run_cluster_command(
            queried_node or self.nodes[0], "SLOTS"
        ):
            slot_owners[first : last + 1] = [nodes_by_port[port]] * (last - first + 1)
        return slot_owners

    def read_pages(self, namespace):
        """Return one dict per shard of the pages stored in `namespace`, by key."""
        clients, pattern = (
            [node.create_client() for node in self.get_primaries()],
            f"{namespace}:page:*",
        )
        return [
            {key.decode(): client.get(key) for key in client.keys(pattern)} for client in clients
        ]

    def reshard(self, slots, on_migrating=lambda: None):
        """Move each of `slots` to the next shard, with the same steps as redis-cli.

        Calls `on_migrating` while the slots are partially migrated.
        """
        slot_owners, primaries = self.get_slot_owners(), self.get_primaries()
        clients = {node: node.create_client() for node in primaries}
        node_ids = {node: _run_cluster_command(node, "MYID") for node in primaries}
        next_primary = dict(zip(primaries, primaries[1:] + primaries[:1], strict=True))
        moves = [(slot, slot_owners[slot], next_primary[slot_owners[slot]]) for slot in set(slots)]

        def set_slot(node, *arguments):
            clients[node].execute_command("CLUSTER", "SETSLOT", *arguments)

        def move_keys(slot, source, target, max_keys):
            if keys := clients[source].execute_command("CLUSTER", "GETKEYSINSLOT", slot, max_keys):
                clients[source].migrate("127.0.0.1", target.port, keys, 0, 60_000)
            return keys

        for slot, source, target in moves:
            set_slot(target, slot, "IMPORTING", node_ids[source])
            set_slot(source, slot, "MIGRATING", node_ids[target])
            move_keys(slot, source, target, 1)
        on_migrating()
        # One source at a time: a node that exports and imports at once can reclaim an empty slot.
        for source_primary in primaries:
            for slot, source, target in (move for move in moves if move[1] is source_primary):
                while move_keys(slot, source, target, 100):
                    pass
                for node in dict.fromkeys((target, source, *primaries)):
                    set_slot(node, slot, "NODE", node_ids[target])
            self._wait_for_convergence()

    def fail_over(self, primary):
        """Kill `primary`, wait for its replica's promotion, and restart it as a replica."""
        other_node = next(node for node in self.nodes if node is not primary)
        primary.stop()
        wait_until(
            lambda: primary not in self.get_slot_owners(other_node),
            description="a replica to be promoted",
        )
        primary.start()
        self._wait_for_convergence()

    def _start_nodes(self, enter_context):
        primaries = self.nodes[:SHARD_COUNT]
        for index, node in enumerate(self.nodes):
            _run_cluster_command(enter_context(node), "SET-CONFIG-EPOCH", index + 1)
            for other_node, bus_port in zip(self.nodes[:index], self._bus_ports, strict=False):
                _run_cluster_command(node, "MEET", "127.0.0.1", other_node.port, bus_port)
        for index, node in enumerate(primaries):
            first, end = (SLOT_COUNT * n // SHARD_COUNT for n in (index, index + 1))
            _run_cluster_command(node, "ADDSLOTSRANGE", first, end - 1)
        for index, node in enumerate(self.nodes[SHARD_COUNT:]):
            wait_until(
                lambda node=node: all(self.get_slot_owners(node)), description="the nodes to meet"
            )
            _run_cluster_command(
                node, "REPLICATE", _run_cluster_command(primaries[index % SHARD_COUNT], "MYID")
            )
        self._wait_for_convergence()

    def _wait_for_convergence(self):
        def has_converged():
            topologies = {
                (_get_primary_epochs(node), *self.get_slot_owners(node)) for node in self.nodes
            }
            is_ok_by_node = [
                b"cluster_state:ok" in _run_cluster_command(node, "INFO") for node in self.nodes
            ]
            replica_counts = [
                _run_cluster_command(node, "NODES").count(b"slave") for node in self.nodes
            ]
            is_consistent = (
                len(topologies) == 1
                and all(is_ok_by_node)
                and set(replica_counts) == {SHARD_COUNT * self._replicas_per_shard}
            )
            return is_consistent and (
                not self._replicas_per_shard or all(map(_is_replication_online, self.nodes))
            )

        def is_loaded_and_converged():
            with suppress(redis.BusyLoadingError):
                return has_converged()

        wait_until(is_loaded_and_converged, description="the cluster to converge")


def _run_cluster_command(node, *arguments):
    with node.create_client() as client:
        return client.execute_command("CLUSTER", *arguments)


def _get_primary_epochs(node):
    lines = map(bytes.split, _run_cluster_command(node, "NODES").splitlines())
    return frozenset((line[0], line[6]) for line in lines if b"master" in line[2])


class Sentinels(_ServerGroup):
    """A primary and a replica. `url` lists a stopped sentinel, then a password-protected one."""

    PASSWORD = "sentinel-secret"

    def __init__(self, directory):
        self._directory, self._port = directory, reserve_port()
        self.url = f"redis+sentinel://127.0.0.1:{reserve_port()},127.0.0.1:{self._port}/main"
        self.sentinel_url = f"redis://:{self.PASSWORD}@127.0.0.1:{self._port}"

    def fail_over(self):
        """Kill the primary, wait for its replica's promotion, and restart it as a replica."""
        old_primary, new_primary = self.nodes
        old_primary.stop()

        def is_promoted():
            with suppress(redis.ConnectionError):  # promotion disconnects the clients
                return _is_primary(new_primary)

        wait_until(is_promoted, description="the replica to be promoted")
        old_primary.start("--replicaof", *new_primary.get_replication_address())
        self.nodes.reverse()

    def _start_nodes(self, enter_context):
        primary = enter_context(local.Redis(self._directory / "a", *_NO_SYNC_DELAY_OPTIONS))
        replica_options = ("--replicaof", *primary.get_replication_address())
        self.nodes = [
            primary,
            enter_context(
                local.Redis(self._directory / "b", *_NO_SYNC_DELAY_OPTIONS, *replica_options)
            ),
        ]
        wait_until(lambda: all(map(_is_replication_online, self.nodes)), description="the replica")
        enter_context(
            _Sentinel(self._directory / "sentinel", self._port, primary.port, self.sentinel_url)
        )


class _Sentinel(local.Server):
    def __init__(self, directory, port, primary_port, url):
        self._url, config_path = url, directory / "sentinel.conf"
        super().__init__(directory, ["redis-server", str(config_path), "--sentinel"])
        config_path.write_text(
            f"port {port}\nbind 127.0.0.1\ndir {directory}\nrequirepass {Sentinels.PASSWORD}\n"
            f"sentinel monitor main 127.0.0.1 {primary_port} 1\n"
            "sentinel down-after-milliseconds main 3000\nsentinel failover-timeout main 5000\n"
        )

    def _is_responding(self):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self._url) as client:
            return any(not replica["is_disconnected"] for replica in client.sentinel_slaves("main"))
        return False
