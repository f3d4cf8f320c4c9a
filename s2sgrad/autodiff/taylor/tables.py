"""Tables of coefficients, and the operations that act on each row alike."""

from collections.abc import Sequence
from dataclasses import replace

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value, const
from s2sgrad.ir.primitive import Tangents
from s2sgrad.primitives import arithmetic, creation, functions, logic, reductions
from s2sgrad.primitives.creation import empty, full
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.fourier import Fourier
from s2sgrad.primitives.gathering import Picking, Scatter, index_shape, leading_axes
from s2sgrad.primitives.indexing import Access, Write, index, selected_shape, update
from s2sgrad.primitives.layout import LinearInArray, broadcast, transpose
from s2sgrad.primitives.products import Matmul, scale_matmul
from s2sgrad.primitives.rules import SolveOutside, Surrogate
from s2sgrad.primitives.scans import RunningSum
from s2sgrad.primitives.watching import Tap

# Between kinks these are linear, so that one rule gives every coefficient. None has to be listed
# unless another's rule applies it to a tangent, or it writes in place: the rest is for speed.
_LINEAR_KINDS = (
    *(Access, Picking, LinearInArray, creation.Full, creation.Pack, Fourier, RunningSum),
    *(arithmetic.Add, arithmetic.Subtract, arithmetic.Negative, arithmetic.Convert),
    *(logic.Select, logic.Extreme, functions.Absolute, reductions.Sum, reductions.Extremum),
    *(Surrogate, SolveOutside, Tap),
)


def is_linear(op: Op) -> bool:
    return isinstance(op.primitive, _LINEAR_KINDS)


def row(b: Builder, table: Value, k: Value) -> Value:
    """Coefficient k + 1."""
    return index.apply(b, [k, *[None] * (table.rank - 1)], table)


def with_row(b: Builder, table: Value, k: Value, contents: Value) -> Value:
    return update.apply(b, [k, *[None] * (table.rank - 1)], table, contents)


def blank(b: Builder, order: Value | int, like: Value) -> Value:
    return b.emit(empty, order, *like.shape, dtype=like.dtype).called(series_name(like.name))


def zeros(b: Builder, order: int, like: Value) -> Value:
    return b.emit(full, const(0, like.dtype), order, *like.shape)


def series_name(name: str) -> str:
    return name and f"{name}_series"


def by_rows(b: Builder, order: int, op: Op, tables: Tangents) -> Value | None:
    """The first-order rule of `op`, applied to each row."""
    primitive = op.primitive
    if isinstance(primitive, Surrogate):
        return tables[1]
    if isinstance(primitive, Elementwise):
        return _elementwise(b, order, op, tables)
    if isinstance(primitive, Access):
        return _access(b, order, op, tables)
    if isinstance(primitive, Scatter):
        return _scatter(b, order, op, tables)
    if isinstance(primitive, Matmul) and op.operands[0].rank + op.operands[1].rank <= 3:
        k = tables[0] is None
        table, other = tables[k], op.operands[1 - k]
        if table is not None and table.rank == 2:
            flips = k and other.rank == 2
            return scale_matmul(table, transpose(other, order=(1, 0)) if flips else other)

    def fill(k: Value, result: Value) -> list[Value]:
        rows = [None if each is None else row(b, each, k) for each in tables]
        tangent = primitive.jvp(b, op, rows)
        return [with_row(b, result, k, const(0, result.dtype) if tangent is None else tangent)]

    return b.loop(const(order), [blank(b, order, op.result)], fill, "k")[0]


def _spread(b: Builder, table: Value, shape: Sequence[Value]) -> Value:
    """The table of a scalar that stands for an array."""
    return table if table.rank > 1 else b.emit(broadcast, table, *table.shape, *shape, kept=(0,))


def _elementwise(b: Builder, order: int, op: Op, tables: Tangents) -> Value | None:
    def repeated(x: Value) -> Value:
        kept = tuple(range(1, x.rank + 1))
        return b.emit(broadcast, x, order, *x.shape, kept=kept) if x.rank else x

    lifted = replace(op, operands=list(map(repeated, op.operands)), results=[repeated(op.result)])
    spread = [None if each is None else _spread(b, each, op.result.shape) for each in tables]
    table = op.primitive.jvp(b, lifted, spread)
    return table if table is None or table.rank else b.emit(full, table, order)


def _written(
    b: Builder, order: int, op: Op, tables: Tangents, shape: Sequence[Value]
) -> tuple[Value, Value]:
    """The tables of an array, and of what is written to a part of that shape."""
    array, part = tables[:2]
    array = zeros(b, order, op.operands[0]) if array is None else array
    return array, const(0, array.dtype) if part is None else _spread(b, part, shape)


def _access(b: Builder, order: int, op: Op, tables: Tangents) -> Value:
    assert isinstance(op.primitive, Access)
    selectors = op.primitive.selectors(op)
    if isinstance(op.primitive, Write):
        shape = selected_shape(op.operands[0], selectors)
        return op.primitive.apply(b, [None, *selectors], *_written(b, order, op, tables, shape))
    assert tables[0] is not None
    return index.apply(b, [None, *selectors], tables[0])


def _scatter(b: Builder, order: int, op: Op, tables: Tangents) -> Value:
    assert isinstance(op.primitive, Scatter)
    indices, axes = op.primitive.indices(op), tuple(axis + 1 for axis in op["axes"])
    array, part = _written(b, order, op, tables, op.primitive.picked_shape(op))
    if part.rank and not leading_axes(axes):
        rank = len(index_shape(indices))
        part = transpose(part, order=(*range(1, rank + 1), 0, *range(rank + 1, part.rank)))
    return b.emit(op.primitive, array, part, *indices, axes=axes)
