"""The cache of compiled kernels."""

import subprocess
import sys

from streamdedup.engine.warmup import warm_up_all_kernels

_READ_ONLY_CACHE_SCRIPT = """
import os, sys

def reject_cache_writes(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) or event == "os.mkdir"
    if is_write and str(arguments[0]).startswith(os.environ["NUMBA_CACHE_DIR"]):
        raise OSError(30, "Read-only file system")

if sys.argv[1] == "read-only":
    sys.addaudithook(reject_cache_writes)
from streamdedup.kernels.compiler import kernel

@kernel
def double_value(number):
    return 2 * number

assert double_value(1) == 2
if sys.argv[1] == "read-only":
    assert double_value(0.25) == 0.5
print(sum(double_value.stats.cache_hits.values()))
"""


def test_read_only_cache_serves_hits_and_compiles_misses(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    script = tmp_path / "script.py"
    for mode, expected_hits in (("writable", 0), ("read-only", 1)):
        script.write_text(_READ_ONLY_CACHE_SCRIPT)  # container images change mtimes
        assert int(subprocess.check_output([sys.executable, script, mode])) == expected_hits


def test_cached_kernels_load_without_importing_scipy():
    """The kernel cache bypasses Numba's default loader, which imports SciPy."""
    script = (
        "import sys; from streamdedup.engine.warmup import warm_up_all_kernels; "
        "warm_up_all_kernels(); "
        "print('scipy.linalg' in sys.modules)"
    )
    warm_up_all_kernels()
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"
