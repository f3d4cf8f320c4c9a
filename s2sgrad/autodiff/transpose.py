"""Runs the linear part of a linearized function backwards.

The result mirrors the forward code region for region, and refers to forward values directly,
as if all were still in scope. `residuals` and `sweeps` then make that true.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from s2sgrad.ir.builder import Builder, Scope
from s2sgrad.ir.nodes import ZERO, Block, LoopMode, Op, Value
from s2sgrad.ir.primitive import Cotangents
from s2sgrad.ir.regions import (
    FOR,
    IF,
    RECURSE,
    RECURSIVE,
    Label,
    carried,
    defined_in,
    inputs,
    is_call,
    is_region,
    open_labels,
    transfers,
)
from s2sgrad.ir.rewriter import varying_axes
from s2sgrad.primitives.creation import number_in, zeros_like
from s2sgrad.primitives.reductions import total


class Transposer(Cotangents):
    def __init__(self, b: Builder, linear: set[Value], trip_counts: dict[Op, Value]) -> None:
        self.b = b
        self.linear = linear
        self.trip_counts = trip_counts
        self.totals: dict[Value, Value] = {}  # A value that is not listed has a zero cotangent.
        self.mirrors: dict[Op, Op] = {}  # The forward region of each backward one.
        self._recursions: dict[Label, tuple[Op, list[Value]]] = {}

    def is_linear(self, value: Value) -> bool:
        return value in self.linear

    def add(self, value: Value, term: Value) -> None:
        if value in self.linear and number_in(term) != 0:
            term = term if value.rank else total(term)
            self._set(value, self.totals[value] + term if value in self.totals else term)

    def amend(self, value: Value, change: Callable[[Value], Value]) -> None:
        self._set(value, change(self.take(value)))

    def take(self, value: Value) -> Value:
        if value in self.totals:
            return self.totals.pop(value)
        return zeros_like(self.b, value).called(value.name)

    def _set(self, value: Value, cotangent: Value) -> None:
        self.totals[value] = cotangent.called(value.name) if cotangent.op is not None else cotangent

    def transpose(self, block: Block) -> None:
        for op in reversed(block.ops):
            with self.b.at(replace(op.origin, derived=True)):
                if is_call(op):
                    self._call(op)
                elif is_region(op):
                    self._region(op)
                elif op.results and op.result in self.totals:
                    op.primitive.transpose(self.b, op, self.totals.pop(op.result), self)

    def _call(self, op: Op) -> None:
        if any(each in self.totals for each in op.results):
            for tangent, share in op["sweeps"].transpose(self.b, op, self.take):
                self.add(tangent, share)

    def _region(self, op: Op) -> None:
        # Every call of a transposed recursion is mirrored, so that each push meets its pop.
        callees = [
            self._recursions[label] for label in open_labels(op) if label in self._recursions
        ]
        if not callees and not any(each in self.totals for each in op.results):
            return
        shared = [value for _, captured in callees for value in captured]
        captured = list(dict.fromkeys(self._captured(op) + shared))
        if op.primitive is IF:
            mirror = self._branch(op, captured)
        elif op.primitive in (RECURSIVE, RECURSE):
            mirror = self._recursion(op, captured)
        else:
            mirror = self._loop(op, captured)
        self.mirrors[mirror] = op

    def _captured(self, op: Op) -> list[Value]:
        """The linear values from outside that the blocks of `op` use."""
        used: list[Value] = []
        for inner in op.walk():
            if inner.blocks:
                flows = list(transfers(inner))[len(inputs(op)) if inner is op else 0 :]
                used += [source for source, channel in flows if channel in self.linear]
            elif inner is not op and (is_region(inner) or self.linear.intersection(inner.results)):
                used += inner.operands
        local = set().union(*map(defined_in, op.blocks))
        return [each for each in used if each in self.linear and each not in local]

    def _linear(self, values: Sequence[Value], channels: Sequence[Value]) -> list[Value]:
        return [v for v, channel in zip(values, channels, strict=True) if channel in self.linear]

    def _add_all(self, values: Sequence[Value], terms: Sequence[Value]) -> None:
        for value, term in zip(values, terms, strict=True):
            self.add(value, term)

    def _branch(self, op: Op, captured: list[Value]) -> Op:
        seeds = [self.totals.pop(each, None) for each in op.results]
        outside, scopes, ends = self.totals, self.b.branch_scopes(op.operands[0]), []
        for block, scope in zip(op.blocks, scopes, strict=True):
            self.totals = {each: outside[each] for each in captured if each in outside}
            with self.b.inside(scope):
                for value, seed in zip(block.yields, seeds, strict=True):
                    if seed is not None:
                        self.add(value, seed)
                self.transpose(block)
            ends.append(self.totals)
        changed = [v for v in captured if any(end.get(v) is not outside.get(v) for end in ends)]
        for scope, self.totals in zip(scopes, ends, strict=True):
            with self.b.inside(scope):
                scope.block.yields = [self.take(each) for each in changed]
        self.totals = outside
        mirror = self.b.region(IF, op.operands, scopes)
        for value, result in zip(changed, mirror.results, strict=True):
            self._set(value, result)
        return mirror

    def _loop(self, op: Op, captured: list[Value]) -> Op:
        bounds = op.operands[:2] if op.primitive is FOR else [ZERO, self.trip_counts[op]]
        seeds = [self.take(each) for each in self._linear(op.results, op.results) + captured]
        axes = dict(zip(op.results, varying_axes(op), strict=True))
        varying = [axes.get(each, ()) for each in self._linear(op.results, op.results) + captured]
        scope = self.b.scope(repeats=True)
        with self.b.inside(scope):
            name = op.blocks[0].parameters[0].name if op.primitive is FOR else ""
            self.b.counter(bounds[0], bounds[1], name)
        sizes = [
            [None if axis in changing else size for axis, size in enumerate(seed.shape)]
            for seed, changing in zip(seeds, varying, strict=True)
        ]
        self._body(op, scope, captured, seeds, sizes)
        reverse = op.primitive is not FOR or not op.mode.reverse
        mode = LoopMode(reverse=reverse, over_members=op.mode.over_members)
        mirror = self.b.region(FOR, bounds + seeds, [scope], mode=mode)
        self._finish(mirror, self._linear(inputs(op), carried(op)), captured)
        return mirror

    def _recursion(self, op: Op, captured: list[Value]) -> Op:
        if op.primitive is RECURSIVE:
            self._recursions[op["label"]] = op, captured
        callee, captured = self._recursions[op["label"]]
        seeds = [self.take(each) for each in self._linear(op.results, callee.results) + captured]
        scopes = [self.b.scope(repeats=True)] if op is callee else []
        for scope in scopes:
            self._body(op, scope, captured, seeds, [[None] * seed.rank for seed in seeds])
        arguments = self._linear(inputs(op), carried(callee))
        types = [each.type.of_any_size() for each in arguments + captured]
        primitive = RECURSIVE if op is callee else RECURSE
        mirror = self.b.region(primitive, seeds, scopes, types, label=op["label"])
        self._finish(mirror, arguments, captured)
        return mirror

    def _body(
        self,
        op: Op,
        scope: Scope,
        captured: list[Value],
        seeds: list[Value],
        sizes: Sequence[Sequence[Value | None]],
    ) -> None:
        """A block that takes the cotangents of `op`'s yields and gives those of its parameters."""
        (block,), outside = op.blocks, self.totals
        names = [each.name for each in self._linear(op.results, op.results) + captured]
        with self.b.inside(scope):
            lanes = zip(seeds, names, sizes, strict=True)
            parameters = [self.b.parameter(seed.type, name, shape) for seed, name, shape in lanes]
            split = len(parameters) - len(captured)
            self.totals = dict(zip(captured, parameters[split:], strict=True))
            self._add_all(self._linear(block.yields, op.results), parameters[:split])
            self.transpose(block)
            leaving = self._linear(carried(op), carried(op)) + captured
            scope.block.yields = [self.take(each) for each in leaving]
        self.totals = outside

    def _finish(self, mirror: Op, arguments: list[Value], captured: list[Value]) -> None:
        for value, result in zip(captured, mirror.results[len(arguments) :], strict=True):
            self._set(value, result)
        self._add_all(arguments, mirror.results[: len(arguments)])
