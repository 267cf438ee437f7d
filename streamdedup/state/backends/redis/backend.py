"""The Redis backend, shared by any number of processes. Each write is atomic."""

import contextlib
import itertools
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

from streamdedup.core.errors import StateError, StreamdedupError, UnavailableError
from streamdedup.state.backends.interface import (
    MAX_READ_BYTES,
    AppendRequest,
    Checkpoint,
    LogPosition,
    PageKey,
    Series,
    Stopwatch,
)
from streamdedup.state.backends.paging import read_paged_ranges, split_bodies, split_new_body
from streamdedup.state.backends.redis.checkpoints import CHECKPOINT_KEY_NAMES, CheckpointJournal
from streamdedup.state.backends.redis.connection import Command, RedisConnection
from streamdedup.state.backends.redis.scripts import (
    ALLOW_OOM_SHEBANG,
    build_eval_command,
    load_lua_source,
)

_PAGES_PER_COMMAND = 4  # small buffers are much faster to allocate than large ones
_QUEUE_ENTRY_TTL_MS = 500  # expires a queued writer that stops polling
_POLL_SECONDS_PER_POSITION = 0.001  # the poll interval grows with the queue position
_SIZE_SAMPLE_COUNT = 16  # per stream
_BYTES_PER_TERM = 60  # in a Redis hash, with its overhead


def build_append_arguments(request: AppendRequest) -> list[Any]:
    """Return the ARGV values of append_common.lua."""
    heads = request.expected_head, request.head
    return [
        *heads,
        request.entry_number,
        request.write_id,
        request.entry,
        request.delta,
        request.first_retained_entry,
    ]


class RedisBackend:
    is_persistent = True
    needs_reopening = True  # an interrupted connection may have an unread reply
    read_ranges = read_paged_ranges

    def __init__(self, connection: RedisConnection, namespace: str) -> None:
        self.name, self._connection, self._namespace = connection.name, connection, namespace
        self.lease_wait_stopwatch, self.lease_hold_stopwatch = Stopwatch(), Stopwatch()
        self._writer_id = secrets.token_hex(8)
        self._checkpoints = CheckpointJournal(connection, self._format_keys(*CHECKPOINT_KEY_NAMES))
        self._has_memory_command = True
        self._last_head: bytes | None = None  # as last read or written

    def read_header(self) -> bytes | None:
        keys = self._format_keys("header", "head", "entries", "deltas", "df", "folded")
        other_key_count = self._connection.execute_command("EXISTS", *keys[1:])
        header = self._connection.execute_command("GET", keys[0])
        if header is None and other_key_count:
            raise StateError(
                f"the state in {self.name} has lost its header: delete the keys that start with "
                f"{self._namespace}: or use another namespace"
            )
        return None if header is None else bytes(header)

    def create_state(self, header: bytes, head: bytes) -> None:
        header_key, head_key = self._format_keys("header", "head")
        self._connection.execute_command("MSETNX", header_key, header, head_key, head)

    @contextlib.contextmanager
    def acquire_write_lease(
        self, timeout_seconds: float, on_wait: Callable[[], object] = lambda: None
    ) -> Iterator[float]:
        keys = self._format_keys("queue", "deadlines", "head")
        acquire_command = build_eval_command(
            load_lua_source("acquire_lease"),
            keys[:2],
            [self._writer_id, int(timeout_seconds * 1000), _QUEUE_ENTRY_TTL_MS],
        )
        release_command = build_eval_command(
            load_lua_source("release_lease"), keys, [self._writer_id]
        )
        try:
            with self.lease_wait_stopwatch.measure_time():
                queue_position, server_time_ms = self._connection.execute_command(*acquire_command)
                while queue_position:
                    on_wait()
                    time.sleep(_POLL_SECONDS_PER_POSITION * min(queue_position, 50))
                    queue_position, server_time_ms = self._connection.execute_command(
                        *acquire_command
                    )
            with self.lease_hold_stopwatch.measure_time():
                yield server_time_ms / 1000
        except BaseException:
            with contextlib.suppress(StreamdedupError):  # the lease will expire
                self._connection.execute_pipeline([release_command], wait_for_failover=False)
            raise
        self._release_lease(release_command)

    def abort_transaction(self) -> None:
        """Do nothing: the write lease expires."""

    def read_head(self) -> LogPosition:
        self._last_head, checkpoint_entry = self._connection.execute_command(
            "MGET", *self._format_keys("head", "folded")
        )
        return LogPosition(self._last_head, int(checkpoint_entry or 0))

    def read_log(self, series: Series, first: int, last: int) -> list[tuple[int, bytes]]:
        reply = self._connection.execute_command(
            *build_eval_command(
                load_lua_source("read_log"),
                self._format_keys(series),
                [first, last, MAX_READ_BYTES],
            )
        )
        entry_numbers = (int(stream_id.removesuffix(b"-0")) for stream_id in reply[::2])
        return list(zip(entry_numbers, reply[1::2], strict=True))

    def read_pages(self, keys: list[PageKey]) -> list[bytes | None]:
        if not keys:
            return []
        return list(self._connection.execute_command("MGET", *map(self._format_page_key, keys)))

    def compare_and_append(self, request: AppendRequest) -> bool:
        new_pages, rewritten_pages = split_new_body(request), split_bodies(request.rewritten_bodies)
        page_keys = list(
            map(self._format_page_key, [*new_pages, *rewritten_pages, *request.deleted_pages])
        )
        keys = self._format_keys("head", "entries", "deltas") + page_keys
        arguments = [*build_append_arguments(request), len(new_pages), *rewritten_pages.values()]
        command = build_eval_command(
            ALLOW_OOM_SHEBANG + load_lua_source("append_common", "append"), keys, arguments
        )
        if not new_pages:
            return self._record_append_result(self._connection.execute_command(*command), request)
        # At maxmemory, Redis rejects these writes and therefore the whole transaction. MSETNX keeps
        # a resent request from overwriting a page that has since been rewritten.
        pairs = list(
            itertools.chain.from_iterable(zip(page_keys, new_pages.values(), strict=False))
        )
        step = 2 * _PAGES_PER_COMMAND
        writes = [("MSETNX", *pairs[start : start + step]) for start in range(0, len(pairs), step)]
        return self._record_append_result(
            self._connection.execute_transaction([*writes, command]), request
        )

    def read_checkpoint(self) -> tuple[int, dict[bytes, int]]:
        return self._checkpoints.load_counters()

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._checkpoints.write_checkpoint(checkpoint)

    def size(self, page_bytes: int) -> int:
        keys = self._format_keys("entries", "deltas", "df")
        if self._has_memory_command:
            try:
                sizes = self._connection.execute_pipeline(
                    [("MEMORY", "USAGE", key, "SAMPLES", 1000) for key in keys]
                )
                return page_bytes + sum(size or 0 for size in sizes)
            except StateError:  # managed services remove or deny MEMORY
                self._has_memory_command = False
        *stream_keys, counters_key = keys
        estimates = [
            build_eval_command(load_lua_source("estimate_size"), [key], [_SIZE_SAMPLE_COUNT])
            for key in stream_keys
        ]
        stream_bytes: int = sum(self._connection.execute_command(*command) for command in estimates)
        term_count: int = self._connection.execute_command("HLEN", counters_key)
        return page_bytes + stream_bytes + _BYTES_PER_TERM * term_count

    def close(self) -> None:
        self._connection.close()

    def _record_append_result(self, reply: int, request: AppendRequest) -> bool:
        if is_appended := bool(reply):
            self._last_head = request.head
        return is_appended

    def _release_lease(self, release_command: Command) -> None:
        """Release the lease, and wait until the replicas have every write seen under it."""
        if not self._connection.replica_count:
            with contextlib.suppress(StreamdedupError):  # the lease will expire
                self._connection.execute_pipeline([release_command], wait_for_failover=False)
            return
        commands = [release_command, self._build_replication_barrier()]
        stored_head, _ = self._connection.execute_pipeline(commands, wait_for_replicas=True)
        if stored_head != self._last_head:
            # A failover may have promoted a server that lacks the appended entry.
            raise UnavailableError(f"{self.name} failed over during a write: retry the operation")

    def _build_replication_barrier(self) -> Command:
        """Build a dummy write, so that a following WAIT covers all earlier writes."""
        return build_eval_command(
            f"{ALLOW_OOM_SHEBANG}return redis.call('INCR', KEYS[1])",
            self._format_keys("waited"),
            [],
        )

    def _format_keys(self, *names: str) -> list[str]:
        """Return the Redis keys for `names`. The hash tag puts them all in one cluster slot."""
        return [f"{self._namespace}:{{{self._namespace}}}:{name}" for name in names]

    def _format_page_key(self, key: PageKey) -> str:
        return f"{self._namespace}:page:{key.write_id:x}:{key.page_index}"
