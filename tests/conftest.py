import contextlib
import os
import secrets
import signal
import sys
from typing import NamedTuple

import pytest

from streamdedup.cli.main import run_cli
from streamdedup.engine.warmup import warm_up_all_kernels, warm_up_kernels
from tests import services
from tests.services.certificates import Certificates
from tests.services.common import NotInstalledError
from tests.services.replicated import Cluster, Sentinels
from tests.topics import Pipeline

# A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Compile the kernels before a parallel run, so that its workers do not each compile them."""
    if config.getoption("numprocesses", None):
        warm_up_all_kernels()


@pytest.fixture(scope="session", autouse=True)
def _compile_kernels():
    """Compile once, so that no subprocess of a test compiles or prints the compilation notice."""
    warm_up_kernels()


@contextlib.contextmanager
def _skip_if_not_installed():
    """Skip the test on `NotInstalledError`, or fail it if `CI` is set."""
    try:
        yield
    except NotInstalledError as error:
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test(str(error))


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with (
        _skip_if_not_installed(),
        services.create_redis_server(tmp_path_factory.mktemp("redis")) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    with _skip_if_not_installed():
        return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def kafka_server(tmp_path_factory, certificates):
    """A Kafka broker for each worker of a parallel run, so a test may restart it."""
    data_directory = tmp_path_factory.mktemp("kafka")
    with (
        _skip_if_not_installed(),
        services.create_kafka_server(data_directory, certificates, fast_startup=True) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def redis_cluster(tmp_path_factory):
    """Three shards without replicas."""
    with (
        _skip_if_not_installed(),
        Cluster(tmp_path_factory.mktemp("cluster"), replicas=0) as cluster,
    ):
        yield cluster


@pytest.fixture
def dedicated_cluster(tmp_path):
    """Three shards with a replica each, which the test may kill."""
    with _skip_if_not_installed(), Cluster(tmp_path / "cluster", replicas=1) as cluster:
        yield cluster


@pytest.fixture
def sentinels(tmp_path):
    with _skip_if_not_installed(), Sentinels(tmp_path / "sentinels") as sentinel_group:
        yield sentinel_group


@pytest.fixture
def dedicated_redis(tmp_path):
    """A Redis that the test may flush, fill and restart."""
    with (
        _skip_if_not_installed(),
        services.create_redis_server(tmp_path / "redis", "--appendfsync", "always") as server,
    ):
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def persistent_state_settings(request, tmp_path):
    """The settings for a new state on each persistent backend."""
    if request.param == "sqlite":
        return {"state": str(tmp_path / "state.db")}
    url = request.getfixturevalue("redis_server").url
    return {"state": url, "namespace": f"test-{secrets.token_hex(4)}"}


@pytest.fixture
def pipeline(kafka_server, redis_server, tmp_path):
    with Pipeline(kafka_server.address, redis_server.url, tmp_path) as test_pipeline:
        yield test_pipeline


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """A function that runs the command in this process, with `tmp_path` as working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["streamdedup", *map(str, arguments)])
        return CommandResult(run_cli(), *capfd.readouterr())

    return run_command
