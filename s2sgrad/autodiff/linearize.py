"""Forward mode: each operation is followed by its tangent, from the primitive's one rule."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import useful, varied
from s2sgrad.ir.nodes import INT, ZERO, Block, Function, Op, Type, Value
from s2sgrad.ir.regions import WHILE, is_region
from s2sgrad.ir.rewriter import Lane, Rewriter
from s2sgrad.primitives.creation import number_in, size, zeros_like
from s2sgrad.primitives.linalg import spectra


def jvp(
    b: Builder, function: Function, arguments: Sequence[Value], tangents: dict[int, Value]
) -> tuple[list[Value], list[Value]]:
    """Emit the outputs of `function` and their tangents, given those of some of its arguments."""
    linearizer = Linearizer(b, function, tangents)
    outputs = linearizer.inline(function.body, arguments)
    return outputs, [linearizer.tangent(each) for each in function.outputs]


def derivative_name(name: str) -> str:
    return name and f"d_{name}"


class Linearizer(Rewriter):
    def __init__(self, b: Builder, function: Function, tangents: dict[int, Value]) -> None:
        super().__init__(b)
        # A value that is not listed has a tangent of zero, for which no code is emitted.
        self.tangents = {function.parameters[k]: tangent for k, tangent in tangents.items()}
        self.active = varied(function.body, self.tangents)
        self.trip_counts: dict[Op, Value] = {}
        self._body = function.body

    @cached_property
    def useful(self) -> set[Value]:
        return useful(self._body)

    def tangent(self, old: Value) -> Value:
        return self.tangents[old] if old in self.tangents else zeros_like(self.b, self[old])

    def visit(self, op: Op) -> None:
        super().visit(op)
        if is_region(op) or not op.results or op.result not in self.active:
            return
        tangents = [self.tangents.get(each) for each in op.operands]
        if any(each is not None for each in tangents):
            primal = replace(op, operands=self.all(op.operands), results=[self[op.result]])
            with self.b.at(replace(op.origin, derived=True)):
                if spectra.needs_distinct_values(primal) and op.result in self.useful:
                    spectra.require_distinct_values(self.b, primal)
                tangent = op.primitive.jvp(self.b, primal, tangents)
            if tangent is not None and number_in(tangent) != 0:
                self.tangents[op.result] = tangent.called(derivative_name(op.result.name))

    def lanes(self, channel: Value, plain: Lane) -> list[Lane]:
        tangent = replace(plain, name=derivative_name(plain.name))
        return [plain, tangent] if channel in self.active else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self[source], self.tangent(source)] if channel in self.active else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        self.bind(channel, values[0])
        if channel in self.active:
            primal, tangent = values
            # Reverse mode never computes tangents, so no size may be read from one.
            tangent.shape = tuple(
                shared if _is_measured(own, tangent) else own
                for own, shared in zip(tangent.shape, primal.shape, strict=True)
            )
            self.tangents[channel] = tangent

    # Each `while` counts its iterations, for its transpose. Forward mode drops the count as dead.

    def threaded(self, op: Op) -> dict[Hashable, Lane]:
        return {op: Lane(Type(INT), "iterations")} if op.primitive is WHILE else {}

    def copy_region(self, op: Op) -> Op:
        if op.primitive is not WHILE:
            return super().copy_region(op)
        self.state[op] = ZERO
        loop = super().copy_region(op)
        self.trip_counts[loop] = self.state.pop(op)
        return loop

    def visit_block(self, op: Op, block: Block) -> None:
        super().visit_block(op, block)
        if op.primitive is WHILE:
            self.state[op] += 1


def _is_measured(length: Value, array: Value) -> bool:
    measurement = length.made_by(size)
    return measurement is not None and measurement.operands[0] is array
