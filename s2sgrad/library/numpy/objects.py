"""Arrays of Python objects, whose shape is known when compiling, as views of a flat list."""

import operator
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant, run_when_compiling
from s2sgrad.library.numpy import object_layouts as layouts
from s2sgrad.library.numpy.classes import (
    ARITHMETIC,
    COMPARISONS,
    UNARY,
    ArrayClass,
    unsupported,
)
from s2sgrad.library.registry import of_objects, stands_for

_OBJECT = np.dtype(object)
_OPERATORS = {
    x: getattr(operator, f"__{k}__") for k, x in (ARITHMETIC | COMPARISONS | UNARY).items()
}
del _OPERATORS[np.matmul]
_TESTS = tuple(COMPARISONS.values())


@run_when_compiling
def _operator_for(ufunc: Any) -> Any:
    return _OPERATORS.get(ufunc)


@stands_for(np.ndarray)
class Objects(ArrayClass):
    """`layout` says where in `memory` each element is. Views share that list."""

    dtype = _OBJECT

    def __init__(self, memory: Any, layout: Any) -> None:
        self.memory, self.layout = memory, layout

    def __reduce__(self) -> Any:
        return layouts.numpys_own, (self.memory, self.layout)

    def by_ufunc(self, ufunc: Any, *operands: Any) -> Any:
        if _operator_for(ufunc) is None:
            unsupported(f"`{ufunc.__name__}` of an array of objects")
        arrays = [_as_objects(each) for each in operands]
        shape = layouts.common_shape(*[each.shape for each in arrays])
        columns = [each.stretched_to(shape) for each in arrays]
        items = [_operator_for(ufunc)(*row) for row in zip(*columns, strict=True)]
        if ufunc in _TESTS:
            return np.array([bool(each) for each in items], bool).reshape(shape)[()]
        return _from_items(items, shape) if shape else items[0]

    def by_function(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.array or function is np.asarray:
            return (array if function is np.array else asarray)(*arguments, **keywords)
        if function is np.copy and len(arguments) == 1 and not keywords:
            return self.copy("K")
        if function is np.ndenumerate:
            return zip(np.ndindex(self.shape), self.elements(), strict=True)
        if function is np.nditer:
            return self._in_memory_order(*arguments, **keywords)
        return super().by_function(function, arguments, keywords)

    def in_place(self, ufunc: Any, other: Any) -> None:
        self[...] = self.by_ufunc(ufunc, self, other)

    def _in_memory_order(self, op: Any, flags: Any = ()) -> Any:
        if op is not self or list(flags) != ["refs_ok"] or not self.size:
            return NotImplemented
        return [Objects(self.memory, ((), k, ())) for k in sorted(layouts.places(self.layout))]

    @property
    def shape(self) -> Any:
        return self.layout[0]

    def elements(self) -> Any:
        return [self.memory[k] for k in layouts.places(self.layout)]

    def stretched_to(self, shape: Any) -> Any:
        return [self.memory[k] for k in layouts.places(self.layout, shape)]

    def rearranged(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        """The result of a method that only picks or moves elements."""
        layout, picks = layouts.after(self.layout, name, *arguments, **keywords)
        if layout is None:
            return self.memory[picks]
        return Objects(self.memory if picks is None else [self.memory[k] for k in picks], layout)

    def __getitem__(self, key: Any) -> Any:
        if any(isinstance(x, np.ndarray) for x in (key if isinstance(key, tuple) else (key,))):
            # What an array picks is not known when compiling, so this is left to Python.
            return np.ndarray.__getitem__(self, key)  # type: ignore[call-overload]
        return self.rearranged("__getitem__", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        shape, places = layouts.targets(self.layout, key)
        items = [value] if shape is None else _as_objects(value, len(shape)).stretched_to(shape)
        for k, item in zip(places, items, strict=True):
            self.memory[k] = item

    def __iter__(self) -> Any:
        return iter([self[k] for k in range(len(self))])

    @property
    def flat(self) -> Any:
        return tuple(self.elements())

    def fill(self, value: Any) -> None:
        for k in layouts.places(self.layout):
            self.memory[k] = value

    def item(self, *position: Any) -> Any:
        return self.memory[layouts.after(self.layout, "item", *position)[1]]

    def tolist(self) -> Any:
        if self.ndim < 2:
            return self.elements() if self.ndim else self.item()
        return [row.tolist() for row in self]

    def astype(self, dtype: Any) -> Any:
        return array(self, dtype)

    def sum(self, axis: Any = None) -> Any:
        if not self.size or (axis is not None and axis != 0):
            unsupported("this sum of an array of objects")
        terms = self.elements() if axis is None else list(self.copy())
        return sum(terms[1:], terms[0])

    def __array__(self, dtype: Any = None) -> Any:
        numbers = np.array(self.elements(), dtype)
        if numbers.ndim != 1:
            raise ValueError("setting an array element with a sequence")
        return numbers.reshape(self.shape)


def _define_rearrangement(name: str) -> None:
    setattr(Objects, name, lambda self, *given, **named: self.rearranged(name, *given, **named))


for _name in "copy", "flatten", "ravel", "repeat", "reshape", "squeeze", "swapaxes", "transpose":
    _define_rearrangement(_name)


def _from_items(items: Any, shape: Any) -> Any:
    return Objects(items, layouts.row_major(shape))


def _is_nested(obj: Any) -> bool:
    if isinstance(obj, np.ndarray):
        if type(obj) is not np.ndarray:
            unsupported(f"an object of type {type(obj).__name__} in an array of objects")
        return obj.ndim > 0
    if not isinstance(obj, (list, tuple, range, str, dict, np.generic)) and (
        hasattr(type(obj), "__getitem__") or hasattr(type(obj), "__array__")
    ):
        unsupported(f"an object of type {type(obj).__name__} in an array of objects")
    return isinstance(obj, (list, tuple, range))


def _parts(obj: Any) -> Any:
    """The items of a sequence. The numbers of an array become Python's own."""
    if isinstance(obj, np.ndarray) and obj.ndim == 1 and not isinstance(obj, Objects):
        return [obj.item(k) for k in range(constant(len(obj)))]
    return [obj[k] for k in range(constant(len(obj)))]


def _taken_apart(level: Any, shape: Any, most: int, is_ragged_allowed: bool) -> Any:
    """Goes down the nested sequences of `level` while they are all of one length."""
    lengths = [constant(len(each)) if _is_nested(each) else None for each in level]
    if len(shape) == most or all(n is None for n in lengths):
        items = [x.item() if isinstance(x, np.ndarray) and not x.ndim else x for x in level]
        return _from_items(items, shape)
    if any(n != lengths[0] for n in lengths):
        if not is_ragged_allowed or any(isinstance(x, np.ndarray) and x.ndim > 1 for x in level):
            unsupported("such an array of sequences that differ in length")
        return _from_items(level, shape)
    below = [part for each in level for part in _parts(each)]
    return _taken_apart(below, (*shape, lengths[0]), most, is_ragged_allowed)


def _as_objects(obj: Any, most: int = 64, is_ragged_allowed: bool = True) -> Any:
    if isinstance(obj, Objects):
        return obj
    if isinstance(obj, np.generic) and most > 0:
        obj = obj.item()
    return _taken_apart([obj], (), most, is_ragged_allowed)


def _is_object(dtype: Any) -> bool:
    return dtype is not None and np.dtype(dtype) == _OBJECT


def _holds_objects(obj: Any) -> bool:
    if isinstance(obj, (list, tuple)):
        return any(_holds_objects(each) for each in obj)
    return obj is None or isinstance(obj, (dict, Objects))


@of_objects(np.array)
def array(object: Any, dtype: Any = None, **keywords: Any) -> Any:
    if keywords:
        return NotImplemented
    if _is_object(dtype) or (dtype is None and _holds_objects(object)):
        return _as_objects(object, is_ragged_allowed=dtype is not None).copy("K")
    is_numeric = dtype is not None and np.dtype(dtype).kind in "biufc"
    return object.__array__(dtype) if isinstance(object, Objects) and is_numeric else NotImplemented


@of_objects(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, **keywords: Any) -> Any:
    is_kept = isinstance(a, Objects) and (dtype is None or _is_object(dtype)) and not keywords
    return a if is_kept else array(a, dtype, **keywords)


@of_objects(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    if order != "C" or not (_is_object(dtype) or (dtype is None and fill_value is None)):
        return NotImplemented
    shape = layouts.common_shape(shape)
    return _from_items(_as_objects(fill_value).stretched_to(shape), shape)


def _define_filled(function: Any, item: Any) -> None:
    @of_objects(function)
    def filled(shape: Any, dtype: Any = None, order: str = "C") -> Any:
        return full(shape, item, dtype, order) if _is_object(dtype) else NotImplemented


for _function, _item in (np.empty, None), (np.zeros, 0), (np.ones, 1):
    _define_filled(_function, _item)
