"""Writes and loads term count checkpoints in short commands, concurrently with other processes.

A checkpoint is split into chunks of absolute counts, which pass through a redo journal:

1. One writer at a time, under a lease, stages its chunks in the journal.
2. Its last request commits them and atomically sets the `folded` key to its entry number.
3. Any process applies committed chunks to the counters hash, one per command.

Chunks of an abandoned checkpoint are committed with the next one. That one is never older, so it
overwrites each of their counts that has changed since.

A loader scans the hash with HSCAN and replays the chunks applied during its scan, which gives the
counters as of the last commit. Its lease keeps chunks in the journal until it has received them.
"""

import itertools
import math
import secrets
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from streamdedup.state.backends.interface import Checkpoint, CheckpointConflictError
from streamdedup.state.backends.redis.connection import RedisConnection
from streamdedup.state.backends.redis.scripts import build_eval_command, load_lua_source

# In the order that journal.lua expects.
CHECKPOINT_KEY_NAMES = ("df", "folded", "journal", "loaders", "deltas")

_TERMS_PER_CHUNK, _TERMS_PER_PAGE = 2000, 2000  # about 4 ms in Redis
_CHUNKS_PER_PART, _CHUNKS_PER_REPLY = 32, 8
_LEASE_MS = 2000
_TERMS_PER_EXTRA_LEASE_MS = 1000  # a loader pauses whenever its dict is resized
_POLL_INTERVAL_SECONDS = 0.005

# A chunk is a flat list of alternating terms and counts, and a list of terms to delete.
_decode_chunk = msgspec.json.Decoder(tuple[list[str], list[str]]).decode


class _ScanReply(NamedTuple):
    is_complete: int
    checkpoint_entry: int
    term_count: int
    cursor: bytes
    last_chunk_index: int
    chunks: list[bytes]
    page: list[bytes]  # alternating terms and counts


class CheckpointJournal:
    def __init__(self, connection: RedisConnection, keys: list[str]) -> None:
        self._connection, self._keys = connection, keys

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Implement `StateBackend.write_checkpoint`."""
        chunks = _encode_chunks(checkpoint.counts)
        part_count = math.ceil(len(checkpoint.counts) / (_TERMS_PER_CHUNK * _CHUNKS_PER_PART)) or 1
        header = (
            checkpoint.base_entry,
            checkpoint.entry_number,
            checkpoint.write_id,
            checkpoint.last_delta_to_drop,
            secrets.token_hex(8),
        )
        for part_index in range(part_count):
            part = itertools.islice(chunks, _CHUNKS_PER_PART)
            values = *header, part_index, part_count, _LEASE_MS, *part
            status = self._run_script("write_checkpoint", *values)
            if status == b"conflict":
                raise CheckpointConflictError
            if status == b"done":
                break
        # Dropping every delta must erase forgotten terms, so wait until the journal is trimmed too.
        self._apply_chunks(wait_for_trim=checkpoint.last_delta_to_drop == checkpoint.entry_number)

    def load_counters(self) -> tuple[int, dict[bytes, int]]:
        """Implement `StateBackend.read_checkpoint`."""
        lease_ms = _LEASE_MS
        while (snapshot := self._scan_counters(lease_ms)) is None:
            lease_ms *= 2
        return snapshot

    def _apply_chunks(self, wait_for_trim: bool) -> None:
        """Apply the chunks committed so far, including those of a writer that has crashed."""
        target_index = math.inf
        while True:
            trimmed, applied, committed = self._run_script("apply_checkpoint")
            target_index = min(target_index, committed)  # indices restart in an empty journal
            if (trimmed if wait_for_trim else applied) >= target_index:
                return
            if applied == committed:
                time.sleep(_POLL_INTERVAL_SECONDS)

    def _scan_counters(self, lease_ms: int) -> tuple[int, dict[bytes, int]] | None:
        """Return the checkpoint's entry number and counts, or None if the scan must restart."""
        counts: dict[bytes, int] = {}
        loader_id, request_index, last_chunk_index, cursor = secrets.token_hex(8), 0, 0, b"0"
        while True:
            progress = request_index, last_chunk_index, cursor
            extra_lease_ms = len(counts) // _TERMS_PER_EXTRA_LEASE_MS
            limits = _TERMS_PER_PAGE, _CHUNKS_PER_REPLY, lease_ms + extra_lease_ms
            if not (values := self._run_script("scan_counters", loader_id, *progress, *limits)):
                return None
            reply = _ScanReply(*values)
            for pairs, deleted_terms in map(_decode_chunk, reply.chunks):
                counts.update(zip(map(str.encode, pairs[::2]), map(int, pairs[1::2]), strict=True))
                for term in deleted_terms:
                    counts.pop(term.encode(), None)
            counts.update(zip(reply.page[::2], map(int, reply.page[1::2]), strict=True))
            if reply.is_complete:
                # A cursor skips terms if it outlives a restart, a failover or a slot migration.
                return (reply.checkpoint_entry, counts) if len(counts) == reply.term_count else None
            request_index += 1
            last_chunk_index, cursor = reply.last_chunk_index, reply.cursor

    def _run_script(self, name: str, *values: Any) -> Any:
        return self._connection.execute_command(
            *build_eval_command(load_lua_source("journal", name), self._keys, values)
        )


def _encode_chunks(counts: dict[bytes, int]) -> Iterator[bytes]:
    items = iter(counts.items())
    while chunk := dict(itertools.islice(items, _TERMS_PER_CHUNK)):
        nonzero = {term: count for term, count in chunk.items() if count}
        pairs = zip(map(bytes.decode, nonzero), map(str, nonzero.values()), strict=True)
        deleted_terms = [term.decode() for term in chunk.keys() - nonzero.keys()]
        yield msgspec.json.encode((list(itertools.chain.from_iterable(pairs)), deleted_terms))
