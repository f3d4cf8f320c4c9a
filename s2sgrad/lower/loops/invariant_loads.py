"""Fetches ahead of an innermost loop each element that a branch in it reads, if it never changes.

    for k in range(n):                  rate = a[i] if 0 <= i < len(a) else 0.0
        if x[k] > 0:            ->      for k in range(n):
            y[k] *= a[i]                    if x[k] > 0: y[k] *= rate

Under a mask, a vector loop would load that one element once for each lane.
"""

from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.ir.regions import is_invariant
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import is_innermost, position_of
from s2sgrad.primitives.indexing import index, is_element_access
from s2sgrad.primitives.logic import all_of


def hoist_masked_loads(function: Function) -> Function:
    loads = {
        loop: [op for op in loop.walk() if op not in loop.blocks[0].ops and is_fixed_load(op, loop)]
        for loop in filter(is_innermost, function.body.walk())
    }
    return _Hoister(loads).run(function) if any(loads.values()) else function


def is_fixed_load(op: Op, loop: Op) -> bool:
    is_load = op.primitive is index and is_element_access(op)
    return is_load and all(is_invariant(each, loop) for each in op.operands)


def load_if(rewriter: Rewriter, load: Op, condition: Value) -> Value:
    def fetch() -> list[Value]:
        return [rewriter.b.emit(index, *rewriter.all(load.operands), **load.attributes)]

    with rewriter.b.at(load.origin):
        return rewriter.b.branch(condition, fetch, lambda: [const(0, load.result.dtype)])[0]


class _Hoister(Rewriter):
    def __init__(self, loads: dict[Op, list[Op]]) -> None:
        super().__init__()
        self.loads = loads
        self.hoisted = {op for found in loads.values() for op in found}

    def visit(self, op: Op) -> None:
        for load in self.loads.get(op, ()):
            places = zip(self.all(position_of(load)), self[load.operands[0]].shape, strict=True)
            is_inside = all_of((x >= 0) & (x < length) for x, length in places)
            self.bind(load.result, load_if(self, load, is_inside))
        if op not in self.hoisted:
            super().visit(op)
