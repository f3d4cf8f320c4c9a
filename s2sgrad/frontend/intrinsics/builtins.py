"""Python's builtins that concern structure: lengths, types and iteration."""

import numbers
import operator
from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.core.trees import map_leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.iteration import elements, iterator, unpack
from s2sgrad.frontend.operands import integer, operand, type_of
from s2sgrad.frontend.subscripts import get_item, needs_constant
from s2sgrad.frontend.values import Array, Elements, Range, describe, number, number_type
from s2sgrad.ir.nodes import FALSE, ONE, ZERO, const
from s2sgrad.library import markers
from s2sgrad.primitives import arithmetic
from s2sgrad.primitives.logic import minimum, not_equal


@intrinsic(len)
def length(cx: Context, thing: Any, /) -> Any:
    thing = cx.definite(thing)
    if thing is None or number_type(thing) or isinstance(thing, Elements):
        cx.fail(TypeError, f"{describe(thing)} has no len()")
    return number(elements(cx, thing).count, weak=True)


@intrinsic(range)
def make_range(cx: Context, first: Any, stop: Any = None, step: Any = 1, /) -> Range:
    bounds = (0, first, step) if stop is None else (first, stop, step)
    values = [integer(cx, each, "an argument of range") for each in bounds]
    cx.require(not_equal(values[2], 0), ValueError, "range() arg 3 must not be zero")
    return Range(*values)


@intrinsic(enumerate)
def make_enumerate(cx: Context, iterable: Any, start: Any = 0) -> Elements:
    source, first = elements(cx, iterable), integer(cx, start, "the start of enumerate")
    pairs = Elements(source.count, lambda k: (number(k + first, True), source.at(k)), source.most)
    return iterator(cx, pairs)


@intrinsic(zip)
def make_zip(cx: Context, *iterables: Any, strict: bool = False) -> Elements:
    needs_constant(cx, [strict], "zip's `strict`")
    sources = [elements(cx, each) for each in iterables]
    count = sources[0].count if sources else ZERO
    for source in sources[1:]:
        if strict:
            message = "zip() arguments have lengths {} and {}"
            cx.require(~not_equal(count, source.count), ValueError, message, count, source.count)
        count = minimum(count, source.count)
    most = min((each.most for each in sources if each.most is not None), default=None)
    return iterator(cx, Elements(count, lambda k: tuple(each.at(k) for each in sources), most))


@intrinsic(reversed)
def make_reversed(cx: Context, sequence: Any, /) -> Any:
    if isinstance(sequence, Elements):
        cx.fail(TypeError, "an iterator is not reversible")
    source = elements(cx, sequence)
    backwards = Elements(source.count, lambda k: source.at(source.count - 1 - k), source.most)
    if isinstance(sequence, Range) and sequence.step is ONE:
        backwards.as_range = Range(sequence.stop - 1, sequence.start - 1, const(-1))
    return iterator(cx, backwards)


@intrinsic(tuple)
def make_tuple(cx: Context, iterable: Any = (), /) -> tuple[Any, ...]:
    return tuple(unpack(cx, iterable))


@intrinsic(list)
def make_list(cx: Context, iterable: Any = (), /) -> list[Any]:
    return unpack(cx, iterable)


@intrinsic(slice)
def make_slice(cx: Context, *bounds: Any) -> slice:
    return slice(*bounds)


@intrinsic(dict.get)
def dict_get(cx: Context, mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    needs_constant(cx, [key], "the key of a dict")
    return mapping.get(key, default)


for _view in (dict.keys, dict.values, dict.items):
    intrinsic(_view)(lambda cx, mapping, /, *, view=_view: list(view(mapping)))


@intrinsic(isinstance)
def is_instance(cx: Context, thing: Any, classes: Any, /) -> bool:
    thing = cx.definite(thing)
    kind = number_type(thing)
    if kind is not None and getattr(thing, "is_array", False):
        return isinstance(np.empty(()), classes)
    if kind is not None:
        example = kind[0].type(0)
        return isinstance(example.item() if kind[1] else example, classes)
    examples = {Array: np.empty(0), Range: range(0)}
    return isinstance(examples.get(type(thing), thing), classes)


@intrinsic(np.isscalar)
def is_scalar(cx: Context, element: Any) -> bool:
    return is_instance(cx, element, (numbers.Number, np.generic, str))


@intrinsic(stop_gradient)
def stop(cx: Context, x: Any) -> Any:
    def stopped(leaf: Any) -> Any:
        leaf = cx.definite(leaf)
        if not (isinstance(leaf, Array) or number_type(leaf)) or type_of(cx, leaf)[0].kind != "f":
            return leaf
        result = cx.wrap(arithmetic.stop_gradient(operand(cx, leaf)), type_of(cx, leaf)[1])
        if isinstance(leaf, Array):
            # In plain Python the two are one array.
            cx.state.tie(result.cell, cx.state.overlapping(leaf.cell))
        return result

    return map_leaves(stopped, x)


@intrinsic(markers.refuse)
def refuse(cx: Context, problem: str, remedy: str) -> None:
    cx.require_supported(FALSE, problem, remedy)


@intrinsic(markers.constant)
def constant(cx: Context, value: Any) -> Any:
    needs_constant(cx, [value], "this argument")
    return value


intrinsic(operator.getitem)(lambda cx, a, b, /: get_item(cx, a, b))
