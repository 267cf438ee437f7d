"""The public functions `streamdedup.deduplicate` and `streamdedup.annotate`."""

import logging
import sys
from collections import deque
from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, get_args

from tqdm import tqdm

from streamdedup.connectors.annotations import validate_column_names
from streamdedup.connectors.memory import has_columns
from streamdedup.connectors.pipeline import Pipeline
from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import InputError, SettingError
from streamdedup.engine.decision_order import validate_keep
from streamdedup.engine.engine import Engine
from streamdedup.settings import Settings, parse_settings, validate_id_field
from streamdedup.settings.fields import PATH_SETTINGS

if TYPE_CHECKING:
    from streamdedup.connectors.dataframe import TableSink, TableSource
    from streamdedup.connectors.table_adapters import TableAdapter

Table = TypeVar("Table")
ErrorPolicy = Literal["raise", "keep"]

_PROGRESS_DELAY_SECONDS = 1.0

_log = logging.getLogger(__name__)


def deduplicate(table: Table, *, errors: ErrorPolicy = "raise", **settings: Any) -> Table:
    """Return the kept rows of `table`, in its order and with its type, index and dtypes.

    `table` is a pandas or Polars data frame, a pyarrow table or a Hugging Face `Dataset`. Every
    setting is a keyword argument. A row that cannot be read raises `InputError`, or is kept if
    `errors` is "keep".
    """
    if settings.get("state") is None:  # the keywords would be neither returned nor stored
        settings["keywords"] = 0
    parsed, adapter = parse_table_settings(settings), _adapt_table(table)
    from streamdedup.connectors.dataframe import TableSink

    sink = TableSink(adapter.row_count)
    _process_table(adapter, parsed, errors, sink)
    if sink.reasons:
        index = min(sink.reasons)
        _log.warning(
            "Unreadable rows were kept without being compared: %s in all, first at position %s: %s",
            f"{len(sink.reasons):,}", index, sink.reasons[index],
        )  # fmt: skip
    return cast(Table, adapter.filter_rows(sink.is_kept))


def annotate(table: Table, *, errors: ErrorPolicy = "raise", **settings: Any) -> Table:
    """Return every row of `table`, with `dedup_status`, `dedup_cluster` and `dedup_score` added.

    The arguments are those of `deduplicate`. A number of `keywords` adds `dedup_keywords`. If
    `errors` is "keep", an unreadable row has the status `rejected` and a `dedup_reason`.
    """
    if settings.get("state") is None and settings.get("keywords") is None:
        settings["keywords"] = 0
    parsed, adapter = parse_table_settings(settings), _adapt_table(table)
    from streamdedup.connectors.dataframe import AnnotationSink

    validate_column_names(adapter.column_names, "the table")
    with_keywords = "keywords" in parsed.explicit_names and parsed.keywords > 0
    sink = AnnotationSink(adapter.row_count, with_keywords, has_state=bool(parsed.state))
    source = _process_table(adapter, parsed, errors, sink)
    return cast(Table, adapter.add_columns(sink.build_columns(source, errors == "keep")))


def is_table(documents: object) -> bool:
    return has_columns(documents) or _is_dataset(documents)


def parse_table_settings(values: Mapping[str, Any]) -> Settings:
    """Parse `values`. As in a run, a column that is merely called "id" may hold anything."""
    values = {
        name: _format_labels(value) if name in PATH_SETTINGS else value
        for name, value in values.items()
    }
    if all(values.get(name) is None for name in ("state", "id_field", "revisions")):
        values["revisions"] = False
    return validate_id_field(parse_settings(values))


def read_table_documents(table: Any, settings: Settings, name: str) -> list[DocumentBatch]:
    """Return the documents of `table`, which errors call `name`. Raises `InputError`."""
    adapter = _adapt_table(table)
    from streamdedup.connectors.dataframe import TableSource

    source = TableSource(adapter, settings, name=name, needs_ids=True)
    return [batch.documents for batch in source.read_valid_batches()]


def open_progress_bar(row_count: int) -> Any:
    """Return a bar that appears in a terminal or a notebook, once a call has taken a while."""
    # A notebook's standard error is not a terminal, but it redraws a line as one does.
    is_interactive = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    return tqdm(
        desc="streamdedup", total=row_count, unit=" rows", unit_scale=True, leave=False,
        delay=_PROGRESS_DELAY_SECONDS, disable=not is_interactive,
    )  # fmt: skip


def _format_labels(labels: Any) -> Any:
    """Convert integer column labels, which are pandas' default, to field paths."""
    if isinstance(labels, list | tuple):
        return list(map(_format_labels, labels))
    return str(labels) if isinstance(labels, Integral) else labels


def _is_dataset(table: object) -> bool:
    """Return whether `table` is a Hugging Face `Dataset`, without importing that library."""
    return isinstance(table, getattr(sys.modules.get("datasets"), "Dataset", ()))


def _adapt_table(table: Any) -> "TableAdapter":
    if not find_spec("pyarrow"):
        raise InputError("tables need pyarrow: pip install 'streamdedup[tables]'")
    from streamdedup.connectors.table_adapters import adapt_table

    return adapt_table(table, _is_dataset(table))


def _process_table(
    table: "TableAdapter", settings: Settings, errors: ErrorPolicy, sink: "TableSink"
) -> "TableSource":
    from streamdedup.connectors.dataframe import TableSource

    if errors not in get_args(ErrorPolicy):
        raise SettingError(f'errors cannot be {errors!r}: choose "raise" or "keep"')
    validate_keep(settings)
    with Engine(settings) as engine, open_progress_bar(table.row_count) as progress_bar:
        source = TableSource(table, engine.settings, allows_rejections=errors == "keep")
        if settings.state:  # so that a call that fails has stored nothing
            deque(source.read_valid_batches(), maxlen=0)
        source.sort_rows()
        pipeline = Pipeline(engine, source, sink, engine.thread_count, not engine.settings.keywords)
        for _ in pipeline.process_lazily():
            progress_bar.update(sink.written_count - progress_bar.n)
    source.field_usage.validate_named_fields()
    return source
