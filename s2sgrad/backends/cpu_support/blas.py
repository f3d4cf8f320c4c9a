"""Matrix products by direct calls to SciPy's BLAS, which read transposed operands in place."""

from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

__all__ = ["gemm"]


@intrinsic
def gemm(context: Any, out: Any, left: Any, right: Any, flip_left: Any, flip_right: Any) -> Any:
    """`out[:] = left @ right` for C-contiguous stacks of matrices, transposed first if flipped."""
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

        def shape(stack: Any) -> Any:
            return cgutils.unpack_tuple(builder, stack.shape)

        def size(stack: Any, axis: int) -> Any:
            return builder.trunc(shape(stack)[axis - 2], integer)

        def stride(stack: Any) -> Any:
            columns = size(stack, 1)
            return builder.select(
                builder.icmp_signed(">", columns, integer(0)), columns, integer(1)
            )

        def matrix(stack: Any, position: Any) -> Any:
            return builder.gep(stack.data, [reduce(builder.mul, shape(stack)[-2:], position)])

        def mode(flip: Any) -> Any:
            return builder.select(flip, byte(ord("T")), byte(ord("N")))

        def slot(scalar: Any) -> Any:
            return cgutils.alloca_once_value(builder, scalar)

        inner = builder.select(flip_a, size(a, 0), size(a, 1))
        count = reduce(builder.mul, shape(c)[:-2], cgutils.intp_t(1))
        with cgutils.for_range(builder, count) as loop:
            # Fortran reads each matrix as its transpose, so this asks for C' = B' A'.
            pointers = [
                *map(slot, (mode(flip_b), mode(flip_a), size(c, 1), size(c, 0), inner, real(1.0))),
                *(matrix(b, loop.index), slot(stride(b)), matrix(a, loop.index), slot(stride(a))),
                *(slot(real(0.0)), matrix(c, loop.index), slot(stride(c))),
            ]
            prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
            builder.call(function, [builder.bitcast(each, cgutils.voidptr_t) for each in pointers])
        return context.get_dummy_value()

    return types.void(out, left, right, types.boolean, types.boolean), generate
