"""Sums, extremes, moments and products over the elements that are not masked."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import run_when_compiling
from s2sgrad.library.numpy.classes import unsupported
from s2sgrad.library.numpy.ma.arrays import Masked, as_masked, finished
from s2sgrad.library.registry import implements


def _reduced(a: Any, values: Any, axis: Any, keepdims: bool) -> Any:
    return finished(values, a.marks.all(axis, keepdims=keepdims) & a.has_mask, a.has_mask)


def _define_total(name: str, neutral: int) -> None:
    @implements(getattr(np.ma, name))
    def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        a = as_masked(a)
        values = getattr(np, name)(a.filled_copy(neutral), axis, dtype, keepdims=keepdims)
        return _reduced(a, values, axis, keepdims)

    @implements(getattr(np.ma, f"cum{name}"))
    def running(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        a = as_masked(a)
        values = getattr(np, f"cum{name}")(a.filled_copy(neutral), axis, dtype)
        return Masked(values, a.marks.flatten().reshape(values.shape), a.has_mask)


def _define_test(name: str) -> None:
    @implements(getattr(np.ma, name))
    def test(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        a = as_masked(a)
        values = getattr(np, name)(a.filled_copy(name == "all"), axis, keepdims=keepdims)
        return _reduced(a, values, axis, keepdims)


@run_when_compiling
def _never_chosen(name: str, dtype: Any) -> Any:
    return getattr(np.ma, f"{name}imum_fill_value")(dtype)


def _define_extreme(name: str) -> None:
    def candidates(a: Any, fill_value: Any) -> Any:
        return a.filled_copy(_never_chosen(name, a.dtype) if fill_value is None else fill_value)

    @implements(getattr(np.ma, name))
    def extreme(a: Any, axis: Any = None, *, fill_value: Any = None, keepdims: bool = False) -> Any:
        a = as_masked(a)
        values = getattr(np, name)(candidates(a, fill_value), axis, keepdims=keepdims)
        result = _reduced(a, values, axis, keepdims)
        if np.ndim(result):
            result.plain = result.filled_copy(result.fill_value)
        return result

    @implements(getattr(np.ma, f"arg{name}"))
    def place(a: Any, axis: Any = None, fill_value: Any = None, *, keepdims: bool = False) -> Any:
        values = candidates(as_masked(a), fill_value)
        return getattr(np, f"arg{name}")(values, axis, keepdims=keepdims)


_define_total("sum", 0)
_define_total("prod", 1)
for _name in "all", "any":
    _define_test(_name)
for _name in "min", "max":
    _define_extreme(_name)


@implements(np.ma.count)
def count(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return np.sum(~as_masked(a).marks, axis, keepdims=keepdims)


def _unmasked(a: Any, values: Any) -> Any:
    """A moment of an array that has no mask."""
    if np.ndim(values) and np.any(np.isinf(values)):
        unsupported("an infinite moment along an axis of a masked array")
    return finished(values, np.zeros(np.shape(values), bool), False, a.filler)


@implements(np.ma.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = as_masked(a)
    if not a.has_mask:
        return _unmasked(a, np.mean(a.plain, axis, dtype, keepdims=keepdims))
    dtype = float if dtype is None and a.dtype.kind in "biu" else dtype
    return a.sum(axis, dtype, keepdims=keepdims) * 1.0 / count(a, axis, keepdims)


@implements(np.ma.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    a = as_masked(a)
    if not a.has_mask:
        return _unmasked(a, np.var(a.plain, axis, dtype, ddof=ddof, keepdims=keepdims))
    deviations = a - mean(a, axis, dtype, keepdims=True)
    sizes = np.ma.absolute(deviations) if a.dtype.kind == "c" else deviations
    freedom = count(a, axis, keepdims) - ddof
    result = np.ma.divide((sizes * sizes).sum(axis, keepdims=keepdims), freedom)
    if not np.ndim(result):
        return result
    marks = a.marks.all(axis, keepdims=keepdims) | (freedom <= 0)
    return Masked(result.plain, marks, bool(marks.any()), a.filler)


@implements(np.ma.std)
def std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    return np.ma.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@implements(np.ma.median)
def median(a: Any, axis: None = None) -> Any:
    if axis is not None:
        unsupported("a masked median along an axis")
    values = as_masked(a).compressed()
    return finished(np.median(values), values.size == 0, True)


@implements(np.ma.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = as_masked(a), as_masked(b)
    pairs = np.dot(np.where(a.marks, 0.0, 1.0), np.where(b.marks, 0.0, 1.0))
    return finished(np.dot(a.filled_copy(0), b.filled_copy(0)), pairs == 0, True)
