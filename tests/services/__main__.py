"""Runs Kafka and Redis on their default ports, without Docker, until Ctrl-C."""

import contextlib
import signal
import socket
import sys

from tests.services import common, local

KAFKA_PORT, REDIS_PORT = 9092, 6379


def main():
    for port in (KAFKA_PORT, REDIS_PORT):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                sys.exit(
                    f"Port {port} is in use: stop the server listening on it, or use that server."
                )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    data_directory = common.SERVICES_DIRECTORY / "data"
    try:
        with (
            local.Redis(
                data_directory / "redis", "--appendfsync", "always", port=REDIS_PORT
            ) as redis,
            local.Kafka(data_directory / "kafka", port=KAFKA_PORT) as kafka,
            contextlib.suppress(KeyboardInterrupt),
        ):
            print(f"Kafka is at {kafka.address} and Redis at {redis.url}. Data: {data_directory}")
            print("Ctrl-C stops both.", flush=True)
            signal.pause()
    except common.NotInstalledError as error:
        sys.exit(str(error))


main()
