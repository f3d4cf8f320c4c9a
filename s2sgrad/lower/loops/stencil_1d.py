"""Predictive commoning for the adjoint of a stencil along one axis: each element is written once.

    for i in range(n):                  for i in range(n):
        d_x[i] += a             ->          d_x[i] += carry + a
        d_x[i + 1] += b                     carry = b
                                        d_x[n] += carry

The terms for elements further on are carried in scalars until the loop reaches those elements.
That repeats no arithmetic, and LLVM vectorises such carries.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce

from s2sgrad.ir.affine import offset_between
from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Function, Op, Type, Value, const
from s2sgrad.ir.regions import carried, is_invariant
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.lower.loops.dependence import Dependence, is_innermost, position_of
from s2sgrad.primitives.indexing import accumulate

WIDEST = 8


def carry_stencils(function: Function) -> Function:
    loops = filter(is_innermost, function.body.walk())
    return _Carrier(function).run(function) if any(map(_rows, loops)) else function


@dataclass(eq=False)
class _Row:
    """Additions to one line of an array, at the counter plus these offsets."""

    slot: int
    position: tuple[Value | None, ...]  # None marks the axis that the counter runs along.
    offsets: dict[Op, int]

    @property
    def first(self) -> int:
        return min(self.offsets.values())

    @property
    def width(self) -> int:
        return max(self.offsets.values()) - self.first


def _rows(loop: Op) -> list[_Row]:
    dependence, (body,) = Dependence(loop), loop.blocks
    if loop.mode.reverse or not dependence.is_independent():
        return []
    found: dict[tuple[int, tuple[Value | None, ...]], dict[Op, int]] = defaultdict(dict)
    for op in body.ops:
        slots = [k for k, v in enumerate(carried(loop)) if op in dependence.additions(v)]
        position = position_of(op) if slots and op.primitive is accumulate else []
        moving = [each for each in position if not is_invariant(each, loop)]
        offset = offset_between(moving[0], body.parameters[0]) if len(moving) == 1 else None
        if offset is not None and op.result.is_float:
            found[slots[0], tuple(None if v in moving else v for v in position)][op] = offset
    rows = [_Row(*key, offsets) for key, offsets in found.items()]
    return [row for row in rows if 0 < row.width <= WIDEST]


class _Carrier(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.users = users(function.body)
        self.rows: list[_Row] = []

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        return {
            (row, k): Port(Type(op.results[row.slot].dtype), "carry")
            for row in (self.rows if is_innermost(op) else ())
            for k in range(row.width)
        }

    def copy_region(self, op: Op) -> Op:
        if not is_innermost(op):
            return super().copy_region(op)
        self.rows = _rows(op)
        self.state |= {key: const(0, port.type.dtype) for key, port in self.threaded(op).items()}
        loop = super().copy_region(op)
        for row in self.rows:
            result = op.results[row.slot]
            self.values[result] = self.write_back(row, self[result], loop)
        self.rows = []
        return loop

    def write_back(self, row: _Row, array: Value, loop: Op) -> Value:
        """Adds the terms that are still carried to the elements past the last iteration."""
        start, stop = loop.operands[:2]
        pending = [self.state.pop((row, k)) for k in range(row.width)]

        def flush() -> list[Value]:
            total = array
            for k, term in enumerate(pending):
                position = [stop + (row.first + k) if v is None else self[v] for v in row.position]
                total = accumulate.apply(self.b, position, total, term)
            return [total]

        return self.b.branch(start < stop, flush, lambda: [array])[0].called(array.name)

    def visit(self, op: Op) -> None:
        row = next((each for each in self.rows if op in each.offsets), None)
        if row is None:
            return super().visit(op)
        array = self[op.operands[0]]
        if op is list(row.offsets)[-1]:
            terms = [[self.state[row, k]] for k in range(row.width)] + [[]]
            for each, offset in row.offsets.items():
                terms[offset - row.first].append(self[each.operands[1]])
            due, *pending = (reduce(Value.__add__, shares) for shares in terms)
            shared = {
                self[v] for v in (each.operands[1] for each in row.offsets) if self.users[v][1:]
            }
            # A named term is emitted ahead of the write. Otherwise LLVM does not vectorise.
            for k, term in enumerate(pending):
                self.state[row, k] = term if term in shared else term.called("carry")
            lowest = min(row.offsets, key=row.offsets.__getitem__)
            array = accumulate.apply(self.b, self.all(position_of(lowest)), array, due)
        return self.bind(op.result, array)
