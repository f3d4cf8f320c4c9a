"""Zero times infinity is zero only in the derivative of a finite result.

If `exp(z)` overflows in `log1p(exp(z))`, the slope of the logarithm is a zero that stands for a
tiny number. The result shows that, since it is infinite. Its derivative is then NaN, and not 0.
"""

import math
from collections.abc import Sequence

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.calls import all_ops
from s2sgrad.ir.nodes import FALSE, Block, Function, Value, const
from s2sgrad.primitives.arithmetic import scale, unscale
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.linalg.matrices import anywhere
from s2sgrad.primitives.logic import not_equal, select
from s2sgrad.primitives.rules import is_guarded


def needs_test(function: Function, derivative: Block) -> bool:
    """Only a first derivative does: its NaN passes to those after it."""
    has_guards = any(op.primitive in (scale, unscale) for op in all_ops(Function("", derivative)))
    return has_guards and not any(op.primitive is is_guarded for op in function.body.walk())


def overflows(results: Sequence[Value]) -> list[Value]:
    return [~isfinite(each) for each in results]


def unless_overflowed(
    b: Builder, gradients: Sequence[Value], masks: Sequence[Value], seeds: Sequence[Value]
) -> list[Value]:
    """`masks` are the `overflows` of the results that have these cotangents."""
    is_lost: Value = FALSE
    for mask, seed in zip(masks, seeds, strict=True):
        is_lost |= anywhere(mask & not_equal(seed, 0))
    return [_unless(b, each, is_lost) for each in gradients]


def tangent_unless_overflowed(b: Builder, tangent: Value, result: Value) -> Value:
    return _unless(b, tangent, ~isfinite(result)) if result.is_float else tangent


def _unless(b: Builder, tangent: Value, is_lost: Value) -> Value:
    """With plain products nothing changes: those give NaN by themselves."""
    nan, one = (const(each, tangent.dtype) for each in (math.nan, 1))
    with b.at(tangent.op.origin if tangent.op else b.origin):
        return (tangent * select(b.emit(is_guarded) & is_lost, nan, one)).called(tangent.name)
