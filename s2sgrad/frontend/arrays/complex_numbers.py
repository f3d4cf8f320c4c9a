"""Complex numbers are pairs of real ones, so that nothing after the frontend knows of them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex
from s2sgrad.frontend.arrays.operands import (
    broadcast_together,
    common_dtype,
    is_complex,
    operand,
    type_of,
)
from s2sgrad.frontend.arrays.ufuncs import UFUNCS, Operator
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.library.registry import COMPLEX_IMPLEMENTATIONS
from s2sgrad.primitives.creation import full


def from_parts(cx: Context, real: Any, imag: Any) -> Complex:
    """Returns `real + 1j * imag` in new memory."""
    dtype = common_dtype(cx, [real, imag, 0.0])
    weak = all(type_of(cx, each)[1] for each in (real, imag))
    parts = broadcast_together(cx, [operand(cx, each, dtype) for each in (real, imag)])
    shape = max((each.shape for each in parts), key=len)
    return Complex(*(cx.wrap(x if x.rank else cx.b.emit(full, x, *shape), weak) for x in parts))


def apply_operator(cx: Context, function: Operator, objs: Sequence[Any]) -> Any:
    result = apply_ufunc(cx, np.matmul if function is operator.matmul else UFUNCS[function], objs)
    if not all(type_of(cx, each)[1] for each in objs):
        return result
    return cx.call(
        complex if isinstance(result, Complex) else type(type_of(cx, result)[0].type(0).item()),
        result,
    )


def apply_ufunc(cx: Context, ufunc: np.ufunc, objs: Sequence[Any]) -> Any:
    """Calls the library's complex form, on parts of the final dtype. A real operand stays real."""
    if ufunc not in COMPLEX_IMPLEMENTATIONS:
        raise UnsupportedError(
            f"{ufunc.__name__} of complex numbers is not supported",
            "Work on their .real and .imag parts.",
        )
    dtype = np.finfo(common_dtype(cx, objs)).dtype

    def converted(obj: Any) -> Any:
        if is_complex(cx, obj):
            return Complex(converted(cx.call(np.real, obj)), converted(cx.call(np.imag, obj)))
        if number_type(obj):
            return cx.wrap(operand(cx, obj, dtype))
        return cx.call(np.asarray, obj, dtype)

    return cx.call(COMPLEX_IMPLEMENTATIONS[ufunc], *map(converted, objs))
