"""Dispatches Python's operators on abstract values of every type."""

import dataclasses
import numbers
import operator
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from types import NoneType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import module_of
from s2sgrad.core.records import Complex, Sparse
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import NAMESPACES
from s2sgrad.frontend.arrays import complex_numbers, mixed
from s2sgrad.frontend.arrays.operands import is_array_like, is_complex
from s2sgrad.frontend.arrays.ufuncs import UFUNCS, Operator, on_numbers
from s2sgrad.frontend.boundary.outputs import text
from s2sgrad.frontend.constants import constant, frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba import overloads
from s2sgrad.frontend.objects import array_classes, keys, tables
from s2sgrad.frontend.objects.instances import is_instance, special
from s2sgrad.frontend.objects.numpy_protocols import as_operand, defers_to
from s2sgrad.frontend.python_calls.unknown import call_unknown
from s2sgrad.frontend.values.classify import (
    as_number,
    class_of,
    describe,
    is_dict,
    is_list,
    may_be_int,
    number_type,
)
from s2sgrad.frontend.values.symbolic import Array, ComputedKey, Maybe, Number, Object, OneOf, Text
from s2sgrad.library import containers

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def method_name(function: Operator, prefix: str = "") -> str:
    name = function.__name__.rstrip("_")
    return (
        f"__{_MIRRORED[name]}__" if prefix == "r" and name in _MIRRORED else f"__{prefix}{name}__"
    )


_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg)


def may_be_a_start(obj: Any) -> bool:
    """Whether `obj` is a sum of arrays that on some paths is still its starting number."""
    return isinstance(obj, Maybe) and number_type(obj.otherwise) is not None


def _is_plain_float(obj: Any) -> bool:
    """Most operands are, and no protocol or special case concerns them."""
    if type(obj) is not Number:
        return type(obj) is float
    return obj.value.is_float and not (obj.may_be_int or obj.identities) and obj.type_code is None


def apply_operator(cx: Context, function: Operator, *objs: Any) -> Any:
    if function in _ARITHMETIC and all(map(_is_plain_float, objs)):
        return on_numbers(cx, function, objs)
    again, is_equality = (
        partial(apply_operator, cx, function),
        function in (operator.eq, operator.ne),
    )
    for k, each in enumerate(objs):
        if may_be_a_start(each) or (isinstance(each, Maybe) and is_equality):
            return cx.branch_on(each.present, each.cases, again, objs, k)
    objs = tuple(array_classes.lifted(cx, [as_number(cx.definite(each)) for each in objs]))
    if any(map(tables.is_unsure, objs)):
        return tables.as_either(cx, again, *objs)
    if tables.keeps_labels(cx, objs):
        result = _overloaded(cx, function, objs) if is_instance(objs[0]) else NotImplemented
        return tables.operated(cx, function, objs) if result is NotImplemented else result
    objs = tuple(tables.without_tables(cx, objs))
    if function is operator.matmul and any(class_of(each) is np.ndarray for each in objs):
        objs = tuple(_compressed(cx, each) for each in objs)
    if any(isinstance(each, OneOf) for each in objs):
        return cx.in_each_case(again, *objs)
    if len(objs) == 2 and not defers_to(*objs):
        return cx.call(UFUNCS.get(function, np.matmul), objs[0], as_operand(cx, objs[1]))
    are_numbers = [isinstance(each, Array | Complex) or bool(number_type(each)) for each in objs]
    if not all(are_numbers) and (result := _overloaded(cx, function, objs)) is not NotImplemented:
        return result
    has_arrays = any(class_of(each) is np.ndarray for each in objs)
    has_numpy = any(issubclass(class_of(each), np.generic) for each in objs)
    is_numeric = all(x or is_array_like(each) for x, each in zip(are_numbers, objs, strict=True))
    if all(are_numbers) or (
        is_numeric and (has_arrays or (has_numpy and function is not operator.mul))
    ):
        if any(is_complex(cx, each) for each in objs):
            return complex_numbers.apply_operator(cx, function, objs)
        if (result := mixed.by_cases(cx, function, objs, again)) is not None:
            return result
        result = on_numbers(cx, function, objs)
        mixed.pass_on(cx, function, objs, {}, result)
        if (
            isinstance(result, Number)
            and function is not operator.truediv
            and result.value.is_float
        ):
            result.may_be_int = all(map(may_be_int, objs))
        return result
    return _on_objects(cx, function, objs)


def _compressed(cx: Context, obj: Any) -> Any:
    """Converts a sparse matrix to CSR, unless compiled code can already multiply by it."""
    kind: Any = class_of(obj)
    if isinstance(obj, Sparse) or not module_of(kind).startswith("scipy.sparse._"):
        return obj
    return cx.call(kind.tocsr, obj)


def _overloaded(cx: Context, function: Operator, objs: Sequence[Any]) -> Any:
    if (result := overloads.call(cx, function, list(objs), {})) is not NotImplemented:
        return result
    orders = [(objs, ""), (objs[::-1], "r")] if len(objs) == 2 else [(objs, "")]
    if len(objs) == 2 and _reflection_comes_first(function, *map(class_of, objs)):
        orders.reverse()
    for (own, *others), prefix in orders:
        method = special(cx, own, method_name(function, prefix))
        result = NotImplemented if method is None else cx.call(method, *others)
        if result is not NotImplemented:
            return result
    if function is operator.ne and any(special(cx, each, "__eq__") for each in objs):
        return cx.call(operator.not_, apply_operator(cx, operator.eq, *objs))
    return NotImplemented


def _reflection_comes_first(function: Operator, left: type, right: type) -> bool:
    name = method_name(function, "r")
    is_overridden = getattr(right, name, None) is not getattr(left, name, None)
    is_subclass = left is not right and issubclass(right, left)
    return is_subclass and (is_overridden or function.__name__ in _MIRRORED)


def _on_objects(cx: Context, function: Operator, objs: Sequence[Any]) -> Any:
    first, last = objs[0], objs[-1]
    kinds = [class_of(each) for each in objs]
    are_alike = kinds[0] is kinds[-1] or any(
        all(issubclass(kind, base) for kind in kinds) for base in (tuple, dict, *NAMESPACES)
    )
    if function in (operator.eq, operator.ne):
        if set(kinds) == {np.ndarray, NoneType}:
            shape = cx.call(np.shape, last if first is None else first)
            return cx.call(np.full, shape, function is operator.ne)
        if set(kinds) == {OrderedDict} and list(cx.contents(first)) != list(cx.contents(last)):
            return function is operator.ne
    if function is operator.mul and issubclass(kinds[-1], tuple | list | str):
        first, last = last, first
    if function is operator.mul and is_list(first):
        return cx.call(containers.repeated, first, last)
    if function is operator.mul and isinstance(first, tuple | list):
        return cx.on_constants(function, first, constant(cx, last, "the number of repeats"))
    if function is operator.add and are_alike and issubclass(kinds[0], tuple | list):
        return first + last if isinstance(first, tuple) else cx.call(containers.joined, first, last)
    if function is operator.or_ and is_dict(first):
        both = keys.filled(cx, [*cx.contents(first).items(), *cx.opened(last).items()])
        return cx.new(first.kind, cx.contents(both), first.factory)
    if is_static(constants := frozen(cx, tuple(objs))):
        return cx.thawed(cx.on_constants(function, *constants))
    if kinds[0] is str and function in (operator.add, operator.mod, operator.mul):
        return text(cx, function, *objs)
    if function.__name__ in _MIRRORED and are_alike and (pair := _comparable(cx, objs)):
        return cx.call(containers.compared, function, *pair)
    is_plain = all(isinstance(each, Number | Object | tuple) or is_static(each) for each in objs)
    if function in (operator.eq, operator.ne) and is_plain:
        return cx.call(operator.is_ if function is operator.eq else operator.is_not, *objs)
    # A fraction, or a subclass of float, has arithmetic of its own.
    is_plain &= not any(isinstance(x, numbers.Number) and not number_type(x) for x in objs)
    if is_plain or any(each is None for each in objs):
        cx.fail(
            TypeError,
            f"unsupported operands for {function.__name__}: {' and '.join(map(describe, objs))}",
        )
    refusal = UnsupportedError(
        f"`{function.__name__}` on {' and '.join(map(describe, objs))} is not supported here",
        "Use numbers and NumPy arrays.",
    )
    if any(isinstance(each, Text) for each in objs):
        raise refusal
    return call_unknown(cx, function, objs, {}, refusal)


def _comparable(cx: Context, objs: Sequence[Any]) -> list[Any] | None:
    """Returns two sequences that compare as `objs` do, which are of one class. Else None."""
    first = objs[0]
    if isinstance(first, tuple | list) or is_list(first):
        return list(objs)
    if issubclass(class_of(first), (dict, *NAMESPACES)) and isinstance(first, Object):
        a, b = (cx.contents(x) if isinstance(x, Object) else x for x in objs)
        if ComputedKey in map(type, [*a, *b]):
            raise UnsupportedError("comparing these dicts is not supported", "Compare their items.")
        return [tuple(a.values()), tuple(map(b.get, a))] if a.keys() == b.keys() else [(0,), (1,)]
    if (
        is_instance(first)
        and dataclasses.is_dataclass(first.kind)
        and first.kind.__eq__ is not object.__eq__
    ):
        names = [field.name for field in dataclasses.fields(first.kind) if field.compare]
        return [tuple(map(cx.contents(each).get, names)) for each in objs]
    return None
