"""Forward mode: each operation is followed by its tangent, from the primitive's one rule."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

from s2sgrad.autodiff.fragments import stand_ins
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.calls import emit_call
from s2sgrad.ir.dataflow import derivative_sources, useful, varied
from s2sgrad.ir.incremental import remembered
from s2sgrad.ir.nodes import INT, TRUE, ZERO, Block, Function, Op, Type, Value
from s2sgrad.ir.primitive import Tangents
from s2sgrad.ir.regions import WHILE, carried, is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.optimize.induction import bind_inductions, induction_steps
from s2sgrad.primitives.creation import number_in, size, zeros_like
from s2sgrad.primitives.linalg import spectra
from s2sgrad.primitives.python import call_python
from s2sgrad.primitives.rules import is_moving, with_rule

# Of each `while`. Tangents that are to be transposed are made with such a table, for filling.
TripCounts = dict[Op, Value]


def jvp(
    b: Builder,
    function: Function,
    arguments: Sequence[Value],
    *directions: dict[int, Value],
    trip_counts: TripCounts | None = None,
) -> list[list[Value]]:
    """Emit the outputs of `function`, and then their tangents for each direction.

    A direction gives the tangents of some of the arguments, by position.
    """
    linearizer = Linearizer(b, function, directions, trip_counts)
    outputs = linearizer.inline(function.body, arguments)
    ports = range(len(directions))
    return [outputs, *([linearizer.tangent(each, k) for each in function.outputs] for k in ports)]


def derivative_name(name: str) -> str:
    return name and f"d_{name}"


class Linearizer(Rewriter):
    def __init__(
        self,
        b: Builder,
        function: Function,
        directions: Sequence[dict[int, Value]],
        trip_counts: TripCounts | None,
    ) -> None:
        super().__init__(b)
        # A value that is not listed has a tangent of zero, for which no code is emitted.
        self.directions = [
            {function.parameters[k]: v for k, v in each.items()} for each in directions
        ]
        self.active = varied(function.body, self.directions[0])
        self.trip_counts = trip_counts
        self._body = function.body

    @cached_property
    def useful(self) -> set[Value]:
        return useful(self._body)

    def tangent(self, old: Value, direction: int = 0) -> Value:
        tangents = self.directions[direction]
        return tangents[old] if old in tangents else zeros_like(self.b, self[old])

    def visit(self, op: Op) -> None:
        if op.primitive is is_moving and op.operands[0] in self.active:
            self.bind(op.result, TRUE)
            return
        is_lost = op.attributes.get("sealed") and not self.active.isdisjoint(op.operands)
        if is_lost and not (op.result.is_float and op.result in self.useful):
            raise call_python.lost_derivative(op)
        super().visit(op)
        if is_region(op) or not op.results or op.result not in self.active:
            return
        primal = replace(op, operands=self.all(op.operands), results=[self[op.result]])
        for direction in self.directions:
            tangents = [direction.get(each) for each in op.operands]
            if all(each is None for each in tangents):
                continue
            operation = op.origin.operation or op.primitive.name
            with self.b.at(replace(op.origin, derived=True, operation=operation)):
                tangent = self.by_rule(op.result, primal, tangents)
            if tangent is not None and number_in(tangent) != 0:
                direction[op.result] = tangent.called(derivative_name(op.result.name))

    def moving_operands(self, call: Op) -> tuple[int, ...]:
        """The positions of those that have a tangent, and pass it on to a result."""
        sources = set().union(*derivative_sources(call["callee"]))
        return tuple(k for k in sorted(sources) if call.operands[k] in self.directions[0])

    def copy_call(self, op: Op) -> None:
        """One call gives the results and their tangents, in all directions."""
        if not (wrt := self.moving_operands(op)):
            return super().copy_call(op)
        callee, count = op["callee"], len(self.directions)
        of, operands = moving_outputs(callee, wrt), self.all(op.operands)
        writes, sums = (list(op.attributes.get(name, ())) for name in ("writes", "sums"))
        for direction in range(count):
            for k, j in op.attributes.get("writes", ()):
                if k in wrt and j in of:
                    place = len(operands) + wrt.index(k)
                    writes.append((place, len(op.results) + direction * len(of) + of.index(j)))
                    sums += [place] if k in op.attributes.get("sums", ()) else []
            operands += [self.tangent(op.operands[k], direction) for k in wrt]
        results = iter(emit_call(self.b, _pushed(callee, wrt, count), operands, writes, sums))
        self.bind_all(op.results, [next(results) for _ in op.results])
        for tangents in self.directions:
            for old in (op.results[j] for j in of):
                tangents[old] = next(results).called(derivative_name(old.name))
                tangents[old].shape = self[old].shape
        return None

    def by_rule(self, old: Value, op: Op, tangents: Tangents) -> Value | None:
        if op.primitive in (with_rule, call_python) and old not in self.useful:
            return None
        if op.primitive is with_rule:
            # The rule's own result takes over, and leaves the plain call dead.
            result, tangent = op["rule"].push(self.b, op, tangents, self.trip_counts)
            self.bind(old, result)
            return cast(Value, tangent)
        if spectra.needs_distinct_values(op) and old in self.useful:
            spectra.require_distinct_values(self.b, op)
        try:
            return op.primitive.jvp(self.b, op, tangents)
        except UnsupportedError as refusal:
            refusal.others = refusal.others + self._other_refusals(refusal)
            raise

    def _other_refusals(self, first: UnsupportedError) -> list[UnsupportedError]:
        """Those for the other calls to Python that this derivative would have to pass through."""
        calls = (op for op in self._body.walk() if op.primitive is call_python)
        needed = (op for op in calls if op.result in self.active and op.result in self.useful)
        found = {
            op.origin.location: op["failure"].exception(())
            for op in needed
            if "failure" in op.attributes
        }
        return [each for each in found.values() if each.location != first.location]

    def width(self, channel: Value) -> int:
        return len(self.directions) if channel in self.active else 0

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [plain, *[replace(plain, name=derivative_name(plain.name))] * self.width(channel)]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self[source], *(self.tangent(source, k) for k in range(self.width(channel)))]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        primal, *tangents = values
        self.bind(channel, primal)
        for direction, tangent in zip(self.directions, tangents, strict=False):
            share_sizes(tangent, primal.shape)
            direction[channel] = tangent

    def counts(self, op: Op) -> bool:
        return op.primitive is WHILE and self.trip_counts is not None

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        return {op: Port(Type(INT), "iterations")} if self.counts(op) else {}

    def copy_region(self, op: Op) -> Op:
        if op.primitive is not WHILE or self.trip_counts is None:
            return super().copy_region(op)
        self.state[op] = ZERO
        loop = super().copy_region(op)
        self.trip_counts[loop] = self.state.pop(op)
        return loop

    def visit_block(self, op: Op, block: Block) -> None:
        if self.counts(op):
            bind_inductions(self, op, induction_steps(op), self.state[op], carried(op))
        super().visit_block(op, block)
        if self.counts(op):
            self.state[op] += 1


def moving_outputs(callee: Function, wrt: Sequence[int]) -> list[int]:
    return [
        k for k, sources in enumerate(derivative_sources(callee)) if not sources.isdisjoint(wrt)
    ]


def _pushed(callee: Function, wrt: tuple[int, ...], count: int) -> Function:
    """The callee, which also takes and gives tangents in `count` directions."""

    def push() -> Function:
        b, originals = Builder(), callee.parameters + [callee.parameters[k] for k in wrt] * count
        values = stand_ins(b, originals)
        primals, tangents = values[: len(callee.parameters)], iter(values[len(callee.parameters) :])
        directions = [{k: next(tangents) for k in wrt} for _ in range(count)]
        for each in values[len(primals) :]:
            each.name = derivative_name(each.name)
        outputs, *lines = jvp(b, callee, primals, *directions)
        outputs += [each[k] for each in lines for k in moving_outputs(callee, wrt)]
        return b.finish(f"{callee.name}_jvp", outputs)

    if (key := (jvp, wrt, count)) not in callee.memo:
        callee.memo[key] = remembered("jvp", callee, [wrt, count], push)
    found: Function = callee.memo[key]
    return found


def share_sizes(derivative: Value, shape: Sequence[Value]) -> None:
    """Reverse mode never computes tangents, so no size may be read from one."""
    pairs = zip(derivative.shape, shape, strict=True)
    derivative.shape = tuple(new if _is_measured(own, derivative) else own for own, new in pairs)


def _is_measured(length: Value, array: Value) -> bool:
    measurement = length.made_by(size)
    return measurement is not None and measurement.operands[0] is array
