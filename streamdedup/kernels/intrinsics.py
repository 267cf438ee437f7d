"""Intrinsics for processor instructions that Numba does not expose.

LLVM lowers them for any target. They do not check array bounds.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK_BYTES = 64  # bytes that `mask_bytes_in_range` tests at once
CACHE_LINE_WORDS = 16  # 32-bit words per cache line, which `mask_equal_words` tests at once

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_VECTOR, _CACHE_LINE = ir.VectorType(_BYTE, BLOCK_BYTES), ir.VectorType(_INT, CACHE_LINE_WORDS)


def _define_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def _get_element_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, pointee_type: Any
) -> Any:
    """Emit a pointer to `array[index]`, where those are the intrinsic's first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), pointee_type.as_pointer())


def _broadcast_scalar(builder: Any, value: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector_type.count)(None))


@_define_intrinsic
def load_word(_typing: Any, text: Any, index: Any) -> Any:
    """Load the 8 bytes starting at `text[index]` as a little-endian integer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _get_element_pointer(context, builder, signature, arguments, _WORD), align=1
        )

    return types.uint64(text, types.int64), generate_code


@_define_intrinsic
def mask_bytes_in_range(_typing: Any, text: Any, index: Any, low: Any, high: Any) -> Any:
    """Return a 64-bit mask whose bit `i` is set if `low <= text[index + i] <= high`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(
            _get_element_pointer(context, builder, signature, arguments, _VECTOR), align=1
        )
        above_low = builder.sub(block, _broadcast_scalar(builder, arguments[2], _VECTOR))
        width = _broadcast_scalar(builder, builder.sub(arguments[3], arguments[2]), _VECTOR)
        return builder.bitcast(builder.icmp_unsigned("<=", above_low, width), _WORD)

    return types.uint64(text, types.int64, types.uint8, types.uint8), generate_code


@_define_intrinsic
def mask_equal_words(_typing: Any, words: Any, index: Any, expected: Any) -> Any:
    """Return a 16-bit mask whose bit `i` is set if `words[index + i] == expected`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = builder.load(
            _get_element_pointer(context, builder, signature, arguments, _CACHE_LINE), align=4
        )
        are_equal = builder.icmp_unsigned(
            "==", line, _broadcast_scalar(builder, arguments[2], _CACHE_LINE)
        )
        return builder.zext(builder.bitcast(are_equal, ir.IntType(CACHE_LINE_WORDS)), _WORD)

    return types.uint64(words, types.uint64, types.uint32), generate_code


@_define_intrinsic
def prefetch_element(_typing: Any, array: Any, index: Any) -> Any:
    """Prefetch the element at flat offset `index` of `array` into the processor cache."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_element_pointer(context, builder, signature, arguments, _BYTE)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read_access, high_locality, data_cache = _INT(0), _INT(3), _INT(1)
        builder.call(function, [address, read_access, high_locality, data_cache])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate_code


@_define_intrinsic
def find_lowest_bit(_typing: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `bits` is 0."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate_code


@_define_intrinsic
def count_bits(_typing: Any, bits: Any) -> Any:
    """Return the number of set bits."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code


@_define_intrinsic
def mask_bytes_in_set(_typing: Any, text: Any, index: Any, ranges: Any) -> Any:
    """Mask the 64 bytes from `text[index]` that lie in any of `ranges`.

    `ranges` is a string literal with the first and last character of each range, such as "AZaz".
    """
    if not isinstance(ranges, types.StringLiteral):
        return None
    bounds = ranges.literal_value.encode("ascii")

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(
            _get_element_pointer(context, builder, signature, arguments, _VECTOR), align=1
        )
        matches = [
            builder.icmp_unsigned(
                "<=",
                builder.sub(block, _VECTOR([low] * BLOCK_BYTES)),
                _VECTOR([high - low] * BLOCK_BYTES),
            )
            for low, high in zip(bounds[::2], bounds[1::2], strict=True)
        ]
        return builder.bitcast(functools.reduce(builder.or_, matches), _WORD)

    return types.uint64(text, types.int64, ranges), generate_code
