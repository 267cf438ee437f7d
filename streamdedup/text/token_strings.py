"""Recovers, in bulk, the folded strings from which token hashes were computed."""

import numpy as np

from streamdedup.kernels.arrays import Ragged, gather_spans, pack_strings
from streamdedup.kernels.tables import hash_strings
from streamdedup.kernels.types import Array
from streamdedup.text.characters import CharacterTable, get_character_table
from streamdedup.text.tokens import Tokens, tokenize

_LINE_FEED, _SPACE = b"\n "


def get_folded_words(
    tokens: Tokens, indices: Array, table: CharacterTable | None = None
) -> list[str]:
    """Return the folded string of each token at `indices`.

    The result is meaningless for a member of a set, because members are hashed without folding.
    """
    table, lines = table or get_character_table(), _join_tokens(tokens, indices)
    if table.is_turkish:
        return _fold_unicode_tokens(tokens, indices, table)
    words = lines.lower().decode().split("\n")  # `bytes.lower` changes only ASCII
    if not lines.isascii():
        non_ascii_indices = np.flatnonzero(~np.frombuffer(bytes(map(str.isascii, words)), np.bool_))
        non_ascii_words = _fold_unicode_tokens(tokens, indices[non_ascii_indices], table)
        for index, word in zip(non_ascii_indices.tolist(), non_ascii_words, strict=True):
            words[index] = word
    return words


def _join_tokens(tokens: Tokens, indices: Array) -> bytes:
    """Return the text of the tokens at `indices`, separated by line feeds."""
    text, offsets = gather_spans(tokens.text, tokens.starts[indices], tokens.stops[indices] + 1)
    text[text == _LINE_FEED] = _SPACE  # a member of a set can contain line feeds
    text[offsets[1:] - 1] = _LINE_FEED
    return text[: offsets[-1] - 1].tobytes()


def _fold_unicode_tokens(tokens: Tokens, indices: Array, table: CharacterTable) -> list[str]:
    starts, stops, hashes = tokens.starts[indices], tokens.stops[indices], tokens.hashes[indices]
    words = table.fold_text(_join_tokens(tokens, indices).decode()).split("\n")
    # A span can contain several tokens: "½" contains "1" and "2".
    is_whole_span = hash_strings(pack_lines(words)) == hashes
    is_whole_span |= hash_strings(gather_spans(tokens.text, starts, stops)) == hashes
    if partial_indices := np.flatnonzero(~is_whole_span).tolist():
        subtokens = tokenize(
            [" ".join(map(words.__getitem__, partial_indices)).encode()], None, table
        )
        strings_by_hash = dict(
            zip(subtokens.hashes.tolist(), subtokens.get_strings(slice(None)), strict=True)
        )
        for index in partial_indices:
            words[index] = strings_by_hash.get(int(hashes[index]), b"").decode() or words[index]
    return words


def pack_lines(words: list[str]) -> Ragged:
    """Pack `words` as UTF-8 without a Python call per word. No word may contain a line feed."""
    lines = "\n".join([*words, ""]).encode()
    stops = np.flatnonzero(np.frombuffer(lines, np.uint8) == _LINE_FEED) - np.arange(len(words))
    return Ragged(pack_strings([lines.replace(b"\n", b"")]).values, np.append(0, stops))
