"""Special functions: direct calls to SciPy's compiled code, where it has a real form to call."""

import ctypes
import functools
import math
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.symbols import cython_function
from s2sgrad.backends.support import special
from s2sgrad.backends.support.cpu.basics import kernel
from s2sgrad.core.errors import InternalError

__all__ = ["lambert_w", "polygamma", "scipy_special"]

_MODULE = "scipy.special.cython_special"
_signature_in = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


def _export(name: str, operands: Sequence[Any]) -> tuple[str, bool]:
    """Cython's name for the variant that takes these types, and whether it has options."""
    kinds = ["double" if each == types.float64 else "(?:Py_ssize_t|long)" for each in operands]
    wanted = rf"double \({', '.join(kinds)}, int __pyx_skip_dispatch(, struct .*)?\)"
    for export, capsule in import_module(_MODULE).__pyx_capi__.items():
        is_named = re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", export)
        if is_named and (match := re.fullmatch(wanted, _signature_in(capsule).decode())):
            return export, match[1] is not None
    raise InternalError(f"{_MODULE} has no function {name} for {operands}")


@intrinsic(prefer_literal=True)
def scipy_special(context: Any, name: Any, *operands: Any) -> Any:
    """`scipy.special.<name>(*operands)`, for a literal name and float64 or int64 operands."""
    if not isinstance(name, types.StringLiteral):
        return None
    kinds = [types.unliteral(each) for each in operands]
    export, has_options = _export(name.literal_value, kinds)

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        arguments = [*cgutils.unpack_tuple(builder, given[1]), ir.IntType(32)(0)]
        arguments += [cgutils.voidptr_t(None)] if has_options else []
        return cython_function(builder, _MODULE, export, ir.DoubleType(), arguments)

    return types.float64(name, types.StarArgTuple.from_types(kinds)), generate


@functools.cache
def _for_cpu(function: Any) -> Any:
    """A device function as a kernel, with `math` in place of `libdevice`."""
    return kernel()(function.bound({"libdevice": math}.__getitem__, _for_cpu))


lambert_w = _for_cpu(special.lambert_w)
polygamma = _for_cpu(special.polygamma)
