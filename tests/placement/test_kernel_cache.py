"""Kernels still run where Numba can save nothing."""

import os
import subprocess
import sys

TWO_KERNELS = """
from subsched.fleet.compiled import kernel

@kernel("i8(i8)")
def double(number):
    return 2 * number

@kernel("i8(i8)")
def square(number):
    return number * number

print(square(double(3)))
"""


def test_without_a_writable_cache_it_warns_once_and_runs(tmp_path):
    (script := tmp_path / "kernels.py").write_text(TWO_KERNELS)
    (blocked := tmp_path / "__pycache__").touch()  # a file, so that not even root can write below it
    folders = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked / "cache"))
    result = subprocess.run(
        [sys.executable, script], env=os.environ | folders, capture_output=True, text=True, check=True
    )
    [warning] = result.stderr.splitlines()
    assert (result.stdout, "NUMBA_CACHE_DIR" in warning) == ("36\n", True)
