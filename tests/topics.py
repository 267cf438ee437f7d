"""A Kafka test harness: isolated topics, worker subprocesses and `read_committed` consumers."""

import json
import secrets
import subprocess
import sys

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import RetriableError

from streamdedup.connectors.kafka.clients.types import InvalidHeaderKey
from tests.services.common import wait_until

CLI_COMMAND = (sys.executable, "-m", "streamdedup")
INVALID_HEADER_KEY = InvalidHeaderKey("\udcff")  # the byte 0xFF
_TOPIC_ROLES = ("input", "keywords", "duplicates", "rejected", "unique")


def build_flags(settings):
    """Convert `settings` to command-line flags. A list value yields one flag per element."""
    values_by_name = {
        name: value if isinstance(value, list) else [value] for name, value in settings.items()
    }
    return [
        f"--{name.replace('_', '-')}={value}"
        for name, values in values_by_name.items()
        for value in values
    ]


class Worker:
    """A subprocess whose stdout and stderr are written to `log_path`."""

    def __init__(self, command, log_path):
        self._log_path = log_path
        with log_path.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def read_log(self):
        return self._log_path.read_text()

    def wait_for_log_message(self, message):
        wait_until(
            lambda: message in self.read_log() or self.process.poll() is not None,
            description=message,
        )
        assert message in self.read_log(), self.read_log()

    def stop_process(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.read_log()


class Pipeline:
    """The topics, consumer group, namespace and workers of one test, under a random name.

    Methods identify a topic by its `role`, such as "input" or "keywords".
    """

    def __init__(self, brokers, state, directory):
        self.brokers, self.name = brokers, f"t{secrets.token_hex(4)}"
        self.settings = {"brokers": brokers, "state": state}
        self.settings |= {"namespace": self.name, "group": self.name}
        self.settings |= {f"{role}_topic": self.get_topic_name(role) for role in _TOPIC_ROLES}
        self.workers, self._directory = [], directory

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()

    def get_topic_name(self, role):
        return f"{self.name}-{role}"

    def create_topic(self, role, partitions=1, configs=None):
        topic_options = {"num_partitions": partitions, "configs": configs or {}}
        with KafkaAdminClient(bootstrap_servers=self.brokers) as admin:
            admin.create_topics({self.get_topic_name(role): topic_options}, wait_for_metadata=True)

    def delete_topic(self, role):
        with KafkaAdminClient(bootstrap_servers=self.brokers) as admin:
            admin.delete_topics([self.get_topic_name(role)])
            wait_until(lambda: self.get_topic_name(role) not in admin.list_topics())

    def delete_records(self, role="input", before_offset=-1):
        """Simulate retention. A `before_offset` of -1 means the end of each partition."""
        with (
            self._create_consumer() as consumer,
            KafkaAdminClient(bootstrap_servers=self.brokers) as admin,
        ):
            admin.delete_records(
                dict.fromkeys(self._list_partitions(consumer, role), before_offset)
            )

    def delete_group(self):
        """Simulate `offsets.retention.minutes`: delete the group once it has no members."""
        with KafkaAdminClient(bootstrap_servers=self.brokers) as admin:
            group = self.settings["group"]
            wait_until(
                lambda: admin.delete_groups([group])[group] == "OK", description="an empty group"
            )

    def produce_records(self, messages, role="input", **options):
        """Send each message: a record as JSON, or a tuple of `send` arguments after the topic."""
        options = {"batch_size": 1 << 18, "linger_ms": 20, "max_request_size": 1 << 25} | options
        with KafkaProducer(bootstrap_servers=self.brokers, **options) as producer:
            futures = [
                producer.send(
                    self.get_topic_name(role),
                    *message if isinstance(message, tuple) else [encode_json(message)],
                )
                for message in messages
            ]
            producer.flush()
        assert all(future.succeeded() for future in futures)

    def start_worker(self, *arguments, command=CLI_COMMAND, **settings):
        """Start a worker. Settings whose value is None are omitted."""
        worker_settings = {
            name: value for name, value in (self.settings | settings).items() if value is not None
        }
        log_path = self._directory / f"{self.name}-worker-{len(self.workers)}.log"
        self.workers.append(
            Worker([*command, "worker", *build_flags(worker_settings), *arguments], log_path)
        )
        return self.workers[-1]

    def wait_for_commits(self, timeout_seconds=180, roles=("input",)):
        """Wait until the group has committed the end offsets of the topics in `roles`."""
        with self._create_consumer() as consumer:
            end_offsets = consumer.end_offsets(
                [partition for role in roles for partition in self._list_partitions(consumer, role)]
            )
        with KafkaAdminClient(bootstrap_servers=self.brokers) as admin:

            def is_committed():
                try:
                    [offsets] = admin.list_group_offsets(self.settings["group"]).values()
                except RetriableError:  # the group's coordinator is still starting
                    return False
                if all(
                    partition in offsets and offsets[partition].offset >= end
                    for partition, end in end_offsets.items()
                    if end
                ):
                    return True
                running_workers = [
                    worker for worker in self.workers if worker.process.poll() is None
                ]
                assert running_workers, self.workers[-1].read_log()
                return False

            wait_until(is_committed, timeout_seconds, "the workers to commit")

    def drain_input(self, *arguments, **settings):
        """Run one worker until it has committed the whole input topic, then stop and return it."""
        worker = self.start_worker(*arguments, **settings)
        self.wait_for_commits()
        worker.stop_process()
        return worker

    def read_messages(self, role):
        """Return every committed message, after waiting for open transactions to end."""
        with self._create_consumer("read_uncommitted") as consumer:
            end_offsets = consumer.end_offsets(self._list_partitions(consumer, role))
        messages = []
        with self._create_consumer() as consumer:
            consumer.assign(list(end_offsets))

            def has_reached_end():
                for records in consumer.poll(100, 1 << 30).values():
                    messages.extend(records)
                return all(
                    consumer.position(partition) >= end for partition, end in end_offsets.items()
                )

            wait_until(has_reached_end, 120, f"the end of {role}")
        return messages

    def read_json_messages(self, role):
        return [json.loads(message.value) for message in self.read_messages(role)]

    def _create_consumer(self, isolation_level="read_committed"):
        return KafkaConsumer(
            bootstrap_servers=self.brokers,
            isolation_level=isolation_level,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=50,
            max_partition_fetch_bytes=16 << 20,
        )

    def _list_partitions(self, consumer, role):
        topic = self.get_topic_name(role)
        return [TopicPartition(topic, index) for index in consumer.partitions_for_topic(topic)]


def encode_json(record):
    return json.dumps(record).encode()
