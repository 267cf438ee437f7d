"""The Redis Cluster backend. The log is on one shard, and pages are distributed over all shards.

A script cannot access several shards, so every page change is first recorded on the log's shard as
a page task. Any process can run a task, and running it twice or late is safe:

1. A writer adds a cleanup task for its new pages to the `staged` key, then writes the pages.
2. One script appends the entry. It cancels that task, and adds to the `chores` key the entry's
   deletions and rewrites and the cleanup tasks of all other writers, whose appends must now fail.
3. Once the replicas have acknowledged the entry, the tasks in `chores` are run and removed.

Until a page is rewritten, readers take its new content from the task.
"""

import contextlib
from collections.abc import Iterator

import msgspec

from streamdedup.core.errors import StreamdedupError
from streamdedup.state.backends.interface import AppendRequest, Checkpoint, LogPosition, PageKey
from streamdedup.state.backends.paging import split_bodies, split_new_body
from streamdedup.state.backends.redis.backend import RedisBackend, build_append_arguments
from streamdedup.state.backends.redis.connection import Command, RedisConnection
from streamdedup.state.backends.redis.scripts import (
    ALLOW_OOM_SHEBANG,
    build_eval_command,
    load_lua_source,
)

# A suspended writer may resume and write pages after its cleanup task ran, so the task runs twice.
_REPEAT_DELETE_DELAY_SECONDS = 86400
_PAGE_SUFFIX_BYTES = 16  # includes the checksum, so it identifies a page's version
_COMMANDS_PER_REQUEST = 10_000


class DeletePagesTask(msgspec.Struct, array_like=True, tag="delete"):
    pages: list[PageKey]


class RewritePageTask(msgspec.Struct, array_like=True, tag="rewrite"):
    page: PageKey
    old_suffix: bytes
    content: bytes


_encode_task = msgspec.msgpack.encode
_decode_task = msgspec.msgpack.Decoder(DeletePagesTask | RewritePageTask).decode


class ShardedRedisBackend(RedisBackend):
    def __init__(self, connection: RedisConnection, namespace: str) -> None:
        super().__init__(connection, namespace)
        self._may_have_tasks = False
        self._pending_rewrites: dict[PageKey, bytes] = {}  # as of the last `read_head`

    def read_head(self) -> LogPosition:
        position = super().read_head()
        encoded_tasks = self._connection.execute_command("SMEMBERS", *self._format_keys("chores"))
        tasks = list(map(_decode_task, encoded_tasks))
        self._may_have_tasks = bool(tasks)
        self._pending_rewrites = {
            task.page: task.content for task in tasks if isinstance(task, RewritePageTask)
        }
        return position

    def read_pages(self, keys: list[PageKey]) -> list[bytes | None]:
        stored_pages = self._connection.execute_pipeline(
            [("GET", self._format_page_key(key)) for key in keys]
        )
        return list(map(self._pending_rewrites.get, keys, stored_pages))

    def compare_and_append(self, request: AppendRequest) -> bool:
        if self._pending_rewrites:  # a page must never have two pending rewrites
            self._run_page_tasks()
        new_pages = split_new_body(request)
        tasks = [_encode_task(task) for task in self._generate_page_tasks(request)]
        cleanup_task = _encode_task(DeletePagesTask(list(new_pages)))
        if new_pages and not self._stage_pages(new_pages, cleanup_task, request.expected_head):
            return False
        keys = self._format_keys("head", "entries", "deltas", "staged", "chores")
        arguments = [
            *build_append_arguments(request),
            cleanup_task,
            _REPEAT_DELETE_DELAY_SECONDS,
            *tasks,
        ]
        # A shard at maxmemory would have rejected the staging, so the append may ignore the limit.
        command = build_eval_command(
            ALLOW_OOM_SHEBANG + load_lua_source("append_common", "append_sharded"), keys, arguments
        )
        self._may_have_tasks = True
        return self._record_append_result(self._connection.execute_command(*command), request)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().write_checkpoint(checkpoint)
        self._run_page_tasks()  # a crashed writer's, if no append has run them since

    def _release_lease(self, release_command: Command) -> None:
        super()._release_lease(release_command)
        self._run_page_tasks()

    def _generate_page_tasks(
        self, request: AppendRequest
    ) -> Iterator[DeletePagesTask | RewritePageTask]:
        if request.deleted_pages:
            yield DeletePagesTask(request.deleted_pages)
        pages = split_bodies(request.rewritten_bodies)
        for (key, page), stored_page in zip(
            pages.items(), self.read_pages(list(pages)), strict=True
        ):
            if stored_page is not None and stored_page != page:
                yield RewritePageTask(key, stored_page[-_PAGE_SUFFIX_BYTES:], page)

    def _stage_pages(
        self, pages: dict[PageKey, bytes], cleanup_task: bytes, expected_head: bytes
    ) -> bool:
        """Record `cleanup_task` and write `pages`. Return False if the head has changed."""
        connection, keys = self._connection, self._format_keys("head", "staged")
        command = build_eval_command(
            load_lua_source("stage_pages"), keys, [expected_head, cleanup_task]
        )
        try:
            if connection.execute_pipeline([command], wait_for_replicas=True) == [0]:
                return False
            connection.execute_pipeline(
                [("SET", self._format_page_key(key), page) for key, page in pages.items()],
                wait_for_replicas=True,
            )
        except StreamdedupError:
            # While one shard is at maxmemory every append fails, and each attempt would leak pages
            # on the other shards.
            with contextlib.suppress(StreamdedupError):
                connection.execute_pipeline(
                    [("DEL", self._format_page_key(key)) for key in pages], wait_for_failover=False
                )
                connection.execute_pipeline(
                    [("ZREM", keys[1], cleanup_task)], wait_for_failover=False
                )
            raise
        return True

    def _run_page_tasks(self) -> None:
        if not self._may_have_tasks:
            return
        connection, [tasks_key] = self._connection, self._format_keys("chores")
        if connection.execute_command("EXISTS", tasks_key):
            # Wait for the replicas first, or a failover could restore a head that references the
            # old pages.
            tasks, _ = connection.execute_pipeline(
                [("SMEMBERS", tasks_key), self._build_replication_barrier()], wait_for_replicas=True
            )
            commands = [
                command
                for task in tasks
                for command in self._build_task_commands(_decode_task(task))
            ]
            for start in range(0, len(commands), _COMMANDS_PER_REQUEST):
                connection.execute_pipeline(
                    commands[start : start + _COMMANDS_PER_REQUEST], wait_for_replicas=True
                )
            connection.execute_pipeline([("SREM", tasks_key, task) for task in tasks])
        self._may_have_tasks, self._pending_rewrites = False, {}

    def _build_task_commands(self, task: DeletePagesTask | RewritePageTask) -> list[Command]:
        if isinstance(task, DeletePagesTask):
            return [("DEL", self._format_page_key(key)) for key in task.pages]
        return [
            build_eval_command(
                load_lua_source("rewrite_page"),
                [self._format_page_key(task.page)],
                [task.old_suffix, task.content],
            )
        ]
