"""Converts Arrow columns to JSON-compatible values, so that a worker parses the same document."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from pyarrow import compute, types

from streamdedup.core.documents import InvalidRecordError
from streamdedup.kernels.arrays import compute_offsets
from streamdedup.kernels.types import I64
from streamdedup.parser.decoders.json import decode_json

# Invalid UTF-8, a time outside Python's range or precision, an unknown zone, an unhashable key.
_CONVERSION_ERRORS = (ValueError, OverflowError, KeyError, TypeError, pyarrow.ArrowException)
_VIEW_TYPES = (pyarrow.string_view(), pyarrow.binary_view())
_VIEW_BYTES = 16  # a view starts with its 32-bit length


class ColumnValues(NamedTuple):
    values: list[Any]
    irregular_indices: list[int]  # of the cells in which `bytes` can stand for invalid UTF-8


def convert_column(column: Any, is_compared: bool) -> ColumnValues:
    """Convert every cell of `column`. No cell's value makes this raise."""
    if _has_boolean_keys(column.type):  # JSON encoders reject boolean keys
        return ColumnValues(list(map(_convert_scalar, column)), list(range(len(column))))
    with contextlib.suppress(*_CONVERSION_ERRORS):
        return ColumnValues(_convert_array(column, is_compared), [])
    converted = ColumnValues([], [])
    for index in range(len(column)):
        try:
            converted.values.extend(_convert_array(column.slice(index, 1), is_compared))
        except _CONVERSION_ERRORS:
            converted.values.append(_convert_scalar(column[index]))
            converted.irregular_indices.append(index)
    return converted


def decode_dictionary(array: Any) -> Any:
    """Return the values of `array`, if it is dictionary-encoded, or else `array`."""
    return take_rows(array.dictionary, array.indices) if types.is_dictionary(array.type) else array


def take_rows(array: Any, indices: Any) -> Any:
    """Return the elements of `array` at the Arrow array `indices`, for a type of any layout."""
    if array.type in _VIEW_TYPES:  # Arrow has no kernel for them
        validity, view_buffer, *data_buffers = array.buffers()
        views = pyarrow.Array.from_buffers(
            pyarrow.binary(_VIEW_BYTES), len(array), [validity, view_buffer],
            offset=array.offset,
        ).take(indices)  # fmt: skip
        data_buffers = [buffer or pyarrow.py_buffer(b"") for buffer in data_buffers]
        return pyarrow.Array.from_buffers(array.type, len(views), views.buffers() + data_buffers)
    try:
        return array.take(indices)
    except pyarrow.ArrowNotImplementedError:  # every type can be sliced
        positions = indices.to_numpy()
        runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
        return pyarrow.concat_arrays([array.slice(run[0], len(run)) for run in runs])


def gather_rows(column: Any, indices: I64) -> Any:
    """Return one array of the chunked `column`'s values at `indices`, which is not empty.

    `ChunkedArray.take` would first concatenate all chunks, at every call.
    """
    order, chunks = indices.argsort(kind="stable"), column.chunks
    starts = compute_offsets(np.fromiter(map(len, chunks), np.int64))
    groups = np.split(indices[order], indices[order].searchsorted(starts[1:-1]))
    parts = [
        decode_dictionary(take_rows(chunk, pyarrow.array(group - start)))
        for chunk, group, start in zip(chunks, groups, starts, strict=False)
        if len(group)
    ]
    return take_rows(pyarrow.concat_arrays(parts), pyarrow.array(order.argsort()))


def measure_rows(column: Any) -> I64:
    """Return the size in bytes of each value of a chunked array: exact for strings, or a mean."""
    return np.concatenate([_measure_chunk(chunk) for chunk in column.chunks if len(chunk)])


def _measure_chunk(array: Any) -> I64:
    if array.type in _VIEW_TYPES:
        views = np.frombuffer(array.buffers()[1], np.int32).reshape(-1, _VIEW_BYTES // 4)
        is_valid = array.is_valid().to_numpy(zero_copy_only=False)
        sizes = views[array.offset : array.offset + len(array), 0] * is_valid
    elif _is_binary(array.type) or array.type in (pyarrow.string(), pyarrow.large_string()):
        sizes = compute.binary_length(array).fill_null(0).to_numpy()
    else:
        sizes = np.full(len(array), array.nbytes // len(array) + 1)
    return np.asarray(sizes, np.int64)


def iterate_timestamp_arrays(array: Any) -> Iterator[Any]:
    """Yield the timestamp arrays that `array` is or contains, at any depth."""
    if types.is_timestamp(array.type):
        yield array
    elif types.is_nested(array.type):
        for child in array.flatten() if types.is_struct(array.type) else [array.values]:
            yield from iterate_timestamp_arrays(child)


def _convert_array(array: Any, is_compared: bool) -> list[Any]:
    if isinstance(array, pyarrow.ChunkedArray):
        return [value for chunk in array.chunks for value in _convert_array(chunk, is_compared)]
    if is_compared:
        array = decode_dictionary(array)
    data_type = array.type
    # Python's time types cannot hold nanoseconds, and older writers store text as bytes.
    if types.is_temporal(data_type) or (is_compared and _is_binary(data_type)):
        array = array.cast("large_string")
    elif is_compared and types.is_float32(data_type):  # or 0.1 would be 0.10000000149011612
        array = array.cast("string").cast("float64")
    values: list[Any] = array.to_pylist(
        maps_as_pydicts="lossy" if types.is_nested(data_type) else None
    )
    if is_compared and _has_json(data_type):
        return [_decode_json_values(value, data_type, is_in_list=False) for value in values]
    if types.is_floating(data_type):  # pandas writes a missing number as NaN
        return [value if value == value else None for value in values]
    return values


def _has_json(data_type: Any) -> bool:
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return isinstance(data_type, pyarrow.JsonType) or any(map(_has_json, children))


def _decode_json_values(value: Any, data_type: Any, is_in_list: bool) -> Any:
    """Decode the JSON that is a list or is in one: Hugging Face stores irregular chats that way."""
    if isinstance(data_type, pyarrow.JsonType) and value is not None:
        with contextlib.suppress(InvalidRecordError):
            decoded = decode_json(value.encode())
            return decoded if is_in_list or isinstance(decoded, list) else value
    elif isinstance(value, list) and hasattr(data_type, "value_type"):
        element_type = data_type.value_type
        return [_decode_json_values(element, element_type, True) for element in value]
    elif isinstance(value, dict) and types.is_struct(data_type):
        return {f.name: _decode_json_values(value[f.name], f.type, is_in_list) for f in data_type}
    return value


def _has_boolean_keys(data_type: Any) -> bool:
    if types.is_map(data_type) and types.is_boolean(data_type.key_type):
        return True
    return any(_has_boolean_keys(data_type.field(i).type) for i in range(data_type.num_fields))


def _is_binary(data_type: Any) -> bool:
    return data_type in (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view())


def _convert_scalar(scalar: Any) -> Any:
    """Convert a cell leaf by leaf, so that one leaf's value does not affect the others."""
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pyarrow.DictionaryScalar | pyarrow.ExtensionScalar):
        return _convert_scalar(scalar.value)
    if isinstance(scalar, pyarrow.StructScalar):
        return {field.name: _convert_scalar(scalar[i]) for i, field in enumerate(scalar.type)}
    if isinstance(scalar, pyarrow.MapScalar):
        return {str(_convert_scalar(pair[0])): _convert_scalar(pair[1]) for pair in scalar.values}
    if isinstance(scalar, pyarrow.ListScalar):
        return list(map(_convert_scalar, scalar.values))
    if isinstance(scalar, pyarrow.BinaryScalar):  # strings too
        data = scalar.as_buffer().to_pybytes()
        try:
            return data.decode()
        except UnicodeDecodeError:
            return data
    if types.is_temporal(scalar.type):
        try:
            return scalar.cast("string").as_py()
        except _CONVERSION_ERRORS:
            return scalar.value
    return scalar.as_py()
