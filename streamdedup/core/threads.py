"""Prefetching and ordered parallel mapping for the stateless stages of the pipeline."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, TypeVar, cast

_SIGNAL_CHECK_INTERVAL_SECONDS = 0.1

Item = TypeVar("Item")
Mapped = TypeVar("Mapped")


def resolve_thread_count(requested_count: int) -> int:
    """Return `requested_count`, or the number of available cores if it is 0."""
    if requested_count:
        return requested_count
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prefetch_batches(
    items: Iterable[Item], max_count: int, one_at_a_time: bool = False
) -> Generator[list[Item], None, None]:
    """Consume `items` on another thread, and yield lists of those available so far.

    At most `max_count` items are prefetched. A fast source yields full lists, and with a slow one
    no item waits for the next. With `one_at_a_time`, every list has one item.
    """
    item_queue: queue.SimpleQueue[Item | _EndMarker] = queue.SimpleQueue()
    # Ctrl-C can leave an Event or a Future locked, but not a SimpleQueue, which is written in C.
    wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
    is_abandoned = False

    def consume_items() -> None:
        try:
            for item in items:
                item_queue.put(item)
                while item_queue.qsize() >= max_count and not is_abandoned:
                    wakeups.get()
                if is_abandoned:
                    return
            item_queue.put(_EndMarker(None))
        except BaseException as error:
            item_queue.put(_EndMarker(error))

    try:
        threading.Thread(target=consume_items, name="streamdedup-reader", daemon=True).start()
        while True:
            ready: list[Any] = [_wait_for_item(item_queue)]
            ready += [
                item_queue.get()
                for _ in range(0 if one_at_a_time else min(item_queue.qsize(), max_count - 1))
            ]
            if wakeups.empty():
                wakeups.put(None)
            end = ready.pop() if isinstance(ready[-1], _EndMarker) else None
            if ready:
                yield ready
            if end:
                end.raise_if_failed()
                return
    finally:
        is_abandoned = True
        wakeups.put(None)


def _wait_for_item(item_queue: "queue.SimpleQueue[Item]") -> Item:
    """Wake periodically, or a signal that arrived just before the wait would stay unhandled."""
    while True:
        with suppress(queue.Empty):
            return item_queue.get(timeout=_SIGNAL_CHECK_INTERVAL_SECONDS)


def map_parallel(
    function: Callable[[Item], Mapped],
    items: Iterable[Item],
    thread_count: int,
    prefetch_extra: bool = True,
) -> Generator[Mapped, None, None]:
    """Yield `function(item)` for each of `items`, in order, using `thread_count` threads.

    The calling thread is one of them, and takes a task whenever it would otherwise wait. An extra
    thread consumes `items`. More than one busy thread per core would be slower, because a
    descheduled thread may hold the GIL. `prefetch_extra` queues one more item, so that the caller
    can take a task without leaving a worker idle; it only costs memory if the caller is the
    bottleneck.
    """
    if thread_count == 1:
        yield from map(function, items)
        return
    task_queue: queue.SimpleQueue[tuple[Item, queue.SimpleQueue[Mapped | _EndMarker]]] = (
        queue.SimpleQueue()
    )

    def run_next_task() -> bool:
        try:
            item, result = task_queue.get_nowait()
        except queue.Empty:
            return False
        try:
            result.put(function(item))
        except BaseException as error:
            result.put(_EndMarker(error))
            if isinstance(error, KeyboardInterrupt):
                raise
        return True

    def submit_task(item: Item) -> queue.SimpleQueue[Mapped | _EndMarker]:
        result: queue.SimpleQueue[Mapped | _EndMarker] = queue.SimpleQueue()
        task_queue.put((item, result))
        pool.submit(run_next_task)
        return result

    def unwrap_result(result: Mapped | _EndMarker) -> Mapped:
        if isinstance(result, _EndMarker):
            result.raise_if_failed()
        return cast(Mapped, result)

    with (
        ThreadPoolExecutor(thread_count - 1, "streamdedup-analyzer") as pool,
        closing(
            prefetch_batches(
                map(submit_task, items), thread_count - 1 + prefetch_extra, one_at_a_time=True
            )
        ) as results,
    ):
        for ready in results:
            while ready[0].empty() and run_next_task():
                pass
            yield unwrap_result(ready.pop().get())  # `pop` drops this frame's reference


class _EndMarker:
    """Marks the end of a queue, and carries the producer's exception, if any."""

    def __init__(self, error: BaseException | None) -> None:
        self._error = error

    def raise_if_failed(self) -> None:
        if self._error is not None:
            raise self._error
