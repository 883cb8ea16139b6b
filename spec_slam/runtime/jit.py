"""How kernels are compiled: on first use, cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Single precision fits twice as many lanes in a SIMD vector, but Numba widens any value that is not marked so.
f32: Any = np.float32

# Everything in fastmath but the promises that no NaN or infinity occurs.
_OPTIONS = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"},
}


def kernel(function: Function) -> Function:
    """For functions that allocate no array: without reference counts, passing arrays around is free."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True, **_OPTIONS)(function))


def allocating_kernel(function: Function) -> Function:
    return cast(Function, numba.njit(**_OPTIONS)(function))
