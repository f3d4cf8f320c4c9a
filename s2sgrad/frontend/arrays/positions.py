"""Normalises indices and slices to positions in a sequence of a given size, with bounds checks."""

from typing import Any

from s2sgrad.frontend.arrays.operands import integer
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Maybe
from s2sgrad.ir.nodes import ONE, ZERO, Value, const, known
from s2sgrad.primitives.checks import in_bounds, wrap
from s2sgrad.primitives.indexing import Span
from s2sgrad.primitives.logic import maximum, minimum, not_equal, select


def position(cx: Context, index: Value, size: Value) -> Value:
    if cx.settings.options.boundscheck or known(in_bounds(index, size)) is False:
        message = "index {} is out of bounds for an axis of size {}"
        cx.require(in_bounds(index, size), IndexError, message, index, size)
    return wrap(index, size)


def span(cx: Context, key: slice, size: Value) -> Span | None:
    if key.start is None and key.stop is None and key.step is None:
        return None
    step = ONE if key.step is None else integer(cx, key.step, "a slice step")
    cx.require(not_equal(step, 0), ValueError, "slice step cannot be zero")
    ascends = step > 0
    low, high = select(ascends, 0, const(-1)), select(ascends, size, size - 1)

    def clipped(bound: Any, default: Value) -> Value:
        if bound is None:
            return default
        if isinstance(bound, Maybe):
            return select(bound.present, clipped(bound.value, default), default)
        value = integer(cx, bound, "a slice bound")
        return select(value < 0, maximum(value + size, low), minimum(value, high))

    start = clipped(key.start, select(ascends, low, high))
    stop = clipped(key.stop, select(ascends, high, low))
    return Span(start, range_length(start, stop, step), step)


def range_length(start: Value, stop: Value, step: Value) -> Value:
    ascends = step > 0
    distance, stride = select(ascends, stop - start, start - stop), select(ascends, step, -step)
    return maximum((distance - 1) // stride + 1, ZERO)
