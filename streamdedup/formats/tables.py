"""Header detection and the mapping of columns to field settings, for every table format."""

import logging
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import Any

import msgspec

from streamdedup.formats.inputs import Input
from streamdedup.formats.streams import MalformedError
from streamdedup.settings import Settings
from streamdedup.settings.declaration import to_flag_name
from streamdedup.settings.fields import PATH_SETTINGS

HEADER_SEARCH_ROWS = 50  # the number of leading rows searched for a header

Row = Sequence[str]

_log = logging.getLogger(__name__)


class MissingTextColumnError(MalformedError):
    def __init__(self, rows: Sequence[Row], settings: Settings) -> None:
        """`rows` are the table's first rows. The first of at least median width is reported."""
        median_width = median_high([width for width in map(_measure_width, rows) if width] or [0])
        header = next(row for row in rows if _measure_width(row) >= median_width)
        columns = ", ".join(cell[:60] for cell in _get_nonblank_cells(header)[:30])
        super().__init__(
            f"it has no {' or '.join(settings.text_field)} column; its columns are: {columns}. "
            "Name the one to compare with --text-field"
        )


class ColumnMapper:
    """Matches columns to the field settings, ignoring case and surrounding whitespace."""

    def __init__(self, settings: Settings, is_nested: bool = False) -> None:
        """With `is_nested`, a cell can hold a list or an object."""
        self._settings, self._is_nested = settings, is_nested
        paths = [path for name in PATH_SETTINGS for path in settings.get_paths(name)]
        paths += settings.named_paths
        self._names_by_key = {_normalize_name(name): name for name in self._get_column_names(paths)}
        fields = settings.compared_fields
        content_paths = [*fields.texts, fields.html, fields.tokens if is_nested else ""]
        self.compared_names = set(self._get_column_names(content_paths))

    def find_header(self, rows: Sequence[Row]) -> int | None:
        """Return the index of the row that names the text column, or None if there is none.

        A cell with that name can also be a title, or a value under another header. So a header must
        name two fields, or be the widest such row and wider than the rows directly above it.
        """
        header_index, header_width, max_width_above = None, 0, 0
        for index, row in enumerate(rows):
            known_names, width = (
                {self._names_by_key.get(_normalize_name(cell)) for cell in row} - {None},
                _measure_width(row),
            )
            if known_names & self.compared_names and width > header_width:
                if len(known_names) > 1:
                    return index
                if width > max_width_above:
                    header_index, header_width = index, width
            max_width_above = max(max_width_above, width) if width else 0
        return (
            0
            if header_index is None and rows and self._is_title_only_header(rows[0])
            else header_index
        )

    def map_names(self, header: Row) -> list[str]:
        """Return a unique field name for each column.

        Raises `MalformedError` if a compared column occurs twice.
        """
        stripped_header = [cell.strip() for cell in header]
        names: dict[str, None] = {}
        for column_number, cell in enumerate(stripped_header, 1):
            name = self._names_by_key.get(_normalize_name(cell), cell)
            name = cell if name in stripped_header else name
            if name in names and name in self.compared_names:
                raise MalformedError(f"it has two columns named {name}: rename one")
            names[
                name if name and name not in names else f"{name} column {column_number}".strip()
            ] = None
        return list(names)

    def resolve_names(self, header: Row, source: Input) -> list[str]:
        """Return `map_names(header)`, and warn about the named columns that `source` lacks."""
        names = self.map_names(header)
        for path, setting in self._settings.named_paths.items():
            if {path, path.split(".")[0]}.isdisjoint([*names, *source.partition]):
                _log.warning(
                    "%s has no column %s, which %s names.", source.name, path, to_flag_name(setting)
                )
        return names

    def build_fields(self, names: list[str], cells: Iterable[Any]) -> dict[str, Any]:
        """Return a row as a mapping. An empty title is omitted: it would shift text offsets."""
        fields, title = dict(zip(names, cells, strict=False)), self._settings.title_field
        if fields.get(title) == "" and title not in self.compared_names:
            fields[title] = None
            # Otherwise the key stays, to show that the table has the column.
            is_optional = (
                title not in self._settings.named_paths and self.compared_names & fields.keys()
            )
            if is_optional or self._settings.has_record_digests:
                del fields[title]
        return fields

    def _is_title_only_header(self, row: Row) -> bool:
        """Whether `row` is a header that names the title column but no text column.

        An unknown column may hold the text, so one is allowed only if `title_field` is explicit.
        """
        names = [self._names_by_key.get(_normalize_name(cell)) for cell in _get_nonblank_cells(row)]
        title = self._settings.compared_fields.title
        is_explicit = (
            title in self._settings.named_paths
            and "text_field" not in self._settings.explicit_names
        )
        return bool(title) and title in names and (is_explicit or None not in names)

    def _get_column_names(self, paths: list[str]) -> list[str]:
        paths = list(filter(None, paths))
        return paths + [path.split(".")[0] for path in paths if self._is_nested]


def format_list_cells(values: list[Any]) -> list[Any]:
    """Return `values` with each list as JSON, which a spreadsheet never takes for a formula."""
    return [msgspec.json.encode(v).decode() if type(v) is list else v for v in values]


def _normalize_name(cell: str) -> str:
    return cell.strip().casefold()


def _measure_width(row: Row) -> int:
    """Count the non-blank cells. The first always counts: pandas leaves it empty in a header."""
    return 1 + len(_get_nonblank_cells(row[1:])) if _get_nonblank_cells(row) else 0


def _get_nonblank_cells(row: Row) -> list[str]:
    return list(filter(None, map(str.strip, row)))
