"""Calling SciPy's BLAS and LAPACK from kernels, and moving matrices to and from column order."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.bridge import Bridge, bridged
from s2sgrad.backends.llvm.symbols import cython_function
from s2sgrad.backends.llvm.terms import Array, Native
from s2sgrad.backends.llvm.utilities import BYTE, INT32, INT64, POINTER, VOID
from s2sgrad.backends.support.cpu.basics import kernel

__all__: list[str] = []


def _call(builder: Any, library: str, name: str, arguments: list[Any]) -> None:
    """Fortran takes each number by pointer, and its integers have 32 bits."""
    pointers = []
    for each in arguments:
        narrow = builder.trunc(each, INT32) if each.type == INT64 else each
        pointer = each if each.type.is_pointer else cgutils.alloca_once_value(builder, narrow)
        pointers.append(builder.bitcast(pointer, POINTER))
    cython_function(builder, f"scipy.linalg.cython_{library}", name, VOID, pointers)


def routine(name: str, library: str = "lapack") -> Any:
    """An intrinsic that calls the routine, and gives LAPACK's trailing `info`.

    Its arguments are arrays, numbers, and the characters that `letters` makes.
    """

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        arguments = cgutils.unpack_tuple(builder, operands[0])
        for k, kind in enumerate(signature.args[0]):
            if isinstance(kind, types.Array):
                arguments[k] = context.make_array(kind)(context, builder, arguments[k]).data
        info = cgutils.alloca_once_value(builder, INT32(0))
        _call(builder, library, name, [*arguments, info] if library == "lapack" else arguments)
        return builder.load(info)

    @intrinsic
    def call(context: Any, *arguments: Any) -> Any:
        return types.int32(types.StarArgTuple.from_types(arguments)), generate

    return call


@intrinsic
def blas_product(context: Any, out: Any, left: Any, right: Any, adds: Any) -> Any:
    """`out (+)= left @ right`, in place. Each has an axis of unit stride, and no size below 2."""

    def generate(bridge: Bridge, out: Array, left: Array, right: Array, adds: Native) -> None:
        builder, real = bridge.builder, out.data.type.pointee

        def layout(matrix: Array) -> tuple[Any, Any, Any]:
            down, across = matrix.steps(builder)
            is_plain = builder.icmp_signed("==", across, INT64(1))
            mode = builder.select(is_plain, BYTE(ord("N")), BYTE(ord("T")))
            return mode, matrix.data, builder.select(is_plain, down, across)

        # Fortran reads each matrix as its transpose, so this asks for C' = B' A'.
        (mode_b, *b), (mode_a, *a), (_, *c) = map(layout, (right, left, out))
        sizes, beta = (*out.shape[::-1], left.shape[1]), builder.uitofp(adds.value, real)
        name = "dgemm" if out.dtype == types.float64 else "sgemm"
        _call(builder, "blas", name, [mode_b, mode_a, *sizes, real(1.0), *b, *a, beta, *c])

    return types.void(out, left, right, types.boolean), bridged(generate)


def letters(text: str) -> list[np.uint8]:
    return [np.uint8(ord(each)) for each in text]


@kernel()
def flip_into(target: Any, row: int, matrix: Any) -> None:
    """Write the transpose of `matrix` to `target`, from `row` on."""
    for j in range(matrix.shape[1]):
        for i in range(matrix.shape[0]):
            target[row + j, i] = matrix[i, j]


@kernel()
def flipped(matrix: Any) -> Any:
    """A transposed copy, which Fortran reads as the matrix itself."""
    copy = np.empty((matrix.shape[1], matrix.shape[0]))
    flip_into(copy, 0, matrix)
    return copy


@kernel()
def fill(array: Any, value: float) -> None:
    for k in range(array.size):
        array.flat[k] = value
