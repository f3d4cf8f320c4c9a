"""Builds IR, and simplifies it on the way in.

Every pass rebuilds its input through a `Builder`, so constant folding, algebra, common
subexpressions, hoisting out of loops and reasoning about ranges are written once and always on.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.facts import Facts
from s2sgrad.ir.nodes import (
    BOOL,
    INT,
    PLAIN_LOOP,
    PRIMITIVES,
    ZERO,
    Block,
    Function,
    LoopMode,
    Op,
    Operand,
    Origin,
    Type,
    Value,
    const,
    known,
)
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import FOR, IF, LOOPS, WHILE, Region, carried, inputs

# The sizes of an array that crosses the edge of a region. None: it is read from the array.
Sizes = Sequence[Value | None]
UNMEASURED = Value(INT)


@dataclass(eq=False)
class Scope:
    """A block under construction."""

    block: Block
    facts: Facts
    repeats: bool = False
    available: dict[Hashable, Value] = field(default_factory=dict)


class Builder:
    def __init__(self) -> None:
        self.scopes = [Scope(Block(), Facts())]
        self.origin = Origin()

    @property
    def facts(self) -> Facts:
        return self.scopes[-1].facts

    @property
    def block(self) -> Block:
        return self.scopes[-1].block

    def sees(self, value: Value) -> bool:
        """Whether it can be used here."""
        return value.block is None or any(value.block is scope.block for scope in self.scopes)

    def finish(self, name: str, outputs: Sequence[Value]) -> Function:
        (scope,) = self.scopes
        scope.block.yields = list(outputs)
        return Function(name, scope.block)

    # Operations

    def emit(self, primitive: Primitive, *operands: Operand, **attributes: Any) -> Value:
        op = Op(primitive, primitive.coerce(operands), attributes, origin=self.origin)
        simpler = primitive.fold(self, op)
        if simpler is not None:
            return self._decided(simpler)
        form = primitive.affine(op)
        key = form or (primitive, *op.operands, *attributes.items())
        for scope in reversed(self.scopes):
            if key in scope.available:
                return self._decided(scope.available[key])
        dtype, shape = primitive.infer(op)
        scope = self._home(op)
        result = self._define(Value(dtype, shape), scope.block, op)
        result.affine = form
        op.results.append(result)
        scope.block.ops.append(op)
        if not primitive.allocates:
            scope.available[key] = result
        return result

    def effect(self, primitive: Primitive, *operands: Operand, **attributes: Any) -> None:
        op = Op(primitive, primitive.coerce(operands), attributes, origin=self.origin)
        if primitive.fold(self, op) is None:
            self.block.ops.append(op)
            primitive.implies(op, True, self.facts)

    def integer(self, form: Affine) -> Value:
        """The value of an affine form, spelled with its positive terms first."""
        terms = sorted(form.terms, key=lambda term: term[1] < 0)
        leads = not terms or terms[0][1] < 0
        total: Value = const(form.constant) if leads else ZERO
        for atom, factor in terms:
            total = total + factor * atom if factor > 0 else total - -factor * atom
        return total if leads else total + form.constant

    def placeholder(self, type_: Type) -> Value:
        """A value for a path on which it is never read."""
        if not type_.sizes:
            return const(0, type_.dtype)
        sizes = [size or 0 for size in type_.sizes]
        return self.emit(PRIMITIVES["empty"], *sizes, dtype=type_.dtype)

    def _decided(self, value: Value) -> Value:
        truth = self.facts.truth(value) if value.dtype == BOOL and not value.rank else None
        return value if truth is None else const(truth, BOOL)

    def _home(self, op: Op) -> Scope:
        """The scope just outside the outermost loop that the operation does not depend on."""
        if len(self.scopes) > 1 and op.primitive.can_speculate(op):
            depth = max((v.block.depth for v in op.operands if v.block is not None), default=0)
            for outer, inner in zip(self.scopes[depth:], self.scopes[depth + 1 :], strict=False):
                if inner.repeats:
                    return outer
        return self.scopes[-1]

    def _define(self, value: Value, block: Block, op: Op | None = None) -> Value:
        value.block, value.op, value.builder = block, op, self
        return value

    def _measure(self, array: Value, sizes: Sizes) -> None:
        array.shape = (UNMEASURED,) * len(sizes)
        array.shape = tuple(
            self.emit(PRIMITIVES["size"], array, axis=axis) if size is None else size
            for axis, size in enumerate(sizes)
        )

    # Blocks

    def scope(self, repeats: bool = False) -> Scope:
        return Scope(Block(len(self.scopes)), Facts(self.facts), repeats)

    def branch_scopes(self, condition: Value) -> list[Scope]:
        scopes = [self.scope(), self.scope()]
        scopes[0].facts.learn(condition, True)
        scopes[1].facts.learn(condition, False)
        return scopes

    def absorb(self, scope: Scope) -> None:
        """Continue the current block with one that was begun as a branch of it."""
        for op in scope.block.ops:
            for result in op.results:
                result.block = self.block
        for op in scope.block.walk():
            for block in op.blocks:
                block.depth -= 1
        self.block.ops += scope.block.ops
        self.scopes[-1].available |= scope.available
        self.facts.absorb(scope.facts)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        """Add to `scope`: one nested in the current scope, or one that is open around it."""
        outside = self.scopes
        self.scopes = [*outside[: scope.block.depth], scope]
        try:
            yield
        finally:
            self.scopes = outside

    @contextmanager
    def at(self, origin: Origin) -> Iterator[None]:
        before, self.origin = self.origin, origin
        try:
            yield
        finally:
            self.origin = before

    def parameter(self, type_: Type, name: str = "", sizes: Sizes | None = None) -> Value:
        value = self._define(Value(type_.dtype, name=name), self.block)
        self.block.parameters.append(value)
        self._measure(value, static_sizes(type_) if sizes is None else sizes)
        return value

    def counter(self, start: Value, stop: Value, name: str = "") -> Value:
        """The index of a `for`, as the first parameter of the current block."""
        index = self.parameter(Type(INT), name)
        self.learn_range(index, start, stop)
        return index

    def learn_range(self, index: Value, start: Value, stop: Value) -> None:
        self.facts.learn_nonnegative(affine(stop) - affine(start) - 1)
        self.facts.learn_nonnegative(affine(stop) - affine(index) - 1)
        self.facts.learn_nonnegative(affine(index) - affine(start))

    def region(
        self,
        primitive: Region,
        operands: Sequence[Value],
        scopes: Sequence[Scope],
        types: Sequence[Type] = (),
        mode: LoopMode = PLAIN_LOOP,
        **attributes: Any,
    ) -> Op:
        """Add a region whose blocks are complete. Recursion has to state its result `types`."""
        op = Op(primitive, list(operands), attributes, [], [s.block for s in scopes], self.origin)
        op.mode = mode
        self.block.ops.append(op)
        results: list[tuple[Value | Type, Sizes]]
        if primitive is IF:
            pairs = zip(*(block.yields for block in op.blocks), strict=True)
            results = [(a, self._common_sizes(a, b)) for a, b in pairs]
        elif primitive in LOOPS:
            pairs = zip(inputs(op), carried(op), strict=True)
            results = [(first, steady_sizes(first, later)) for first, later in pairs]
        else:
            results = [(type_, static_sizes(type_)) for type_ in types]
        self.define_results(op, results)
        return op

    def define_results(self, op: Op, results: Sequence[tuple[Value | Type, Sizes]]) -> None:
        """For a region or a call that has just been added to the current block."""
        for like, sizes in results:
            op.results.append(self._define(Value(like.dtype), self.block, op))
            self._measure(op.results[-1], sizes)

    def _common_sizes(self, a: Value, b: Value) -> Sizes:
        def is_shared(size: Value, other: Value) -> bool:
            visible = size.block is None or size.block.depth <= self.block.depth
            return visible and self.facts.equal(size, other)

        return [x if is_shared(x, y) else None for x, y in zip(a.shape, b.shape, strict=True)]

    # Shorthands for generated control flow

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        truth = self.facts.truth(condition)
        if truth is not None:
            return list(then() if truth else otherwise())
        scopes = self.branch_scopes(condition)
        for scope, arm in zip(scopes, (then, otherwise), strict=True):
            with self.inside(scope):
                scope.block.yields = list(arm())
        return self.region(IF, [condition], scopes).results

    def loop(
        self,
        stop: Value,
        state: Sequence[Value],
        body: Callable[..., Sequence[Value]],
        name: str = "i",
        unroll: int = 1,
        start: Value = ZERO,
        reverse: bool = False,
        varying: Sequence[Collection[int]] = (),
        mode: LoopMode = PLAIN_LOOP,
    ) -> list[Value]:
        """`state = body(index, *state)` for each index in the range.

        Shapes stay as they are, but for the `varying` axes of each value.
        """
        if start is ZERO and known(stop) is not None and known(stop) <= unroll:
            for index in range(known(stop))[:: -1 if reverse else 1]:
                state = body(const(index), *state)
            return list(state)
        scope = self.scope(repeats=True)
        with self.inside(scope):
            counter = self.counter(start, stop, name)
            current = self._carried(state, varying)
            scope.block.yields = list(body(counter, *current))
        mode = replace(mode, reverse=True) if reverse else mode
        results = self.region(FOR, [start, stop, *state], [scope], mode=mode).results
        return [result.called(each.name) for result, each in zip(results, state, strict=True)]

    def nest(
        self,
        sizes: Sequence[Value],
        array: Value,
        step: Callable[[list[Value], Value], Value],
        unroll: int = 1,
    ) -> Value:
        """`array = step(point, array)` at each point of a box. The last loop may be unrolled."""

        def level(point: list[Value], array: Value) -> Value:
            if len(point) == len(sizes):
                return step(point, array)
            most = unroll if len(point) + 1 == len(sizes) else 1
            name = "ijkl"[len(point) % 4]
            return self.loop(
                sizes[len(point)], [array], lambda i, a: [level([*point, i], a)], name, most
            )[0]

        return level([], array)

    def repeat(
        self,
        runs: Value,
        state: Sequence[Value],
        body: Callable[..., Sequence[Value]],
        varying: Sequence[Collection[int]] = (),
    ) -> list[Value]:
        """`runs, *state = body(*state)` for as long as `runs` holds. Shapes are as in `loop`."""
        scope = self.scope(repeats=True)
        with self.inside(scope):
            self.parameter(Type(BOOL), "running")
            current = self._carried(state, varying)
            scope.block.yields = list(body(*current))
        results = self.region(WHILE, [runs, *state], [scope]).results[1:]
        return [result.called(each.name) for result, each in zip(results, state, strict=True)]

    def _carried(self, state: Sequence[Value], varying: Sequence[Collection[int]]) -> list[Value]:
        return [
            self.parameter(
                v.type, v.name, [None if k in axes else x for k, x in enumerate(v.shape)]
            )
            for v, axes in zip(state, varying or [()] * len(state), strict=True)
        ]


def static_sizes(type_: Type) -> Sizes:
    return [None if size is None else const(size) for size in type_.sizes]


def steady_sizes(first: Value, later: Value) -> Sizes:
    """The sizes that a loop's carried parameter shares with its input."""
    return [a if a is b else None for a, b in zip(first.shape, later.shape, strict=True)]
