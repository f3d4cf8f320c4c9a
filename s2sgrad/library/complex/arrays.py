"""The core of NumPy, which treats the two parts alike."""

import operator
from typing import Any

import numpy as np

from s2sgrad.core.records import Complex
from s2sgrad.library import intrinsics
from s2sgrad.library.intrinsics import complex_from, run_when_compiling
from s2sgrad.library.registry import implements, on_complex


@run_when_compiling
def _part_dtype(dtype: Any) -> Any:
    """The dtype of the two parts, or None unless `dtype` is complex."""
    dtype = intrinsics.numpy_dtype(dtype)
    return np.finfo(dtype).dtype if dtype.kind == "c" else None


def parts_of(part: Any, items: Any) -> Any:
    """`np.real` or `np.imag` of a nested list."""
    return np.array([part(each) for each in items])


@on_complex(operator.getitem)
def get_item(a: Any, key: Any) -> Any:
    return Complex(a.real[key], a.imag[key])


@on_complex(operator.setitem)
def set_item(a: Any, key: Any, value: Any) -> None:
    # The value may be a view of either part.
    new = complex_from(np.real(value), np.imag(value))
    a.real[key], a.imag[key] = new.real, new.imag


@on_complex(intrinsics.add_at)
def add_at(a: Any, key: Any, values: Any) -> None:
    if not np.iscomplexobj(a):
        raise TypeError("cannot add complex values to a real array")
    new = complex_from(np.real(values), np.imag(values))
    intrinsics.add_at(a.real, key, new.real)
    intrinsics.add_at(a.imag, key, new.imag)


@on_complex(np.empty)
def empty(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, 0, dtype, order)


@on_complex(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    z = array(fill_value, dtype)
    if not np.iscomplexobj(z):
        return np.full(shape, z, dtype, order)
    return Complex(np.full(shape, z.real, order=order), np.full(shape, z.imag, order=order))


@on_complex(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    if dtype is not None and np.result_type(dtype).kind == "b":
        return np.array(np.not_equal(object, 0), ndmin=ndmin)
    part = None if dtype is None else _part_dtype(dtype)
    if dtype is not None and part is None:
        return np.array(np.real(object), dtype, order=order, ndmin=ndmin)
    copy = copy or not np.iscomplexobj(object)
    x = np.array(np.real(object), part, copy=copy, order=order, ndmin=ndmin)
    return Complex(x, np.array(np.imag(object), x.dtype, copy=copy, order=order, ndmin=ndmin))


@on_complex(np.asarray)
@on_complex(np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    return array(a, dtype, copy=None, order=order)


@on_complex(np.shape)
def shape(a: Any) -> Any:
    return np.shape(np.real(a))


@on_complex(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    return Complex(np.transpose(np.real(a), axes), np.transpose(np.imag(a), axes))


@on_complex(intrinsics.reshaped)
def reshaped(a: Any, shape: Any, only_contiguous: bool = False) -> Any:
    return Complex(
        *[intrinsics.reshaped(x, shape, only_contiguous) for x in (np.real(a), np.imag(a))]
    )


@on_complex(intrinsics.stretched)
def stretched(a: Any, shape: Any) -> Any:
    return Complex(intrinsics.stretched(np.real(a), shape), intrinsics.stretched(np.imag(a), shape))


@on_complex(intrinsics.as_view)
def as_view(copy: Any, base: Any, offset: Any, strides: Any, writeable: bool = True) -> Any:
    pairs = (copy.real, np.real(base)), (copy.imag, np.imag(base))
    return Complex(*[intrinsics.as_view(x, y, offset, strides, writeable) for x, y in pairs])


@on_complex(intrinsics.summed)
def summed(a: Any, axis: Any, dtype: Any, keepdims: bool) -> Any:
    z = array(a, dtype)
    if not np.iscomplexobj(z):
        return intrinsics.summed(z, axis, dtype, keepdims)
    return Complex(*[intrinsics.summed(x, axis, None, keepdims) for x in (z.real, z.imag)])


@on_complex(np.where)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    holds = np.not_equal(condition, 0)
    if not (np.iscomplexobj(x) or np.iscomplexobj(y)):
        return np.where(holds, x, y)
    return complex_from(
        np.where(holds, np.real(x), np.real(y)), np.where(holds, np.imag(x), np.imag(y))
    )


@on_complex(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return np.flatnonzero(np.not_equal(a, 0))


@implements(np.complex128)
def complex128(x: Any = 0.0, imag: Any = 0.0, /) -> Any:
    return np.asarray(complex_from(np.real(x), np.imag(x) + imag), np.complex128)[()]


@implements(np.complex64)
def complex64(x: Any = 0.0, imag: Any = 0.0, /) -> Any:
    return np.asarray(complex_from(np.real(x), np.imag(x) + imag), np.complex64)[()]
