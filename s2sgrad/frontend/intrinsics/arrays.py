"""The core of NumPy: creation, shape, reductions and selection."""

from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.context import Context, shape_template
from s2sgrad.frontend.intrinsics.registry import INTRINSICS, intrinsic
from s2sgrad.frontend.iteration import unpack
from s2sgrad.frontend.operands import (
    broadcast_into,
    broadcast_together,
    common_dtype,
    integer,
    operand,
    type_of,
)
from s2sgrad.frontend.operators import matrix_product
from s2sgrad.frontend.subscripts import needs_constant
from s2sgrad.frontend.values import Array, Number, is_supported, number, number_type
from s2sgrad.frontend.views import View
from s2sgrad.ir.nodes import BOOL, INT, ONE, DType, Value, known
from s2sgrad.library import arrays as library
from s2sgrad.primitives import creation, layout, reductions
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.logic import equal, maximum, select
from s2sgrad.primitives.reductions import Reduction

intrinsic(np.matmul)(lambda cx, x1, x2, /: matrix_product(cx, x1, x2))


def _dtype(cx: Context, thing: Any) -> DType:
    needs_constant(cx, [thing], "a dtype")
    dtype: DType = np.dtype(
        getattr(thing, "name", thing) if type(thing).__module__.startswith("numba") else thing
    )
    if not is_supported(dtype):
        raise UnsupportedError(
            f"arrays of dtype {dtype} are not supported",
            "Use float64, float32, integers or booleans.",
        )
    return dtype


def _integers(cx: Context, thing: Any) -> list[Value]:
    things = [thing] if number_type(cx.definite(thing)) else unpack(cx, thing)
    return [integer(cx, each, "a size") for each in things]


def _shape(cx: Context, thing: Any) -> list[Value]:
    sizes = _integers(cx, thing)
    for size in sizes:
        cx.require(size >= 0, ValueError, "negative dimensions are not allowed")
    return sizes


def _axes(cx: Context, axis: Any, rank: int) -> list[int]:
    needs_constant(cx, [axis], "an axis")
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    if any(not -rank <= each < rank for each in axes) or len({each % rank for each in axes}) < len(
        axes
    ):
        cx.fail(
            np.exceptions.AxisError, f"axis {axis} is not valid for an array of dimension {rank}"
        )
    return [int(each % rank) for each in axes]


@intrinsic(np.empty)
def empty(cx: Context, shape: Any, dtype: Any = None) -> Any:
    sizes = _shape(cx, shape)
    if not sizes:
        return full(cx, shape, 0, _dtype(cx, dtype))
    return cx.wrap(cx.b.emit(creation.empty, *sizes, dtype=_dtype(cx, dtype)))


@intrinsic(np.full)
def full(cx: Context, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    sizes = _shape(cx, shape)
    if not sizes:
        return array(cx, fill_value, dtype)
    value = broadcast_into(
        cx, operand(cx, fill_value, None if dtype is None else _dtype(cx, dtype)), sizes
    )
    return cx.wrap(value if value.rank else cx.b.emit(creation.full, value, *sizes))


@intrinsic(np.array)
def array(cx: Context, object: Any, dtype: Any = None) -> Any:
    value = operand(cx, object, None if dtype is None else _dtype(cx, dtype))
    if value.rank:
        return cx.wrap(value)
    scalar = Number(value, weak=False)
    scalar.is_array = True
    return scalar


@intrinsic(np.asarray, np.asanyarray)
def asarray(cx: Context, a: Any, dtype: Any = None) -> Any:
    is_array = isinstance(a, Array) or (isinstance(a, Number) and a.is_array)
    is_same = is_array and (dtype is None or _dtype(cx, dtype) == type_of(cx, a)[0])
    return a if is_same else array(cx, a, dtype)


@intrinsic(library.count_to)
def count_to(cx: Context, count: Any) -> Any:
    return cx.wrap(cx.b.emit(creation.iota, maximum(integer(cx, count, "a count"), 0)))


@intrinsic(np.shape)
def shape_of(cx: Context, a: Any) -> tuple[Any, ...]:
    sizes = cx.state.shape(a) if isinstance(a, Array) else operand(cx, a).shape
    return tuple(number(size, weak=True) for size in sizes)


@intrinsic(np.result_type)
def result_type(cx: Context, *arrays_and_dtypes: Any) -> DType:
    things = [
        np.dtype(x).type(0) if isinstance(x, np.dtype | type | str) else x
        for x in arrays_and_dtypes
    ]
    return common_dtype(cx, things)


@intrinsic(np.transpose)
def transpose(cx: Context, a: Any, axes: Any = None) -> Any:
    a = asarray(cx, a)
    if not isinstance(a, Array):
        return a
    order = range(a.rank)[::-1] if axes is None else _axes(cx, axes, a.rank)
    if len(order) != a.rank:
        cx.fail(ValueError, "axes don't match array")
    return Array(a.cell, View(a.view.selectors, tuple(a.view.axes[axis] for axis in order)))


@intrinsic(np.reshape)
def reshape(cx: Context, a: Any, shape: Any) -> Any:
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
        return cx.wrap(reductions.total(value))
    result = cx.wrap(cx.b.emit(layout.reshape, value, *sizes))
    if isinstance(a, Array):
        # Whether NumPy shares the memory depends on the layout, so neither may see a write.
        cx.state.tie(result.cell, cx.state.overlapping(a.cell))
    return result


@intrinsic(np.where)
def where(cx: Context, condition: Any, x: Any, y: Any, /) -> Any:
    dtype = common_dtype(cx, [x, y])
    values = [operand(cx, condition, BOOL), operand(cx, x, dtype), operand(cx, y, dtype)]
    return cx.wrap(select(*broadcast_together(cx, values)))


def _reduce(reduction: Reduction, cx: Context, value: Value, axis: Any, keepdims: Any) -> Any:
    needs_constant(cx, [keepdims], "keepdims")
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


@intrinsic(np.sum)
def sum_(cx: Context, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    dtype = np.zeros(1, type_of(cx, a)[0]).sum().dtype if dtype is None else _dtype(cx, dtype)
    value = operand(cx, a, INT if dtype == BOOL else dtype)
    return cx.wrap(convert(_reduce(reductions.sum_, cx, value, axis, keepdims), dtype=dtype))


def _extremum(
    reduction: Reduction, cx: Context, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    dtype = type_of(cx, a)[0]
    value = operand(cx, a, INT if dtype == BOOL else dtype)
    return cx.wrap(convert(_reduce(reduction, cx, value, axis, keepdims), dtype=dtype))


INTRINSICS |= dict.fromkeys((np.max, np.amax), partial(_extremum, reductions.max_))
INTRINSICS |= dict.fromkeys((np.min, np.amin), partial(_extremum, reductions.min_))
