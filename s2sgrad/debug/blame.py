"""Follows each NaN and infinity from the operation that made it.

Every float gets a shadow of its shape. That is `FINITE` where the float is, and elsewhere says when
and where the earliest cause arose. So a NaN that is masked or overwritten takes no blame.
Infinities are often meant, as a mask or the start of a search, so theirs rank after any NaN's.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce

from s2sgrad.ir.nodes import FLOAT, INT, ZERO, Block, Const, Function, Op, Type, Value, const
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, empty, full, pack
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import isfinite, isnan
from s2sgrad.primitives.gathering import gather, scatter, scatter_add
from s2sgrad.primitives.indexing import Accumulate, index, update
from s2sgrad.primitives.layout import Grow, Rearrangement, broadcast, stretch
from s2sgrad.primitives.logic import minimum, select
from s2sgrad.primitives.products import Matmul
from s2sgrad.primitives.reductions import Reduction, min_

FINITE = const(math.inf, FLOAT)
# A shadow is `time * MOST_CULPRITS + culprit`, plus `_INFINITE` for an infinity: exact in float64.
MOST_CULPRITS = 2**20
_INFINITE = 2.0**52

_MOVERS = (full, gather, index, pack, scatter, select, stretch, update)
_CLOCK = "clock"


class Blame(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.culprits: list[Op | Value] = []  # Operations, and the function's parameters.
        self.shadows: dict[Value, Value] = {}
        self.current: list[Op | Value] = []
        self.state[_CLOCK] = ZERO

    def earliest_causes(self, function: Function, groups: Sequence[Sequence[int]]) -> Function:
        """Builds a function that returns the least shadow in each group of outputs."""
        arguments = [self.b.parameter(each.type, each.name) for each in function.parameters]
        for old, new in zip(function.parameters, arguments, strict=True):
            if old.is_float:
                self.current = [old]
                self.shadows[old] = self.new_shadow(new, [])
        self.inline(function.body, arguments)
        causes = []
        for group in groups:
            self.current = [function.outputs[k] for k in group[:1]]
            shadows = [self.least(self.shadow(function.outputs[k])) for k in group]
            causes.append(_earliest([FINITE, *shadows]))
        return self.b.finish(function.name, causes)

    def cause_here(self) -> Value:
        """Encodes the clock and the current operation, whose number orders causes in a tick."""
        if self.culprits[-1:] != self.current[-1:]:
            self.culprits.append(self.current[-1])
        return convert(self.state[_CLOCK] * MOST_CULPRITS + len(self.culprits) - 1, dtype=FLOAT)

    def shadow(self, old: Value) -> Value:
        if not isinstance(old, Const):
            return self.shadows[old]
        if math.isfinite(old.number):
            return FINITE
        self.culprits.append(Op(full, [old], origin=self.b.origin))
        self.current.append(self.culprits[-1])
        shadow = self.cause_here() + (_INFINITE if math.isinf(old.number) else 0.0)
        self.current.pop()
        return shadow

    def new_shadow(self, value: Value, inherited: Sequence[Value]) -> Value:
        cause = _earliest([*inherited, self.cause_here() + _INFINITE])
        cause = select(cause < _INFINITE, cause, cause - _INFINITE)
        cause = self.b.emit(select, isnan(value), cause, cause + _INFINITE)
        shadow = self.b.emit(select, isfinite(value), FINITE, cause)
        return shadow if shadow.rank else self.b.emit(full, shadow, *value.shape)

    def least(self, shadow: Value, axes: Sequence[int] | None = None) -> Value:
        if not shadow.rank:
            return shadow
        axes = tuple(range(shadow.rank) if axes is None else axes)
        kept = [size for axis, size in enumerate(shadow.shape) if axis not in axes]
        (least,) = self.b.branch(
            element_count(shadow) > 0,
            lambda: [min_(shadow, axes=axes)],
            lambda: [self.b.emit(full, FINITE, *kept)],
        )
        least.shape = tuple(kept)
        return least

    def least_of_factors(self, result: Value, left: Value, right: Value) -> list[Value]:
        """Returns the least shadows in the row and the column of each element of a product."""
        stack = range(max(left.rank - 2, 0))
        sides = (
            (left, left.rank - 1, range(left.rank - 1)),
            (right, len(stack), [*stack, result.rank - 1] if right.rank > 1 else []),
        )
        return [
            self.b.emit(broadcast, self.least(shadow, [axis]), *result.shape, kept=tuple(kept))
            for shadow, axis, kept in sides
        ]

    def visit(self, op: Op) -> None:
        self.current.append(op)
        super().visit(op)
        if is_region(op):
            self.state[_CLOCK] += 1
        elif op.results and op.result.is_float:
            self.shadows[op.result] = self.shadow_of(op)
        self.current.pop()

    def shadow_of(self, op: Op) -> Value:
        b, primitive, result = self.b, op.primitive, self[op.result]
        shadows = [self.shadow(each) for each in op.operands if each.is_float]
        if primitive in _MOVERS or isinstance(primitive, Rearrangement | Grow):
            remaining = iter(shadows)
            operands = [next(remaining) if each.is_float else self[each] for each in op.operands]
            return b.emit(primitive, *operands, **op.attributes)
        if primitive is empty:
            return b.emit(full, FINITE, *result.shape)
        if isinstance(primitive, Elementwise):
            return self.new_shadow(result, shadows)
        if isinstance(primitive, Accumulate) or primitive is scatter_add:
            # Only the part that changes is looked at, so that a write stays as cheap as it was.
            is_scatter, places = primitive is scatter_add, self.all(op.operands[2:])
            read, write = (gather, scatter) if is_scatter else (index, update)
            new, old = (
                b.emit(read, each, *places, **op.attributes) for each in (result, shadows[0])
            )
            part = self.new_shadow(new, [old, self.least(shadows[1]) if is_scatter else shadows[1]])
            return b.emit(write, shadows[0], part, *places, **op.attributes)
        if isinstance(primitive, Reduction) and shadows[0].rank:
            return self.new_shadow(result, [self.least(shadows[0], op["axes"])])
        if isinstance(primitive, Matmul) and result.rank:
            return self.new_shadow(result, self.least_of_factors(result, *shadows))
        return self.new_shadow(result, list(map(self.least, shadows)))

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        return {_CLOCK: Port(Type(INT), _CLOCK)}

    def visit_block(self, op: Op, block: Block) -> None:
        self.state[_CLOCK] += 1
        super().visit_block(op, block)

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        shadow = Port(replace(plain.type, dtype=FLOAT), "cause", plain.varying)
        return [plain, shadow] if channel.is_float else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self[source], self.shadow(source)] if channel.is_float else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        self.bind(channel, values[0])
        if channel.is_float:
            values[1].shape = values[0].shape
            self.shadows[channel] = values[1]


def _earliest(shadows: Sequence[Value]) -> Value:
    return reduce(minimum, [each for each in shadows if each is not FINITE] or [FINITE])
