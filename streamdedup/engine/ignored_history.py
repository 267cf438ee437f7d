"""The ignored text of a state, which can grow while the state is in use."""

import functools

import numpy as np

from streamdedup.kernels.types import I64
from streamdedup.similarity.ignored_text import IgnoredTextFilter
from streamdedup.state.follower import Follower


class IgnoredTextHistory:
    """Version 0 is the text that the state was created with, and each addition is the next version.

    `get_filter` may be called from any thread.
    """

    def __init__(self, initial_ngrams: bytes) -> None:
        self._ngram_lists, self._first_seqs = [initial_ngrams], [0]

    @property
    def latest_version(self) -> int:
        return len(self._first_seqs) - 1

    def load_additions(self, follower: Follower) -> None:
        for text in follower.head.ignored[self.latest_version :]:
            self._ngram_lists[len(self._first_seqs) :] = [follower.bodies.read_ignored_ngrams(text)]
            self._first_seqs.append(text.first_seq)

    def find_versions(self, seqs: I64) -> I64:
        """Return the version that applies to each of `seqs`."""
        return np.searchsorted(self._first_seqs, seqs, "right") - 1

    def get_filter(self, version: int) -> IgnoredTextFilter:
        return _build_filter(tuple(self._ngram_lists[: version + 1]))

    def get_ngrams(self) -> bytes:
        """Return the n-gram hashes of the latest version."""
        return b"".join(self._ngram_lists)

    def select_new_ngrams(self, ngrams: bytes) -> bytes:
        """Return those of the hashes `ngrams` that the latest version lacks."""
        known_ngrams = np.frombuffer(self.get_ngrams(), "<u8")
        return np.setdiff1d(np.frombuffer(ngrams, "<u8"), known_ngrams).tobytes()


@functools.lru_cache(4)
def _build_filter(ngram_lists: tuple[bytes, ...]) -> IgnoredTextFilter:
    return IgnoredTextFilter(b"".join(ngram_lists))
