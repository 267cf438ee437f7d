"""A pytest plugin, `-p tests.without_servers`, that skips tests which start Kafka or Redis."""

import pytest

from tests.services import common, containers

SERVER_PROGRAMS = {"java", "redis-server"}


def pytest_configure():
    require_program = common.require_program

    def skip_server_program(program, package):
        if program in SERVER_PROGRAMS:
            pytest.skip(f"needs {program}")
        require_program(program, package)

    common.require_program = skip_server_program
    containers.is_docker_running = lambda: False
