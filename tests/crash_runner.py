"""Runs the CLI with a fault injected into the third batch.

Usage: python -m tests.crash_runner FAULT-after-STEP ARGUMENTS...
"""

import os
import signal
import sys

from kafka import KafkaProducer
from kafka.errors import KafkaTimeoutError

from streamdedup.cli.main import main
from streamdedup.connectors.kafka.clients.kafka_python.producer import KafkaPythonProducer
from streamdedup.connectors.kafka.sink import KafkaSink
from streamdedup.connectors.kafka.source import KafkaSource


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def pause_process():
    os.kill(os.getpid(), signal.SIGSTOP)


def raise_timeout():
    raise KafkaTimeoutError("injected")


def block_forever():
    print("hanging", flush=True)
    signal.pause()


FAULTS = {
    "kill": kill_process,
    "pause": pause_process,
    "fail": raise_timeout,
    "hang": block_forever,
}
INJECTION_POINTS = {
    "read": (KafkaSource, "parse_batch"),
    "append": (KafkaSink, "store_positions"),
    "send": (KafkaPythonProducer, "send_messages"),
    "offsets": (KafkaProducer, "send_offsets_to_transaction"),
    "commit": (KafkaProducer, "commit_transaction"),
}


def inject_after_third_call(target, attribute_name, fault):
    original, call_indices = getattr(target, attribute_name), iter(range(1 << 60))

    def call_with_fault(*arguments):
        result = original(*arguments)
        if next(call_indices) == 2:
            fault()
        return result

    setattr(target, attribute_name, call_with_fault)


if __name__ == "__main__":
    fault_name, step = sys.argv.pop(1).split("-after-")
    inject_after_third_call(*INJECTION_POINTS[step], FAULTS[fault_name])
    main()
