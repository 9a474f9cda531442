"""Kernels: loops over clusters and nodes that Numba compiles once and keeps on disk.

Numba notices a change only in a kernel's own file. So a kernel calls no kernel from another file, and
`__pycache__` must be removed after changing a constant that kernels import.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

Ints = NDArray[np.int64]
Rows = NDArray[np.int32]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile at import, so that no scheduling cycle ever waits for the compiler."""
    return cast("Callable[[Function], Function]", numba.njit(signature, cache=True, error_model="numpy"))


def subroutine(function: Function) -> Function:
    """A function that only kernels call."""
    return cast("Function", numba.njit(error_model="numpy", no_cpython_wrapper=True)(function))
