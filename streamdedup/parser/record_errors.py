"""Collects per-record errors, so that records can be parsed one column at a time."""

from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import compress
from typing import Any, NamedTuple, TypeVar

from streamdedup.core.documents import DocumentBatch, InvalidRecordError

Value = TypeVar("Value")


class RecordErrors(dict[int, str]):
    """Maps the index of each invalid record to the reason. Only a record's first error is kept."""

    def map_records(
        self, function: Callable[..., Value], *columns: Sequence[Any], default: Value,
        fast_function: Callable[..., Value] | None = None,
    ) -> list[Value]:  # fmt: skip
        """Apply `function` to each record's elements of `columns`, and return the values.

        Where it raises `InvalidRecordError`, the error is recorded and the value is `default`.
        `fast_function` is an equivalent built-in that may raise any exception on unusual input, in
        which case `function` is applied to that record.
        """
        values: list[Value] = []
        calls = map(fast_function or function, *columns)
        while True:
            try:
                values.extend(calls)  # an error keeps the values so far, and `calls` can resume
                return values
            except InvalidRecordError as error:
                self.setdefault(len(values), str(error))
                values.append(default)
            except Exception:
                if fast_function is None:
                    raise
                values.append(self._apply_to_record(function, columns, len(values), default))

    def reject_oversized(self, max_length: int, values: Sequence[Sized], reason: str) -> None:
        """Record `reason` for each of `values` whose length exceeds `max_length`."""
        if sum(map(len, values)) > max_length:
            for index, value in enumerate(values):
                if len(value) > max_length:
                    self.setdefault(index, reason)

    def _apply_to_record(
        self, function: Callable[..., Value], columns: Sequence[Sequence[Any]], index: int,
        default: Value,
    ) -> Value:  # fmt: skip
        try:
            return function(*(column[index] for column in columns))
        except InvalidRecordError as error:
            self.setdefault(index, str(error))
            return default


class ParseResult(NamedTuple):
    """One document per record, and the errors. An invalid record's document is a placeholder."""

    documents: DocumentBatch
    errors: RecordErrors

    @classmethod
    def concatenate_parts(cls, parts: Iterable["ParseResult"]) -> "ParseResult":
        result = cls(DocumentBatch([]), RecordErrors())
        for part in parts:
            result.extend(part)
        return result

    @classmethod
    def reject_all(cls, count: int, reason: str) -> "ParseResult":
        return cls(DocumentBatch([b""] * count), RecordErrors(dict.fromkeys(range(count), reason)))

    def extend(self, other: "ParseResult") -> None:
        offset = len(self.documents)
        self.errors.update({offset + index: reason for index, reason in other.errors.items()})
        self.documents.extend(other.documents)

    def get_slice(self, record_slice: slice) -> "ParseResult":
        indices = range(len(self.documents))[record_slice]
        errors = {indices.index(i): reason for i, reason in self.errors.items() if i in indices}
        return ParseResult(self.documents.get_slice(record_slice), RecordErrors(errors))

    def get_valid_documents(self) -> DocumentBatch:
        return (
            self.documents.filter_documents(self.get_valid_mask())
            if self.errors
            else self.documents
        )

    def filter_valid(self, values: Sequence[Value]) -> Sequence[Value]:
        """Return the elements of `values`, one per record, that belong to valid records."""
        return list(compress(values, self.get_valid_mask())) if self.errors else values

    def get_valid_mask(self) -> list[bool]:
        return [index not in self.errors for index in range(len(self.documents))]
