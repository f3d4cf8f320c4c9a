"""Calling SciPy's BLAS and LAPACK from kernels, and moving matrices to and from column order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.symbols import cython_function
from s2sgrad.backends.support.cpu.basics import kernel

__all__: list[str] = []


def routine(name: str, library: str = "lapack") -> Any:
    """An intrinsic that passes each argument by pointer, and gives LAPACK's trailing `info`.

    An integer becomes 32 bits, and one of `letters` a character.
    """
    integer = ir.IntType(32)

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        def pointer(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            is_wide = isinstance(kind, types.Integer) and kind.bitwidth > integer.width
            return cgutils.alloca_once_value(
                builder, builder.trunc(value, integer) if is_wide else value
            )

        info = cgutils.alloca_once_value(builder, integer(0))
        pointers = list(map(pointer, signature.args[0], cgutils.unpack_tuple(builder, operands[0])))
        pointers += [info] if library == "lapack" else []
        arguments = [builder.bitcast(each, cgutils.voidptr_t) for each in pointers]
        cython_function(builder, f"scipy.linalg.cython_{library}", name, ir.VoidType(), arguments)
        return builder.load(info)

    @intrinsic
    def call(context: Any, *arguments: Any) -> Any:
        return types.int32(types.StarArgTuple.from_types(arguments)), generate

    return call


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
