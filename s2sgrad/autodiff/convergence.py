"""Decides whether a point is a root, from Newton's step there and in the problem's own units.

A small residual proves nothing, since an equation may have any factor. Two things are asked:

- The Jacobian hardly changes over the step. Then there is a root at its end, as in Kantorovich's
  theorem, and it has the Jacobian that the derivative uses.
- The step is negligible beside the unknown, or else beside the terms of the equations.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from s2sgrad.autodiff import magnitudes
from s2sgrad.autodiff.fragments import fragment
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import varied
from s2sgrad.ir.nodes import FALSE, TRUE, ZERO, Function, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.functions import absolute
from s2sgrad.primitives.linalg.matrices import count, everywhere
from s2sgrad.primitives.logic import maximum, select
from s2sgrad.primitives.reductions import max_

_ULPS = 4
# The share by which the Jacobian may change over a negligible step, and over any other.
_MOST_BEND, _MOST_BEND_NEAR_ZERO = 1e-2, 1e-3
# After a relative step this short, it is enough that Newton's method would converge. It does at a
# multiple root, and does not at a pole.
_SHORT_STEP = 1e-10
# The part of the step at which the Jacobian is taken again, and the passes of power iteration.
_PROBE, _PASSES = 0.25, 4
# The terms of an equation may be far larger than what they leave, so they count for less.
_WEIGHT_OF_TERMS = 1e-2
# How many times finer than `share` a solver's tolerance on a norm is taken to be, at most.
_RANGE_OF_NORMS = 1e4


class Tolerance(NamedTuple):
    """The error in an unknown `y` may be `share * |y| + slack`."""

    share: Value
    slack: Value
    # Whether the solver may have an absolute tolerance that `slack` does not tell of.
    is_guessed: bool


def is_root(
    b: Builder,
    residual: Function,
    arguments: Sequence[Value],
    inverse: Callable[[Value], Value],
    tolerance: Tolerance,
) -> Value:
    """Whether the first argument is one. `inverse` solves with the Jacobian there."""
    point = _Point(b, residual, arguments, inverse, tolerance)
    is_exact = everywhere(absolute(point.step) <= point.rounding * absolute(point.y))
    return _either(
        b, is_exact, lambda: b.branch(point.is_steady(), lambda: [point.is_near()], _no)[0]
    )


class _Point:
    def __init__(
        self,
        b: Builder,
        residual: Function,
        arguments: Sequence[Value],
        inverse: Callable[[Value], Value],
        tolerance: Tolerance,
    ) -> None:
        self.b, self.residual, self.inverse = b, residual, inverse
        self.y, self.parameters = arguments[0], arguments[1:]
        self.share, self.slack = (convert(x, dtype=self.y.dtype) for x in tolerance[:2])
        self.is_guessed = tolerance.is_guessed
        self.rounding = _ULPS * float(np.finfo(self.y.dtype).eps)
        self.misfit = self._misfit_at(self.y)
        self.step = inverse(self.misfit)

    def _misfit_at(self, y: Value) -> Value:
        return inline(self.b, self.residual, [y, *self.parameters])[0]

    def _slope_at(self, y: Value, direction: Value) -> Value:
        return jvp(self.b, self.residual, [y, *self.parameters], {0: direction})[1][0]

    def is_steady(self) -> Value:
        """Whether `inv(J) dJ` has a small spectral radius, which no change of units affects.

        Curvature shows on both sides of the point and a kink on one, so either side will do.
        """
        b, y, step = self.b, self.y, self.step
        is_short = everywhere(absolute(step) <= _SHORT_STEP * absolute(y))
        one, most, least = (const(x, y.dtype) for x in (1, _MOST_BEND, _MOST_BEND_NEAR_ZERO))
        limit = select(is_short, one, select(everywhere(self._is_negligible(step)), most, least))

        def shrinks(side: Value) -> Value:
            probe = y + convert(2 * side - 1, dtype=y.dtype) * _PROBE * step

            def iterate(k: Value, _: Value, direction: Value, bound: Value) -> list[Value]:
                change = self._slope_at(probe, direction) - self._slope_at(y, direction)
                direction = self.inverse(change) / (_PROBE * limit)
                has_shrunk = everywhere(absolute(direction) - bound <= 0)
                bound = maximum(bound, absolute(direction))
                return [~has_shrunk & (k + 1 < _PASSES), k + 1, has_shrunk, direction, bound]

            return b.repeat(TRUE, [ZERO, FALSE, step, absolute(step)], iterate)[1]

        def try_side(side: Value, _: Value) -> list[Value]:
            holds = shrinks(side)
            return [~holds & (side < 1), side + 1, holds]

        return b.repeat(TRUE, [ZERO, FALSE], try_side)[1]

    def is_near(self) -> Value:
        return _either(self.b, everywhere(self._is_negligible(self.step)), self._is_near_zero)

    def _is_negligible(self, step: Value) -> Value:
        return absolute(step) <= self.share * absolute(self.y) + self.slack

    def _is_near_zero(self) -> Value:
        """An unknown at or near 0 has no size of its own, so another measure has to be found."""
        b, y, arguments = self.b, self.y, [self.y, *self.parameters]
        terms = magnitudes.terms(b, self.residual, arguments)

        def past_rounding(misfit: Value) -> Value:
            return _except(absolute(misfit) <= self.rounding * terms, misfit)

        misfit = past_rounding(self.misfit)
        step = self.inverse(misfit)
        is_excused = self._is_negligible(step)
        if self.is_guessed:

            def go_on(_: Value, place: Value, __: Value, last: Value) -> list[Value]:
                new = self.inverse(past_rounding(self._misfit_at(place)))
                return [place - new, last, new]

            _, second, third = b.loop(const(2), [y - step, step, step], go_on, "k")
            is_excused |= self._is_within_an_absolute_tolerance(step, second, third)
        if y.rank:
            is_excused |= self._is_small_in_norm(_except(is_excused, step))
        moved = magnitudes.spread(b, self.residual, arguments, _except(is_excused, step))
        return everywhere(
            (moved <= _WEIGHT_OF_TERMS * self.share * terms) | (absolute(misfit) <= 0)
        )

    def _is_within_an_absolute_tolerance(self, step: Value, second: Value, third: Value) -> Value:
        """Either the root is 0, or a residual that bends is straight over a short step.

        In other units, the second cannot be told from a nearly linear problem that is far from
        solved. So there alone, the step has to be short as a plain number.
        """
        length = absolute(step)
        left = absolute(self.y - step - second) + absolute(third)
        is_zero = left <= self.share * maximum(length, absolute(second))
        if _is_affine(self.residual):
            return is_zero
        is_settled = is_zero | self._is_negligible(step)
        is_straight = everywhere(is_settled | (absolute(second) <= self.share * length))
        return is_zero | (is_straight & (length <= _WEIGHT_OF_TERMS * self.share))

    def _is_small_in_norm(self, step: Value) -> Value:
        """An iteration leaves the far tail of a field unresolved. A tail passes through all sizes
        on its way down, which an unknown in other units than its neighbours does not."""
        error, allowed = max_(absolute(step), axes=(0,)), self.share * absolute(self.y)
        return count((error <= allowed) & (allowed <= _RANGE_OF_NORMS * error)) > 0


def _is_affine(residual: Function) -> bool:
    """In its first parameter, at least piecewise."""

    def slope(b: Builder, direction: Value, *arguments: Value) -> list[Value]:
        return jvp(b, residual, arguments, {0: direction})[1]

    tangent = fragment("slope", [residual.parameters[0], *residual.parameters], slope)
    return tangent.outputs[0] not in varied(tangent.body, [tangent.parameters[1]])


def _except(flags: Value, x: Value) -> Value:
    return select(flags, const(0, x.dtype), x)


def _either(b: Builder, first: Value, second: Callable[[], Value]) -> Value:
    return b.branch(first, lambda: [TRUE], lambda: [second()])[0]


def _no() -> list[Value]:
    return [FALSE]
