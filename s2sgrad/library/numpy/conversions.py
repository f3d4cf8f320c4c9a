"""The same elements in another dtype or memory order, or as Python objects."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse, run_when_compiling
from s2sgrad.library.numpy.dimensions import order_letter, with_rank
from s2sgrad.library.registry import STANDS_FOR, attribute, implements, method

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


@run_when_compiling
def check_cast(source: Any, target: Any, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"cannot cast from {source} to {target} by the rule {casting!r}")


@method("astype")
def astype_method(
    a: Any,
    dtype: Any,
    order: Any = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    check_cast(a.dtype, np.empty(0, dtype).dtype, casting)
    order = order_letter(order, "K")
    if order == "A" and not copy:
        refuse('whether order="A" copies depends on the layout in memory', 'Use order="K".')
    converted = np.array(a, dtype, copy=copy or None, order=order)
    return converted if isinstance(a, np.ndarray) else converted[()]


@implements(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    return astype_method(x, dtype, copy=copy)


@implements(np.ascontiguousarray, order="inherited")
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return np.asarray(with_rank(a, 1), dtype, order="C")


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return ascontiguousarray(np.transpose(a), dtype).T


@run_when_compiling
def _is_array_class(kind: Any) -> bool:
    return any(kind is each for each in STANDS_FOR.values()) and issubclass(kind, np.ndarray)


@method("view")
def view(a: Any, dtype: Any = None) -> Any:
    if dtype is np.ndarray:
        return a
    if _is_array_class(dtype):
        return dtype(a, copy=False)
    if dtype is not None and np.dtype(dtype) != a.dtype:
        refuse("reading the bytes of an array as another dtype is not supported", "Use .astype().")
    return a


@method("item")
def item(a: Any, *position: Any) -> Any:
    if not position and a.size != 1:
        raise ValueError("only an array of size 1 can be converted to a Python number")
    key = position[0] if len(position) == 1 else position or 0
    if isinstance(key, tuple) and len(key) != a.ndim:
        raise ValueError("the number of indices is not that of the axes")
    return _PYTHON_TYPES[a.dtype.kind](a[key] if isinstance(key, tuple) else np.ravel(a)[key])


@method("tolist")
def tolist(a: Any) -> Any:
    return [tolist(row) for row in a] if a.ndim else item(a)


@attribute("itemsize")
def itemsize(a: Any) -> Any:
    return a.dtype.itemsize


@attribute("nbytes")
def nbytes(a: Any) -> Any:
    return a.size * a.itemsize


@method("fill")
def fill(a: Any, value: Any) -> None:
    if np.ndim(value):
        raise ValueError("an array can only be filled with a number")
    a[...] = value
