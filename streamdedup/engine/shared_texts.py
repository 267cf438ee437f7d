"""Finds a text, such as a footer or a prompt, that is the only reason for many alerts.

Alerts are grouped by their earliest match, and a few texts of each group are kept as a sample. In a
group of real copies, the members differ by scattered edits, a title or their length. Around
boilerplate, each has whole sentences that no other member has.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter

import numpy as np

from streamdedup.core.documents import FIELD_END, DocumentBatch
from streamdedup.core.results import Match, SharedText
from streamdedup.engine.outcome import Alerts
from streamdedup.kernels.hashing import GOLDEN_RATIO
from streamdedup.kernels.types import I64, U64, Flags
from streamdedup.text.tokens import Tokens

MIN_ALERT_COUNT = 10

# Sampling starts at a group's third alert, because most groups never have one.
_SAMPLED_ALERT_NUMBERS = range(3, 15)
_MAX_SAMPLE_BYTES = 32 << 10  # of a longer text, the start and the end are kept
_MAX_GROUP_COUNT, _MAX_TOTAL_BYTES = 8192, 8 << 20  # beyond either, the smallest groups are evicted
_MAX_EXAMINED_GROUPS, _MAX_SHARED_TEXTS = 32, 3
_TOKENS_PER_NGRAM = 3
_MIN_RUN_TOKENS = 10  # of the shared text, and of a member's distinct text
_MAX_QUOTED_CHARACTERS = 60

_get_seq = attrgetter("seq")


@dataclass(slots=True)
class _Sample:
    text: bytes
    title_bytes: int
    similarity: float  # the share of the document that its earliest match has, at least


@dataclass(slots=True)
class _Group:
    alert_count: int = 0
    samples: list[_Sample] = field(default_factory=list)


class SharedTextSampler:
    """Samples the alerted documents of a stream in bounded memory, for `find_shared_texts`."""

    def __init__(self) -> None:
        self._groups = defaultdict[int, _Group](_Group)  # by the seq of the earliest match
        self._total_bytes = 0

    def add_batch(self, documents: DocumentBatch, alerts: Alerts) -> None:
        for index, alert in alerts.items():
            matches = alert.matches
            if not matches or matches[0].score == 1:  # an exact copy has no distinct text
                continue
            match = matches[0] if len(matches) == 1 else min(matches, key=_get_seq)
            group = self._groups[match.seq]
            group.alert_count += 1
            if group.alert_count in _SAMPLED_ALERT_NUMBERS:
                group.samples.append(sample := _create_sample(documents, index, match))
                self._total_bytes += len(sample.text)
        if len(self._groups) > _MAX_GROUP_COUNT or self._total_bytes > _MAX_TOTAL_BYTES:
            self._evict_groups()

    def find_shared_texts(self, tokenize: Callable[[DocumentBatch], Tokens]) -> list[SharedText]:
        """Return the shared texts of the largest groups. `tokenize` must omit ignored text."""
        alert_counts = Counter[str]()
        for _, group in self._sort_groups()[:_MAX_EXAMINED_GROUPS]:
            if group.alert_count >= MIN_ALERT_COUNT:
                tokens = tokenize(DocumentBatch([sample.text for sample in group.samples]))
                if quotation := _quote_shared_text(group.samples, tokens):
                    alert_counts[quotation] += group.alert_count
        return [SharedText(*item) for item in alert_counts.most_common(_MAX_SHARED_TEXTS)]

    def _sort_groups(self) -> list[tuple[int, _Group]]:
        return sorted(self._groups.items(), key=lambda item: item[1].alert_count, reverse=True)

    def _evict_groups(self) -> None:
        """Keep the largest groups that fit in half of each limit."""
        largest_groups = self._sort_groups()[: _MAX_GROUP_COUNT // 2]
        self._groups.clear()
        self._total_bytes = 0
        for seq, group in largest_groups:
            if self._total_bytes > _MAX_TOTAL_BYTES // 2:
                break
            self._groups[seq] = group
            self._total_bytes += sum(len(sample.text) for sample in group.samples)


def _create_sample(documents: DocumentBatch, index: int, match: Match) -> _Sample:
    is_set, has_title = (
        (column := documents.columns.get(name)) and column[index]
        for name in ("is_set", "has_title")
    )
    text = b"" if is_set else documents.contents[index]
    if len(text) > _MAX_SAMPLE_BYTES:
        ends = text[: _MAX_SAMPLE_BYTES // 2], text[-_MAX_SAMPLE_BYTES // 2 :]
        text = b" ".join(ends).decode(errors="ignore").encode()
    title_bytes = max(text.find(FIELD_END.encode()), 0) if has_title else 0
    return _Sample(text, title_bytes, match.containment or match.score)


def _quote_shared_text(samples: list[_Sample], tokens: Tokens) -> str | None:
    """Return the start of the text that most `samples` share, if it alone makes them similar."""
    ngrams = [_hash_ngrams(tokens.hashes[start:stop]) for start, stop in pairwise(tokens.offsets)]
    hashes, sample_counts = np.unique(
        np.concatenate([np.unique(row, return_counts=True)[0] for row in ngrams]),
        return_counts=True,
    )
    quotations = Counter[str]()
    for index, sample in enumerate(samples):
        frequencies = sample_counts[hashes.searchsorted(ngrams[index])]
        if not len(frequencies):
            continue
        token_slice = slice(*tokens.offsets[index : index + 2])
        starts, stops = tokens.starts[token_slice], tokens.stops[token_slice]
        is_common, is_unique = 2 * frequencies > len(samples), frequencies == 1
        is_shared = _mask_ngram_tokens(is_common)
        is_in_body = starts >= tokens.bounds[index] + sample.title_bytes
        run_starts, run_lengths = _find_runs(is_shared)
        if (
            run_lengths.max(initial=0) >= _MIN_RUN_TOKENS
            and 2 * is_common.mean() >= sample.similarity
            and _has_distinct_text(~is_shared & is_in_body, ~_mask_ngram_tokens(~is_unique))
        ):
            start = run_starts[run_lengths.argmax()]
            text = tokens.text[starts[start] : stops[start + run_lengths.max() - 1]]
            quotations[_format_quotation(text.tobytes().decode())] += 1
    return quotations.most_common(1)[0][0] if 2 * quotations.total() > len(samples) else None


def _has_distinct_text(is_remainder: Flags, is_unique: Flags) -> bool:
    """Return whether a sample's remainder is mostly long runs, and mostly in no other sample."""
    _, run_lengths = _find_runs(is_remainder)
    long_run_count = run_lengths[run_lengths >= _MIN_RUN_TOKENS].sum()
    unique_count = np.count_nonzero(is_remainder & is_unique)
    return bool(2 * min(long_run_count, unique_count) > run_lengths.sum())


def _hash_ngrams(token_hashes: U64) -> U64:
    ngram_count = max(len(token_hashes) - _TOKENS_PER_NGRAM + 1, 0)
    hashes = np.zeros(ngram_count, np.uint64)
    for offset in range(_TOKENS_PER_NGRAM):
        hashes = (hashes + token_hashes[offset : offset + ngram_count]) * GOLDEN_RATIO
    return hashes


def _mask_ngram_tokens(is_selected: Flags) -> Flags:
    """Mask the tokens that are in any n-gram with `is_selected`."""
    return np.convolve(is_selected, np.ones(_TOKENS_PER_NGRAM, np.bool_))


def _find_runs(mask: Flags) -> tuple[I64, I64]:
    """Return the start and the length of each run of true elements."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - edges[::2]


def _format_quotation(text: str) -> str:
    """Return the start of `text` on one line, without characters that could control a terminal."""
    start = text[: 8 * _MAX_QUOTED_CHARACTERS]
    line = " ".join("".join(c if c.isprintable() else " " for c in start).split())
    if len(line) <= _MAX_QUOTED_CHARACTERS:
        return line
    return line[: _MAX_QUOTED_CHARACTERS + 1].rsplit(" ", 1)[0]
