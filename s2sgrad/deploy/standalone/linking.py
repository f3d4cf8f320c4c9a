"""What machine code links to, in ways that still hold when it comes from Numba's cache."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from s2sgrad.backends.llvm.symbols import zeroed_memory
from s2sgrad.backends.llvm.utilities import INT64, POINTER, call_external
from s2sgrad.deploy.standalone.compiling import IDENTITY


def shared_array(name: str, count: int) -> Any:
    """Integers that all kernels of this module share. They start as zeros, and are never freed."""
    symbol = f"{name}_{IDENTITY}"
    if not binding.address_of_symbol(symbol):
        binding.add_symbol(symbol, zeroed_memory(count, 8))
    words = (ctypes.c_int64 * count).from_address(binding.address_of_symbol(symbol))
    return np.ctypeslib.as_array(words)


def shared_words(builder: Any, name: str, count: int) -> Any:
    """A pointer to the integers of `shared_array`, for compiled code."""
    module, symbol = builder.module, f"{name}_{IDENTITY}"
    found = module.globals.get(symbol) or ir.GlobalVariable(module, ir.ArrayType(INT64, 0), symbol)
    return builder.bitcast(found, INT64.as_pointer())


def cython_function(builder: Any, module: str, name: str, result: Any, arguments: Any) -> Any:
    """Calls a function that a Cython module exports. The first call looks it up."""
    context = cpu_target.target_context
    python = context.get_python_api(builder)
    slot = cgutils.add_global_variable(builder.module, POINTER, name)
    slot.initializer, slot.linkage = POINTER(None), "internal"
    with builder.if_then(cgutils.is_null(builder, builder.load(slot)), likely=False):
        lock = python.gil_ensure()
        path = context.insert_const_string(builder.module, module)
        imported = call_external(builder, "PyImport_ImportModule", POINTER, [path])
        with builder.if_then(cgutils.is_null(builder, imported)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        capsule = python.dict_getitem_string(
            python.object_getattr_string(imported, "__pyx_capi__"), name
        )
        kind = call_external(builder, "PyCapsule_GetName", POINTER, [capsule])
        builder.store(
            call_external(builder, "PyCapsule_GetPointer", POINTER, [capsule, kind]), slot
        )
        python.gil_release(lock)
        with builder.if_then(cgutils.is_null(builder, builder.load(slot))):
            context.call_conv.return_exc(builder)
    prototype = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(builder.bitcast(builder.load(slot), prototype.as_pointer()), arguments)
