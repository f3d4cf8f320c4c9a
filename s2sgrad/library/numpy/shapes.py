"""Shapes, and the same elements in another shape."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse, reshaped
from s2sgrad.library.numpy.dimensions import as_tuple, axes_of, order_letter, picked
from s2sgrad.library.registry import implements, method


@implements(np.ndim)
def ndim(a: Any) -> int:
    return len(np.shape(a))


@implements(np.size)
def size(a: Any, axis: Any = None) -> int:
    return math.prod(np.shape(a) if axis is None else picked(np.shape(a), axes_of(axis, ndim(a))))


@implements(np.ravel, order="inherited")
def ravel(a: Any, order: str = "C") -> Any:
    order = order_letter(order, "C")
    return reshaped(np.transpose(a) if _is_column_major(a, order) else a, np.size(a), True)


@implements(np.reshape, order="inherited")
def reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Any:
    if copy is not None and not copy:
        refuse("whether a reshape has to copy depends on the layout in memory", "Leave `copy` out.")
    a = np.array(a) if copy else a
    if not _is_column_major(a, order_letter(order, "C", "CFA")):
        return reshaped(a, shape)
    return reshaped(np.transpose(a), as_tuple(shape)[::-1]).T


def _is_column_major(a: Any, order: str) -> bool:
    if order not in ("C", "F") and np.ndim(a) > 1:
        refuse(f"order={order!r} depends on the layout in memory", 'Use order="C" or order="F".')
    return order == "F"


@method("flatten")
def flatten(a: Any, order: str = "C") -> Any:
    return ravel(np.array(a), order).copy()


@method("reshape")
def reshape_method(a: Any, *shape: Any, order: str = "C") -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@method("transpose")
def transpose_method(a: Any, *axes: Any) -> Any:
    return np.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.iterable)
def iterable(y: Any) -> bool:
    return y.ndim > 0 if isinstance(y, np.ndarray) else hasattr(y, "__iter__")
