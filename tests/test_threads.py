"""`map_parallel` preserves the order of results and errors, and bounds its prefetch."""

import itertools
import random
import signal
import threading
import time

import pytest

from streamdedup.core.threads import map_parallel, prefetch_batches


@pytest.mark.parametrize("thread_count", [1, 2, 5])
def test_map_parallel_yields_results_in_order_before_error(thread_count):
    def divide_after_delay(number):
        time.sleep(random.Random(number).random() / 1000)
        return 100 // (100 - number)

    results = []
    with pytest.raises(ZeroDivisionError):
        results.extend(map_parallel(divide_after_delay, range(200), thread_count))
    assert results == [100 // (100 - number) for number in range(100)]


def test_map_parallel_bounds_prefetch_of_infinite_iterator():
    inputs = itertools.count()
    outputs = map_parallel(str, inputs, 2)
    assert list(itertools.islice(outputs, 50)) == list(map(str, range(50)))
    time.sleep(0.05)
    assert next(inputs) <= 54
    outputs.close()


def test_prefetch_batches_handles_signal_that_does_not_wake_the_main_thread():
    is_finished = threading.Event()

    def generate_items():
        yield 1
        time.sleep(0.05)  # until the main thread waits for the next item
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        is_finished.wait(30)
        is_finished.set()

    with pytest.raises(KeyboardInterrupt):
        list(prefetch_batches(generate_items(), 10))
    assert not is_finished.is_set()
    is_finished.set()
