"""Tokenizes spooled contents as the engine does, for shingle sets and for display."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamdedup.core.batching import iter_batches
from streamdedup.core.documents import FIELD_END
from streamdedup.formats.batches import MEMBER_SEPARATOR, format_compared_text
from streamdedup.kernels.types import U32, U64
from streamdedup.similarity.ignored_text import IgnoredTextFilter
from streamdedup.similarity.measure import TokenBatch
from streamdedup.text.folds import TextNormalizer
from streamdedup.text.positions import compute_character_spans
from streamdedup.text.tokens import Tokens, tokenize
from streamdedup.tools.report.run_context import RunContext
from streamdedup.tools.report.spool import DocumentSpool, SpooledContent

Spans = list[int]  # alternating start and end offsets, in characters


class TokenizedText(NamedTuple):
    """A text as it is displayed, with the hash and the character offsets of each compared token."""

    text: str
    is_set: bool
    hashes: U64
    starts: U32
    stops: U32
    ignored_spans: Spans
    field_spans: Spans  # of each of `RunContext.field_names`; empty if the text is not a record

    def slice_text(self, start: int, end: int) -> "TokenizedText":
        """Return the characters from `start` to `end` and their tokens, with relative offsets."""
        tokens = slice(*self.starts.searchsorted(np.array([start, end], np.uint32)))
        starts, stops = self.starts[tokens] - start, self.stops[tokens] - start
        return TokenizedText(
            self.text[start:end], False, self.hashes[tokens], starts, stops, [], []
        )


class ContentTokenizer:
    def __init__(self, spool: DocumentSpool, run: RunContext) -> None:
        self._spool, self._batch_size = spool, run.settings.batch_size
        self._folds = TextNormalizer(run.settings)
        self._ignored_filter = IgnoredTextFilter(run.ignored)
        self._field_count = len(run.field_names)

    def iterate_token_batches(self, contents: Iterable[SpooledContent]) -> Iterator[TokenBatch]:
        return (batch for batch, _, _ in self._tokenize_batches(contents))

    def tokenize_for_display(self, contents: Iterable[SpooledContent]) -> Iterator[TokenizedText]:
        for batch, all_tokens, kept_tokens in self._tokenize_batches(contents):
            columns = batch.tokens.hashes, *compute_character_spans(batch.tokens, batch.contents)
            for content, is_set, ignored_spans, hashes, starts, stops in zip(
                batch.contents,
                batch.is_set.tolist(),
                _find_ignored_spans(all_tokens, kept_tokens, batch.contents),
                *(np.split(column, batch.tokens.offsets[1:-1]) for column in columns),
                strict=True,
            ):
                text = format_compared_text(content, is_set)
                if is_set:
                    yield _tokenize_set(text)
                    continue
                field_spans = _find_field_spans(content, self._field_count)
                yield TokenizedText(text, False, hashes, starts, stops, ignored_spans, field_spans)

    def _tokenize_batches(
        self, contents: Iterable[SpooledContent]
    ) -> Iterator[tuple[TokenBatch, Tokens, Tokens]]:
        """Yield each batch, and its unfolded tokens with and without the ignored ones."""
        for batch in iter_batches(contents, lambda content: content.size_bytes, self._batch_size):
            encoded = list(map(self._spool.read_content, batch))
            is_set = np.array([content.is_set for content in batch], np.bool_)
            scopes = np.array([content.scope for content in batch], np.uint64)
            all_tokens = tokenize(encoded, is_set, self._folds.table)
            kept_tokens = self._ignored_filter.filter_tokens(all_tokens, is_set)
            tokens = self._folds.fold_tokens(kept_tokens, is_set)
            yield TokenBatch(encoded, tokens, is_set, scopes, self._folds), all_tokens, kept_tokens


def _find_field_spans(content: bytes, field_count: int) -> Spans:
    """Return the span of each field. As in the measure, fields are aligned from the last."""
    if not field_count:
        return []
    values = content.decode().rsplit(FIELD_END, field_count - 1)
    spans, start = [0, 0] * (field_count - len(values)), 0
    for value in values:
        spans += start, start + len(value)
        start += len(value) + len(FIELD_END)
    return spans


def _find_ignored_spans(
    all_tokens: Tokens, kept_tokens: Tokens, contents: Sequence[bytes]
) -> list[Spans]:
    """Return, for each of `contents`, the runs of `all_tokens` that are not in `kept_tokens`."""
    if len(kept_tokens.hashes) == len(all_tokens.hashes):
        return [[] for _ in contents]
    is_ignored = ~np.isin(all_tokens.starts, kept_tokens.starts)
    columns = is_ignored, *compute_character_spans(all_tokens, contents)
    spans = []
    for mask, starts, stops in zip(
        *(np.split(column, all_tokens.offsets[1:-1]) for column in columns), strict=True
    ):
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
        spans.append(np.column_stack([starts[edges[::2]], stops[edges[1::2] - 1]]).ravel().tolist())
    return spans


def _tokenize_set(text: str) -> TokenizedText:
    members = text.split(MEMBER_SEPARATOR)
    lengths = np.array(list(map(len, members)), np.uint32)
    stops = (lengths + len(MEMBER_SEPARATOR)).cumsum(dtype=np.uint32) - len(MEMBER_SEPARATOR)
    hashes = np.array(list(map(hash, members))).view(np.uint64)
    return TokenizedText(text, True, hashes, stops - lengths, stops, [], [])
