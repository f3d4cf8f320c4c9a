"""The product of two arrays with labelled axes, the basis of all products of higher rank."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import run_when_compiling, stretched
from s2sgrad.library.numpy.dimensions import picked
from s2sgrad.library.numpy.views import unit_axes
from s2sgrad.primitives.products import matmul

Labels = tuple[int, ...]


@run_when_compiling
def among(labels: Labels, others: Labels) -> Labels:
    return tuple(each for each in labels if each in others)


@run_when_compiling
def without(labels: Labels, others: Labels) -> Labels:
    return tuple(each for each in labels if each not in others)


@run_when_compiling
def _places(chosen: Labels, labels: Labels) -> tuple[int, ...]:
    return tuple(labels.index(each) for each in chosen)


def arranged(a: Any, labels: Labels, wanted: Labels) -> Any:
    """A view with the axes `wanted`. It sums over any others, and adds those that it lacks."""
    if extra := without(labels, wanted):
        a, labels = np.sum(a, _places(extra, labels), a.dtype), among(labels, wanted)
    if not wanted:
        return a
    ordered = np.transpose(a, _places(among(wanted, labels), labels))
    return np.expand_dims(ordered, _places(without(wanted, labels), wanted))


def contracted(a: Any, of_a: Labels, b: Any, of_b: Labels, wanted: Labels) -> Any:
    """`a * b`, summed over the labels that are not `wanted`. Axes of size 1 broadcast."""
    (a, of_a), (b, of_b) = _squeezed(a, of_a), _squeezed(b, of_b)
    left, right = among(of_a, of_b + wanted), among(of_b, of_a + wanted)
    a, b = arranged(a, of_a, left), arranged(b, of_b, right)
    is_matrices = without(left, right) and without(right, left) and without(left, wanted)
    if is_matrices and a.dtype != bool:
        product, labels = _matrix_product(a, left, b, right, wanted)
    else:
        # The loops follow the memory of the larger operand.
        labels = left + without(right, left) if a.ndim >= b.ndim else right + without(left, right)
        labels = labels if without(labels, wanted) else among(wanted, labels)
        product = arranged(a, left, labels) * arranged(b, right, labels)
    return np.array(arranged(product, labels, wanted))[()]


def _squeezed(a: Any, labels: Labels) -> tuple[Any, Labels]:
    return np.squeeze(a, unit_axes(a)), without(labels, picked(labels, unit_axes(a)))


def _matrix_product(a: Any, of_a: Labels, b: Any, of_b: Labels, wanted: Labels) -> Any:
    rows, columns, shared = without(of_a, of_b), without(of_b, of_a), among(of_a, of_b)
    batch, inner = among(wanted, shared), without(shared, wanted)
    stack = np.broadcast_shapes(_sizes(a, of_a, batch), _sizes(b, of_b, batch))
    depth = np.broadcast_shapes(_sizes(a, of_a, inner), _sizes(b, of_b, inner))
    left = _as_matrices(a, of_a, (batch, rows, inner), stack, depth)
    right = _as_matrices(b, of_b, (batch, columns, inner), stack, depth).mT
    # `@` splits complex operands into their parts, and comes back here with real ones.
    product: Any = matmul(left, right) if batch and a.dtype.kind != "c" else left @ right
    shape = product.shape[:-2] + _sizes(a, of_a, rows) + _sizes(b, of_b, columns)
    return product.reshape(shape), batch + rows + columns


def _sizes(a: Any, labels: Labels, chosen: Labels) -> tuple[int, ...]:
    return picked(a.shape, _places(chosen, labels))


def _as_matrices(a: Any, labels: Labels, groups: tuple[Labels, ...], stack: Any, depth: Any) -> Any:
    """`a` with its `own` axes merged into rows, and its `inner` ones into columns."""
    batch, own, inner = groups
    sizes = _sizes(a, labels, own)
    if without(labels, batch)[-1] in inner:
        return _merged(arranged(a, labels, batch + own + inner), stack, sizes, depth)
    # BLAS reads a transposed matrix in place, so this order saves a copy.
    return _merged(arranged(a, labels, batch + inner + own), stack, depth, sizes).mT


def _merged(a: Any, stack: Any, rows: Any, columns: Any) -> Any:
    a = stretched(a, stack + rows + columns)
    # The array's own sizes equal those given, and show when there is nothing to reshape.
    first, second = len(stack), len(stack + rows)
    return a.reshape(
        *a.shape[:first], math.prod(a.shape[first:second]), math.prod(a.shape[second:])
    )
