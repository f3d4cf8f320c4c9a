"""The class that stands for `np.ma.MaskedArray`: its parts, indexing and changes of shape."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse, run_when_compiling
from s2sgrad.library.numpy.classes import (
    ArrayClass,
    plain_data,
    read_only,
    require_plain,
    unsupported,
)
from s2sgrad.library.numpy.ma import rules
from s2sgrad.library.registry import stands_for

# These take no notice of masks, and give plain arrays.
_OF_THE_DATA = (np.where, np.interp, np.outer, np.linalg.norm, np.result_type, np.copy)
_DROP_THE_MASK = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
_KEEP_THE_MASK = (np.zeros_like, np.ones_like, np.empty_like, np.full_like)


@run_when_compiling
def _default_fill(dtype: Any) -> Any:
    return np.ma.zeros(1, dtype).fill_value


@stands_for(np.ma.MaskedArray)
class Masked(ArrayClass):
    """`marks` has the shape of `plain`. Without `has_mask` it is all false, and never written:
    NumPy then has `nomask`, which views do not share. `filler` is None for the default."""

    def __init__(self, values: Any, marks: Any, has_mask: Any, filler: Any = None) -> None:
        self.plain, self.marks, self.has_mask, self.filler = values, marks, has_mask, filler

    @staticmethod
    def lifted(obj: Any) -> Any:
        if obj.hardmask or obj.baseclass is not np.ndarray:
            unsupported("a hard mask, or a mask on a subclass of arrays,")
        values, has_mask = read_only(obj.data), np.ndim(obj.mask) == obj.data.ndim
        marks = read_only(obj.mask) if has_mask else np.zeros(np.shape(values), bool)
        # Reading `fill_value` would store the default, which results of another dtype inherit.
        filler = None if obj._fill_value is None else obj.fill_value
        return Masked(values, marks, has_mask, filler)

    def __reduce__(self) -> Any:
        return _numpys_own, (self.plain, self.marks, self.has_mask, self.filler)

    def by_ufunc(self, ufunc: Any, *operands: Any) -> Any:
        parts = [as_masked(each) for each in operands]
        plain = [data_of(each) for each in operands]
        return finished(*rules.wrapped(ufunc, plain, parts), self.filler)

    def by_operator(self, ufunc: Any, *operands: Any) -> Any:
        if ufunc in rules.COMPARISONS:
            return finished(*rules.compared(ufunc, self, as_masked(operands[1])), self.filler)
        if ufunc in rules.OPERATORS:
            return getattr(np.ma, ufunc.__name__)(*operands)
        return self.by_ufunc(ufunc, *operands)

    def by_function(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if function in _OF_THE_DATA and not keywords:
            return function(*[data_of(each) for each in arguments])
        if function in _DROP_THE_MASK and "out" not in keywords:
            return as_masked(function(plain_data(arguments[0]), *arguments[1:], **keywords))
        if function in _KEEP_THE_MASK and arguments[0] is self and not keywords:
            result = self.copy()
            result.plain = function(self.plain, *[data_of(each) for each in arguments[1:]])
            if result.dtype == self.dtype:
                return result
        if function is np.dot and len(arguments) == 2 and not keywords:
            return self._dotted(*arguments)
        return super().by_function(function, arguments, keywords)

    def _dotted(self, a: Any, b: Any) -> Any:
        """`np.dot` reads under the masks. Its result gets this mask, if that has the right size."""
        if not (0 < np.ndim(a) < 3 and 0 < np.ndim(b) < 3):
            unsupported("np.dot of a masked array, other than of vectors and matrices,")
        values = np.dot(as_masked(a).plain, as_masked(b).plain)
        if not np.ndim(values):
            return values
        marks, has_mask = np.zeros(values.shape, bool), self.has_mask and self.size == values.size
        if has_mask:
            marks[...] = self.marks.flatten().reshape(values.shape)
        return Masked(values, marks, has_mask, self.filler)

    def in_place(self, ufunc: Any, other: Any) -> None:
        if ufunc not in (np.add, np.subtract, np.multiply, np.divide):
            super().in_place(ufunc, other)
        other = as_masked(other)
        marks = other.marks
        if ufunc is np.divide:
            marks = marks | rules.outside_domain(ufunc, self.plain, other.plain)
        if self.has_mask:
            self.marks[...] |= marks
        else:
            self.marks, self.has_mask = self.marks | marks, bool(np.any(marks))
        neutral = other.dtype.type(ufunc in (np.multiply, np.divide))
        ufunc(self.plain, np.where(self.marks, neutral, other.plain), out=self.plain)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_mask" and np.ndim(value) and value.shape == self.shape:
            self.marks, self.has_mask = data_of(value), True
        elif name != "mask":
            super().__setattr__(name, value)
        elif self.has_mask or not is_nomask(value):
            self._own_mask()
            self.marks.flat = True if value is np.ma.masked else data_of(value)

    def _own_mask(self) -> None:
        self.marks, self.has_mask = self.mask_array(), True

    def mask_array(self) -> Any:
        return self.marks if self.has_mask else np.zeros(self.shape, bool)

    @property
    def mask(self) -> Any:
        return self.marks if self.has_mask else np.ma.nomask

    @property
    def data(self) -> Any:
        return self.plain

    _mask, _data = mask, data

    @property
    def shape(self) -> Any:
        return np.shape(self.plain)

    @property
    def dtype(self) -> Any:
        return self.plain.dtype

    @property
    def fill_value(self) -> Any:
        if self.filler is not None:
            return self.filler
        if self.dtype.kind != "f":
            self.filler = _default_fill(self.dtype)
        return _default_fill(self.dtype)

    def __array__(self) -> Any:
        return self.plain

    def __getitem__(self, key: Any) -> Any:
        key = _plain_key(key)
        return finished(self.plain[key], self.marks[key], self.has_mask, self.filler)

    def __setitem__(self, key: Any, value: Any) -> None:
        keeps_mask, key = np.ma.isMaskedArray(key), _plain_key(key)
        if value is np.ma.masked:
            self._own_mask()
            self.marks[key] = True
        elif np.ma.isMaskedArray(value):
            value = as_masked(value)
            self.plain[key] = value.plain
            if self.has_mask or value.has_mask:
                self._own_mask()
                self.marks[key] = value.marks
        else:
            self.plain[key] = value
            if self.has_mask and not keeps_mask:
                self.marks[key] = False

    def filled(self, fill_value: Any = None) -> Any:
        if self.has_mask and fill_value is None:
            fill_value = self.fill_value
        # With nothing to fill, NumPy gives the data itself.
        return self.filled_copy(fill_value) if self.has_mask and self.marks.any() else self.plain

    def filled_copy(self, fill_value: Any) -> Any:
        return np.where(self.marks, np.asarray(fill_value).astype(self.dtype), self.plain)

    def compressed(self) -> Any:
        return self.plain[~self.marks] if self.has_mask else self.plain.ravel()

    def nonzero(self) -> Any:
        return np.nonzero(self.filled_copy(0))

    def clip(self, a_min: Any = None, a_max: Any = None) -> Any:
        if a_min is None or a_max is None:
            return np.minimum(self, a_max) if a_min is None else np.maximum(self, a_min)
        marks = self.marks | as_masked(a_min).marks | as_masked(a_max).marks
        values = np.clip(self.plain, data_of(a_min), data_of(a_max))
        return Masked(values, marks, bool(marks.any()), self.filler)

    def round(self, decimals: int = 0) -> Any:
        return Masked(self.plain.round(decimals), self.marks, self.has_mask, self.filler)

    @property
    def real(self) -> Any:
        return Masked(self.plain.real, self.marks.copy(), self.has_mask)

    @property
    def imag(self) -> Any:
        return Masked(self.plain.imag, self.marks.copy(), self.has_mask)

    def item(self, *position: Any) -> Any:
        return self.plain.item(*position)

    def __float__(self) -> float:
        return float(finished(self.item(), self.marks.item(), True))

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        if not copy and self.dtype == np.dtype(dtype):
            return self
        filler = None if self.filler is None else np.asarray(self.filler).astype(dtype)[()]
        return Masked(self.plain.astype(dtype), self.marks.copy(), self.has_mask, filler)

    def view(self, dtype: Any = None) -> Any:
        if dtype is not None and dtype is not np.ndarray and dtype is not np.ma.MaskedArray:
            unsupported("such a view of a masked array")
        return self.plain if dtype is np.ndarray else self[...]


def _define_rearrangement(name: str) -> None:
    def rearrange(self: Any, *arguments: Any, **keywords: Any) -> Any:
        values = getattr(self.plain, name)(*arguments, **keywords)
        marks = getattr(self.marks, name)(*arguments, **keywords)
        return finished(values, marks, self.has_mask, self.filler)

    setattr(Masked, name, rearrange)


def _define_method(name: str) -> None:
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return getattr(np.ma, name)(self, *arguments, **keywords)

    setattr(Masked, name, call)


REARRANGEMENTS = "copy diagonal ravel repeat reshape squeeze swapaxes transpose"
_METHODS = "all any argmax argmin count cumprod cumsum dot max mean min prod std sum var"
for _name in *REARRANGEMENTS.split(), "flatten":
    _define_rearrangement(_name)
for _name in _METHODS.split():
    _define_method(_name)


def _numpys_own(data: Any, marks: Any, has_mask: bool, filler: Any) -> Any:
    return np.ma.MaskedArray(data, marks if has_mask else np.ma.nomask, fill_value=filler)


def _plain_key(key: Any) -> Any:
    return tuple(data_of(each) for each in key) if isinstance(key, tuple) else data_of(key)


def is_nomask(mask: Any) -> Any:
    return isinstance(mask, np.bool_) and not mask


def as_masked(a: Any) -> Any:
    """Any operand as a `Masked`, which here alone may have no axes."""
    if isinstance(a, Masked):
        return a
    if type(a) is np.ma.MaskedArray:
        return Masked.lifted(a)
    require_plain(a, "a masked array")
    values = np.asarray(a)
    return Masked(values, np.zeros(np.shape(values), bool), False)


def data_of(a: Any) -> Any:
    """The data of a masked array. Anything else as it is."""
    return as_masked(a).plain if np.ma.isMaskedArray(a) else a


def finished(values: Any, marks: Any, has_mask: Any, filler: Any = None) -> Any:
    """A result as NumPy gives it: a number in place of an array without axes."""
    if np.ndim(values):
        return Masked(values, marks, has_mask, filler)
    if marks:
        refuse(
            "this would be the constant `np.ma.masked`, which is not supported as a result",
            "Test the mask first, or use `filled`.",
        )
    return np.asarray(values)[()]
