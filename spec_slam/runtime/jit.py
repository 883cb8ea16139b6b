"""How kernels are compiled: on first use, cached on disk."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Single precision fits twice as many lanes in a SIMD vector, but Numba widens any value that is not marked so.
f32: Any = np.float32

# Everything in fastmath but the promises that no NaN or infinity occurs.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"},
}


def kernel(function: Function) -> Function:
    """For functions that allocate no array: without reference counts, passing arrays around is free."""
    return _compiled(function, _nrt=False, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    return _compiled(function)


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        _warn_of_slow_start()
    return cast(Function, dispatcher)


@cache
def _warn_of_slow_start() -> None:
    logging.getLogger(__name__).warning(
        "compiled code cannot be cached, so every start is slow; set NUMBA_CACHE_DIR to a writable folder"
    )
