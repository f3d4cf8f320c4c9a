"""Matrix products by direct calls to SciPy's BLAS, which read transposed operands in place."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

__all__ = ["gemm"]


@intrinsic
def gemm(context: Any, out: Any, left: Any, right: Any, flip_left: Any, flip_right: Any) -> Any:
    """`out[:] = left @ right` for C-contiguous matrices, each transposed first if flipped."""
    routine = "dgemm" if out.dtype == types.float64 else "sgemm"
    symbol = f"s2sgrad_{routine}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", routine))

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        c, a, b = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], operands, strict=False)
        )
        flip_a, flip_b = operands[3:]
        byte, integer, real = ir.IntType(8), ir.IntType(32), context.get_value_type(out.dtype)

        def size(matrix: Any, axis: int) -> Any:
            return builder.trunc(builder.extract_value(matrix.shape, axis), integer)

        def stride(matrix: Any) -> Any:
            columns = size(matrix, 1)
            return builder.select(
                builder.icmp_signed(">", columns, integer(0)), columns, integer(1)
            )

        def mode(flip: Any) -> Any:
            return builder.select(flip, byte(ord("T")), byte(ord("N")))

        def slot(scalar: Any) -> Any:
            return cgutils.alloca_once_value(builder, scalar)

        # Fortran reads each matrix as its transpose, so this asks for C' = B' A'.
        inner = builder.select(flip_a, size(a, 0), size(a, 1))
        pointers = [
            *map(slot, (mode(flip_b), mode(flip_a), size(c, 1), size(c, 0), inner, real(1.0))),
            *(b.data, slot(stride(b)), a.data, slot(stride(a))),
            *(slot(real(0.0)), c.data, slot(stride(c))),
        ]
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
        builder.call(function, [builder.bitcast(each, cgutils.voidptr_t) for each in pointers])
        return context.get_dummy_value()

    return types.void(out, left, right, types.boolean, types.boolean), generate
