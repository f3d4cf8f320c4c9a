"""What a thing is: its dtype, its class, whether it is constant, and how to name it."""

from __future__ import annotations

import enum
import functools
import inspect
import numbers
from types import EllipsisType, FunctionType, GeneratorType, ModuleType, NoneType, UnionType
from typing import Any, TypeGuard

import numpy as np

from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_numba_type
from s2sgrad.core.records import Complex, Sparse, Stream, Table
from s2sgrad.core.trees import MAPPINGS, leaves
from s2sgrad.frontend.things.values import (
    Array,
    Closure,
    Foreign,
    Iterator,
    Number,
    Object,
    Partial,
    Raised,
    Range,
    Symbolic,
    Text,
    TypeCode,
)
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Const, DType, Value, const

_IMMUTABLE = (
    *(NoneType, EllipsisType, numbers.Number, str, bytes, range, frozenset, enum.Enum),
    *(type, ModuleType, UnionType, np.generic, np.dtype, np.ufunc, np.finfo, np.iinfo, Wrapper),
)


_WEAK_DTYPES = {bool: BOOL, int: INT, float: FLOAT}


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))


def number_type(thing: Any) -> tuple[DType, bool] | None:
    """The dtype and weakness of a scalar; None for anything else."""
    if isinstance(thing, Number):
        return thing.value.dtype, thing.weak
    if isinstance(thing, np.generic):
        return (thing.dtype, False) if is_supported(thing.dtype) else None
    return (_WEAK_DTYPES[type(thing)], True) if type(thing) in _WEAK_DTYPES else None


def promoted(types: list[tuple[DType, bool]]) -> tuple[DType, bool]:
    """NumPy's rule, in which a Python number only counts by its kind."""
    dtype = np.result_type(*(each.type(0).item() if weak else each for each, weak in types))
    return dtype, all(weak for _, weak in types)


def type_for_any(numbers: list[Any], is_loop: bool = False) -> tuple[DType, bool]:
    """A type for what is one of `numbers`, of which in a loop the last follows the others.

    It is NumPy's promotion, except that a Python number is not squeezed into a narrow dtype: it
    holds every narrow value, and takes that dtype again on meeting one.
    """
    kinds = [kind for kind in map(number_type, numbers) if kind]
    dtype, weak = promoted(kinds)
    starts = [getattr(x, "literal", x) for x, kind in zip(numbers, kinds, strict=True) if kind[1]]
    # What every pass leaves in float32 is a float32 computation from the start.
    is_replaced = is_loop and not kinds[-1][1] and dtype.kind == "f"
    if dtype in (BOOL, INT, FLOAT) or all(
        is_replaced if x is None else _fits(x, dtype) for x in starts
    ):
        return dtype, weak
    return FLOAT if dtype.kind == "f" else INT, True


def _fits(constant: float, dtype: DType) -> bool:
    if dtype.kind != "f":
        return constant == 0
    size, limits = abs(constant), np.finfo(dtype)
    return not 0 < size < np.inf or float(limits.tiny) <= size <= float(limits.max)


def may_be_int(thing: Any) -> bool:
    kind = number_type(thing)
    return kind is not None and (kind[0].kind != "f" or getattr(thing, "may_be_int", False))


def may_be_boolean(thing: Any) -> bool:
    """One of NumPy's, that is."""
    return number_type(thing) == (BOOL, False) or getattr(thing, "may_be_boolean", False)


def type_code(thing: Any) -> Value | None:
    """The `TypeCode` of a number. None if that is not known."""
    if (kind := number_type(thing)) is None:
        return None
    if isinstance(thing, Number) and thing.type_code is not None:
        return thing.type_code
    if kind[0].kind == "f":
        return None if may_be_int(thing) else const(int(TypeCode.FLOAT))
    booleans = TypeCode.BOOL if kind[1] else TypeCode.NUMPY_BOOL
    return const(int(booleans if kind[0] == BOOL else TypeCode.INTEGER))


def type_codes(things: list[Any]) -> list[Value] | None:
    """Those of numbers that meet, if they are known and may differ."""
    codes = [code for code in map(type_code, things) if code is not None]
    is_plain = len(set(codes)) == 1 and isinstance(codes[0], Const)
    return None if is_plain or len(codes) < len(things) else codes


def is_static(thing: Any) -> bool:
    """Whether it is known when compiling, and cannot change behind the compiler's back."""
    parts = [thing.start, thing.stop, thing.step] if isinstance(thing, slice) else leaves(thing)
    return all(
        isinstance(each, _IMMUTABLE)
        or (isinstance(each, slice) and is_static(each))
        or inspect.isroutine(each)
        or is_numba_type(each)
        for each in parts
    )


def describe(thing: Any) -> str:
    if isinstance(thing, Array):
        return f"a {thing.rank}-D {thing.dtype} array"
    if (scalar := number_type(thing)) is not None:
        return {"b": "a bool", "f": "a float"}.get(scalar[0].kind, "an integer")
    if isinstance(thing, Symbolic):
        return thing.description
    if isinstance(thing, Complex):
        return "a complex array" if isinstance(thing.real, Array) else "a complex number"
    if isinstance(thing, tuple | list):
        return f"a {type(thing).__name__} of {len(thing)}"
    return "None" if thing is None else f"an object of type {class_of(thing).__name__}"


def is_list(thing: Any) -> TypeGuard[Object]:
    return isinstance(thing, Object) and thing.kind is list


def is_dict(thing: Any) -> TypeGuard[Object]:
    return isinstance(thing, Object) and thing.kind in MAPPINGS


def class_of(thing: Any) -> type:
    """What `type(thing)` would be."""
    if isinstance(thing, Array) or (isinstance(thing, Number) and thing.is_array):
        return np.ndarray
    if isinstance(thing, Object | Foreign | Raised | Sparse | Stream):
        return thing.kind
    if isinstance(thing, Table):
        return thing.pandas_class
    if isinstance(thing, Complex):
        part = class_of(thing.real)
        wider: dict[type, type] = {
            float: complex,
            np.float32: np.complex64,
            np.float64: np.complex128,
        }
        return wider.get(part, part)
    if isinstance(thing, Number):
        example = thing.value.dtype.type(0)
        return type(example.item() if thing.weak else example)
    stand_ins = {Range: range, Text: str, Closure: FunctionType, Partial: functools.partial}
    return GeneratorType if isinstance(thing, Iterator) else stand_ins.get(type(thing), type(thing))


def is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Number) and isinstance(b, Number):
        return a.value is b.value and a.weak == b.weak
    if isinstance(a, Closure) and isinstance(b, Closure) and not (a.defaults or b.defaults):
        return a.definition is b.definition and a.frame is b.frame
    is_plain = type(a) is type(b) and (number_type(a) is not None or isinstance(a, str))
    are_dtypes = isinstance(a, np.dtype) and isinstance(b, np.dtype)
    return a is b or ((is_plain or are_dtypes) and repr(a) == repr(b))


def as_number(thing: Any) -> Any:
    """The value of an `IntEnum` or its like. Anything else as it is."""
    return thing.value if isinstance(thing, enum.Enum) and isinstance(thing, int | float) else thing
