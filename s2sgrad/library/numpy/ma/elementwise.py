"""The elementwise functions of `np.ma`."""

from typing import Any

import numpy as np

from s2sgrad.library.numpy.ma import rules
from s2sgrad.library.numpy.ma.arrays import Masked, as_masked, finished
from s2sgrad.library.registry import implements

_UNARY = """absolute arccos arccosh arcsin arcsinh arctan arctanh ceil conjugate cos cosh exp fabs
floor log log10 log2 logical_not negative sin sinh sqrt tan tanh"""
_BINARY = """add arctan2 bitwise_and bitwise_or bitwise_xor divide equal floor_divide fmod greater
greater_equal hypot less less_equal logical_and logical_or logical_xor multiply not_equal remainder
subtract"""


def _define_unary(ufunc: Any, *functions: Any) -> None:
    @implements(*functions)
    def apply(a: Any) -> Any:
        a = as_masked(a)
        return finished(*rules.unary(ufunc, a), a.filler)


def _define_binary(ufunc: Any, *functions: Any) -> None:
    @implements(*functions)
    def apply(a: Any, b: Any) -> Any:
        first, second = as_masked(a), as_masked(b)
        filler = first.filler if np.ma.isMaskedArray(a) else second.filler
        return finished(*rules.binary(ufunc, first, second), filler)


for _name in _UNARY.split():
    _define_unary(getattr(np, _name), getattr(np.ma, _name))
for _name in _BINARY.split():
    _define_binary(getattr(np, _name), getattr(np.ma, _name))


@implements(np.ma.power)
def power(a: Any, b: Any) -> Any:
    a, b = as_masked(a), as_masked(b)
    marks = a.marks | b.marks
    values = np.where(marks, a.plain, np.power(a.plain, b.plain))
    invalid = Masked(values, ~np.isfinite(values), True, a.filler)
    if values.dtype.kind in "fc":
        values, marks = invalid.filled_copy(invalid.fill_value), marks | invalid.marks
    return finished(values, marks, bool(np.any(marks)), a.filler)


def _operand_of_where(x: Any, other: Any) -> Any:
    if x is np.ma.masked:
        return Masked(as_masked(other).dtype.type(0), np.True_, True)
    return as_masked(x)


@implements(np.ma.where)
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    condition = as_masked(condition)
    if x is None and y is None:
        return condition.nonzero()
    a, b, holds = _operand_of_where(x, y), _operand_of_where(y, x), condition.filled_copy(False)
    marks = np.where(holds, a.marks, b.marks) | condition.marks
    return finished(np.where(holds, a.plain, b.plain), marks, bool(np.any(marks)))


@implements(np.ma.maximum)
def maximum(a: Any, b: Any) -> Any:
    return where(np.ma.greater(a, b), a, b)


@implements(np.ma.minimum)
def minimum(a: Any, b: Any) -> Any:
    return where(np.ma.less(a, b), a, b)
