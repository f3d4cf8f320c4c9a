"""Fourier transforms. SciPy has no C interface to them, so they go through Python."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from s2sgrad.backends.support.cpu.python import calling
from s2sgrad.backends.support.numpy.fourier import fill_with_fourier

__all__ = ["fourier"]


@intrinsic(prefer_literal=True)
def fourier(context: Any, kind: Any, x: Any, blank: Any, axis: Any) -> Any:
    signature = blank(kind, x, blank, types.int64)
    return signature, calling(fill_with_fourier, passed=(0, 1, 2, 3), blank_at=2)
