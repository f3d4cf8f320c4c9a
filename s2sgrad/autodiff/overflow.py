"""Zero times infinity is zero only in the derivative of a finite result.

If `exp(z)` overflows in `log1p(exp(z))`, the slope of the logarithm is a zero that stands for a
tiny number. The result shows that, since it is infinite. Its derivative is then NaN, and not 0.
"""

import math
from collections.abc import Sequence

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, Value, const
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.linalg.matrices import count
from s2sgrad.primitives.logic import not_equal, select
from s2sgrad.primitives.rules import is_guarded


def overflows(results: Sequence[Value]) -> list[Value]:
    return [~isfinite(each) for each in results]


def unless_overflowed(
    b: Builder, gradients: Sequence[Value], masks: Sequence[Value], seeds: Sequence[Value]
) -> list[Value]:
    """`masks` are the `overflows` of the results that have these cotangents."""
    is_lost: Value = FALSE
    for mask, seed in zip(masks, seeds, strict=True):
        matters = mask & not_equal(seed, 0)
        is_lost |= count(matters) > 0 if matters.rank else matters
    return [tangent_unless(b, each, is_lost) for each in gradients]


def tangent_unless(b: Builder, tangent: Value, is_lost: Value) -> Value:
    """With plain products nothing changes: those give NaN by themselves."""
    nan, one = (const(each, tangent.dtype) for each in (math.nan, 1))
    return tangent * select(b.emit(is_guarded) & is_lost, nan, one)
