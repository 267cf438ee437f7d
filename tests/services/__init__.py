"""Starts real Kafka and Redis: in containers where Docker runs, otherwise as local processes."""

from tests.services import containers, local


def create_kafka_server(directory, certificates=None, fast_startup=False):
    if containers.is_docker_running():
        return containers.Kafka(certificates)
    return local.Kafka(directory, certificates, fast_startup=fast_startup)


def create_redis_server(directory, *options):
    return (
        containers.Redis(*options)
        if containers.is_docker_running()
        else local.Redis(directory, *options)
    )
