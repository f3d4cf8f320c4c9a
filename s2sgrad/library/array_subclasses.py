"""What a subclass of `np.ndarray` inherits. Each function takes an instance first."""

import builtins
import operator
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import as_instance, plain_array, refuse
from s2sgrad.library.numpy.special_methods import SPECIAL_METHODS

# These give no array that is made from the instance's.
_PLAIN = """shape ndim size dtype itemsize nbytes strides flags flat item tolist fill sort nonzero
put setflags __array__ __len__ __float__ __int__ __bool__ __contains__ __setitem__"""
PLAIN_MEMBERS = frozenset(_PLAIN.split())
# And these give another instance.
_DERIVED = """T mT real imag all any astype clip conj conjugate copy cumprod cumsum diagonal dot
flatten max mean min prod ravel repeat reshape round squeeze std sum swapaxes take transpose var"""
DERIVED_MEMBERS = frozenset(_DERIVED.split())


def viewed_as(array: Any, kind: Any, source: Any) -> Any:
    instance = as_instance(kind, array)
    instance.__array_finalize__(source)
    return instance


def create(kind: Any, shape: Any, dtype: Any = float, buffer: Any = None) -> Any:
    """`np.ndarray.__new__`"""
    array = np.empty(shape, dtype) if buffer is None else buffer.view(dtype).reshape(shape)
    return array if kind is np.ndarray else viewed_as(array, kind, None)


def derived(self: Any, name: str) -> Any:
    return viewed_as(np.asarray(getattr(plain_array(self), name)), type(self), self)


def call_plain(self: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    method = getattr(plain_array(self), name)
    return method(*map(plain_array, arguments), **keywords)


def call_derived(self: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    result = call_plain(self, name, *arguments, **keywords)
    is_number = name in ("dot", "take") and not isinstance(result, np.ndarray)
    return result if is_number else viewed_as(np.asarray(result), type(self), self)


def view(self: Any, dtype: Any = None, type: Any = None) -> Any:
    if isinstance(dtype, builtins.type) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    array = plain_array(self)[...] if dtype is None else plain_array(self).view(dtype)
    kind = type or self.__class__
    return array if kind is np.ndarray else viewed_as(array, kind, self)


def view_of_plain(by_dtype: Any, array: Any, /, *arguments: Any, **keywords: Any) -> Any:
    given = (*arguments, *keywords.values())
    if any(isinstance(each, type) and issubclass(each, np.ndarray) for each in given):
        return view(array, *arguments, **keywords)
    return by_dtype(array, *arguments, **keywords)


def _item(self: Any, key: Any) -> Any:
    result = plain_array(self)[plain_array(key)]
    return viewed_as(result, type(self), self) if isinstance(result, np.ndarray) else result


def _items(self: Any) -> Any:
    for k in range(len(self)):
        yield self[k]


def _wrap(self: Any, array: Any) -> Any:
    return viewed_as(np.asarray(array), type(self), self)


def _ufunc(self: Any, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
    if type(self).__array_wrap__ is not np.ndarray.__array_wrap__:
        refuse("`__array_wrap__` is not supported", "Convert the array with np.asarray.")
    out = keywords.get("out")
    if out is not None:
        keywords["out"] = tuple(map(plain_array, out))
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    result = function(*map(plain_array, inputs), **keywords)
    if out is not None or result is None:
        return out if isinstance(result, tuple) else out and out[0]
    if isinstance(result, tuple):
        return tuple(_wrap(self, each) for each in result)
    return _wrap(self, result)


def _operator(ufunc: Any, order: int = 1) -> Any:
    return lambda *operands: ufunc(*operands[::order])


def _in_place(ufunc: Any) -> Any:
    return lambda self, other: ufunc(self, other, out=(self,))


def operators(ufuncs: dict[Any, Any]) -> dict[str, Any]:
    """The special methods, given the ufunc for each of Python's operators."""
    methods: dict[str, Any] = {
        "__getitem__": _item,
        "__iter__": _items,
        "__array_wrap__": _wrap,
        "view": view,
    }
    methods |= {"__array_ufunc__": _ufunc, "__array_finalize__": lambda self, source: None}
    for function, ufunc in (ufuncs | {operator.matmul: np.matmul}).items():
        name = function.__name__.rstrip("_")
        methods[f"__{name}__"] = _operator(ufunc)
        if f"__r{name}__" in SPECIAL_METHODS:
            methods |= {f"__r{name}__": _operator(ufunc, -1), f"__i{name}__": _in_place(ufunc)}
    return methods
