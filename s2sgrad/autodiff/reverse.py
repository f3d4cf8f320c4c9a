"""Reverse mode, derived from forward mode."""

from collections.abc import Sequence
from functools import partial

from s2sgrad.autodiff.adjoint import Adjoint
from s2sgrad.autodiff.calls import SplittingLinearizer
from s2sgrad.autodiff.checkpoints import Budget, mark_starts
from s2sgrad.autodiff.linearize import TripCounts, derivative_name
from s2sgrad.autodiff.overflow import needs_test, overflows, unless_overflowed
from s2sgrad.autodiff.residuals import nests
from s2sgrad.autodiff.sweeps import BackwardSweep, ForwardSweep, Plan, run_together
from s2sgrad.autodiff.transpose import Transposer
from s2sgrad.core.errors import InternalError
from s2sgrad.ir.builder import Builder, Scope
from s2sgrad.ir.dataflow import Dependencies, varied
from s2sgrad.ir.nodes import Block, Function, Op, Origin, Value
from s2sgrad.ir.regions import is_region
from s2sgrad.optimize.inlining import inline_calls
from s2sgrad.optimize.sink import sink


class Reverse:
    """The sweeps of `function`, from cotangents of the outputs `of` to the parameters `wrt`."""

    def __init__(
        self,
        function: Function,
        wrt: Sequence[int],
        of: Sequence[int],
        budget: Budget | None,
        *,
        tests_overflow: bool = False,
        sums: Sequence[int] = (),
        stable: Sequence[int] | None = None,
    ) -> None:
        """One that `tests_overflow` compares its cotangents, and so is not linear in them.

        For a callee, the gradients at `sums` start from further seeds. For `stable` see `Sweeps`.
        """
        b, self.budget, function = Builder(), budget, inline_calls(function, _sums_narrow_floats)
        self.parameters = [b.parameter(each.type, each.name) for each in function.parameters]
        inputs = [_derivative_of(b, self.parameters[k]) for k in wrt]
        trip_counts: TripCounts = {}
        linearizer = SplittingLinearizer(
            *(b, function, [dict(zip(wrt, inputs, strict=True))], trip_counts),
            reverse=partial(Reverse, budget=budget),
            key=budget,
            stable=None if stable is None else {function.parameters[k] for k in stable},
        )
        self.outputs = linearizer.inline(function.body, self.parameters)
        ends = [linearizer.tangent(function.outputs[k]) for k in of]
        forward = b.finish(function.name, self.outputs + ends)
        tangents = varied(forward.body, inputs)
        linear = tangents & Dependencies(forward.body).slice(ends).values
        useless = tangents - linear
        for block, _ in nests(forward.body):
            block.ops = [op for op in block.ops if is_region(op) or useless.isdisjoint(op.results)]
        # A tangent that one branch alone uses then has its adjoint in that branch alone.
        sink(forward, tangents.__contains__)

        b.scopes, b.origin = [Scope(Block(), b.facts)], Origin(derived=True)
        self.seeds = [_derivative_of(b, self.outputs[k]) for k in of]
        self.seeds += [_derivative_of(b, self.parameters[k]) for k in sums]
        transposer = Transposer(b, linear, trip_counts)
        transposer.totals = {
            inputs[wrt.index(k)]: x for k, x in zip(sums, self.seeds[len(of) :], strict=True)
        }
        for end, seed in zip(ends, self.seeds, strict=False):
            transposer.add(end, seed)
        transposer.transpose(forward.body)
        backward = b.finish(function.name, [transposer.take(each) for each in inputs])
        self._checked = list(of) * (tests_overflow and needs_test(function, backward.body))
        starts = mark_starts(forward.body, budget)
        self.adjoint = Adjoint(forward.body, backward.body, transposer.mirrors, tangents, starts)
        self.adjoint.stable_arguments = {self.parameters[k] for k in stable or ()}

    def _plan(self, together: bool) -> Plan:
        adjoint = self.adjoint
        return Plan(adjoint, adjoint.forward, adjoint.backward, self.outputs, self.budget, together)

    def together(
        self, b: Builder, arguments: Sequence[Value], seeds: Sequence[Value]
    ) -> tuple[list[Value], list[Value]]:
        """Emit the outputs and the gradients, for cotangents that are known beforehand."""
        given = dict(zip(self.parameters, arguments, strict=True))
        cotangents = dict(zip(self.seeds, seeds, strict=True))
        plan = self._plan(together=True)
        outputs, gradients = run_together(b, plan, given, cotangents, _unbound, self.outputs)
        masks = overflows([outputs[k] for k in self._checked])
        return outputs, unless_overflowed(b, gradients, masks, seeds[: len(masks)])

    def forward(
        self, b: Builder, arguments: Sequence[Value], thrift: float = 0.0
    ) -> tuple[list[Value], list[Value]]:
        """Emit the outputs, and the residuals that `backward` takes. For `thrift` see `Adjoint`."""
        self.adjoint.thrift = thrift
        self._apart = self._plan(together=False)
        sweep = ForwardSweep(b, self._apart, _unbound)
        saved = sweep.run_early(dict(zip(self.parameters, arguments, strict=True)))
        self._keys = list(saved)
        outputs = sweep.all(self.outputs)
        return outputs, [*saved.values(), *overflows([outputs[k] for k in self._checked])]

    def backward(
        self, b: Builder, residuals: Sequence[Value], seeds: Sequence[Value]
    ) -> list[Value]:
        saved, masks = dict(zip(self._keys, residuals, strict=False)), residuals[len(self._keys) :]
        sweep = BackwardSweep(b, self._apart, saved, _unbound, None)
        gradients = sweep.run_block(dict(zip(self.seeds, seeds, strict=True)))
        return unless_overflowed(b, gradients, masks, seeds[: len(masks)])


def _derivative_of(b: Builder, value: Value) -> Value:
    return b.parameter(value.type, derivative_name(value.name), value.shape)


def _sums_narrow_floats(call: Op) -> bool:
    """A long float32 sum keeps its digits only where lowering sees all of it."""
    return any(x.rank and x.is_float and x.dtype.itemsize < 8 for x in call.operands)


def _unbound(value: Value) -> Value:
    raise InternalError(f"{value!r} is not available to the backward sweep")
