"""Decorators that compile Python functions with Numba, and the disk cache of compiled code.

Kernels allocate nothing: callers pass in the output arrays. That lets Numba omit reference
counting, which would otherwise cost more than the work in the inner loops.
"""

import contextlib
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_log = logging.getLogger(__name__)


class _CacheLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """A locator that accepts a read-only cache directory, which Numba's locator would skip."""

    def ensure_cache_path(self) -> None:
        with contextlib.suppress(OSError):
            super().ensure_cache_path()

    def get_source_stamp(self) -> None:
        """Return no timestamp, because container images do not preserve modification times.

        The hash in the cache directory's name identifies the sources instead.
        """


class _CacheFiles(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_CacheLocator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code without importing the compiler's dependencies.

        Numba's implementation imports them all, including SciPy, which takes a third of a second.
        """
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a read-only or full disk: recompile at each start
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    directory = _create_cache_directory()
    if directory is not None:
        # Numba reads this process-wide setting only while the cache object is constructed.
        previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)
        with contextlib.suppress(RuntimeError):  # no source file: recompile at each start
            compiled._cache = _Cache(function)
        numba.config.CACHE_DIR = previous_directory
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, and inline it into each caller."""
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, without forcing it to be inlined.

    Use it for a large or rarely called function that should stay out of a hot loop.
    """
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline_view(function: Function) -> Function:
    """Compile a function that only kernels call and that returns a view of an array.

    It is inlined before type inference, because without reference counting a separately compiled
    function cannot return a view.
    """
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


@functools.cache
def _create_cache_directory() -> Path | None:
    """Return the cache directory for these sources, or None if it cannot be created.

    Its name is a hash of every Python file in the package. Numba detects an edit to a kernel's own
    file, but not to a helper or constant that is compiled in from another file.
    """
    source_hash = xxhash.xxh3_64(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source_hash.update(path.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("streamdedup")
    directory = Path(root, source_hash.hexdigest())
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return directory


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Logs one warning, to explain the delay, when the first kernel starts to compile."""

    has_warned = False

    def on_start(self, start_event: Any) -> None:
        module = start_event.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("streamdedup.") and not self.has_warned:
            self.has_warned = True
            _log.warning(
                "Compiling kernels for this machine. This takes several seconds, on first use only."
            )

    def on_end(self, end_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
