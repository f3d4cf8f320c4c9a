"""The dtypes in which functions compute, mostly found by asking the real ones."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse, run_when_compiling


def is_python_number(x: Any) -> bool:
    return isinstance(x, (int, float, complex)) and not isinstance(x, np.generic)


@run_when_compiling
def _dtype_on_ones(function: Any, kinds: tuple[tuple[Any, bool], ...]) -> Any:
    ones = [dtype.type(1).item() if is_weak else np.ones(1, dtype) for dtype, is_weak in kinds]
    with np.errstate(all="ignore"):
        result = function(*ones)
    return np.asarray(result[0] if isinstance(result, tuple) else result).dtype


def result_dtype(function: Any, *operands: Any) -> Any:
    """The dtype of the first result of `function`, which raises if it rejects such operands."""
    kinds = tuple((np.asarray(each).dtype, is_python_number(each)) for each in operands)
    return _dtype_on_ones(function, kinds)


def promoted(function: Any, *operands: Any) -> Any:
    """The operands as arrays of the result's dtype: a tuple, unless there is only one."""
    dtype = result_dtype(function, *operands)
    arrays = tuple(np.asarray(each, dtype) for each in operands)
    return arrays if len(arrays) > 1 else arrays[0]


def as_float64(x: Any) -> Any:
    if np.iscomplexobj(x):
        refuse("this function of complex numbers is not supported", "Pass real numbers.")
    return np.asarray(x, np.float64)


def converted(x: Any, dtype: Any) -> Any:
    """A result as a ufunc gives it: a new array, or a scalar in place of a 0-d one."""
    return np.array(x, dtype) if np.ndim(x) else np.asarray(x, dtype)[()]


def floating(a: Any) -> Any:
    """`a` as an array, in float64 if it holds integers or booleans."""
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else np.asarray(a, float)


def common_dtype(parts: Any) -> Any:
    """The dtype for all of `parts`, in which a Python number counts only by its kind."""
    common = _strong_dtype(parts[0])
    for part in parts:
        common = np.result_type(common, _strong_dtype(part))
    for part in parts:
        common = np.result_type(common, part)
    return common


def _strong_dtype(part: Any) -> Any:
    return np.result_type(bool if is_python_number(part) else part)
