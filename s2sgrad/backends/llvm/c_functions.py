"""Python's builtin functions, made from machine code."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

TUPLE_AND_KEYWORDS, ARRAY_OF_ARGUMENTS = 0x3, 0x80  # METH_VARARGS | METH_KEYWORDS, METH_FASTCALL


class _Definition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def builtin(address: int, convention: int, owner: Any) -> Callable[..., Any]:
    """A builtin for a C function. It keeps `owner` alive, and passes it as the first argument."""
    function: Callable[..., Any] = _new_function(_definition(address, convention), owner, None)
    return function


def as_builtin(function: Callable[..., Any]) -> Callable[..., Any]:
    address = ctypes.cast(ctypes.pythonapi.PyObject_Call, ctypes.c_void_p).value
    return builtin(address or 0, TUPLE_AND_KEYWORDS, function)


@functools.cache
def _definition(address: int, convention: int) -> Any:
    """A `PyMethodDef`. It is never freed: a builtin reads it even after releasing its owner."""
    return ctypes.pointer(_Definition(b"kernel", address, convention, None))
