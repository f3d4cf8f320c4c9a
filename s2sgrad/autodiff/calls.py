"""Reverse mode through a call: the callee is split into two sweeps, which all like calls share.

    y = flux(c, p)      ->      y, *residuals = flux_forward(c, p)
                                ...
                                d_c, d_p = flux_backward(c, p, *residuals, d_y, d_p)

The residuals are ordinary values of the caller, which stores or recomputes them. The backward sweep
adds into the cotangent of an array, so that reading one element of it costs O(1).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from s2sgrad.autodiff.fragments import stand_ins
from s2sgrad.autodiff.linearize import Linearizer, derivative_name, moving_outputs
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.calls import emit_call
from s2sgrad.ir.dataflow import overwritten_in, viewed
from s2sgrad.ir.incremental import remembered
from s2sgrad.ir.nodes import Const, Op, Value
from s2sgrad.ir.regions import Call
from s2sgrad.optimize.dead_code import remove_dead_code

# linear_call(*residuals, *tangents; sweeps): the tangents of a call. It is only ever transposed.
linear_call = Call("linear_call")

# A callee gives at most this many numbers as residuals, if it can compute the others again. So
# their count does not grow with the depth of calls.
MOST_RESIDUALS = 8
# How much dearer than in a loop it is to store a number: at first, and past that count.
_THRIFTS = (20.0, 1e4)


class Sweeps:
    """The two sweeps of a callee, for some of its parameters. `reverse` makes a `Reverse`.

    The arrays at `stable` keep their contents, so the backward sweep may read them for nothing.
    """

    def __init__(
        self, call: Op, wrt: Sequence[int], stable: Sequence[int], reverse: Callable[..., Any]
    ) -> None:
        callee, written = call["callee"], dict(call.attributes.get("writes", ()))
        self.wrt, self.of = wrt, moving_outputs(callee, wrt)
        self.sums = [k for k in wrt if callee.parameters[k].rank and k not in written]
        derivative = reverse(callee, wrt, self.of, sums=self.sums, stable=stable)
        for thrift in _THRIFTS:
            b = Builder()
            parameters = [b.parameter(each.type, each.name) for each in callee.parameters]
            outputs, residuals = derivative.forward(b, parameters, thrift)
            saved = [x for x in dict.fromkeys(residuals) if not isinstance(x, Const)]
            own = [x for x in saved if x not in parameters and x not in outputs]
            if sum(not each.rank for each in own) <= MOST_RESIDUALS:
                break
        self.forward = remove_dead_code(b.finish(f"{callee.name}_forward", outputs + own))
        # Where each residual is found, among the operands and then the results of a call.
        self.places = sorted(map((parameters + outputs + own).index, saved))
        saved = [(parameters + outputs + own)[k] for k in self.places]
        self.has_own_residuals = bool(own)

        b, ends = Builder(), [outputs[k] for k in self.of] + [parameters[k] for k in self.sums]
        values = stand_ins(b, saved + ends)
        seeds, given = values[len(saved) :], dict(zip(saved, values, strict=False))
        for seed, end in zip(seeds, ends, strict=True):
            seed.name = derivative_name(end.name or "result")
        gradients = derivative.backward(b, [given.get(each, each) for each in residuals], seeds)
        self.backward = remove_dead_code(b.finish(f"{callee.name}_backward", gradients))
        first_sum = len(saved) + len(self.of)
        self._sums = range(first_sum, first_sum + len(self.sums))
        self._writes = [(at, wrt.index(k)) for at, k in zip(self._sums, self.sums, strict=True)]
        self._writes += [
            (len(saved) + self.of.index(j), wrt.index(k))
            for k, j in written.items()
            if k in wrt and j in self.of
        ]

    def transpose(
        self, b: Builder, op: Op, take: Callable[[Value], Value]
    ) -> list[tuple[Value, Value]]:
        """Gives each tangent among the operands with its share. `take` removes a cotangent."""
        residuals, tangents = op.operands[: len(self.places)], op.operands[len(self.places) :]
        seeds = map(take, [*op.results, *(tangents[self.wrt.index(k)] for k in self.sums)])
        results = emit_call(b, self.backward, [*residuals, *seeds], self._writes, self._sums)
        for result, tangent in zip(results, tangents, strict=True):
            result.shape = tangent.shape
        return list(zip(tangents, results, strict=True))


class SplittingLinearizer(Linearizer):
    """Linearizes for reverse mode. `stable` has the parameters that keep their contents, if the
    function is itself a callee."""

    def __init__(
        self, *arguments: Any, reverse: Callable[..., Any], key: Any, stable: set[Value] | None
    ) -> None:
        super().__init__(*arguments)
        self._reverse, self._key, self._stable = reverse, key, stable
        self._consumed: set[Value] | None = None

    def is_stable(self, array: Value) -> bool:
        if self._consumed is None:
            self._consumed = overwritten_in(self._body)
        base = viewed(array)
        is_outermost = base.block is self._body if self._stable is None else base in self._stable
        return bool(array.rank) and is_outermost and base not in self._consumed

    def copy_call(self, op: Op) -> None:
        if not (wrt := self.moving_operands(op)):
            return super().copy_call(op)
        stable = tuple(k for k, each in enumerate(op.operands) if self.is_stable(each))
        callee = op["callee"]
        memo, key = callee.memo, (wrt, stable, op.attributes.get("writes"), self._key)
        if key not in memo:
            split = partial(Sweeps, op, wrt, stable, self._reverse)
            memo[key] = remembered("sweeps", callee, key, split)
        b, sweeps, operands = self.b, memo[key], self.all(op.operands)
        results = emit_call(b, **op.attributes | {"callee": sweeps.forward}, operands=operands)
        self.bind_all(op.results, results[: len(op.results)])
        given = [(operands + results)[k] for k in sweeps.places]
        given += [self.tangent(op.operands[k]) for k in wrt]
        linear = Op(linear_call, given, {"sweeps": sweeps}, origin=replace(op.origin, derived=True))
        b.block.ops.append(linear)
        b.define_results(linear, [(results[k], results[k].shape) for k in sweeps.of])
        for k, tangent in zip(sweeps.of, linear.results, strict=True):
            self.directions[0][op.results[k]] = tangent.called(derivative_name(op.results[k].name))
        return None
