"""The user's own derivative of a function, in whichever mode is asked for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from s2sgrad.autodiff.couplings import coupling_of
from s2sgrad.autodiff.linearize import TripCounts, jvp
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import Dependencies, channel_edges, closure, varied
from s2sgrad.ir.nodes import TRUE, Attribute, Function, Op, Value
from s2sgrad.ir.primitive import Primitive, Tangents
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.arithmetic import stop_gradient
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import empty, number_in, size, zeros_like
from s2sgrad.primitives.functions import absolute
from s2sgrad.primitives.linalg.matrices import count
from s2sgrad.primitives.python import call_python
from s2sgrad.primitives.rules import Identity, pushed


@dataclass(frozen=True, eq=False)
class Rule(Attribute):
    """The attribute of a `with_rule`, whose first `count` arguments have derivatives.

    Without `backward`, `forward` takes those, their tangents and the other arguments, and gives the
    result and its tangent. With it, `forward` takes the arguments and gives the result and
    residuals, and `backward` takes a cotangent and the residuals, and gives `count` cotangents.
    A rule for both modes has the other as `forward_mode`. Its other arguments come last.
    """

    name: str
    count: int
    forward: Function
    backward: Function | None = None
    forward_mode: "Rule | None" = None

    def is_linear(self) -> bool:
        if self.backward is not None:
            return _nonlinear_part(self.backward, [0]) is None
        return _nonlinear_part(self.forward, range(self.count, 2 * self.count)) is None

    def push(
        self, b: Builder, op: Op, tangents: Tangents, trip_counts: TripCounts | None
    ) -> list[Value]:
        """Emit the result and its tangent."""
        lines = {k: x for k, x in enumerate(tangents[1 : 1 + self.count]) if x is not None}
        if tangents[0] is not None:
            raise UnsupportedError(
                f"{self.name} has a custom rule, but uses a differentiated value that the rule "
                "does not cover: an outer variable, or one of its nondiff_argnums",
                "Pass that value as an ordinary argument, or through stop_gradient.",
                op.origin.location,
            )
        if not lines:
            return [op.result, zeros_like(b, op.result)]
        if self.backward is None:
            return self._by_forward_rule(b, op.operands[1:], lines, trip_counts)
        end = 1 + len(self.forward.parameters)
        if self.forward_mode is not None and trip_counts is None:
            arguments = op.operands[1 : 1 + self.count] + op.operands[end:]
            return self.forward_mode._by_forward_rule(b, arguments, lines, None)
        return self._by_backward_rule(b, op.operands[1:end], lines, trip_counts)

    def _by_forward_rule(
        self,
        b: Builder,
        arguments: list[Value],
        lines: dict[int, Value],
        trip_counts: TripCounts | None,
    ) -> list[Value]:
        own, others = arguments[: self.count], arguments[self.count :]
        zeros = [zeros_like(b, each) for each in own]
        directions = {self.count + k: each for k, each in lines.items()}
        culprit = _nonlinear_part(self.forward, list(directions))
        if culprit is None:
            # The same map, with no term for a zero tangent, and in products that transpose.
            outputs, tangents = jvp(
                b, self.forward, own + zeros + others, directions, trip_counts=trip_counts
            )
            if _may_have_offset(self.forward, range(self.count, 2 * self.count), [1]):
                self._require_zeros(b, outputs[1:], "defjvp", "tangents")
            return [outputs[0], tangents[1]]
        if trip_counts is not None:
            raise self._not_linear("defjvp", "tangents", "reverse", culprit)
        return inline(
            b, self.forward, own + [lines.get(k, x) for k, x in enumerate(zeros)] + others
        )

    def _by_backward_rule(
        self,
        b: Builder,
        arguments: list[Value],
        lines: dict[int, Value],
        trip_counts: TripCounts | None,
    ) -> list[Value]:
        assert self.backward is not None
        result, *residuals = inline(b, self.forward, arguments)
        backward = _giving(self.backward, [self.backward.outputs[k] for k in lines])
        if trip_counts is not None:
            options = {"backward": backward, "count": len(lines), "dtype": result.dtype}
            operands = [*result.shape, *lines.values(), *residuals]
            return [result, b.emit(pushed, *operands, rank=result.rank, **options)]
        if (culprit := _nonlinear_part(backward, [0])) is not None:
            raise self._not_linear("backward", "cotangent", "forward", culprit)
        reverse = Reverse(backward, [0], range(len(lines)), None)
        seeds = list(lines.values())
        at_zero, tangents = reverse.together(b, [zeros_like(b, result), *residuals], seeds)
        if _may_have_offset(backward, [0], range(len(lines))):
            self._require_zeros(b, at_zero, "backward", "cotangent")
        return [result, *tangents]

    def _require_zeros(self, b: Builder, at_zero: list[Value], rule: str, inputs: str) -> None:
        message = f"the {rule} rule of {self.name} has a term that does not scale with its {inputs}"
        failure = Failure(ValueError, message, b.origin.location)
        for each in at_zero:
            b.effect(require, count(absolute(each) > 0) < 1, TRUE, failure=failure)

    def _not_linear(self, rule: str, inputs: str, mode: str, culprit: Op) -> UnsupportedError:
        is_opaque = culprit.primitive is call_python
        return UnsupportedError(
            f"{mode} mode needs the {rule} rule of {self.name} to be linear in its {inputs}, "
            f"but it applies {culprit['label'] if is_opaque else culprit.primitive.name} there",
            "Use the other mode, or the other kind of rule.",
            culprit.origin.location,
        )


def _giving(function: Function, outputs: list[Value]) -> Function:
    return Function(function.name, replace(function.body, yields=outputs))


def _nonlinear_part(function: Function, positions: Sequence[int]) -> Op | None:
    """An operation that makes the outputs other than linear in those parameters."""
    moving = _dependent(function, positions)
    needed = Dependencies(function.body).slice(function.outputs).ops
    for op in function.body.walk():
        primitive = op.primitive
        if op not in needed or moving.isdisjoint(op.operands):
            continue
        if is_region(op) or primitive is size:
            continue
        if primitive is stop_gradient:
            if op.result in _outside_bodies(function):
                return op
            continue
        pair = coupling_of(Builder(), op)
        transposes = type(primitive).transpose is not Primitive.transpose
        if not (transposes or isinstance(primitive, Identity)) or op.result not in moving:
            return op
        if pair is not None and {pair.left, pair.right} <= moving:
            return op
    return None


def _dependent(function: Function, positions: Sequence[int]) -> set[Value]:
    """What varies with those parameters, also behind `stop_gradient`."""
    stops = [op for op in function.body.walk() if op.primitive is stop_gradient]
    seeds = [function.parameters[k] for k in positions]
    while True:
        moving = varied(function.body, seeds)
        hidden = [op.result for op in stops if op.operands[0] in moving and op.result not in moving]
        if not hidden:
            return moving
        seeds += hidden


def _outside_bodies(function: Function) -> set[Value]:
    """What the outputs depend on, other than through the body of a function with its own rule."""
    sources = defaultdict(list)
    for op in function.body.walk():
        operands = op.operands[isinstance(op.primitive, Identity) :] or op.operands
        for source, target in channel_edges(op) if is_region(op) else product(operands, op.results):
            sources[target].append(source)
    return closure(function.outputs, sources.__getitem__)


def _may_have_offset(function: Function, positions: Sequence[int], outputs: Sequence[int]) -> bool:
    """For a function that is affine in those parameters: whether to test that it is linear."""
    moving = varied(function.body, [function.parameters[k] for k in positions])
    terms = [function.outputs[k] for k in outputs]
    for op in Dependencies(function.body).slice(terms).ops:
        if is_region(op):
            terms += [source for source, target in channel_edges(op) if target in moving]
        elif op.results and op.result in moving and coupling_of(Builder(), op) is None:
            terms += op.operands
    return any(
        x.is_float and x not in moving and number_in(x) != 0 and not x.made_by(empty) for x in terms
    )
