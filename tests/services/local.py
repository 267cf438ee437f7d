"""Real Apache Kafka and real Redis as local processes."""

import fcntl
import hashlib
import subprocess
from pathlib import Path

import redis

from tests.services import common

_POM_PATH = Path(__file__).with_name("pom.xml")
_COPY_DEPENDENCIES_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_CLUSTER_ID = "c3RyZWFtZGVkdXAtdGVzdA"


class Server:
    """A server process that retains its port and data across `stop` and `start`."""

    def __init__(self, directory, command):
        directory.mkdir(parents=True, exist_ok=True)
        self._command, self._log_path, self._process = command, directory / "server.log", None

    def start(self, *options):
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen([*self._command, *options], stdout=log, stderr=log)
        try:
            common.wait_until(
                self._is_ready, description=f"{self._command[0]} (see {self._log_path})"
            )
        except BaseException:
            self.stop()
            raise

    def stop(self, graceful=False):
        self._process.terminate() if graceful else self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _is_ready(self):
        if self._process.poll() is not None:
            raise RuntimeError(
                f"the server exited during startup:\n{self._log_path.read_text()[-2000:]}"
            )
        return self._is_responding()


class Redis(Server):
    def __init__(self, directory, *options, port=None):
        common.require_program("redis-server", "redis-server")
        self.port = port or common.reserve_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        instance_options = [
            "--port",
            str(self.port),
            "--bind",
            "127.0.0.1",
            "--dir",
            str(directory),
        ]
        super().__init__(
            directory, ["redis-server", *instance_options, *common.REDIS_OPTIONS, *options]
        )

    def create_client(self):
        return redis.Redis.from_url(self.url)

    def get_replication_address(self):
        return "127.0.0.1", str(self.port)

    def _is_responding(self):
        return common.is_redis_responding(self.url)


class Kafka(Server):
    def __init__(
        self, directory, certificates=None, port=None, fast_startup=False, controller=None
    ):
        """`fast_startup` limits JIT compilation: less CPU time at startup, lower peak throughput.

        If `controller` is another instance, this one joins its cluster as a second broker.
        """
        common.require_program("java", "default-jre-headless (Java 17 or later)")
        controller_port = port + 1 if port else common.reserve_port()
        self.controller_port = controller.controller_port if controller else controller_port
        self.ports = common.allocate_broker_ports(port or common.reserve_port(), certificates)
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        java_command = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", f"{ensure_broker_jars()}/*"]
        java_command.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        java_command += ["-XX:TieredStopAtLevel=1"] * fast_startup
        properties_path = directory / "server.properties"
        super().__init__(directory, [*java_command, "kafka.Kafka", str(properties_path)])
        settings = common.build_broker_settings(
            self.ports, self.controller_port, "127.0.0.1", certificates
        )
        if controller:
            listeners = settings["advertised.listeners"]
            settings |= {"process.roles": "broker", "node.id": 2, "listeners": listeners}
        settings["log.dirs"] = directory / "data"
        properties_path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        options = [
            "--ignore-formatted",
            "--cluster-id",
            _CLUSTER_ID,
            "--config",
            str(properties_path),
        ]
        common.run_command([*java_command, "kafka.tools.StorageTool", "format", *options])

    def _is_responding(self):
        return common.is_kafka_responding(self.address)


def ensure_broker_jars():
    jar_directory = (
        common.SERVICES_DIRECTORY
        / f"kafka-{hashlib.sha256(_POM_PATH.read_bytes()).hexdigest()[:8]}"
    )
    common.SERVICES_DIRECTORY.mkdir(exist_ok=True)
    with _POM_PATH.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test processes share the download
        if not jar_directory.exists():
            _fetch_jars(jar_directory)
    return jar_directory


def _fetch_jars(jar_directory):
    common.require_program("mvn", "maven")
    staging_directory = jar_directory.with_suffix(".unfinished")
    common.run_command(
        [
            "mvn",
            "-q",
            "-B",
            "-f",
            str(_POM_PATH),
            _COPY_DEPENDENCIES_GOAL,
            f"-DoutputDirectory={staging_directory}",
        ]
    )
    staging_directory.rename(jar_directory)
