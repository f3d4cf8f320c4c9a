"""Things as IR values: conversion to a dtype, truth, and broadcasting."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.pandas_values import is_table_class, values_of
from s2sgrad.core.records import Complex, Sparse, Table
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.context import Context, shape_template
from s2sgrad.frontend.objects.columns import Numbers, Rows, Stretch, value_of
from s2sgrad.frontend.things.classify import (
    as_number,
    class_of,
    describe,
    is_list,
    is_static,
    may_be_int,
    number_type,
    promoted,
)
from s2sgrad.frontend.things.values import (
    Array,
    DictView,
    Foreign,
    Maybe,
    Number,
    Object,
    OneOf,
    Range,
    Returned,
    Text,
    number,
)
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, ONE, TRUE, ZERO, DType, Value, const, known
from s2sgrad.library.containers import stacked_rows
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.creation import element_count, empty, pack
from s2sgrad.primitives.functions import absolute, isinf, isnan, trunc
from s2sgrad.primitives.indexing import Span, index, load, update
from s2sgrad.primitives.layout import broadcast, reshape, stretch
from s2sgrad.primitives.logic import equal, select

TOO_BIG = (
    "this integer outgrows 64 bits",
    "Compute it in floating point, or in np.uint64 if it is meant to wrap around.",
)


def is_array_like(thing: Any) -> bool:
    return isinstance(thing, Array | Table | tuple | list | Range | range) or is_list(thing)


def is_complex(cx: Context, thing: Any) -> bool:
    """Whether it is a complex number or array, or a nested list with one in it."""
    if isinstance(thing, Maybe):
        return is_complex(cx, thing.value)
    if is_list(thing):
        thing = cx.state.held_by(thing)
    if isinstance(thing, Stretch | Table):
        return is_complex(cx, thing.pool if isinstance(thing, Stretch) else thing.all_values)
    if isinstance(thing, Rows):
        return getattr(thing.kind, "container", None) is Complex or any(
            is_complex(cx, x) for x in leaves(thing.storage)
        )
    if isinstance(thing, tuple | list):
        return any(is_complex(cx, each) for each in thing)
    return isinstance(thing, Complex | complex | np.complexfloating)


def _as_array(cx: Context, thing: Any) -> Any:
    """A list as Python's own, or else as an array. The same for what can give an array."""
    thing = as_number(cx.opened(thing))
    if is_list(thing):
        rows = cx.contents(thing)
        if isinstance(rows, Rows) and isinstance(rows.kind, Numbers):
            return cx.wrap(
                index.apply(cx.b, [Span(ZERO, value_of(rows.count))], rows.storage.value)
            )
        return cx.call(stacked_rows, thing)
    if isinstance(thing, OneOf):
        return cx.call(np.array, thing)
    if isinstance(thing, Object) and hasattr(thing.kind, "__array__"):
        return cx.call(thing.kind.__array__, thing)
    return thing.all_values if isinstance(thing, Table) else as_plain_array(cx, thing)


def as_plain_array(cx: Context, thing: Any) -> Any:
    """`np.asarray` of an object of pandas'. Anything else as it is."""
    if isinstance(thing, Table):
        return exposed(cx, thing.all_values)
    return cx.call(values_of, thing) if is_table_class(class_of(thing)) else thing


def exposed(cx: Context, values: Any) -> Any:
    """Whether a later change to a table shows in such an array depends on pandas' version."""
    if isinstance(values, Complex):
        return Complex(exposed(cx, values.real), exposed(cx, values.imag))
    copy = cx.wrap(cx.read(values))
    cx.state.tie(copy.cell, cx.state.overlapping(values.cell))
    return copy


def type_of(cx: Context, thing: Any) -> tuple[DType, bool]:
    """The dtype and weakness of a number, an array or a nested list of them."""
    thing = _as_array(cx, thing)
    if isinstance(thing, Array):
        return thing.dtype, False
    if isinstance(thing, Complex):
        dtype, weak = type_of(cx, thing.real)
        return np.result_type(dtype, np.complex64), weak
    if isinstance(thing, tuple | list):
        return np.result_type(*[type_of(cx, each)[0] for each in thing] or [FLOAT]), False
    if isinstance(thing, Range | range):
        return INT, False
    scalar = number_type(thing)
    if scalar is not None:
        return scalar
    # NumPy can make arrays of these, so a handler must not take this for NumPy's own error.
    if (thing is None or isinstance(thing, str | dict)) and not cx.is_caught(TypeError):
        cx.fail(TypeError, f"a number or an array is needed, not {describe(thing)}")
    raise UnsupportedError(
        f"{describe(thing)} cannot be used as a number or an array",
        "Use real numbers and NumPy arrays of float64, float32, integers or booleans.",
    )


def common_dtype(cx: Context, things: Sequence[Any]) -> DType:
    return promoted([type_of(cx, each) for each in things])[0]


def operand(cx: Context, thing: Any, dtype: DType | None = None) -> Value:
    """The current value of a number or an array, converted as NumPy would."""
    thing = _as_array(cx, thing)
    own, weak = type_of(cx, thing)
    dtype = own if dtype is None else dtype
    if own.kind == "c" and weak:
        cx.fail(TypeError, "a real number is needed, not a complex one")
    if "c" in (own.kind, dtype.kind):
        raise UnsupportedError(
            "complex numbers are not supported here", "Work on their .real and .imag parts."
        )
    if isinstance(thing, tuple | list):
        return _stack(cx, [operand(cx, each, dtype) for each in thing], dtype)
    if isinstance(thing, Range | range):
        bounds = [
            x if isinstance(x, int) else number(x, True)
            for x in (thing.start, thing.stop, thing.step)
        ]
        thing = cx.call(np.arange, *bounds)
    if isinstance(thing, Array):
        return convert(cx.read(thing), dtype=dtype)
    if type(thing) is int and not INT_MIN <= thing <= INT_MAX:
        if dtype.kind == "f" or (dtype == np.uint64 and 0 <= thing < 2**64):
            return const(thing, dtype)
        raise UnsupportedError(*TOO_BIG)
    value = thing.value if isinstance(thing, Number) else const(thing, own)
    if dtype.kind in "iu" and value.is_float:
        value = truncated(cx, value)
    if weak and dtype.kind in "iu" and value.dtype == INT and dtype != INT:
        limits = np.iinfo(dtype)
        fits = (value >= int(limits.min)) & (value <= min(int(limits.max), INT_MAX))
        cx.require(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", value)
    return convert(value, dtype=dtype)


def truncated(cx: Context, value: Value) -> Value:
    """`int(value)`, for a float."""
    location = cx.location

    def error(number: float) -> Exception:
        if np.isfinite(number):
            return UnsupportedError(*TOO_BIG, location)
        kind = ValueError if np.isnan(number) else OverflowError
        return kind(f"cannot convert float {number} to integer")

    if cx.attempts:
        cx.require(~isnan(value), ValueError, "cannot convert float NaN to integer")
        cx.require(~isinf(value), OverflowError, "cannot convert float infinity to integer")
        cx.require_supported(absolute(value) < 2.0**63, *TOO_BIG)
        return convert(value, dtype=INT)
    failure = Failure(OverflowError, "cannot convert float {} to integer", location, error)
    cx.check(absolute(value) < 2.0**63, failure, [value])
    return convert(value, dtype=INT)


def _stack(cx: Context, items: list[Value], dtype: DType) -> Value:
    b = cx.b
    if not items:
        return b.emit(empty, 0, dtype=dtype)
    if not any(item.rank for item in items):
        return b.emit(pack, *items, sizes=(len(items),))
    first = items[0]
    for item in items[1:]:
        is_same: Value = const(item.rank == first.rank, BOOL)
        for pair in zip(first.shape, item.shape, strict=False):
            is_same &= equal(*pair)
        message = (
            f"cannot stack shapes {shape_template(first.rank)} and {shape_template(item.rank)}"
        )
        cx.require(is_same, ValueError, message, *first.shape, *item.shape)
    literals = [item.made_by(pack) for item in items]
    if None not in literals:
        elements = [each for op in literals if op for each in op.operands]
        return b.emit(pack, *elements, sizes=(len(items), *first.type.sizes))
    stacked = b.emit(empty, len(items), *first.shape, dtype=dtype)
    for k, item in enumerate(items):
        stacked = update.apply(b, [const(k), *[None] * item.rank], stacked, item)
    return stacked


def scalar(cx: Context, thing: Any, dtype: DType | None = None) -> Value:
    thing = cx.definite(thing)
    if is_array_like(thing) or thing is None or isinstance(thing, str):
        cx.fail(TypeError, f"a number is needed, not {describe(thing)}")
    return operand(cx, thing, dtype)


def integer(cx: Context, thing: Any, role: str, error: type[Exception] = TypeError) -> Value:
    """`operator.index(thing)`"""
    thing = as_number(cx.definite(thing))
    if isinstance(thing, OneOf):
        thing = cx.call(operator.index, thing)
    if not may_be_int(thing):
        cx.fail(error, f"{role} must be an integer, not {describe(thing)}")
    if isinstance(thing, Number) and thing.value.is_float:
        is_whole = equal(trunc(thing.value), thing.value) & (absolute(thing.value) < 2.0**53)
        cx.require(is_whole, error, f"{role} must be an integer, not {{}}", thing.value)
    return operand(cx, thing, INT)


def truth(cx: Context, thing: Any) -> Value:
    """`bool(thing)`"""
    if isinstance(thing, Maybe):
        arms = (lambda: number(truth(cx, thing.value), True)), lambda: bool(thing.otherwise)
        return truth(cx, cx.branch(thing.present, *arms))
    thing = cx.opened(thing)
    if isinstance(thing, OneOf):
        return truth(cx, cx.call(bool, thing))
    if isinstance(thing, Complex):
        return truth(cx, thing.real) | truth(cx, thing.imag)
    if isinstance(thing, DictView):
        return truth(cx, thing.mapping)
    kind = class_of(thing)
    if isinstance(thing, Table):
        cx.fail(ValueError, f"The truth value of a {kind.__name__} is ambiguous")
    if isinstance(thing, Object | tuple) and hasattr(kind, "__bool__"):
        return truth(cx, cx.call(kind.__bool__, thing))
    if isinstance(thing, Object | Range) or (isinstance(thing, tuple) and kind is not tuple):
        return truth(cx, not hasattr(kind, "__len__") or cx.call(len, thing))
    if isinstance(thing, Array):
        value = cx.read(thing)
        message = "the truth value of an array of {} elements is ambiguous: use .any() or .all()"
        cx.require(equal(element_count(value), 1), ValueError, message, element_count(value))
        return convert(load(reshape(value, 1), [ZERO]), dtype=BOOL)
    if isinstance(thing, Number):
        return convert(thing.value, dtype=BOOL)
    if isinstance(thing, Returned):
        return truth(cx, cx.call(operator.truth, thing))
    may_be_false = hasattr(thing, "__bool__") or hasattr(thing, "__len__")
    is_known = is_static(thing) or isinstance(thing, tuple | list | dict) or not may_be_false
    if isinstance(thing, Foreign | Text | Sparse) or not is_known:
        raise UnsupportedError(
            f"the truth of {describe(thing)} is not supported", "Compare numbers."
        )
    return const(bool(thing), BOOL)


def broadcast_together(
    cx: Context, values: Sequence[Value], error: type[Exception] = ValueError
) -> list[Value]:
    """Arrays come back with one shape, and scalars as they are."""
    shape: list[Value] = []
    for value in values:
        rank = max(len(shape), value.rank)
        pairs = list(zip(_padded(shape, rank), _padded(value.shape, rank), strict=True))
        fits: Value = TRUE
        for a, b in pairs:
            fits &= equal(a, b) | equal(a, 1) | equal(b, 1)
        templates = shape_template(len(shape)), shape_template(value.rank)
        message = "operands could not be broadcast together with shapes {} {}".format(*templates)
        cx.require(fits, error, message, *shape, *value.shape)
        shape = [_broadcast_size(a, b) for a, b in pairs]
    return [_expanded(cx, value, shape) for value in values]


def _broadcast_size(a: Value, b: Value) -> Value:
    if a is b or known(b) == 1:
        return a
    is_b_certain = known(equal(b, 1)) is False and known(equal(a, 1)) is None
    return b if is_b_certain else select(equal(a, 1), b, a)


def _padded(shape: Sequence[Value], rank: int) -> list[Value]:
    return [*[ONE] * (rank - len(shape)), *shape]


def broadcast_into(cx: Context, value: Value, shape: Sequence[Value]) -> Value:
    """`value` as the right side of an assignment to an array of this shape."""
    rank = max(len(shape), value.rank)
    fits: Value = TRUE
    for own, wanted in zip(_padded(value.shape, rank), _padded(shape, rank), strict=True):
        fits &= equal(own, wanted) | equal(own, 1)
    templates = shape_template(value.rank), shape_template(len(shape))
    message = "could not broadcast input array from shape {} into shape {}".format(*templates)
    cx.require(fits, ValueError, message, *value.shape, *shape)
    if value.rank > len(shape):
        value = index.apply(cx.b, [*[ZERO] * (rank - len(shape)), *[None] * len(shape)], value)
    return _expanded(cx, value, shape)


def _expanded(cx: Context, value: Value, shape: Sequence[Value]) -> Value:
    if not value.rank:
        return value
    b, lead = cx.b, len(shape) - value.rank
    repeated = [
        known(own) == 1 and known(shape[lead + k]) != 1 for k, own in enumerate(value.shape)
    ]
    kept = tuple(lead + k for k in range(value.rank) if not repeated[k])
    value = index.apply(b, [ZERO if each else None for each in repeated], value)
    for axis, target in enumerate(kept):
        value = b.emit(stretch, value, value.shape[axis], shape[target], axis=axis)
    return b.emit(broadcast, value, *shape, kept=kept)
