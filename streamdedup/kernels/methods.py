"""Lets kernels call methods of named tuples, so that one kernel serves many strategies.

A kernel is compiled and cached once per argument class, with the methods inlined.
"""

import functools
from typing import Any

from numba import types
from numba.extending import overload_method

from streamdedup.kernels.compiler import Function

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": True}
_registered_names: set[str] = set()


def method(function: Function) -> Function:
    """Register a named tuple's method that only kernels call.

    Registration is by name for all named tuples, so methods of the same name must take the same
    arguments.
    """
    name = function.__name__
    if name not in _registered_names:
        _registered_names.add(name)

        @functools.wraps(function)
        def select_implementation(self: Any, *_: Any) -> Any:
            return getattr(self.instance_class, name, None)

        overload_method(types.BaseNamedTuple, name, strict=False, jit_options=_OPTIONS)(
            select_implementation
        )

    return function
