"""Makes masked arrays, joins them, and takes them apart."""

from typing import Any

import numpy as np

from s2sgrad.library.numpy.classes import unsupported
from s2sgrad.library.numpy.ma.arrays import REARRANGEMENTS, Masked, as_masked, data_of, is_nomask
from s2sgrad.library.registry import implements

NOMASK = np.ma.nomask


def _with_axes(data: Any) -> Any:
    """`data` as a `Masked`. The items of a list bring their masks."""
    if isinstance(data, (list, tuple)) and len(data) and any(map(np.ma.isMaskedArray, data)):
        marks = np.array([as_masked(each).marks for each in data])
        return Masked(np.array([data_of(each) for each in data]), marks, bool(marks.any()))
    if not np.ndim(data):
        unsupported("a masked array without axes")
    return as_masked(data)


def _fitted(mask: Any, shape: Any, copy: bool) -> Any:
    marks = np.array(data_of(mask), bool, copy=copy or None)
    if not np.ndim(marks) or marks.size == 1:
        return np.full(shape, marks.item()) if np.size(marks) else marks.reshape(shape)
    if marks.size != np.prod(shape):
        raise np.ma.MaskError("the mask and the data differ in size")
    return marks.reshape(shape)


@implements(np.ma.MaskedArray)
def masked_array(
    data: Any,
    mask: Any = NOMASK,
    dtype: Any = None,
    copy: bool = False,
    subok: bool = True,
    *,
    fill_value: Any = None,
    keep_mask: bool = True,
    hard_mask: Any = None,
) -> Any:
    if hard_mask:
        unsupported("a hard mask")
    old = _with_axes(data)
    values = np.array(old.plain, dtype, copy=copy or None)
    marks, has_mask = np.array(old.marks, copy=copy or old.dtype != values.dtype), old.has_mask
    if not keep_mask:
        marks, has_mask = np.zeros(values.shape, bool), False
    if not is_nomask(mask):
        given = _fitted(False if mask is None else mask, values.shape, copy)
        marks, has_mask = marks | given if has_mask else given, True
    filler = old.filler if fill_value is None else fill_value
    filler = None if filler is None else np.asarray(filler).astype(values.dtype)[()]
    return Masked(values, marks, has_mask, filler)


@implements(np.ma.array)
def array(
    data: Any,
    dtype: Any = None,
    copy: bool = False,
    *,
    mask: Any = NOMASK,
    fill_value: Any = None,
    keep_mask: bool = True,
    hard_mask: bool = False,
    subok: bool = True,
) -> Any:
    return masked_array(
        data, mask, dtype, copy, fill_value=fill_value, keep_mask=keep_mask, hard_mask=hard_mask
    )


@implements(np.ma.asanyarray)
def asanyarray(a: Any, dtype: Any = None) -> Any:
    is_kept = isinstance(a, Masked) and (dtype is None or np.dtype(dtype) == a.dtype)
    return a if is_kept else masked_array(a, dtype=dtype)


@implements(np.ma.asarray)
def asarray(a: Any, dtype: Any = None) -> Any:
    a = masked_array(a, dtype=dtype)
    return Masked(np.ascontiguousarray(a.plain), a.marks, a.has_mask, a.filler)


def _define_creation(name: str) -> None:
    @implements(getattr(np.ma, name))
    def create(shape: Any, dtype: Any = float) -> Any:
        return masked_array(getattr(np, name)(shape, dtype))


for _name in "zeros", "ones", "empty":
    _define_creation(_name)


@implements(np.ma.masked_all)
def masked_all(shape: Any, dtype: Any = float) -> Any:
    return masked_array(np.zeros(shape, dtype), True)


@implements(np.ma.masked_where)
def masked_where(condition: Any, a: Any, copy: bool = True) -> Any:
    if not copy and np.ma.isMaskedArray(a):
        unsupported("masking a masked array with copy=False")
    a = masked_array(a if np.ma.isMaskedArray(a) else np.asarray(a), copy=copy)
    holds = as_masked(condition).filled_copy(True).astype(bool)
    if np.ndim(holds) and holds.shape != a.shape:
        raise IndexError("the condition and the array differ in shape")
    marks = a.marks | holds
    return Masked(a.plain, marks, a.has_mask or bool(marks.any()), a.filler)


def _define_comparison(name: str) -> None:
    @implements(getattr(np.ma, f"masked_{name}"))
    def masked_if(x: Any, value: Any, copy: bool = True) -> Any:
        result = masked_where(getattr(np.ma, name)(x, value), x, copy)
        return masked_array(result, fill_value=value) if name == "equal" else result


for _name in "less", "less_equal", "greater", "greater_equal", "equal", "not_equal":
    _define_comparison(_name)


@implements(np.ma.masked_inside)
def masked_inside(x: Any, v1: Any, v2: Any, copy: bool = True) -> Any:
    values = getdata(x)
    return masked_where((values >= min(v1, v2)) & (values <= max(v2, v1)), x, copy)


@implements(np.ma.masked_outside)
def masked_outside(x: Any, v1: Any, v2: Any, copy: bool = True) -> Any:
    values = getdata(x)
    return masked_where((values < min(v1, v2)) | (values > max(v2, v1)), x, copy)


@implements(np.ma.masked_values)
def masked_values(x: Any, value: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    values = as_masked(x).filled_copy(value)
    is_float = values.dtype.kind == "f"
    marks = np.isclose(values, value, rtol, atol) if is_float else values == value
    return masked_array(masked_where(marks, values), fill_value=value)


@implements(np.ma.masked_invalid)
def masked_invalid(a: Any, copy: bool = True) -> Any:
    a = masked_where(~np.isfinite(getdata(a)), a, copy)
    return Masked(a.plain, a.marks, True, a.filler)


@implements(np.ma.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = [as_masked(each) for each in arrays]
    marks = np.concatenate([each.marks for each in parts], axis)
    return Masked(np.concatenate([each.plain for each in parts], axis), marks, bool(marks.any()))


def _define_from_method(name: str) -> None:
    @implements(getattr(np.ma, name))
    def call(a: Any, *arguments: Any) -> Any:
        return getattr(asanyarray(a), name)(*arguments)


for _name in *REARRANGEMENTS.replace("squeeze", "").split(), "compressed":
    _define_from_method(_name)


@implements(np.ma.isMaskedArray)
def is_masked_array(x: Any) -> bool:
    return isinstance(x, np.ma.MaskedArray)


@implements(np.ma.getdata)
def getdata(a: Any, subok: bool = True) -> Any:
    return as_masked(a).plain


@implements(np.ma.getmask)
def getmask(a: Any) -> Any:
    return as_masked(a).mask if is_masked_array(a) else NOMASK


@implements(np.ma.getmaskarray)
def getmaskarray(arr: Any) -> Any:
    return as_masked(arr).mask_array()


@implements(np.ma.is_masked)
def is_masked(x: Any) -> bool:
    return is_masked_array(x) and bool(as_masked(x).marks.any())


@implements(np.ma.filled)
def filled(a: Any, fill_value: Any = None) -> Any:
    return as_masked(a).filled(fill_value)
