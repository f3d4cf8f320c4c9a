"""From the arrays that users pass to the single float64 matrices of the primitives, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from s2sgrad.library.intrinsics import count_to, refuse, stretched


def precision(*arrays: Any) -> Any:
    """The real dtype of results."""
    for each in arrays:
        if np.asarray(each).dtype not in (np.float32, np.complex64):
            return np.dtype(np.float64)
    return np.dtype(np.float32)


def rounded(result: Any, *arguments: Any) -> Any:
    least = np.complex64 if np.iscomplexobj(result) else np.float32
    return np.asarray(result, np.result_type(least, precision(*arguments)))[()]


def doubles(a: Any) -> Any:
    return np.asarray(a, np.complex128 if np.iscomplexobj(a) else np.float64)


def real_doubles(a: Any) -> Any:
    if np.iscomplexobj(a):
        refuse(
            "this function does not support complex matrices",
            "Use the real matrix np.block([[a.real, -a.imag], [a.imag, a.real]]).",
        )
    return doubles(a)


def check_matrices(a: Any, error: type[Exception] = LinAlgError) -> None:
    if np.ndim(a) < 2:
        raise error("the array must have at least two dimensions")


def check_square(a: Any, error: type[Exception] = LinAlgError) -> None:
    check_matrices(a, error)
    if np.shape(a)[-2] != np.shape(a)[-1]:
        raise error("the last two dimensions of the array must be square")


def each_matrix(function: Callable[..., Any], shape: tuple[int, ...], *stacks: Any) -> Any:
    """Map `function` over the matrices of `stacks`. Each of its results has that `shape`."""
    if stacks[0].ndim == 2:
        return function(*stacks)
    return each_matrix_to_several(lambda *matrices: (function(*matrices),), (shape,), *stacks)[0]


def each_matrix_to_several(
    function: Callable[..., Any], shapes: tuple[tuple[int, ...], ...], *stacks: Any
) -> Any:
    if stacks[0].ndim == 2:
        return function(*stacks)
    leading, dtype = stacks[0].shape[:-2], stacks[0].dtype
    results = tuple([np.empty((*leading, *shape), dtype) for shape in shapes])
    for k in range(len(stacks[0])):
        parts = each_matrix_to_several(function, shapes, *[stack[k] for stack in stacks])
        for result, part in zip(results, parts, strict=True):
            result[k] = part
    return results


def stacked_alike(a: Any, b: Any) -> tuple[Any, Any]:
    """Two stacks of matrices, with their leading axes broadcast together."""
    if a.ndim == 2 and b.ndim == 2:
        return a, b
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return stretched(a, (*leading, *a.shape[-2:])), stretched(b, (*leading, *b.shape[-2:]))


def depths(a: Any) -> Any:
    """How far each element of a matrix lies below the diagonal."""
    return count_to(a.shape[-2])[:, None] - count_to(a.shape[-1])


def identity_like(a: Any) -> Any:
    return stretched(np.asarray(depths(a) == 0, a.dtype), a.shape)


def diagonal_of(matrix: Any) -> Any:
    """The diagonal, taken by a masked sum so that a small matrix can stay in registers."""
    return np.sum(np.where(depths(matrix) == 0, matrix, 0), axis=0)


def mirrored(a: Any, lower: bool) -> Any:
    """The symmetric matrices that have one triangle of `a`."""
    return np.where(depths(a) >= 0 if lower else depths(a) <= 0, a, a.mT)
