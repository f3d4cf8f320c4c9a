"""Products and running totals along an axis."""

from typing import Any

import numpy as np

from s2sgrad.library.markers import complex_from
from s2sgrad.library.numpy.dimensions import array_and_axis, axes_of
from s2sgrad.library.numpy.reductions import with_axes_kept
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
    products = np.array(np.moveaxis(z, axis, 0))
    for k in range(1, len(products)):
        products[k] = products[k - 1] * products[k]
    return np.moveaxis(products, 0, axis).copy()


@on_complex(np.prod)
def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    product = np.array(a, dtype)
    for each in sorted(axes_of(axis, product.ndim), reverse=True):
        factors = np.moveaxis(product, each, 0)
        product = np.ones(factors.shape[1:], factors.dtype)[()]
        for factor in factors:
            product = product * factor
    return with_axes_kept(product, axis, np.ndim(a), keepdims)
