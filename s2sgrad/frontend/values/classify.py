"""Queries on abstract values: dtype, Python class, equality, and a description for messages."""

from __future__ import annotations

import enum
import functools
import math
from types import FunctionType, GeneratorType, MethodType
from typing import Any, TypeGuard

import numpy as np

from s2sgrad.core.numba_classes import is_typed_dict
from s2sgrad.core.records import Complex, Sparse, Stream, Structured, Table
from s2sgrad.core.trees import MAPPINGS
from s2sgrad.frontend.values.symbolic import (
    Array,
    Closure,
    Element,
    Iterator,
    Method,
    Number,
    Object,
    Partial,
    Raised,
    Range,
    Text,
    TypeCode,
)
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Const, DType, Value, const
from s2sgrad.signature.placeholders import Foreign, Symbolic
from s2sgrad.signature.specs import scalar_type


def number_type(obj: Any) -> tuple[DType, bool] | None:
    """The dtype and weakness of a scalar; None for anything else."""
    if type(obj) is Element:
        return obj.home.dtype, False
    return (obj.value.dtype, obj.weak) if isinstance(obj, Number) else scalar_type(obj)


def promoted(types: list[tuple[DType, bool]]) -> tuple[DType, bool]:
    """Applies NumPy's promotion, in which a Python number counts only by its kind."""
    dtype = np.result_type(*(each.type(0).item() if weak else each for each, weak in types))
    return dtype, all(weak for _, weak in types)


def type_for_any(numbers: list[Any], is_loop: bool = False) -> tuple[DType, bool]:
    """The type of a phi of `numbers`. In a loop, the last of them comes from the back edge.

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


def may_be_int(obj: Any) -> bool:
    kind = number_type(obj)
    return kind is not None and (kind[0].kind != "f" or getattr(obj, "may_be_int", False))


def may_be_boolean(obj: Any) -> bool:
    """Whether `obj` is an `np.bool_` on some path."""
    return number_type(obj) == (BOOL, False) or getattr(obj, "may_be_boolean", False)


def type_code(obj: Any) -> Value | None:
    """The `TypeCode` of a number. None if that is not known."""
    if (kind := number_type(obj)) is None:
        return None
    if isinstance(obj, Number) and obj.type_code is not None:
        return obj.type_code
    if kind[0].kind == "f":
        return None if may_be_int(obj) else const(int(TypeCode.FLOAT))
    booleans = TypeCode.BOOL if kind[1] else TypeCode.NUMPY_BOOL
    return const(int(booleans if kind[0] == BOOL else TypeCode.INTEGER))


def type_codes(objs: list[Any]) -> list[Value] | None:
    """The `TypeCode`s of numbers that are merged, or None if they are unknown or surely equal."""
    codes = [code for code in map(type_code, objs) if code is not None]
    is_plain = len(set(codes)) == 1 and isinstance(codes[0], Const)
    return None if is_plain or len(codes) < len(objs) else codes


def describe(obj: Any) -> str:
    if isinstance(obj, Array):
        return f"a {obj.rank}-D {obj.dtype} array"
    if (scalar := number_type(obj)) is not None:
        return {"b": "a bool", "f": "a float"}.get(scalar[0].kind, "an integer")
    if isinstance(obj, Symbolic):
        return obj.description
    if isinstance(obj, Complex):
        return "a complex array" if isinstance(obj.real, Array) else "a complex number"
    if isinstance(obj, tuple | list):
        return f"a {type(obj).__name__} of {len(obj)}"
    return "None" if obj is None else f"an object of type {class_of(obj).__name__}"


def is_list(obj: Any) -> TypeGuard[Object]:
    return isinstance(obj, Object) and obj.kind is list


def is_dict(obj: Any) -> TypeGuard[Object]:
    return isinstance(obj, Object) and (obj.kind in MAPPINGS or is_typed_dict(obj.kind))


def class_of(obj: Any) -> type:
    """The class that `type(obj)` would give in Python."""
    if isinstance(obj, Array) or (isinstance(obj, Number) and obj.is_array):
        return np.ndarray
    if isinstance(obj, Object | Foreign | Raised | Sparse | Stream):
        return obj.kind
    if isinstance(obj, Structured):
        return obj.numpy_class
    if isinstance(obj, Table):
        return obj.pandas_class
    if isinstance(obj, Complex):
        part = class_of(obj.real)
        wider: dict[type, type] = {
            float: complex,
            np.float32: np.complex64,
            np.float64: np.complex128,
        }
        return wider.get(part, part)
    if isinstance(obj, Number):
        example = obj.value.dtype.type(0)
        return type(example.item() if obj.weak else example)
    if isinstance(obj, Method):
        return MethodType
    stand_ins = {Range: range, Text: str, Closure: FunctionType, Partial: functools.partial}
    return GeneratorType if isinstance(obj, Iterator) else stand_ins.get(type(obj), type(obj))


def is_member(kind: type, name: str) -> bool:
    """Whether instances get that attribute from their class. `hasattr` would ask its class too."""
    return any(name in vars(each) for each in kind.__mro__)


def is_same(a: Any, b: Any) -> bool:
    if type(a) is Number and type(b) is Number:
        return a.value is b.value and a.weak == b.weak
    if isinstance(a, Closure) and isinstance(b, Closure) and not (a.defaults or b.defaults):
        return a.definition is b.definition and a.frame is b.frame
    is_plain = type(a) is type(b) and (number_type(a) is not None or isinstance(a, str))
    are_dtypes = isinstance(a, np.dtype) and isinstance(b, np.dtype)
    return a is b or ((is_plain or are_dtypes) and repr(a) == repr(b))


def as_number(obj: Any) -> Any:
    """The value of an `IntEnum` or its like. Anything else as it is."""
    return obj.value if isinstance(obj, enum.Enum) and isinstance(obj, int | float) else obj


def is_constant_nan(obj: Any) -> bool:
    """Python's containers take it for equal to itself, which no run-time value can tell."""
    return isinstance(obj, float | np.floating) and math.isnan(obj)
