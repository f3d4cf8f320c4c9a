"""A direct call to SciPy's BLAS, which reads transposed and strided factors in place."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.bridge import Bridge, bridged
from s2sgrad.backends.llvm.symbols import cython_function
from s2sgrad.backends.llvm.terms import Array, Native
from s2sgrad.backends.llvm.utilities import BYTE, INT32, INT64, POINTER, VOID

__all__: list[str] = []


@intrinsic
def blas_product(context: Any, out: Any, left: Any, right: Any, adds: Any) -> Any:
    """`out (+)= left @ right`. Each has an axis of unit stride, and none has a size below 2."""

    def generate(bridge: Bridge, out: Array, left: Array, right: Array, adds: Native) -> None:
        builder, real = bridge.builder, out.data.type.pointee

        def slot(scalar: Any) -> Any:
            narrow = builder.trunc(scalar, INT32) if scalar.type == INT64 else scalar
            return cgutils.alloca_once_value(builder, narrow)

        def layout(matrix: Array) -> tuple[Any, Any, Any]:
            down, across = matrix.steps(builder)
            is_plain = builder.icmp_signed("==", across, INT64(1))
            mode = builder.select(is_plain, BYTE(ord("N")), BYTE(ord("T")))
            return slot(mode), matrix.data, slot(builder.select(is_plain, down, across))

        # Fortran reads each matrix as its transpose, so this asks for C' = B' A'.
        (mode_b, *b), (mode_a, *a), (_, *c) = map(layout, (right, left, out))
        sizes = map(slot, (*out.shape[::-1], left.shape[1]))
        alpha, beta = slot(real(1.0)), slot(builder.uitofp(adds.value, real))
        arguments = [mode_b, mode_a, *sizes, alpha, *b, *a, beta, *c]
        routine = "dgemm" if out.dtype == types.float64 else "sgemm"
        pointers = [builder.bitcast(each, POINTER) for each in arguments]
        cython_function(builder, "scipy.linalg.cython_blas", routine, VOID, pointers)

    return types.void(out, left, right, types.boolean), bridged(generate)
