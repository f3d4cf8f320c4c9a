"""Intrinsics for the core of NumPy: creation, shape, reductions and selection."""

import operator
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.arrays import windows, zero_dimensional
from s2sgrad.frontend.arrays.array_subscripts import write_picked
from s2sgrad.frontend.arrays.fancy_indexing import set_positions
from s2sgrad.frontend.arrays.operands import (
    OtherDataError,
    broadcast_into,
    broadcast_together,
    common_dtype,
    integer,
    operand,
    type_of,
)
from s2sgrad.frontend.arrays.ufuncs import matrix_product
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context, shape_template
from s2sgrad.frontend.control.iteration import unpack
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects import subclasses
from s2sgrad.frontend.values.classify import describe, is_list, number_type
from s2sgrad.frontend.values.symbolic import Array, Element, Number, Object, Window, number, viewed
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.nodes import BOOL, INT, ONE, DType, Value, known
from s2sgrad.library import intrinsics
from s2sgrad.library.array_subclasses import viewed_as
from s2sgrad.library.numpy.dimensions import order_letter
from s2sgrad.primitives import creation, layout, reductions
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.logic import equal, maximum, select
from s2sgrad.primitives.reductions import Reduction
from s2sgrad.signature.specs import is_supported

intrinsic(np.matmul)(lambda cx, x1, x2, /: matrix_product(cx, x1, x2))


intrinsic(intrinsics.plain_array)(subclasses.plain)
intrinsic(intrinsics.as_instance)(lambda cx, kind, array: cx.new(kind, {subclasses.ITEMS: array}))


def _dtype(cx: Context, obj: Any) -> DType:
    dtype: DType = cx.on_constants(intrinsics.numpy_dtype, constant(cx, obj, "a dtype"))
    if not is_supported(dtype):
        raise OtherDataError(
            f"arrays of dtype {dtype} are not supported",
            "Use float64, float32, integers or booleans.",
        )
    return dtype


def _integers(cx: Context, obj: Any) -> list[Value]:
    objs = [obj] if number_type(cx.definite(obj)) else unpack(cx, obj)
    return [integer(cx, each, "a size") for each in objs]


def sizes_of(cx: Context, obj: Any) -> list[Value]:
    sizes = _integers(cx, obj)
    for size in sizes:
        cx.require(size >= 0, ValueError, "negative dimensions are not allowed")
    return sizes


def _axes(cx: Context, axis: Any, rank: int) -> list[int]:
    axis = constant(cx, axis, "an axis")
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    is_in_range = all(-rank <= each < rank for each in axes)
    if not is_in_range or len({each % rank for each in axes}) < len(axes):
        message = f"axis {axis} is not valid for an array of dimension {rank}"
        cx.fail(np.exceptions.AxisError, message)
    return [int(each % rank) for each in axes]


@intrinsic(np.empty)
def empty(cx: Context, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    sizes = sizes_of(cx, shape)
    if not sizes:
        return full(cx, shape, 0, _dtype(cx, dtype))
    return _in_order(cx, cx.wrap(cx.b.emit(creation.empty, *sizes, dtype=_dtype(cx, dtype))), order)


@intrinsic(np.full)
def full(cx: Context, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    sizes = sizes_of(cx, shape)
    if not sizes:
        return array(cx, fill_value, dtype)
    value = operand(cx, fill_value, None if dtype is None else _dtype(cx, dtype))
    return _in_order(cx, _filled(cx, value, sizes), order)


def _filled(cx: Context, value: Value, sizes: list[Value]) -> Any:
    value = broadcast_into(cx, value, sizes)
    return cx.wrap(value if value.rank else cx.b.emit(creation.full, value, *sizes))


@intrinsic(np.array)
def array(
    cx: Context,
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: Any = 0,
) -> Any:
    copy, subok, ndmin = constant(cx, (copy, subok, ndmin), "`copy`, `subok` or `ndmin`")
    if subok and subclasses.is_array(object):
        result = array(cx, object, dtype, copy=copy, order=order, ndmin=ndmin)
        is_same = result is subclasses.plain(cx, object)
        return object if is_same else cx.call(viewed_as, result, object.kind, object)
    if isinstance(copy, np._CopyMode):
        copy = copy is np._CopyMode.ALWAYS
    if ndmin:
        result = array(cx, object, dtype, copy=copy, order=order)
        missing = ndmin - (result.rank if isinstance(result, Array) else 0)
        return cx.call(operator.getitem, result, (None,) * missing) if missing > 0 else result
    order = _order(cx, order, "K")
    if not copy:
        return asarray(cx, object, dtype, order)
    dtype = None if dtype is None else _dtype(cx, dtype)
    value = operand(cx, _as_numbers(cx, object, dtype), dtype)
    if value.rank:
        return _in_order(cx, cx.wrap(value), order, object)
    return zero_dimensional.new(cx, value)


def _as_numbers(cx: Context, obj: Any, dtype: DType | None) -> Any:
    """Reads `None` among floats as NaN, as NumPy does. Refuses an array of objects or strings."""
    items = cx.opened(obj) if is_list(obj) else obj
    if type(items) in (tuple, list):
        return tuple(_as_numbers(cx, each, dtype) for each in items)
    if obj is None and dtype is not None and dtype.kind == "f":
        return np.nan
    # To convert `None` or a dict to any other number is NumPy's own TypeError.
    is_kept = dtype is None or dtype == BOOL
    if isinstance(obj, str) or (is_kept and (obj is None or isinstance(obj, dict))):
        raise OtherDataError(
            f"an array that holds {describe(obj)} is not supported",
            "Keep such items in a list, or mark a missing number with np.nan.",
        )
    return obj


@intrinsic(np.asanyarray)
def asanyarray(cx: Context, a: Any, dtype: Any = None, order: Any = None, **others: Any) -> Any:
    result = asarray(cx, a, dtype, order, **others)
    if not subclasses.is_array(a):
        return result
    return a if result is subclasses.plain(cx, a) else cx.call(viewed_as, result, a.kind, a)


@intrinsic(np.asarray)
def asarray(
    cx: Context,
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    copy: Any = None,
    device: Any = None,
) -> Any:
    if copy is not None:
        return array(cx, a, dtype, copy=copy, order=order)
    if isinstance(a, Object) and hasattr(a.kind, "__array__"):
        a = cx.call(a.kind.__array__, a)
    order = _order(cx, order, "K")
    is_array = isinstance(a, Array) or (isinstance(a, Number) and a.is_array)
    is_swapped = isinstance(a, Array) and a.cell.owner.is_swapped
    if not is_array or (
        dtype is not None and (is_swapped or _dtype(cx, dtype) != type_of(cx, a)[0])
    ):
        return array(cx, a, dtype, order=order)
    if not isinstance(a, Array) or order not in ("C", "F"):
        return a
    if order == "F":
        return transpose(cx, asarray(cx, transpose(cx, a), order="C"))
    result = windows.reshaped(cx, cx.read(a), a, only_contiguous=True)
    result.cell.laid_out_like = []
    return result


def _order(cx: Context, order: Any, default: str) -> str:
    return str(cx.on_constants(order_letter, constant(cx, order, "a memory order"), default))


def _in_order(cx: Context, result: Any, order: Any, like: Any = None) -> Any:
    """Records the memory order of `result`, which decides whether a later reshape is a view."""
    return windows.lay_out(result, {"C": [], "K": leaves(like)}.get(_order(cx, order, "C")))


@intrinsic(intrinsics.count_to)
def count_to(cx: Context, count: Any) -> Any:
    return cx.wrap(cx.b.emit(creation.iota, maximum(integer(cx, count, "a count"), 0)))


@intrinsic(np.shape)
def shape_of(cx: Context, a: Any) -> tuple[Any, ...]:
    if a is None or isinstance(a, str):
        return ()
    sizes = cx.state.shape(a) if isinstance(a, Array) else operand(cx, a).shape
    return tuple(number(size, weak=True) for size in sizes)


@intrinsic(np.result_type)
def result_type(cx: Context, *arrays_and_dtypes: Any) -> DType:
    objs = [
        np.dtype(x).type(0) if isinstance(x, np.dtype | type | str) else x
        for x in arrays_and_dtypes
    ]
    return common_dtype(cx, objs)


@intrinsic(np.transpose)
def transpose(cx: Context, a: Any, axes: Any = None) -> Any:
    a = asarray(cx, a)
    if not isinstance(a, Array):
        return a
    order = range(a.rank)[::-1] if axes is None else _axes(cx, axes, a.rank)
    if len(order) != a.rank:
        cx.fail(ValueError, "axes don't match array")
    return viewed(a.cell, View(a.view.selectors, tuple(a.view.axes[axis] for axis in order)))


@intrinsic(intrinsics.reshaped)
def reshaped(cx: Context, a: Any, shape: Any, only_contiguous: bool = False) -> Any:
    value, sizes = operand(cx, a), _integers(cx, shape)
    count = creation.element_count(value)
    old, new = shape_template(value.rank), shape_template(len(sizes))
    message = f"cannot reshape an array of shape {old} into {new}"
    details = [*value.shape, *sizes]
    open_axes = [k for k, size in enumerate(sizes) if known(size) == -1][:1]
    given = creation.element_count(
        Value(INT, [s for k, s in enumerate(sizes) if k not in open_axes])
    )
    for axis in open_axes:
        cx.require(given > 0, ValueError, message, *details)
        sizes[axis] = count // given
    for size in sizes:
        cx.require_supported(
            size >= 0, "a size of -1 has to be written as a constant", "Give every size."
        )
    cx.require(
        equal(creation.element_count(Value(INT, sizes)), count), ValueError, message, *details
    )
    if not sizes:
        if isinstance(a, Array) and zero_dimensional.is_within_reach(cx, a.cell):
            return zero_dimensional.view(cx, reductions.total(value), a)
        return a if isinstance(a, Number) and a.is_array else cx.wrap(reductions.total(value))
    result = cx.b.emit(layout.reshape, value, *sizes)
    a = zero_dimensional.as_vector(cx, a) if isinstance(a, Element) else a
    if not isinstance(a, Array):
        zero_dimensional.sharing(cx, a, copy := cx.wrap(result))
        return windows.lay_out(copy, [])
    return windows.reshaped(cx, result, a, only_contiguous=only_contiguous)


@intrinsic(intrinsics.as_view)
def as_view(
    cx: Context, copy: Any, base: Any, offset: Any, strides: Any, writeable: Any = True
) -> Any:
    if not isinstance(base, Array) or not isinstance(copy, Array):
        zero_dimensional.sharing(cx, base, copy)
        return copy
    window = Window(base, integer(cx, offset, "an offset"), tuple(_integers(cx, strides)))
    view = windows.view_of(cx, cx.read(copy), window)
    view.cell.is_read_only |= not writeable
    return view


@intrinsic(intrinsics.in_memory)
def in_memory(cx: Context, a: Any) -> Any:
    if not isinstance(a, Array):
        raise UnsupportedError(f"the strides of {describe(a)} are not supported", "Use slices.")
    offset, steps = windows.place_in_memory(cx, a)
    return Array(a.cell), number(offset, True), tuple(number(each, True) for each in steps)


@intrinsic(intrinsics.is_writeable)
def is_writeable(cx: Context, a: Array) -> bool:
    cells = cx.state.overlapping(a.cell)
    cx.outlines.forbid()
    if any(each.initial is not None or each in cx.escaped.forbidden for each in cells):
        raise UnsupportedError("whether this array can be written to is not known", "Copy it.")
    return not a.cell.is_read_only


@intrinsic(intrinsics.stretched)
def stretched(cx: Context, a: Any, shape: Any) -> Any:
    sizes = sizes_of(cx, shape)
    return _filled(cx, operand(cx, a), sizes)


@intrinsic(intrinsics.add_at)
def add_at(cx: Context, a: Any, key: Any, values: Any) -> None:
    write_picked(cx, a, key, values, adds=True)


@intrinsic(np.flatnonzero)
def flatnonzero(cx: Context, a: Any) -> Any:
    return cx.wrap(set_positions(operand(cx, a if isinstance(a, Array) else [a], BOOL)))


@intrinsic(np.where)
def where(cx: Context, condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return cx.call(np.nonzero, condition)
    dtype = common_dtype(cx, [x, y])
    values = [operand(cx, condition, BOOL), operand(cx, x, dtype), operand(cx, y, dtype)]
    chosen = cx.wrap(select(*broadcast_together(cx, values)))
    return chosen if cx.frames and cx.frame.is_library else asarray(cx, chosen)


def _reduce(reduction: Reduction, cx: Context, value: Value, axis: Any, keepdims: Any) -> Any:
    keepdims = constant(cx, keepdims, "keepdims")
    axes = tuple(range(value.rank) if axis is None else sorted(_axes(cx, axis, value.rank)))
    if reduction is not reductions.sum_:
        for each in axes:
            cx.require(value.shape[each] > 0, ValueError, f"the {reduction.name} of an empty array")
    result = cx.b.emit(reduction, value, axes=axes) if axes else value
    if keepdims and axes:
        kept = tuple(k for k in range(value.rank) if k not in axes)
        sizes = [size if k in kept else ONE for k, size in enumerate(value.shape)]
        result = cx.b.emit(layout.broadcast, result, *sizes, kept=kept)
    return result


@intrinsic(intrinsics.summed)
def summed(cx: Context, a: Any, axis: Any, dtype: Any, keepdims: Any) -> Any:
    dtype = np.zeros(1, type_of(cx, a)[0]).sum().dtype if dtype is None else _dtype(cx, dtype)
    value = operand(cx, a, INT if dtype == BOOL else dtype)
    return cx.wrap(convert(_reduce(reductions.sum_, cx, value, axis, keepdims), dtype=dtype))


@intrinsic(intrinsics.extremum)
def extremum(cx: Context, a: Any, axis: Any, keepdims: Any, largest: bool) -> Any:
    dtype, reduction = type_of(cx, a)[0], reductions.max_ if largest else reductions.min_
    value = operand(cx, a, INT if dtype == BOOL else dtype)
    return cx.wrap(convert(_reduce(reduction, cx, value, axis, keepdims), dtype=dtype))
