"""Compiles numeric kernels with Numba. The disk cache is an optimization, never a requirement."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Like `njit(nogil=True, cache=True)`, which raises on a full or read-only disk."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # no cache directory is writable
            dispatcher._cache = _BestEffortCache(function)  # type: ignore[no-untyped-call]
        return dispatcher

    return decorate


def define_intrinsic(generate_signature: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's `intrinsic`, whose annotations demand the typing context from callers."""
    return intrinsic(generate_signature)


class _BestEffortCache(FunctionCache):
    def _guard_against_spurious_io_errors(self) -> Any:
        """Numba wraps each load and save in this. A truncated file raises any pickle error."""
        return suppress(Exception)
