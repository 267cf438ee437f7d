"""A real Redis without the commands that managed services remove."""

import json

import pytest
import redis

from streamdedup import Detector, SettingError, StateError, UnavailableError
from tests import corpus, services
from tests.services.common import reserve_port
from tests.services.replicated import Cluster
from tests.support import get_statuses

REMOVED_COMMANDS = ("--rename-command", "MEMORY", "", "--rename-command", "WAIT", "")


@pytest.fixture(scope="module", params=["server", "cluster"])
def managed_url(request, tmp_path_factory, redis_server):  # skipped if `redis_server` is
    directory = tmp_path_factory.mktemp("managed")
    if request.param == "server":
        deployment = services.create_redis_server(directory, *REMOVED_COMMANDS)
    else:
        deployment = Cluster(directory, 0, *REMOVED_COMMANDS)
    with deployment:
        yield deployment.url


def measure_state_bytes(cli, url, namespace):
    with Detector(state=url, namespace=namespace, batch_size=100) as detector:
        detector.add(corpus.generate_documents(2000))
    result = cli("stats", "--state", url, "--namespace", namespace)
    assert result.status == 0, result.err
    return json.loads(result.out)["bytes"]


def test_size_is_estimated_without_memory_command(managed_url, redis_server, cli):
    expected_bytes = measure_state_bytes(cli, redis_server.url, f"size-{reserve_port()}")
    assert measure_state_bytes(cli, managed_url, "size") == pytest.approx(expected_bytes, rel=0.15)


def test_replicas_without_wait_command_is_a_setting_error_before_any_write(managed_url):
    settings = {"state": managed_url, "namespace": "wait"}
    with pytest.raises(SettingError, match=r"replicas is 1.*WAIT.*set replicas to 0"):
        Detector(replicas=1, **settings)
    with Detector(**settings) as detector:
        assert get_statuses(detector.add(["cocoa"])) == ["original"]


def test_denied_commands_are_handled_like_removed_ones(dedicated_redis, cli):
    redis.Redis.from_url(dedicated_redis.url).execute_command("ACL SETUSER default -memory -wait")
    assert measure_state_bytes(cli, dedicated_redis.url, "size") > 0
    with pytest.raises(StateError, match=r"refused access .*'wait'.*grant it"):
        Detector(state=dedicated_redis.url, replicas=1)


def test_wait_on_a_demoted_primary_is_an_outage(dedicated_redis):
    detector = Detector(state=dedicated_redis.url, replicas=1)
    connection = detector._engine._follower.backend._connection
    redis.Redis.from_url(dedicated_redis.url).replicaof("127.0.0.1", reserve_port())
    with pytest.raises(UnavailableError, match="rejects writes"):
        connection.execute_pipeline([("EXISTS", "key")], wait_for_replicas=True)
