"""Special functions: direct calls to SciPy's compiled code, where it has a real form to call."""

import ctypes
import math
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.symbols import cython_function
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
        arguments += [cgutils.voidptr_t(None)] * has_options
        return cython_function(builder, _MODULE, export, ir.DoubleType(), arguments)

    return types.float64(name, types.StarArgTuple.from_types(kinds)), generate


@kernel()
def lambert_w(x: float) -> float:
    """Halley's iteration on w - x exp(-w), from a guess that four steps make exact."""
    if x == math.inf:
        return x
    w = math.sqrt(2 * (math.e * x + 1)) - 1 if x < -0.25 else math.log1p(x)
    w -= math.log(w) if w > 2 else 0.0
    for _ in range(4):
        rest = x * math.exp(-w)
        w -= (w - rest) / (1 + rest + (w - rest) * rest / (2 + 2 * rest))
    return w


_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


@kernel()
def polygamma(order: int, x: float) -> float:
    """The derivative of `lgamma` of one order more. Formulas are from DLMF 5.11 and 5.15."""
    if order == 0:
        return float(scipy_special("psi", x))
    sign, factorial = (-1.0) ** (order + 1), math.gamma(order + 1.0)
    if x <= 0 and x == np.floor(x):
        return float(sign * math.inf)
    reflected, pole = x < 0, 0.0
    if reflected:
        pole, x = math.pi ** (order + 1) * _cotangent_derivative(order, math.pi * (x % 1.0)), 1 - x
    total = 0.0
    while x < 15 + order:
        total += factorial / x ** (order + 1.0)
        x += 1
    total += factorial / order / x**order
    total += factorial / (2 * x ** (order + 1.0))
    for k in range(1, len(_BERNOULLI) + 1):
        weight = math.gamma(2.0 * k + order) / math.gamma(2.0 * k + 1)
        total += _BERNOULLI[k - 1] * weight / x ** (2.0 * k + order)
    return float(-total - pole if reflected else sign * total)


@kernel()
def _cotangent_derivative(order: int, angle: float) -> float:
    """Each derivative of c = cot(angle) is a polynomial in c, since c' = -(1 + c^2)."""
    coefficients = np.zeros(order + 3)
    coefficients[1] = 1.0
    for _ in range(order):
        derived = np.zeros(order + 3)
        for power in range(1, order + 2):
            derived[power - 1] -= power * coefficients[power]
            derived[power + 1] -= power * coefficients[power]
        coefficients = derived
    cotangent, value = 1 / math.tan(angle), coefficients[order + 1]
    for power in range(order, -1, -1):
        value = value * cotangent + coefficients[power]
    return float(value)
