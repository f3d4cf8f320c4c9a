"""Adds up the long float32 sums of an adjoint in float64, so that they keep their digits.

d_w = float32(0)                    d_w = 0.0
for i in range(n):          ->      for i in range(n):
    d_w += x[i] * d_y[i]                d_w += float64(x[i] * d_y[i])
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from s2sgrad.ir.dataflow import channel_edges, closure
from s2sgrad.ir.nodes import FLOAT, Block, Function, Op, Type, Value
from s2sgrad.ir.regions import FOR, IF, LOOPS, carried, is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.arithmetic import add, convert
from s2sgrad.primitives.creation import element_count, full, iota
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import scatter_add
from s2sgrad.primitives.indexing import Accumulate
from s2sgrad.primitives.logic import select
from s2sgrad.primitives.scans import RunningSum

SINGLE = np.dtype(np.float32)
# With fewer terms, a sum in float32 is still good to about five digits.
MANY_TERMS = 4096


def widen_sums(function: Function) -> Function:
    widener = _Widener(function)
    return widener.run(function) if widener.sums or widener.whole else function


def _long_sums(loop: Op) -> list[tuple[int, list[Op]]]:
    """Returns each long sum's slot and additions. A sum of matrix products stays in float32."""
    dependence, found = Dependence(loop), []
    for slot, total in enumerate(carried(loop)):
        steps = dependence.additions(total) if total.dtype == SINGLE else []
        is_thin = total.rank < 2 or all(
            op.primitive is scatter_add
            or (op.primitive is add and all(map(_is_elementwise, op.operands)))
            or (isinstance(op.primitive, Accumulate) and op.operands[1].rank < 2)
            for op in steps
        )
        is_apart = loop.primitive is FOR and dependence.is_kept_apart(total)
        if steps and is_thin and not is_apart and all(op.origin.derived for op in steps):
            found.append((slot, steps))
    return found


def _is_elementwise(value: Value) -> bool:
    op = value.op
    return (
        op is None
        or value.rank < 2
        or op.primitive is full
        or isinstance(op.primitive, Elementwise)
    )


def _outside_loops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        yield op
        for arm in op.blocks if op.primitive is IF else ():
            yield from _outside_loops(arm)


def _adds_many(op: Op) -> bool:
    """Whether this one operation of an adjoint may add many terms to an element."""
    is_scatter = op.primitive is scatter_add and not any(map(_counts_up, op.operands[2:]))
    is_sum = is_scatter or isinstance(op.primitive, RunningSum)
    return is_sum and op.origin.derived and op.result.dtype == SINGLE


def _counts_up(index: Value) -> bool:
    """Whether `index` is a range, so has no repeats. A `select` wraps negative indices around."""
    if (choice := index.made_by(select)) is not None:
        index = choice.operands[2]
    return index.made_by(iota) is not None


class _Widener(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.sums: dict[Op, list[int]] = {}  # By loop: the slots of the sums that start there.
        self.steps: set[Op] = set()
        self.wide: set[Value] = set()  # The channels that the sums pass through.
        once = set(_outside_loops(function.body))
        for loop in (op for op in function.body.walk() if op.primitive in LOOPS):
            for slot, steps in _long_sums(loop):
                # An array is converted each time that its loop starts.
                if self.steps.isdisjoint(steps) and (loop in once or not carried(loop)[slot].rank):
                    self.sums.setdefault(loop, []).append(slot)
                    self.steps.update(steps)
                    self.follow(loop, slot, steps)
        self.whole = set(filter(_adds_many, once))

    def follow(self, loop: Op, slot: int, steps: list[Op]) -> None:
        edges = [each for op in loop.walk() if is_region(op) for each in channel_edges(op)]
        seeds = [carried(loop)[slot], *(op.result for op in steps)]
        self.wide |= closure(seeds, lambda x: [b for a, b in edges if a is x])

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        is_wide = channel in self.wide
        return [replace(plain, type=Type(FLOAT, plain.type.sizes)) if is_wide else plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [convert(self[source], dtype=FLOAT) if channel in self.wide else self[source]]

    def visit(self, op: Op) -> None:
        if op in self.steps:
            self.bind(op.result, self.widened(op))
        elif op in self.whole:
            terms = op.operands[2 if op.primitive is scatter_add else 0]
            is_long = element_count(Value(FLOAT, self[terms].shape)) > MANY_TERMS
            (result,) = self.b.branch(
                is_long,
                lambda: [convert(self.widened(op), dtype=SINGLE)],
                lambda: [self.b.emit(op.primitive, *self.all(op.operands), **op.attributes)],
            )
            self.bind(op.result, result)
        else:
            super().visit(op)
            for result in (op.results[slot] for slot in self.sums.get(op, ())):
                self.bind(result, convert(self[result], dtype=SINGLE))

    def widened(self, op: Op) -> Value:
        operands = [convert(x, dtype=FLOAT) if x.is_float else x for x in self.all(op.operands)]
        return self.b.emit(op.primitive, *operands, **op.attributes)
