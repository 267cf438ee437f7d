"""Converts index keys to and from the `band_keys` and `posting_keys` of a log `Entry`.

`keys_by_index` has the keys of each of `Replica.indexes`, or None for an index that the settings do
not use. A measure with a fixed number of keys per document stores them in `band_keys`, without the
list sizes.
"""

from typing import cast

import numpy as np

from streamdedup.kernels.arrays import Ragged, concatenate_rows
from streamdedup.state.format import Entry, KeyLists


def encode_index_keys(
    keys_by_index: list[Ragged | None], keys_per_document: int
) -> tuple[bytes, list[KeyLists | None]]:
    band_keys = b""
    if keys_per_document:
        band_keys = cast(Ragged, keys_by_index[0]).values.tobytes()
        keys_by_index = [None, *keys_by_index[1:]]
    return band_keys, [
        None if keys is None else KeyLists.from_ragged(keys) for keys in keys_by_index
    ]


def decode_index_keys(entries: list[Entry], keys_per_document: int) -> list[Ragged | None]:
    """Return `keys_by_index` for the rows of all `entries`, each of which must have a row."""
    keys_by_index = [
        None
        if key_lists is None
        else concatenate_rows(
            [cast(KeyLists, entry.posting_keys[index]).to_ragged() for entry in entries]
        )
        for index, key_lists in enumerate(entries[0].posting_keys)
    ]
    if keys_per_document:
        keys = np.frombuffer(bytearray().join(entry.band_keys for entry in entries), np.uint32)
        keys_by_index[:1] = [Ragged(keys, np.arange(0, len(keys) + 1, keys_per_document))]
    return keys_by_index
