"""Finds a matrix inside an array in memory, so that a product can read it where it lies."""

from collections.abc import Callable

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.indexing import (
    Selector,
    composed,
    free_axes,
    has_unit_stride,
    index,
)
from s2sgrad.primitives.layout import broadcast, transpose


def matrix_view(
    b: Builder, stack: Value, position: list[Value], is_inlined: Callable[[Value], bool]
) -> Value | None:
    """One matrix of a stack, as a part of an array, perhaps transposed. None if it is not one."""
    selectors: list[Selector] = [*position, None, None]
    is_flipped = False
    while stack.op is not None and is_inlined(stack):
        op = stack.op
        if op.primitive is transpose:
            first, second = (op["order"][axis] for axis in free_axes(selectors))
            is_flipped ^= first > second
            selectors = [selectors[op["order"].index(axis)] for axis in range(stack.rank)]
        elif op.primitive is index:
            selectors = composed(index.selectors(op), selectors)
        elif op.primitive is broadcast and set(free_axes(selectors)) <= set(op["kept"]):
            selectors = [selectors[axis] for axis in op["kept"]]
        else:
            return None
        stack = op.operands[0]
    if not has_unit_stride(selectors):
        return None
    matrix = index.apply(b, selectors, stack)
    return transpose(matrix, order=(1, 0)) if is_flipped else matrix
