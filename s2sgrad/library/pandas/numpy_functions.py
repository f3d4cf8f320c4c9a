"""NumPy's functions that leave a column or a table to pandas. All others make an array of it."""

from typing import Any

import numpy as np

from s2sgrad.library.pandas.arithmetic import mapped, product
from s2sgrad.library.pandas.labels import lifted, like, table_of


def _reduction(name: str) -> Any:
    return lambda a, axis=None: getattr(a, name)(axis)


def _spread(name: str) -> Any:
    return lambda a, axis=None, *, ddof=0: getattr(a, name)(axis, ddof=ddof)


def _method(name: str) -> Any:
    return lambda a, *arguments, **keywords: getattr(a, name)(*arguments, **keywords)


def _by_elements(function: Any) -> Any:
    """The handler for a function that NumPy writes with ufuncs, and so keeps the labels."""
    return lambda a, *rest, **keywords: like(a, function(a.all_values, *rest, **keywords))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return a.clip(min if a_min is None else a_min, max if a_max is None else a_max)


def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    return a.take(indices, 0 if axis is None else axis) if np.ndim(indices) else a.values[indices]


def _ptp(a: Any, axis: Any = None) -> Any:
    return a.max(axis, False) - a.min(axis, False)


def reduced(ufunc: Any, method: str, a: Any, *rest: Any, axis: Any = 0, **keywords: Any) -> Any:
    """Call a method of a ufunc, such as `np.maximum.accumulate`. It does not skip NaN."""
    a = lifted(a)
    axis = rest[0] if rest else axis
    result = getattr(ufunc, method)(a.all_values, axis, *rest[1:], **keywords)
    if method == "accumulate":
        return like(a, result)
    return table_of(result, (a.all_labels[1 - axis],)) if np.ndim(result) else result


def by_ufunc(ufunc: Any, *objs: Any, **keywords: Any) -> Any:
    if ufunc is np.matmul and not keywords:
        return product(lifted(objs[0]), lifted(objs[1]))
    return mapped(ufunc, objs, keywords)


_REDUCTIONS = "sum prod mean min max any all cumsum cumprod"
_METHODS = "argmax argmin argsort repeat round squeeze transpose"
# The handler of each function, for when its first argument is a column or a table.
HANDLERS: dict[Any, Any] = {
    **{getattr(np, name): _reduction(name) for name in _REDUCTIONS.split()},
    **{getattr(np, name): _method(name) for name in _METHODS.split()},
    np.amin: _reduction("min"),
    np.amax: _reduction("max"),
    np.around: _method("round"),
    np.std: _spread("std"),
    np.var: _spread("var"),
    np.clip: _clip,
    np.take: _take,
    np.ptp: _ptp,
    np.flip: lambda m, axis=None: m.iloc[::-1] if m.ndim == 1 else np.flip(m.values, axis),
    np.linalg.matmul: lambda x1, x2: product(x1, lifted(x2)),
}
_BY_ELEMENTS = """fix isposinf isneginf softplus lambertw polyval chebval legval hermval hermeval
lagval"""


def handler_for(function: Any) -> Any:
    """The handler, or None if the function converts its argument to an array."""
    if getattr(function, "__name__", "") in _BY_ELEMENTS.split() and function is not np.polyval:
        return _by_elements(function)
    return HANDLERS.get(function)
