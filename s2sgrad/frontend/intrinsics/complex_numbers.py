"""Intrinsics that make complex numbers and take them apart."""

from typing import Any

import numpy as np

from s2sgrad.core.records import Complex
from s2sgrad.frontend.arrays.complex_numbers import from_parts
from s2sgrad.frontend.arrays.operands import is_complex, scalar, type_of
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.frontend.values.symbolic import Array, number
from s2sgrad.ir.nodes import FLOAT
from s2sgrad.library import intrinsics
from s2sgrad.library.complex.arrays import parts_of
from s2sgrad.library.numpy.roots import check_dtype_is_known

intrinsic(intrinsics.complex_from)(from_parts)


@intrinsic(np.iscomplexobj)
def is_complex_object(cx: Context, x: Any) -> bool:
    if not cx.frame.is_library:
        cx.call(check_dtype_is_known, x)
    return is_complex(cx, x)


@intrinsic(np.real)
def real_part(cx: Context, val: Any) -> Any:
    if isinstance(val, Complex):
        return val.real
    if is_complex(cx, val):
        return cx.call(parts_of, np.real, val)
    return val if number_type(val) else cx.call(np.asarray, val)


@intrinsic(np.imag)
def imaginary_part(cx: Context, val: Any) -> Any:
    if isinstance(val, Complex):
        return val.imag
    if is_complex(cx, val):
        return cx.call(parts_of, np.imag, val)
    dtype, weak = type_of(cx, val)
    if number_type(val):
        return dtype.type(0).item() if weak else dtype.type(0)
    zeros: Array = cx.call(np.zeros_like, val)
    zeros.cell.is_read_only = True
    return zeros


@intrinsic(complex)
def to_complex(cx: Context, real: Any = 0.0, imag: Any = None) -> Complex:
    a, b = (scalar(cx, part(cx, real), FLOAT) for part in (real_part, imaginary_part))
    if isinstance(imag, Complex):
        a, b = a - scalar(cx, imag.imag, FLOAT), b + scalar(cx, imag.real, FLOAT)
    elif imag is not None:
        b = b + scalar(cx, imag, FLOAT) if isinstance(real, Complex) else scalar(cx, imag, FLOAT)
    return Complex(number(a, weak=True), number(b, weak=True))
