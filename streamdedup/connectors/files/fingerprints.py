"""Hashes that identify records and whole inputs when they are read again."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest as hash64

from streamdedup.core.errors import InputError
from streamdedup.formats import Input, RawBatch, read_raw_batches
from streamdedup.kernels.types import U64
from streamdedup.settings import Settings


class Fingerprints(NamedTuple):
    """The record number and the `Format.get_fingerprint` of each record in a batch."""

    record_numbers: Sequence[int]
    values: list[bytes]

    @classmethod
    def from_batch(cls, batch: RawBatch) -> "Fingerprints":
        return cls(batch.numbers, list(map(batch.format.get_fingerprint, batch.records)))

    def compute_origins(self, seed: int) -> U64:
        hashes = map(hash64, self.values, map(seed.__xor__, self.record_numbers))
        return np.fromiter(hashes, np.uint64, len(self.values))

    def compute_digest(self) -> int:
        """Sum the record hashes, so that an input's total is independent of batch boundaries."""
        return int(self.compute_origins(0).sum())


def format_digest(total: int) -> str:
    return f"{total % (1 << 64):016x}"


def compute_input_digest(source: Input, settings: Settings) -> str | None:
    """Hash all of `source`. Return None on an `InputError`, which the run reports later."""
    with suppress(InputError):
        batches = map(Fingerprints.from_batch, read_raw_batches([source], settings))
        return format_digest(sum(map(Fingerprints.compute_digest, batches)))
    return None


def spool_pipes(source: Input, cleanup: ExitStack) -> Input:
    """Return an equivalent of `source` that can be read twice, until `cleanup` is closed."""
    if source.version:
        return source
    if source.members:
        return replace(source, members=tuple(spool_pipes(m, cleanup) for m in source.members))
    try:
        directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streamdedup-"))
        path = Path(directory, "input")
        with (
            open(source.path or sys.stdin.fileno(), "rb", closefd=bool(source.path)) as pipe,
            path.open("wb") as copy,
        ):
            shutil.copyfileobj(pipe, copy)
    except OSError as error:
        raise InputError(
            f"cannot copy {source.name} to a temporary file, to read it twice "
            f"({error.strerror}): set TMPDIR to a directory with free space"
        ) from None
    return replace(source, path=path)
