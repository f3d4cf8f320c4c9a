"""The inner loops of a matrix product, in vector registers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.bridge import Bridge, bridged
from s2sgrad.backends.llvm.formulas import type_suffix, vector_unit
from s2sgrad.backends.llvm.terms import Array
from s2sgrad.backends.llvm.utilities import INT32, INT64, VOID, call_external, extreme

__all__: list[str] = []

# A tile of the result, with one row of the panel and one factor, fills the registers.
VECTOR_BYTES, _REGISTERS = vector_unit()
ROWS, VECTORS = 6, _REGISTERS // 8
PANEL_BYTES = 2**15  # What stays in the first cache.
DEPTH = min(PANEL_BYTES // (VECTORS * VECTOR_BYTES), 256)


class _Vectors:
    def __init__(self, bridge: Bridge, like: Array) -> None:
        self.builder, self.element = bridge.builder, like.data.type.pointee
        self.size = bridge.context.get_abi_sizeof(self.element)
        self.lanes = VECTOR_BYTES // self.size
        self.type = ir.VectorType(self.element, self.lanes)
        self.zero = self.type(None)

    def at(self, start: Any, *terms: tuple[Any, Any]) -> Any:
        """`start` plus the products of pairs."""
        for pair in terms:
            factors = (INT64(each) if isinstance(each, int) else each for each in pair)
            start = self.builder.gep(start, [self.builder.mul(*factors)])
        return start

    def shuffle(self, first: Any, second: Any, order: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT32, len(order))(order))

    def splat(self, scalar: Any) -> Any:
        vector = self.builder.insert_element(
            ir.VectorType(scalar.type, self.lanes)(None), scalar, INT32(0)
        )
        return self.shuffle(vector, vector, [0] * self.lanes)

    def first(self, count: Any) -> Any:
        """A mask of that many lanes, which may be none or more than all."""
        positions = ir.VectorType(INT32, self.lanes)(list(range(self.lanes)))
        return self.builder.icmp_signed(
            "<", positions, self.splat(self.builder.trunc(count, INT32))
        )

    def load(self, address: Any, mask: Any = None) -> Any:
        """Loads a vector. Lanes outside the mask are zero."""
        address = self.builder.bitcast(address, self.type.as_pointer())
        if mask is None:
            return self.builder.load(address, align=self.size)
        name = f"llvm.masked.load.{type_suffix(self.type)}.p0"
        return call_external(
            self.builder, name, self.type, [address, INT32(self.size), mask, self.zero]
        )

    def store(self, vector: Any, address: Any, mask: Any = None) -> None:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if mask is None:
            self.builder.store(vector, address, align=self.size)
        else:
            name = f"llvm.masked.store.{type_suffix(self.type)}.p0"
            call_external(self.builder, name, VOID, [vector, address, INT32(self.size), mask])

    def transposed(self, rows: list[Any]) -> list[Any]:
        """Interleaving the halves of a square, once for each bit of its size, transposes it."""
        half = self.lanes // 2
        orders = [
            [k // 2 + start + k % 2 * self.lanes for k in range(self.lanes)] for start in (0, half)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [self.shuffle(*pair, order) for pair in pairs for order in orders]
        return rows


@intrinsic
def panel_for(context: Any, matrix: Any) -> Any:
    """Room on the stack for `DEPTH` rows of a tile's width."""

    def generate(bridge: Bridge, like: Array) -> Array:
        vectors = _Vectors(bridge, like)
        memory = cgutils.alloca_once(bridge.builder, vectors.type, size=DEPTH * VECTORS)
        shape = (INT64(DEPTH), INT64(VECTORS * vectors.lanes))
        return Array(bridge.builder.bitcast(memory, like.data.type), shape, like.dtype, None)

    return types.Array(matrix.dtype, 2, "C")(matrix), bridged(generate)


@intrinsic
def fill_panel(context: Any, panel: Any, block: Any) -> Any:
    """Copy a block, one of whose axes has unit stride."""

    def generate(bridge: Bridge, panel: Array, block: Array) -> None:
        builder, v, (depth, width) = bridge.builder, _Vectors(bridge, panel), block.shape
        (down, across), pitch = block.steps(builder), VECTORS * v.lanes
        with builder.if_else(builder.icmp_signed("==", across, INT64(1))) as (by_rows, by_columns):
            with by_rows:
                masks = [v.first(builder.sub(width, INT64(j))) for j in range(0, pitch, v.lanes)]
                with cgutils.for_range(builder, depth) as k:
                    for j, mask in enumerate(masks):
                        vector = v.load(v.at(block.data, (k.index, down), (j, v.lanes)), mask)
                        v.store(vector, v.at(panel.data, (k.index, pitch), (j, v.lanes)))
            with (
                by_columns,
                cgutils.for_range_slice(builder, INT64(0), width, INT64(v.lanes)) as (j, _),
                cgutils.for_range_slice(builder, INT64(0), depth, INT64(v.lanes)) as (k, _),
            ):
                mask, last = v.first(builder.sub(depth, k)), builder.sub(width, INT64(1))
                places = [
                    extreme(builder, "<", builder.add(j, INT64(lane)), last)
                    for lane in range(v.lanes)
                ]
                columns = [
                    v.load(v.at(block.data, (each, across), (k, 1)), mask) for each in places
                ]
                for lane, row in enumerate(v.transposed(columns)):
                    v.store(row, v.at(panel.data, (k, pitch), (lane, pitch), (j, 1)))

    return types.void(panel, block), bridged(generate)


@intrinsic
def multiply_panel(context: Any, out: Any, left: Any, panel: Any, adds: Any) -> Any:
    """`out (+)= left @ panel`, where the rows of `out` have unit stride."""

    def generate(bridge: Bridge, out: Array, left: Array, panel: Array, adds: Any) -> None:
        builder, (down, across) = bridge.builder, left.steps(bridge.builder)
        places = partial(builder.mul, down), partial(builder.mul, across)
        _tiles(_Vectors(bridge, panel), out, _Left(left.data, left.shape[1], *places), panel, adds)

    return types.void(out, left, panel, types.boolean), bridged(generate)


@intrinsic
def multiply_windows(
    context: Any, out: Any, flat: Any, rows: Any, columns: Any, panel: Any, adds: Any
) -> Any:
    """`multiply_panel`, where `left[i, k]` is `flat[rows[i] + columns[k]]`."""

    def generate(bridge: Bridge, *operands: Any) -> None:
        out, flat, rows, columns, panel, adds = operands

        def entry(table: Array, position: Any) -> Any:
            return bridge.builder.load(bridge.builder.gep(table.data, [position]))

        left = _Left(flat.data, columns.shape[0], partial(entry, rows), partial(entry, columns))
        _tiles(_Vectors(bridge, panel), out, left, panel, adds)

    return types.void(out, flat, rows, columns, panel, types.boolean), bridged(generate)


class _Left(NamedTuple):
    """Element `(i, k)` of the left factor lies at `data + row(i) + column(k)`."""

    data: Any
    depth: Any
    row: Callable[[Any], Any]
    column: Callable[[Any], Any]


def _tiles(v: _Vectors, out: Array, left: _Left, panel: Array, adds: Any) -> None:
    builder = v.builder
    needed = builder.sdiv(builder.add(out.shape[1], INT64(v.lanes - 1)), INT64(v.lanes))
    for count in range(1, VECTORS + 1):
        with (
            builder.if_then(builder.icmp_signed("==", needed, INT64(count))),
            cgutils.for_range_slice(builder, INT64(0), out.shape[0], INT64(ROWS)) as (top, _),
        ):
            _tile(v, out, left, panel, top, count, adds.value)


def _tile(
    v: _Vectors, out: Array, left: _Left, panel: Array, top: Any, count: int, adds: Any
) -> None:
    """Computes one tile. Rows past the end repeat the last, so all loads precede all stores."""
    builder = v.builder
    last, name = builder.sub(out.shape[0], INT64(1)), f"llvm.fmuladd.{type_suffix(v.type)}"
    rows = [extreme(builder, "<", builder.add(top, INT64(r)), last) for r in range(ROWS)]
    starts = [builder.gep(left.data, [left.row(row)]) for row in rows]
    totals = [[cgutils.alloca_once_value(builder, v.zero) for _ in range(count)] for _ in rows]
    with cgutils.for_range(builder, left.depth) as k:
        column = left.column(k.index)
        line = [
            v.load(v.at(panel.data, (k.index, VECTORS * v.lanes), (j, v.lanes)))
            for j in range(count)
        ]
        for start, row in zip(starts, totals, strict=True):
            factor = v.splat(builder.load(builder.gep(start, [column])))
            for vector, total in zip(line, row, strict=True):
                operands = [factor, vector, builder.load(total)]
                builder.store(call_external(builder, name, v.type, operands), total)
    masks = [None] * (count - 1) + [
        v.first(builder.sub(out.shape[1], INT64((count - 1) * v.lanes)))
    ]
    cells = [
        (total, v.at(out.data, (row, out.steps(builder)[0]), (j, v.lanes)), masks[j])
        for row, sums in zip(rows, totals, strict=True)
        for j, total in enumerate(sums)
    ]
    with builder.if_then(adds):
        for total, address, mask in cells:
            builder.store(builder.fadd(builder.load(total), v.load(address, mask)), total)
    for total, address, mask in cells:
        v.store(builder.load(total), address, mask)
