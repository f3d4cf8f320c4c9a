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

from s2sgrad.ir.affine import Affine, affine, offset_between
from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Function, Op, Type, Value, const
from s2sgrad.ir.regions import carried, counter_of, is_invariant
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.lower.loops.dependence import Dependence, is_innermost, position_of
from s2sgrad.primitives.indexing import accumulate

WIDEST = 8


def carry_stencils(function: Function) -> Function:
    loops = filter(is_innermost, function.body.walk())
    return _Carrier(function).run(function) if any(map(_rows, loops)) else function


@dataclass(eq=False)
class _Row:
    """Additions to one line of an array, at the counter plus `base` plus these offsets."""

    slot: int
    position: tuple[Value | None, ...]  # None marks the axis that the counter runs along.
    base: Affine
    offsets: dict[Op, int]
    # Lines that may be one are all written at the same offset, so that no two iterations meet.
    first: int = 0

    @property
    def width(self) -> int:
        return max(self.offsets.values()) - self.first


def _rows(loop: Op) -> list[_Row]:
    dependence, (body,), counter = Dependence(loop), loop.blocks, counter_of(loop)
    if loop.mode.reverse or loop.mode.serial or not dependence.can_reorder():
        return []
    slots = {op: k for k, x in enumerate(carried(loop)) for op in dependence.free_additions(x)}
    found: dict[tuple[int, tuple[Value | None, ...], Affine], dict[Op, int]] = defaultdict(dict)
    for op in (x for x in body.ops if x in slots and x.primitive is accumulate):
        moving = [each for each in position_of(op) if not is_invariant(each, loop)]
        form = affine(moving[0]) - affine(counter) if len(moving) == 1 else None
        if form and op.result.is_float and all(is_invariant(x, loop) for x, _ in form.terms):
            position = tuple(None if each in moving else each for each in position_of(op))
            found[slots[op], position, form - form.constant][op] = form.constant
    rows = [_Row(*key, offsets) for key, offsets in found.items()]
    for row in rows:
        alike = (x for x in rows if (x.slot, x.base) == (row.slot, row.base))
        row.first = min(min(x.offsets.values()) for x in alike if _may_be_one(x, row))
    return [row for row in rows if 0 < row.width <= WIDEST]


def _may_be_one(first: _Row, second: _Row) -> bool:
    pairs = zip(first.position, second.position, strict=True)
    return all(x is y if x is None or y is None else not offset_between(x, y) for x, y in pairs)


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

    def place(self, row: _Row, counter: Value) -> list[Value]:
        along = counter + self.integer(row.base + row.first)
        return [along if each is None else self[each] for each in row.position]

    def write_back(self, row: _Row, array: Value, loop: Op) -> Value:
        """Adds the terms that are still carried to the elements past the last iteration."""
        start, stop = loop.operands[:2]
        pending = [self.state.pop((row, k)) for k in range(row.width)]

        def flush() -> list[Value]:
            total = array
            for k, term in enumerate(pending):
                total = accumulate.apply(self.b, self.place(row, stop + k), total, term)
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
            array = accumulate.apply(
                self.b, self.place(row, self.b.block.parameters[0]), array, due
            )
        return self.bind(op.result, array)
