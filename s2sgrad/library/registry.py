"""The tables in which the frontend finds the library's version of a function or a member."""

import functools
import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, TypeVar

import numpy as np

from s2sgrad.core.errors import InternalError

F = TypeVar("F", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[Any, Any] = {}
RESULT_ORDERS: dict[Any, str] = {}
# Subscripts such as `np.r_[...]`, by the id of the object. Each takes the key.
SUBSCRIPTS: dict[int, Any] = {}
# The properties of arrays and numbers. Each takes the object as its first argument.
PROPERTIES: dict[str, Any] = {
    "shape": np.shape,
    "ndim": np.ndim,
    "size": np.size,
    "T": np.transpose,
    "real": np.real,
    "imag": np.imag,
}
_SAME_AS_FUNCTIONS = """all any argmax argmin argpartition argsort cumprod
cumsum diagonal dot max mean min nonzero prod ravel repeat round searchsorted squeeze std sum
swapaxes take trace var"""
METHODS: dict[str, Any] = {name: getattr(np, name) for name in _SAME_AS_FUNCTIONS.split()}
# Methods such as `np.add.reduce`. Each takes the ufunc as its first argument.
UFUNC_METHODS: dict[str, Any] = {}
# The version of a function to use when an argument, or a dtype that it is given, is complex.
COMPLEX_IMPLEMENTATIONS: dict[Any, Any] = {}
# The version of a function that makes an array of objects. It may give `NotImplemented`.
OF_OBJECTS: dict[Any, Any] = {}
# For a record, the class that holds its methods and properties.
EXTENSIONS: dict[type, type] = {}
# By a class of SciPy's, the function that converts an instance to the library's own class.
COUNTERPARTS: dict[type, Any] = {}
# By a class of the library's, the one of Python's or NumPy's whose instances it stands for.
STANDS_FOR: dict[type, type] = {}
# For Numba's CUDA API, and for CuPy where NumPy has no namesake that will do: by public name,
# since neither may be imported. Numba's names begin with `cuda.`.
CUDA: dict[str, Any] = {}
# The methods that only arrays on a device have, by the module that brings such arrays.
DEVICE_METHODS: dict[str, dict[str, Any]] = {}


def implements(
    *functions: Any, order: Literal["unknown", "operands", "inherited"] = "unknown"
) -> Callable[[F], F]:
    """`order` is the memory order of NumPy's result: that of the operands, as for a ufunc, or
    inherited from the array that the implementation makes."""
    RESULT_ORDERS.update(dict.fromkeys(functions, order))
    return _entered_in(IMPLEMENTATIONS, *functions)


def _entered_in(table: dict[Any, Any], *keys: Any) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        for key in keys:
            if table.setdefault(key, implementation) is not implementation:
                raise InternalError(f"{key} is registered twice")
        return implementation

    return register


def cuda(*names: str) -> Callable[[F], F]:
    return _entered_in(CUDA, *names)


def method(name: str) -> Callable[[F], F]:
    return _entered_in(METHODS, name)


def ufunc_method(name: str) -> Callable[[F], F]:
    return _entered_in(UFUNC_METHODS, name)


def on_complex(function: Any) -> Callable[[F], F]:
    return _entered_in(COMPLEX_IMPLEMENTATIONS, function)


def of_objects(*functions: Any) -> Callable[[F], F]:
    return _entered_in(OF_OBJECTS, *functions)


def counterpart(kind: type) -> Callable[[F], F]:
    return _entered_in(COUNTERPARTS, kind)


def extends(record: type) -> Callable[[F], F]:
    return _entered_in(EXTENSIONS, record)


def stands_for(kind: type) -> Callable[[F], F]:
    """`type` and `isinstance` answer as for `kind`, and NumPy's protocols apply to the class."""

    def register(ours: Any) -> Any:
        STANDS_FOR[ours] = kind
        return ours

    return register


def attribute(name: str) -> Callable[[F], F]:
    return _entered_in(PROPERTIES, name)


def subscript(indexed: Any) -> Callable[[F], F]:
    return _entered_in(SUBSCRIPTS, id(indexed))


def load(*, everything: bool = False) -> None:
    """Fill the tables. SciPy and `np.ma` are slow to import, so they wait for the user to."""
    for module in _modules("s2sgrad.library"):
        package, _, rest = module.removeprefix("s2sgrad.library.").partition(".")
        part = f"{package}.{rest.partition('.')[0]}".replace("plumbing", "_lib._array_api")
        is_wanted = (package != "scipy" and part != "numpy.ma") or part in sys.modules
        if module not in sys.modules and (everything or is_wanted):
            import_module(module)


@functools.cache
def _modules(package: str) -> list[str]:
    found = []
    for each in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        found += _modules(each.name) if each.ispkg else [each.name]
    return found
