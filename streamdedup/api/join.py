"""The public function `streamdedup.join`."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from streamdedup.api.tables import (
    is_table,
    open_progress_bar,
    parse_table_settings,
    read_table_documents,
)
from streamdedup.connectors.memory import MemorySource, Record, validate_iterable
from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import SettingError
from streamdedup.core.results import Pair
from streamdedup.engine.joining.linkage import find_links
from streamdedup.engine.joining.pairs import find_pairs
from streamdedup.parser.document_parser import DocumentParser
from streamdedup.settings import COMPARISON_GROUPS, DECLARATIONS, parse_settings, validate_id_field
from streamdedup.settings.declaration import to_flag_name
from streamdedup.settings.validation import validate_combination


def join(
    documents: Iterable[Record] | Any,
    others: Iterable[Record] | Any = None,
    *,
    one_to_one: bool = False,
    **settings: Any,
) -> Iterator[Pair]:
    """Return every pair within the threshold, among `documents` or between them and `others`.

    Each is an iterable of documents, or a table as for `deduplicate`. Only the measure `fields` can
    miss a pair. A document without an id is identified by its position, starting at `#1`. An
    invalid document raises `InputError` before any pair is returned.

    With `one_to_one`, each document is in at most one pair, and `others` is required.
    """
    parse = parse_table_settings if is_table(documents) else parse_settings
    parsed = validate_id_field(parse(settings))
    for name in sorted(parsed.explicit_names):
        if DECLARATIONS[name].group not in COMPARISON_GROUPS:
            raise SettingError(f"{to_flag_name(name)} does not apply to a join: omit it")
    validate_combination(parsed)
    parser = DocumentParser(parsed)

    def read_side(records: Iterable[Record], label: str) -> list[DocumentBatch]:
        if is_table(records):
            return read_table_documents(records, parsed, f"the table of {label}s")
        source = MemorySource(validate_iterable(records, "join"), parser, parsed.batch_size)
        return list(source.read_valid_batches(label))

    left = read_side(documents, "document")
    right = None if others is None else read_side(others, "other document")
    find_pair_lists = find_links if one_to_one else find_pairs

    def iter_with_progress() -> Iterator[list[Pair]]:
        with open_progress_bar(sum(map(len, chain(left, right or ())))) as bar:
            yield from find_pair_lists(left, right, parsed, bar.update)

    if is_table(documents) or is_table(others):
        return chain.from_iterable(iter_with_progress())
    return chain.from_iterable(find_pair_lists(left, right, parsed))
