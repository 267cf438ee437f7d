"""Settings and helpers shared by the container and local-process Kafka and Redis servers."""

import contextlib
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

import redis
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

SERVICES_DIRECTORY = Path(__file__).parents[2] / ".services"
REDIS_OPTIONS = ("--appendonly", "yes", "--appendfsync", "everysec", "--save", "")
PLAIN_USERS = {"plain": "plain-secret"}

_port_reservations = []


class NotInstalledError(Exception):
    """A required program is missing. The message names the package to install."""


def require_program(program, package):
    if shutil.which(program) is None:
        raise NotInstalledError(f"{program} is required: install {package}")


def run_command(command):
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")


def allocate_broker_ports(port, certificates):
    """Return ports by listener name. `certificates` adds a mutual TLS and a SASL listener."""
    tls_ports = {"CERTIFICATE": reserve_port(), "PASSWORD": reserve_port()} if certificates else {}
    return {"PLAINTEXT": port} | tls_ports


def build_broker_settings(ports, controller_port, bind_host, certificates=None):
    """Return settings for a combined broker and controller, tuned for fast failure detection.

    Single-partition internal topics and no rebalance delay keep startup short.
    """
    controller = f"CONTROLLER://127.0.0.1:{controller_port}"

    def format_listeners(host):
        return ",".join(f"{name}://{host}:{port}" for name, port in ports.items())

    return (_build_security_settings(certificates) if certificates else {}) | {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"{format_listeners(bind_host)},{controller}",
        "advertised.listeners": format_listeners("127.0.0.1"),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        "CERTIFICATE:SSL,PASSWORD:SASL_SSL",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
    }


def _build_security_settings(certificates):
    """Return TLS, SASL and ACL settings. Clients of the plaintext listener are superusers."""
    users = " ".join(f'user_{name}="{password}"' for name, password in PLAIN_USERS.items())
    jaas, module = "listener.name.password.{}.sasl.jaas.config", "org.apache.kafka.common.security"
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": " ".join(certificates.get_key_path("server").read_text().split()),
        "ssl.keystore.certificate.chain": " ".join(
            certificates.get_certificate_path("server").read_text().split()
        ),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": " ".join(
            certificates.get_certificate_path("authority").read_text().split()
        ),
        "listener.name.certificate.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        jaas.format("plain"): f"{module}.plain.PlainLoginModule required {users};",
        jaas.format("scram-sha-256"): f"{module}.scram.ScramLoginModule required;",
        jaas.format("scram-sha-512"): f"{module}.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }


def reserve_port():
    """Return a TCP port that parallel tests cannot take, even while its server restarts.

    The port is below the ephemeral range. The same UDP port stays bound as a reservation.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().randrange(20_000, 32_000))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError), socket.socket() as probe:
            reservation.bind(address)
            probe.bind(address)
            _port_reservations.append(reservation)
            return address[1]
        reservation.close()


def wait_until(condition, timeout_seconds=120, description="the condition"):
    """Poll `condition` and return its first truthy value, or raise `TimeoutError`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_seconds} s waiting for {description}")
        time.sleep(0.05)
    return value


def is_kafka_responding(address):
    try:
        with KafkaAdminClient(bootstrap_servers=address, bootstrap_timeout_ms=500) as admin:
            return bool(admin.describe_cluster()["brokers"])
    except KafkaError:
        return False


def is_redis_responding(url):
    try:
        with redis.Redis.from_url(url) as client:
            return client.ping()
    except redis.AuthenticationError:
        return True
    except redis.ConnectionError:
        return False
