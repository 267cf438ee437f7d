"""Real Apache Kafka and real Redis in Docker, through testcontainers."""

import functools

import docker
from testcontainers.core.container import DockerContainer

from tests.services import common


@functools.cache
def is_docker_running():
    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


class _Container:
    """A server container that retains its ports and data across `stop` and `start`."""

    def __init__(self, container, ports):
        for container_port, port in ports.items():
            container.with_bind_ports(container_port, ("127.0.0.1", port))
        self._container = container

    def start(self):
        self._container.get_wrapped_container().start()
        common.wait_until(self._is_responding, description=self._container.image)

    def stop(self, graceful=False):
        self._container.get_wrapped_container().stop(timeout=30 if graceful else 0)

    def __enter__(self):
        self._container.start()
        common.wait_until(self._is_responding, description=self._container.image)
        return self

    def __exit__(self, *_):
        self._container.stop()


class Redis(_Container):
    def __init__(self, *options):
        port = common.reserve_port()
        self.url = f"redis://127.0.0.1:{port}"
        command = ["redis-server", *common.REDIS_OPTIONS, *options]
        super().__init__(DockerContainer("redis:7.4").with_command(command), {6379: port})

    def get_replication_address(self):
        container_id = self._container.get_wrapped_container().id
        return self._container.get_docker_client().bridge_ip(container_id), "6379"

    def _is_responding(self):
        return common.is_redis_responding(self.url)


class Kafka(_Container):
    """Apache Kafka, because the Kafka class of testcontainers supports only Confluent images."""

    def __init__(self, certificates=None):
        self.ports = common.allocate_broker_ports(common.reserve_port(), certificates)
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        container = DockerContainer("apache/kafka:4.2.2")
        for name, value in common.build_broker_settings(
            self.ports, 9093, "0.0.0.0", certificates
        ).items():
            variable = name.upper().replace(".", "_").replace("-", "___")
            container.with_env(f"KAFKA_{variable}", str(value))
        super().__init__(container, {port: port for port in self.ports.values()})

    def _is_responding(self):
        return common.is_kafka_responding(self.address)
