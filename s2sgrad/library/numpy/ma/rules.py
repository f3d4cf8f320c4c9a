"""What elementwise operations mask, and what they leave under the mask.

NumPy has one set of rules for the functions of `np.ma`, and another for ufuncs. Each rule here
takes the parts of masked arrays, and gives the values, the marks and whether there is a mask.
"""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import run_when_compiling
from s2sgrad.library.numpy import classes

Parts = tuple[Any, Any, Any]

COMPARISONS = tuple(classes.COMPARISONS.values())
DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
# For these, an operator is the function of `np.ma`. For any other it is the ufunc.
OPERATORS = (np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.power)
_LOGARITHMS = (np.log, np.log2, np.log10)
WITH_A_DOMAIN = (*_LOGARITHMS, np.sqrt, np.tan, np.arcsin, np.arccos, np.arccosh, np.arctanh)
_TINY = np.finfo(float).tiny


@run_when_compiling
def _can_cast(source: Any, target: Any, casting: Any) -> bool:
    return np.can_cast(source, target, casting)


def outside_domain(ufunc: Any, x: Any, divisor: Any = None) -> Any:
    if ufunc in DIVISIONS:
        return np.abs(x) * _TINY >= np.abs(divisor)
    if ufunc in _LOGARITHMS:
        return x <= 0.0
    if ufunc is np.tan:
        return np.abs(np.cos(x)) < 1e-35
    if ufunc in (np.sqrt, np.arccosh):
        return x < float(ufunc is np.arccosh)
    return np.abs(x) > (1 - 1e-15 if ufunc is np.arctanh else 1.0)


def _restored(values: Any, marks: Any, data: Any, casting: str) -> Any:
    """`values` with `data` under the mask, if it can be cast by that rule."""
    if not _can_cast(data.dtype, values.dtype, casting):
        return values
    return np.where(marks, data.astype(values.dtype), values)


def unary(ufunc: Any, a: Any) -> Parts:
    values, marks, has_mask = ufunc(a.plain), a.marks, a.has_mask
    if ufunc in WITH_A_DOMAIN:
        marks, has_mask = marks | outside_domain(ufunc, a.plain) | ~np.isfinite(values), True
    return _restored(values, marks, a.plain, "same_kind"), marks, has_mask


def binary(ufunc: Any, a: Any, b: Any) -> Parts:
    values, marks = ufunc(a.plain, b.plain), a.marks | b.marks
    if ufunc not in DIVISIONS:
        return _restored(values, marks, a.plain, "unsafe"), marks, a.has_mask or b.has_mask
    marks = marks | outside_domain(ufunc, a.plain, b.plain) | ~np.isfinite(values)
    return _restored(values, marks, a.plain, "unsafe"), marks, True


def compared(ufunc: Any, a: Any, b: Any) -> Parts:
    values, marks = ufunc(a.plain, b.plain), a.marks | b.marks
    if ufunc in (np.equal, np.not_equal):
        values = np.where(marks, ufunc(a.marks, b.marks), values)
    return values, marks, (a.has_mask or b.has_mask) and bool(np.any(marks))


def wrapped(ufunc: Any, operands: Any, parts: Any) -> Parts:
    """A ufunc of NumPy's itself. It computes under the mask, and fills in outside its domain."""
    if ufunc.signature is not None:
        classes.unsupported(f"`{ufunc.__name__}` of a masked array")
    values = ufunc(*operands)
    if len(parts) > 1:
        marks = parts[0].marks | parts[1].marks
        if ufunc in DIVISIONS:
            outside = outside_domain(ufunc, parts[0].plain, parts[1].plain)
            values, marks = np.where(outside, 1, values), marks | outside
        return values, marks, bool(np.any(marks))
    marks = parts[0].mask_array()
    if ufunc in WITH_A_DOMAIN:
        outside = marks | outside_domain(ufunc, operands[0])
        values = np.where(outside, int(ufunc in (*_LOGARITHMS, np.arccosh)), values)
        # With nothing to mask, the result shares the mask of its operand.
        marks = outside if np.any(outside) else marks
    return values, marks, True
