"""Removes other owners' names and unshared text from a report on selected documents.

Such a report may be given to one student, and so must not disclose a classmate's essay.
"""

from functools import reduce
from itertools import accumulate, repeat
from pathlib import PurePath

import numpy as np

from streamdedup.kernels.types import Flags
from streamdedup.tools.report.contents import ReportContents, ReportText
from streamdedup.tools.report.graph import ReportPair
from streamdedup.tools.report.resolver import ResolvedDocument
from streamdedup.tools.report.tokenizer import Spans

_EXCERPT_SEPARATOR = "[…]"


def find_peer_indices(
    documents: list[ResolvedDocument], ids: set[str], owner_field: str | None
) -> list[int]:
    """Return the indices of the documents that have none of `ids`, and have or may have an owner.

    Every file has a `folder`, so with that field, only the directories beside those of `ids` count.
    """
    peer_directories = {PurePath(document_id).parent.parent for document_id in ids}
    return [
        index
        for index, document in enumerate(documents)
        if document.id not in ids
        and (document.spooled.owner if document.spooled else owner_field)
        and (owner_field != "folder" or peer_directories & set(PurePath(document.id).parents[1:2]))
    ]


def redact_documents(contents: ReportContents, indices: list[int]) -> None:
    """Make the documents at `indices` anonymous, and reduce them to their shared text."""
    for number, index in enumerate(indices, 1):
        document = contents.documents[index]
        document.id, document.title, document.owner = f"Another owner's document {number}", "", ""
        if document.text_index is not None:
            pairs = [pair for pair in contents.pairs if index in pair.get_indices()]
            contents.texts.append(
                _cut_to_shared_text(contents.texts[document.text_index], index, pairs)
            )
            document.text_index, document.is_excerpt = len(contents.texts) - 1, True
    used_indices = {document.text_index for document in contents.documents}
    for text_index in set(range(len(contents.texts))) - used_indices:
        contents.texts[text_index] = ReportText("", [], [])


def _cut_to_shared_text(text: ReportText, index: int, pairs: list[ReportPair]) -> ReportText:
    """Return the shared parts of `text`, of document `index`, and update the offsets of `pairs`."""
    sides = [pair.get_indices().index(index) for pair in pairs]
    masks = map(_mask_shared_text, pairs, sides, repeat(len(text.text)))
    is_shared = reduce(np.logical_or, masks)
    edges = np.flatnonzero(np.diff(is_shared, prepend=False, append=False)).tolist() or [0, 0]
    excerpts = [text.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    sizes = (size for excerpt in excerpts for size in (len(excerpt), len(_EXCERPT_SEPARATOR)))
    new_edges = list(accumulate(sizes, initial=0))[:-1]

    def map_offsets(offsets: Spans) -> Spans:
        return list(map(round, np.interp(offsets, edges, new_edges).tolist()))

    for pair, side in zip(pairs, sides, strict=True):
        for passage in pair.passages:
            passage[2 * side : 2 * side + 2] = map_offsets(passage[2 * side : 2 * side + 2])
        if pair.differences:
            pair.differences[side][:] = map_offsets(pair.differences[side])
    return ReportText(_EXCERPT_SEPARATOR.join(excerpts), map_offsets(text.ignored_spans), [])


def _mask_shared_text(pair: ReportPair, side: int, length: int) -> Flags:
    """Mask the aligned characters of one `side` of `pair`. A passage may bridge a name."""
    is_shared = np.zeros(length, np.bool_)
    if pair.differences:
        for passage in pair.passages or [[0, length, 0, length]]:
            is_shared[passage[2 * side] : passage[2 * side + 1]] = True
        offsets = pair.differences[side]
        for start, end in zip(offsets[::2], offsets[1::2], strict=True):
            is_shared[start:end] = False
    return is_shared
