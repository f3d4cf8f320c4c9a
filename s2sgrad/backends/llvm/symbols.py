"""What machine code links to. Each name says how to find it, so that cached code can link too."""

import ctypes
import functools
import sys
from importlib import import_module
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.extending import get_cython_function_address

from s2sgrad.backends.llvm.utilities import INT64, POINTER, call_external

PREFIX = "s2sgrad:"

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
zeroed_memory = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)


def cython_function(builder: Any, module: str, name: str, result: Any, arguments: Any) -> Any:
    """Call what a Cython module exports."""
    return _call(builder, f"cython {module} {name}", result, arguments)


def numpy_function(builder: Any, number: int, result: Any, arguments: Any) -> Any:
    """Call an entry of NumPy's C API, whose numbers never change."""
    return _call(builder, f"numpy {number}", result, arguments)


def python_object(builder: Any, module: str, name: str) -> Any:
    """A borrowed reference to an attribute of a module."""
    return _variable(builder, f"object {module} {name}")


def shared_words(builder: Any, name: str, count: int) -> Any:
    """Integers that all kernels of the process share. They start as zeros."""
    return builder.bitcast(_variable(builder, f"words {name} {count}"), INT64.as_pointer())


def shared_array(name: str, count: int) -> Any:
    """The integers of `shared_words`, as a NumPy array."""
    words = (ctypes.c_int64 * count).from_address(link(f"{PREFIX}words {name} {count}"))
    return np.ctypeslib.as_array(words)


def _call(builder: Any, description: str, result: Any, arguments: Any) -> Any:
    link(name := PREFIX + description)
    return call_external(builder, name, result, arguments)


def _variable(builder: Any, description: str) -> Any:
    link(name := PREFIX + description)
    # With no size of its own, it may reach as far as its users say.
    unsized = ir.ArrayType(ir.IntType(8), 0)
    found = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, unsized, name)
    return builder.bitcast(found, POINTER)


@functools.cache
def link(name: str) -> int:
    address: int
    match name.removeprefix(PREFIX).split():
        case ["cython", module, export]:
            address = get_cython_function_address(module, export)
        case ["numpy", number]:
            table = _capsule_pointer(sys.modules["numpy._core._multiarray_umath"]._ARRAY_API, None)
            address = ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))[int(number)]
        case ["object", module, attribute]:
            address = id(getattr(import_module(module), attribute))
        case ["words", _, count]:
            # Never freed: an array may give its memory back while the interpreter shuts down.
            address = zeroed_memory(int(count), 8)
    binding.add_symbol(name, address)
    return address
