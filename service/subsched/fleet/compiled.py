"""Kernels: loops over clusters and nodes that Numba compiles once and keeps on disk."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

Ints = NDArray[np.int64]
Rows = NDArray[np.int32]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

# Numba notices a change only in a kernel's own file. These are the files that kernels take code or constants from.
SHARED_SOURCES = (
    "engine/lanes.py",
    *("fleet/" + name for name in ("books.py", "cells.py", "compiled.py", "holdings.py")),
    *("placement/" + name for name in ("division.py", "room.py", "sheet.py", "shortlist.py")),
)
_VERSION = crc32(b"".join(files("subsched").joinpath(name).read_bytes() for name in SHARED_SOURCES))


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba sets up its whole compiler before it loads code that is compiled already: a third of our start-up."""

    def load_overload(self, signature: object, context: object) -> object:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None


def kernel(signature: str, *, allocates: bool = True, in_parallel: bool = False) -> Callable[[Function], Function]:
    """Compile at import, so that no scheduling cycle ever waits for the compiler.

    One that may run `in_parallel` lets other threads go on meanwhile.
    """

    def compile_now(function: Function) -> Function:
        function.__qualname__ += f"_{_VERSION:08x}"  # it names the cache's files
        compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, _nrt=allocates, nogil=in_parallel)(function)
        compiled._cache = _QuickCache(function)
        compiled.compile(signature)
        compiled.disable_compile()
        return cast("Function", compiled)

    return compile_now


def subroutine(function: Function) -> Function:
    """A function that only kernels call. It cannot allocate, and so spares each call the counting of references."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast("Function", numba.njit(error_model="numpy", **options)(function))


def allocating_subroutine(function: Function) -> Function:
    """A function that only kernels call, and that may allocate. Unlike a kernel, it is not loaded at import."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": True}
    return cast("Function", numba.njit(error_model="numpy", **options)(function))


def address(table: Ints) -> tuple[int, int]:
    """Where a table lies, and its width: what `table_at` needs to find it from within a kernel."""
    assert table.flags.c_contiguous and table.dtype == np.int64
    return table.__array_interface__["data"][0], table.shape[1]


def _pointer_to(_context: Any, location: Any) -> Any:
    pointer = numba.types.CPointer(numba.int64)
    return pointer(location), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


_pointer = intrinsic(_pointer_to)


def _table_at(location: int, height: int, width: int) -> Ints:
    return numba.carray(_pointer(location), (height, width))  # type: ignore[no-any-return]


table_at = numba.njit(_table_at, inline="always")


def longer(column: NDArray[Any]) -> NDArray[Any]:
    """A column with room for more rows. Lengths avoid powers of two, at which rows of a table collide in the cache."""
    return np.pad(column, (0, len(column) + 8))
