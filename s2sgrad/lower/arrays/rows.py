"""Computes one row of an array operation, as the same operation on rows of its operands."""

from collections.abc import Callable

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, Op, Value
from s2sgrad.lower.arrays.inlined_arrays import is_large_product
from s2sgrad.primitives.creation import empty, full, iota
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import Picking, gather, leading_axes
from s2sgrad.primitives.indexing import Selector, Span, free_axes, index, locate
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.products import Matmul
from s2sgrad.primitives.reductions import Reduction, is_small, sum_
from s2sgrad.primitives.scans import Scan
from s2sgrad.primitives.shifts import pad, roll

# Gives the row of an operand, by its place among the operands, along an axis and at a position.
OperandRow = Callable[[int, int, Value], Value]


def operand_axes(op: Op, axis: int) -> dict[int, int] | None:
    """For each operand that runs along an axis of the result, its own such axis.

    Other operands are needed whole. None: the operation cannot be taken by rows.
    """
    primitive = op.primitive
    if isinstance(primitive, Elementwise):
        return {k: axis for k, each in enumerate(op.operands) if each.rank}
    if isinstance(primitive, Reduction):
        return {0: primitive.kept(op)[axis]}
    if isinstance(primitive, Matmul):
        if axis < op.result.rank - 2:
            return {0: axis, 1: axis}
        return (
            {0: 0} if axis == 0 and op.operands[0].rank == 2 and not is_large_product(op) else None
        )
    if isinstance(primitive, Scan):
        is_long = not is_small(Value(FLOAT, [op.result.shape[op["axis"]]]))
        return (
            dict.fromkeys(range(len(op.operands)), axis) if is_long and axis < op["axis"] else None
        )
    if primitive is gather:
        return index_axes(op) if axis == leading_axes(op["axes"]) else None
    if primitive is broadcast:
        return {0: op["kept"].index(axis)} if axis in op["kept"] else {}
    if primitive in (pad, roll):
        return {0: axis}
    if primitive is transpose:
        return {0: op["order"][axis]}
    if primitive is index:
        return {0: free_axes(index.selectors(op))[axis]}
    if primitive is empty:
        # A few stacked numbers stay in registers. A long row is better filled where it will lie.
        return (
            {} if axis < op.result.rank - 1 and is_small(Value(FLOAT, op.operands[-1:])) else None
        )
    return {} if primitive in (full, iota) else None


def reduction_of(op: Op) -> Reduction:
    """How a reduction, or a product with a vector, combines its terms."""
    return op.primitive if isinstance(op.primitive, Reduction) else sum_


def index_axes(op: Op) -> dict[int, int] | None:
    """`operand_axes` for the indices of a gather or scatter. None unless they are vectors."""
    assert isinstance(op.primitive, Picking)
    ranks = {
        k: v.rank for k, v in enumerate(op.operands) if k >= op.primitive.first_index and v.rank
    }
    return dict.fromkeys(ranks, 0) if set(ranks.values()) == {1} else None


def picked_row(op: Op, positions: list[Value]) -> list[Selector]:
    """The part of its array that a gather or scatter takes, for one position in each index."""
    picked = dict(zip(op["axes"], positions, strict=True))
    return [picked.get(axis) for axis in range(op.operands[0].rank)]


def is_shifted(op: Op, axis: int) -> bool:
    """Whether a row of the result is made from a row at another position."""
    if op.primitive in (pad, roll):
        return pad.is_padded(op, axis) if op.primitive is pad else bool(op["axis"] == axis)
    selectors = index.selectors(op) if op.primitive is index else []
    return bool(selectors) and isinstance(selectors[free_axes(selectors)[axis]], Span)


def row_of(b: Builder, op: Op, axis: int, position: Value, row: OperandRow) -> Value:
    primitive, attributes, axes = op.primitive, dict(op.attributes), operand_axes(op, axis)
    assert axes is not None
    if primitive is iota:
        return position
    if primitive is index:
        selectors = index.selectors(op)
        (place,) = locate([selectors.pop(axes[0])], [position])
        whole = row(0, axes[0], place)
        return index.apply(b, selectors, whole) if selectors else whole
    if primitive is roll:
        line = row(0, axis, roll.source(op, axis, position))
        moved = op["axis"] - (op["axis"] > axis)
        return line if axis == op["axis"] else roll(line, *op.operands[1:], axis=moved)
    if primitive is pad:
        place, is_inside = pad.source(op, axis, position)
        rest = [x for each in pad.geometry(op) for k, x in enumerate(each) if k != axis]
        return b.emit(pad, row(0, axis, place), op.operands[1] & is_inside, *rest)
    operands = [row(k, axes[k], position) if k in axes else v for k, v in enumerate(op.operands)]
    if primitive is gather:
        return index.apply(b, picked_row(op, operands[1:]), operands[0])
    if primitive in (empty, full, broadcast):
        del operands[axis + (primitive is not empty)]
    if primitive is broadcast:
        attributes["kept"] = _without(op["kept"], axis)
        if not operands[0].rank:
            primitive, attributes = full, {}
    elif primitive is transpose:
        attributes["order"] = _without(op["order"], axes[0])
    elif isinstance(primitive, Scan):
        attributes["axis"] -= 1
    elif isinstance(primitive, Reduction):
        attributes["axes"] = _without(op["axes"], axes[0])
    return b.emit(primitive, *operands, **attributes)


def _without(axes: tuple[int, ...], gone: int) -> tuple[int, ...]:
    return tuple(axis - (axis > gone) for axis in axes if axis != gone)


def take_row(b: Builder, array: Value, axis: int, position: Value) -> Value:
    return index.apply(b, [position if k == axis else None for k in range(array.rank)], array)
