"""Kernels: loops over clusters and nodes that Numba compiles once and keeps on disk."""

import gc
import logging
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

Ints = NDArray[np.int64]
Rows = NDArray[np.int32]
Codes = NDArray[np.int8]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

# Numba compiles a subroutine again for each type of argument, a constant or an int32 included. This makes them alike.
wide = cast("Callable[[Any], int]", np.int64)

BYTES = "Bytes(u1, 1, 'C', readonly=True)"  # `bytes`, in a kernel's signature

# Numba notices a change only in a kernel's own file. These are the files that kernels take code or constants from.
SHARED_SOURCES = {
    "fleet": "accounts compiled nodes placements reservations",
    "placement/filters": "resources",
    "placement/strategies": "cells dividing limits methods replication survivors topology",
    "placement/tables": "__init__ block columns flags jobs plan rules seats standing status",
}
_PATHS = (f"{folder}/{name}.py" for folder, names in SHARED_SOURCES.items() for name in names.split())
_VERSION = crc32(b"".join(files("subsched").joinpath(path).read_bytes() for path in _PATHS))


def kernel(signature: str, *, in_parallel: bool = False) -> Callable[[Function], Function]:
    """Compile at import, so that no scheduling cycle ever waits for the compiler.

    One that may run `in_parallel` lets other threads go on meanwhile.
    """

    def compile_now(function: Function) -> Function:
        function.__qualname__ += f"_{_VERSION:08x}"  # it names the cache's files
        compile_it = partial(numba.njit, signature, error_model="numpy", nogil=in_parallel, no_cfunc_wrapper=True)
        was_collecting = gc.isenabled()
        gc.disable()  # it takes a fifth of the compiler's time, and finds little
        try:
            return cast("Function", compile_it(cache=True)(function))
        except (RuntimeError, OSError):  # Numba found no folder for its cache, or could not write there
            _warn_of_missing_cache()
            return cast("Function", compile_it()(function))
        finally:
            if was_collecting:
                gc.enable()

    return compile_now


def subroutine(function: Function) -> Function:
    """A function that only kernels call. It is compiled with them, and costs nothing when they come from the cache."""
    return cast("Function", register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function))


def inlined(function: Function) -> Function:
    """A subroutine for inner loops, where a call would cost more than its work."""
    return cast("Function", register_jitable(error_model="numpy", no_cfunc_wrapper=True, forceinline=True)(function))


def section(function: Function) -> Function:
    """A part of its one caller. Numba optimises all that a function calls once more, so each level of calls is slow."""
    return cast("Function", numba.njit(error_model="numpy", inline="always")(function))


def longer(column: NDArray[Any]) -> NDArray[Any]:
    """A column with room for more rows. Lengths avoid powers of two, at which rows of a table collide in the cache."""
    return np.pad(column, (0, len(column) + 8))


@cache
def _warn_of_missing_cache() -> None:
    logging.getLogger("subsched").warning(
        "the compiled kernels cannot be saved, so every start compiles them: set NUMBA_CACHE_DIR to a writable folder"
    )
