"""Collects the documents that alerts refer to, in one pass over the inputs."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import IO, NamedTuple

from xxhash import xxh3_64_intdigest as hash64

from streamdedup import formats
from streamdedup.connectors.files.provenance import compute_document_digests
from streamdedup.core.documents import FIELD_END, Document, Rejection
from streamdedup.core.threads import resolve_thread_count
from streamdedup.settings import Settings

_MAX_TITLE_CHARACTERS = 100


class SpooledContent(NamedTuple):
    """A document's content in the spool file. Equal contents in one scope are stored once."""

    offset: int
    size_bytes: int
    is_set: bool
    scope: int


class SpooledDocument(NamedTuple):
    id: str
    input_index: int  # among the documents of all inputs, from 0
    digest: int
    title: str
    owner: str
    content: SpooledContent


class DocumentSpool:
    """Holds the documents whose id is in `selected_ids`, with their contents in `file`."""

    def __init__(self, selected_ids: set[str], file: IO[bytes], settings: Settings) -> None:
        self._selected_ids, self._file, self._settings = selected_ids, file, settings
        self._offset_by_content_hash: dict[int, int] = {}
        self._end_offset = 0
        self.digests = array("Q")  # one per input document, selected or not
        self.by_id: dict[str, list[SpooledDocument]] = defaultdict(list)
        self.by_input_index: dict[int, SpooledDocument] = {}
        self.first_rejection: Rejection | None = None

    def read_inputs(
        self, inputs: list[formats.Input], repeat_counts: Counter[str],
        on_progress: Callable[[int], None],
    ) -> Counter[str]:  # fmt: skip
        """Spool the selected documents of `inputs`, and return the document count of each owner.

        The last `repeat_counts[id]` documents with each id are not counted. `on_progress` gets each
        batch's bytes read.
        """
        thread_count = resolve_thread_count(self._settings.threads)
        owner_counts, owners_by_repeated_id = Counter[str](), defaultdict(list)
        for batch, parsed in formats.read_parsed_batches(inputs, self._settings, thread_count):
            owners = self._extract_owners(batch, parsed)
            owner_counts.update(owners)
            self.first_rejection = self.first_rejection or next(iter(parsed.rejections), None)
            digests = compute_document_digests(parsed.documents).tolist()
            for document, owner, digest in zip(parsed.documents, owners, digests, strict=True):
                if (document_id := str(document.id)) in repeat_counts:
                    owners_by_repeated_id[document_id].append(owner)
                if document_id in self._selected_ids:
                    spooled = SpooledDocument(
                        document_id, len(self.digests), digest, _extract_title(document), owner,
                        self._store_content(document),
                    )  # fmt: skip
                    self.by_input_index[spooled.input_index] = spooled
                    self.by_id[document_id].append(spooled)
                self.digests.append(digest)
            on_progress(batch.bytes_read)
        for document_id, owners in owners_by_repeated_id.items():
            owner_counts.subtract(owners[-repeat_counts[document_id] :])
        return +owner_counts

    def read_content(self, content: SpooledContent) -> bytes:
        self._file.seek(content.offset)
        return self._file.read(content.size_bytes)

    def _extract_owners(
        self, batch: formats.RawBatch, parsed: formats.ParsedFileBatch
    ) -> list[str]:
        """Return the owner name of each document, of which the document has only the hash."""
        owner_hashes = parsed.documents.get_column("owner")
        if not (self._settings.owner_field and any(owner_hashes)):
            return [""] * len(owner_hashes)
        values = batch.format.extract_values(parsed.records, self._settings.owner_field)
        pairs = zip(values, owner_hashes, strict=True)
        return [str(value) if owner_hash else "" for value, owner_hash in pairs]

    def _store_content(self, document: Document) -> SpooledContent:
        content = document.content
        content_hash = hash64(content, document.scope)
        offset = self._offset_by_content_hash.setdefault(content_hash, self._end_offset)
        if offset == self._end_offset:  # the terminator gives empty content its own offset
            self._end_offset += self._file.write(content + b"\0")
        return SpooledContent(offset, len(content), document.is_set, document.scope)


def _extract_title(document: Document) -> str:
    """Return the start of the document's title or, if it has none, of its text."""
    text = formats.format_compared_text(document.content, document.is_set)
    prefix = text[: 4 * _MAX_TITLE_CHARACTERS]
    if document.has_title and not document.content.startswith(FIELD_END.encode()):
        prefix = prefix.partition("\n")[0]
    return " ".join(prefix.split())[:_MAX_TITLE_CHARACTERS]
