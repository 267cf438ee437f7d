"""Fault injectors for `tests.chaos`: worker, broker, Redis server and Redis Cluster faults."""

import signal
import time

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from streamdedup.state.format import Head, decode_value
from tests.proxy import LossyProxy
from tests.services.common import wait_until
from tests.topics import INVALID_HEADER_KEY, encode_json

WORKER_COUNT, SESSION_TIMEOUT_SECONDS, PARTITION_COUNT = 3, 3, 6
_RESHARD_SLOT_COUNT = 300


class FaultInjector:
    """Runs workers and injects faults. `FAULT_WEIGHTS` pairs method names with sampling weights."""

    FAULT_WEIGHTS = (
        ("kill_worker", 5), ("pause_worker", 3), ("stop_worker", 2), ("restart_broker", 1),
        ("exhaust_redis_memory", 1), ("delete_unread_input", 1), ("delete_group_offsets", 1),
        ("recreate_input_topic", 1), ("send_unforwardable_records", 1),
    )  # fmt: skip

    def __init__(self, pipeline, kafka, redis_deployment, rng, **settings):
        self._pipeline, self._kafka, self._redis_deployment = pipeline, kafka, redis_deployment
        self._rng, self._settings = rng, settings
        self._head_key = f"{pipeline.name}:{{{pipeline.name}}}:head"
        self.expected_rejection_count = self.expected_failure_count = 0
        self._start_workers()

    def read_head(self):
        with self._create_client(self._head_key) as client:
            return client.get(self._head_key)

    def kill_worker(self):
        self._replace_worker(lambda worker: worker.process.kill())

    def stop_worker(self):
        self._replace_worker(lambda worker: worker.stop_process())

    def pause_worker(self):
        process = self._rng.choice(self.workers).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT_SECONDS + self._rng.uniform(0.5, 2))
        process.send_signal(signal.SIGCONT)

    def restart_broker(self):
        self._kafka.stop()
        self._kafka.start()

    def exhaust_redis_memory(self):
        with self._create_client(str(self._rng.random())) as client:
            client.config_set("maxmemory", 1)
            time.sleep(1)
            client.config_set("maxmemory", 0)

    def delete_unread_input(self):
        """Check that a worker reports the lost offsets and exits, unless `--skip-lost-input`."""
        self._wait_until_idle()
        self._stop_workers()
        partition = self._rng.randrange(PARTITION_COUNT)
        self._pipeline.produce_records(
            [(encode_json({"text": "deleted"}), b"key", None, partition)] * 7
        )
        self._pipeline.delete_records()
        failing_worker = self._start_worker()
        assert failing_worker.process.wait(120) == 1, failing_worker.read_log()
        assert f"partition {partition} (deleted by retention" in failing_worker.read_log()
        self.expected_failure_count += 1
        skipping_worker = self._start_worker("--skip-lost-input")
        skipping_worker.wait_for_log_message("Skipped offsets")
        self._pipeline.wait_for_commits()
        skipping_worker.stop_process()
        self._start_workers()

    def delete_group_offsets(self):
        self._wait_until_idle()
        self._stop_workers()
        self._pipeline.delete_group()
        self._start_workers()

    def recreate_input_topic(self):
        """The workers stay paused until `resume_workers`, when the new topic has records."""
        self._wait_until_idle()
        for worker in self.workers:
            worker.process.send_signal(signal.SIGSTOP)
        self._pipeline.delete_topic("input")
        self._pipeline.create_topic("input", PARTITION_COUNT)

    def send_unforwardable_records(self):
        """The unique topic is compacted, so it rejects a record without a key."""
        value, partition = (
            encode_json({"text": "unforwardable"}),
            self._rng.randrange(PARTITION_COUNT),
        )
        headers = [(INVALID_HEADER_KEY, b"")]
        self._pipeline.produce_records(
            [(value, None, None, partition), (value, b"key", headers, partition)]
        )
        self.expected_rejection_count += 2

    def resume_workers(self):
        for worker in self.workers:
            worker.process.send_signal(signal.SIGCONT)

    def _wait_until_idle(self):
        """Wait until the state has recorded every offset commit.

        Losing input or offsets with an unconfirmed commit would make a worker exit.
        """
        self._pipeline.wait_for_commits()

        def is_confirmed():
            sources = decode_value(self.read_head(), Head).sources.values()
            return all(source.committed == source.position for source in sources)

        wait_until(is_confirmed, description="the state to record the commits")

    def _stop_workers(self):
        for worker in self.workers:
            worker.stop_process()

    def _start_workers(self):
        self.workers = [self._start_worker() for _ in range(WORKER_COUNT)]

    def _start_worker(self, *arguments):
        batch_size = self._rng.choice([20, 100, 500])
        worker = self._pipeline.start_worker(
            *arguments,
            session_timeout=SESSION_TIMEOUT_SECONDS,
            batch_size=batch_size,
            **self._settings,
        )
        worker.wait_for_log_message("Reading")
        return worker

    def _replace_worker(self, terminate):
        index = self._rng.randrange(WORKER_COUNT)
        terminate(self.workers[index])
        self.workers[index].process.wait()
        self.workers[index] = self._start_worker()


class SingleServerFaultInjector(FaultInjector):
    FAULT_WEIGHTS = (*FaultInjector.FAULT_WEIGHTS, ("drop_append_reply", 3), ("restart_redis", 2))

    def __init__(self, pipeline, kafka, redis_deployment, rng):
        self._proxy = LossyProxy(redis_deployment.url)
        super().__init__(pipeline, kafka, redis_deployment, rng, state=self._proxy.url)

    def drop_append_reply(self):
        self._proxy.drop_next_append_reply(lambda: time.sleep(self._rng.choice([0, 2.5])))

    def restart_redis(self):
        self._redis_deployment.stop()
        time.sleep(self._rng.uniform(0, 1))
        self._redis_deployment.start()

    def get_statistics(self):
        return {"dropped_replies": self._proxy.dropped_reply_count}

    def close(self):
        self._proxy.__exit__()

    def _create_client(self, _key):
        return redis.Redis.from_url(self._redis_deployment.url)


class ClusterFaultInjector(FaultInjector):
    FAULT_WEIGHTS = (
        *FaultInjector.FAULT_WEIGHTS,
        ("reshard_cluster", 2),
        ("fail_over_log_shard", 2),
        ("fail_over_page_shard", 1),
    )

    def __init__(self, pipeline, kafka, redis_deployment, rng):
        super().__init__(pipeline, kafka, redis_deployment, rng, replicas=1)

    def reshard_cluster(self):
        slots = self._rng.sample(range(REDIS_CLUSTER_HASH_SLOTS), _RESHARD_SLOT_COUNT)
        self._redis_deployment.reshard([*slots, key_slot(self._head_key.encode())])

    def fail_over_log_shard(self):
        self._redis_deployment.fail_over(self._redis_deployment.get_key_owner(self._head_key))

    def fail_over_page_shard(self):
        log_primary = self._redis_deployment.get_key_owner(self._head_key)
        other_primaries = [
            node for node in self._redis_deployment.get_primaries() if node is not log_primary
        ]
        self._redis_deployment.fail_over(self._rng.choice(other_primaries))

    def get_statistics(self):
        shards = self._redis_deployment.read_pages(self._pipeline.name)
        sizes = [sum(map(len, pages.values())) for pages in shards]
        return {"bytes_by_shard": sizes, "shard_size_ratio": max(sizes) / min(sizes)}

    def close(self):
        pass

    def _create_client(self, key):
        return self._redis_deployment.get_key_owner(key).create_client()
