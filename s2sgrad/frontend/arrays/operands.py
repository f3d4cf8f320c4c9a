"""Converts abstract values to IR values, with NumPy's rules for dtypes, truth and broadcasting."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.pandas_values import is_table_class, values_of
from s2sgrad.core.records import Complex, Sparse, Structured, Table
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.context import Context, shape_template
from s2sgrad.frontend.objects.array_classes import refuse_in_plain_code
from s2sgrad.frontend.objects.dynamic_lists import Numbers, Rows, Stretch, ir_value
from s2sgrad.frontend.values.classify import (
    as_number,
    class_of,
    describe,
    is_list,
    may_be_int,
    number_type,
    promoted,
)
from s2sgrad.frontend.values.symbolic import (
    Array,
    DictView,
    Maybe,
    Number,
    Object,
    OneOf,
    Range,
    Returned,
    Text,
    bounds_of,
    number,
)
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import BOOL, FALSE, FLOAT, INT, ONE, ZERO, DType, Value, const, known
from s2sgrad.library.containers import stacked_rows
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.creation import element_count, empty, pack
from s2sgrad.primitives.functions import absolute, isinf, isnan, trunc
from s2sgrad.primitives.indexing import Span, index, load, update
from s2sgrad.primitives.layout import broadcast, reshape, stretch
from s2sgrad.primitives.logic import all_of, equal, select
from s2sgrad.signature.placeholders import Foreign

TOO_BIG = (
    "this integer outgrows 64 bits",
    "Compute it in floating point, or in np.uint64 if it is meant to wrap around.",
)


class OtherDataError(UnsupportedError):
    """An array would hold something other than numbers, so only Python can make it."""


def is_array_like(obj: Any) -> bool:
    return isinstance(obj, Array | Table | tuple | list | Range | range) or is_list(obj)


def is_complex(cx: Context, obj: Any) -> bool:
    """Whether it is a complex number or array, or a nested list with one in it."""
    if isinstance(obj, Maybe):
        return is_complex(cx, obj.value)
    if is_list(obj):
        obj = cx.state.held_by(obj)
    if isinstance(obj, Stretch | Table):
        return is_complex(cx, obj.pool if isinstance(obj, Stretch) else obj.all_values)
    if isinstance(obj, Rows):
        return getattr(obj.kind, "container", None) is Complex or any(
            is_complex(cx, x) for x in leaves(obj.storage)
        )
    if isinstance(obj, tuple | list):
        return any(is_complex(cx, each) for each in obj)
    return isinstance(obj, Complex | complex | np.complexfloating)


def _as_array(cx: Context, obj: Any) -> Any:
    """Returns a list of known length as Python's own, and any other array-like as an array."""
    if type(obj) is float or (type(obj) is Number and not obj.identities):
        return obj
    obj = as_number(cx.opened(obj))
    if is_list(obj):
        rows = cx.contents(obj)
        if isinstance(rows, Rows) and isinstance(rows.kind, Numbers):
            return cx.wrap(
                index.apply(cx.b, [Span(ZERO, ir_value(rows.count))], rows.storage.value)
            )
        return cx.call(stacked_rows, obj)
    if isinstance(obj, OneOf):
        return cx.call(np.array, obj)
    if isinstance(obj, Object) and hasattr(obj.kind, "__array__"):
        refuse_in_plain_code(cx, obj)
        return cx.call(obj.kind.__array__, obj)
    if isinstance(obj, Object) and _is_sequence(obj.kind):
        return _as_array(cx, cx.call(list, obj))
    return obj.all_values if isinstance(obj, Table) else as_plain_array(cx, obj)


def _is_sequence(kind: type) -> bool:
    return hasattr(kind, "__len__") and hasattr(kind, "__getitem__") and not hasattr(kind, "keys")


def as_plain_array(cx: Context, obj: Any) -> Any:
    """`np.asarray` of an object of pandas'. Anything else as it is."""
    if isinstance(obj, Table):
        return exposed(cx, obj.all_values)
    return cx.call(values_of, obj) if is_table_class(class_of(obj)) else obj


def exposed(cx: Context, values: Any) -> Any:
    """Returns a table's values as a copy that may overlap them: pandas' versions differ on that."""
    if isinstance(values, Complex):
        return Complex(exposed(cx, values.real), exposed(cx, values.imag))
    copy = cx.wrap(cx.read(values))
    cx.state.add_copy(copy, values)
    return copy


def type_of(cx: Context, obj: Any) -> tuple[DType, bool]:
    """The dtype and weakness of a number, an array or a nested list of them."""
    obj = _as_array(cx, obj)
    if isinstance(obj, Array):
        return obj.dtype, False
    if isinstance(obj, Complex):
        dtype, weak = type_of(cx, obj.real)
        return np.result_type(dtype, np.complex64), weak
    if isinstance(obj, tuple | list):
        return np.result_type(*[type_of(cx, each)[0] for each in obj] or [FLOAT]), False
    if isinstance(obj, Range | range):
        return INT, False
    scalar = number_type(obj)
    if scalar is not None:
        return scalar
    raise OtherDataError(
        f"{describe(obj)} cannot be used as a number or an array",
        "Use real numbers and NumPy arrays of float64, float32, integers or booleans.",
    )


def common_dtype(cx: Context, objs: Sequence[Any]) -> DType:
    return promoted([type_of(cx, each) for each in objs])[0]


def operand(cx: Context, obj: Any, dtype: DType | None = None) -> Value:
    """The current value of a number or an array, converted as NumPy would."""
    obj = _as_array(cx, obj)
    own, weak = type_of(cx, obj)
    dtype = own if dtype is None else dtype
    if own.kind == "c" and weak:
        cx.fail(TypeError, "a real number is needed, not a complex one")
    if "c" in (own.kind, dtype.kind):
        raise UnsupportedError(
            "complex numbers are not supported here", "Work on their .real and .imag parts."
        )
    if isinstance(obj, tuple | list):
        return _stack(cx, [operand(cx, each, dtype) for each in obj], dtype)
    if isinstance(obj, Range | range):
        obj = cx.call(np.arange, *bounds_of(obj))
    if isinstance(obj, Array):
        return convert(cx.read(obj), dtype=dtype)
    if type(obj) is int and not INT_MIN <= obj <= INT_MAX:
        if dtype.kind == "f" or (dtype == np.uint64 and 0 <= obj < 2**64):
            return const(obj, dtype)
        raise UnsupportedError(*TOO_BIG)
    value = obj.value if isinstance(obj, Number) else const(obj, own)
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

    if cx.handlers.try_blocks:
        cx.require(~isnan(value), ValueError, "cannot convert float NaN to integer")
        cx.require(~isinf(value), OverflowError, "cannot convert float infinity to integer")
        cx.require_supported(absolute(value) < 2.0**63, *TOO_BIG)
    else:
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
        require_same_shape(cx, first, item, "cannot stack shapes {} and {}")
    literals = [item.made_by(pack) for item in items]
    if None not in literals:
        elements = [each for op in literals if op for each in op.operands]
        return b.emit(pack, *elements, sizes=(len(items), *first.type.sizes))
    stacked = b.emit(empty, len(items), *first.shape, dtype=dtype)
    for k, item in enumerate(items):
        stacked = update.apply(b, [const(k), *[None] * item.rank], stacked, item)
    return stacked


def require_same_shape(cx: Context, a: Value, b: Value, message: str) -> None:
    is_same = all_of(map(equal, a.shape, b.shape)) if a.rank == b.rank else FALSE
    require_of_shapes(cx, is_same, ValueError, message, a.shape, b.shape)


def require_of_shapes(
    cx: Context, holds: Value, error: type[Exception], message: str, *shapes: Sequence[Value]
) -> None:
    """Like `cx.require`, where each field of `message` shows a whole shape."""
    message = message.format(*(shape_template(len(shape)) for shape in shapes))
    cx.require(holds, error, message, *(size for shape in shapes for size in shape))


def scalar(cx: Context, obj: Any, dtype: DType | None = None) -> Value:
    obj = cx.definite(obj)
    if is_array_like(obj) or obj is None or isinstance(obj, str):
        cx.fail(TypeError, f"a number is needed, not {describe(obj)}")
    return operand(cx, obj, dtype)


def integer(cx: Context, obj: Any, role: str, error: type[Exception] = TypeError) -> Value:
    """`operator.index(obj)`"""
    obj = as_number(cx.definite(obj))
    if isinstance(obj, OneOf):
        obj = cx.call(operator.index, obj)
    if not may_be_int(obj):
        cx.fail(error, f"{role} must be an integer, not {describe(obj)}")
    if isinstance(obj, Number) and obj.value.is_float:
        is_whole = equal(trunc(obj.value), obj.value) & (absolute(obj.value) < 2.0**53)
        cx.require(is_whole, error, f"{role} must be an integer, not {{}}", obj.value)
    return operand(cx, obj, INT)


def truth(cx: Context, obj: Any) -> Value:
    """`bool(obj)`"""
    if isinstance(obj, Maybe):
        arms = (lambda: number(truth(cx, obj.value), True)), lambda: bool(obj.otherwise)
        return truth(cx, cx.branch(obj.present, *arms))
    obj = cx.opened(obj)
    if isinstance(obj, OneOf):
        return truth(cx, cx.call(bool, obj))
    if isinstance(obj, Complex):
        return truth(cx, obj.real) | truth(cx, obj.imag)
    if isinstance(obj, DictView):
        return truth(cx, obj.mapping)
    kind = class_of(obj)
    if isinstance(obj, Table):
        cx.fail(ValueError, f"The truth value of a {kind.__name__} is ambiguous")
    if isinstance(obj, Object | tuple) and hasattr(kind, "__bool__"):
        return truth(cx, cx.call(kind.__bool__, obj))
    if isinstance(obj, Object | Range) or (isinstance(obj, tuple) and kind is not tuple):
        return truth(cx, not hasattr(kind, "__len__") or cx.call(len, obj))
    if isinstance(obj, Array):
        value = cx.read(obj)
        message = "the truth value of an array of {} elements is ambiguous: use .any() or .all()"
        cx.require(equal(element_count(value), 1), ValueError, message, element_count(value))
        return convert(load(reshape(value, 1), [ZERO]), dtype=BOOL)
    if isinstance(obj, Number):
        return convert(obj.value, dtype=BOOL)
    if isinstance(obj, Returned):
        return truth(cx, cx.call(operator.truth, obj))
    may_be_false = hasattr(obj, "__bool__") or hasattr(obj, "__len__")
    is_known = is_static(obj) or isinstance(obj, tuple | list | dict) or not may_be_false
    if isinstance(obj, Foreign | Text | Sparse | Structured) or not is_known:
        raise UnsupportedError(f"the truth of {describe(obj)} is not supported", "Compare numbers.")
    return const(bool(obj), BOOL)


def broadcast_together(
    cx: Context, values: Sequence[Value], error: type[Exception] = ValueError
) -> list[Value]:
    """Broadcasts the arrays among `values` to one shape, and leaves the scalars as they are."""
    shape: list[Value] = []
    for value in values if any(each.rank for each in values) else ():
        rank = max(len(shape), value.rank)
        pairs = list(zip(_padded(shape, rank), _padded(value.shape, rank), strict=True))
        fits = all_of(equal(a, b) | equal(a, 1) | equal(b, 1) for a, b in pairs)
        message = "operands could not be broadcast together with shapes {} {}"
        require_of_shapes(cx, fits, error, message, shape, value.shape)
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
    pairs = zip(_padded(value.shape, rank), _padded(shape, rank), strict=True)
    fits = all_of(equal(own, wanted) | equal(own, 1) for own, wanted in pairs)
    message = "could not broadcast input array from shape {} into shape {}"
    require_of_shapes(cx, fits, ValueError, message, value.shape, shape)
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
