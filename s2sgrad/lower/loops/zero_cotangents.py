"""Skips a loop of an adjoint where its cotangent is zero, as for each loser of a minimum.

    d_y = d_best if wins else 0.0       d_y = d_best if wins else 0.0
    for k in range(n):          ->      if d_y != 0:
        d_x[k] += x[k] * d_y                for k in range(n): d_x[k] += x[k] * d_y

In a derivative, zero times infinity is zero, so nothing is lost.
"""

from s2sgrad.ir.dataflow import has_effects
from s2sgrad.ir.nodes import Function, Op, Value, known
from s2sgrad.ir.regions import FOR, IF, carried, inputs, is_invariant, repeats
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.lower.loops.strip_mining import keeps_its_shapes
from s2sgrad.primitives import arithmetic
from s2sgrad.primitives.indexing import accumulate
from s2sgrad.primitives.logic import all_of, not_equal, select

_PRODUCTS = (arithmetic.multiply, arithmetic.scale, arithmetic.negative, arithmetic.convert)
_QUOTIENTS = (arithmetic.divide, arithmetic.unscale)
_SUMS = (arithmetic.add, arithmetic.subtract)


def skip_zero_cotangents(function: Function) -> Function:
    factors = _Factors()
    for result in (each for op in function.body.walk() for each in op.results):
        factors.find(result)
    bodies = (op.blocks[0] for op in function.body.walk() if repeats(op))
    loops = [op for body in bodies for op in body.ops if op.primitive is FOR and op.origin.derived]
    gates = {op: found for op in loops if (found := _gates(op, factors))}
    return _Skipper(gates).run(function) if gates else function


class _Factors(dict[Value, frozenset[Value]]):
    """For each number, the choices between a cotangent and zero that make it zero if they are."""

    def __missing__(self, value: Value) -> frozenset[Value]:
        return frozenset()

    def find(self, value: Value) -> None:
        op, found = value.op, frozenset[Value]()
        if op is not None and op.origin.derived and value.is_float and not value.rank:
            if op.primitive in _PRODUCTS + _QUOTIENTS:
                operands = op.operands[: 1 if op.primitive in _QUOTIENTS else None]
                found = found.union(*(self[each] for each in operands))
            elif op.primitive in _SUMS:
                found = self[op.operands[0]] & self[op.operands[1]]
            elif op.primitive is select and 0 in map(known, op.operands[1:]):
                found = self[op.operands[1]] | self[op.operands[2]] | {value}
        self[value] = found


def _gates(loop: Op, factors: _Factors) -> list[Value]:
    """The choices in the loop's own block of which everything that it adds is a multiple."""
    home = loop.results[0].block if loop.results else None
    if home is None or not any(op.primitive is select for op in home.ops):
        return []
    if has_effects(loop) or not keeps_its_shapes(loop):
        return []
    dependence, common = Dependence(loop), None
    for total in carried(loop):
        chain = dependence.chain(total)
        if chain is None or not chain.only_accumulates:
            return []
        for op in chain.steps:
            if op.primitive not in (accumulate, *_SUMS):
                return []
            term = op.operands[op.operands[0] in chain.versions]
            common = factors[term] if common is None else common & factors[term]
    own = (x for x in common or () if x.block is home and is_invariant(x, loop))
    return sorted(own, key=lambda each: each.serial)


class _Skipper(Rewriter):
    def __init__(self, gates: dict[Op, list[Value]]) -> None:
        super().__init__()
        self.gates = gates

    def visit(self, op: Op) -> None:
        if op not in self.gates:
            return super().visit(op)
        b, condition = self.b, all_of(not_equal(self[each], 0) for each in self.gates[op])
        runs, skips = b.branch_scopes(condition)
        skips.block.yields = self.all(inputs(op))
        with b.inside(runs):
            super().visit(op)
            runs.block.yields = self.all(op.results)
        return self.bind_all(
            op.results, b.region(IF, [condition], [runs, skips], rare=True).results
        )
