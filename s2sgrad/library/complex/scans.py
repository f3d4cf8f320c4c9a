"""Products and running totals along an axis."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import complex_from
from s2sgrad.library.numpy.dimensions import array_and_axis
from s2sgrad.library.numpy.reductions import with_axes_kept
from s2sgrad.library.numpy.ufunc_methods import accumulated, folded
from s2sgrad.library.registry import on_complex


@on_complex(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    z = np.asarray(a, dtype)
    if not np.iscomplexobj(z):
        return np.cumsum(z, axis, dtype)
    return complex_from(np.cumsum(z.real, axis), np.cumsum(z.imag, axis))


@on_complex(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    z, axis = array_and_axis(np.asarray(a, dtype), axis)
    return accumulated(np.multiply, z, axis)


@on_complex(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    z = np.asarray(a, dtype)
    product = folded(np.multiply, z, axis, 1 if initial is None else initial, where)
    return with_axes_kept(product, axis, z.ndim, keepdims)
