"""Handles numbers whose Python type depends on the path. The IR has the widest of the types.

A run-time `TypeCode` says which type it really is. That is dead code unless it matters.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.trees import leaves
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import number_type, type_code
from s2sgrad.frontend.values.symbolic import Array, Number, TypeCode
from s2sgrad.ir.nodes import BOOL, ZERO, Const, Value
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.functions import absolute
from s2sgrad.primitives.logic import equal, minimum

_LOGICAL = (operator.invert, operator.add, operator.neg, operator.sub)
# The first two sets keep the type of their operands. The third gives integers for integers.
_COLLECT = {np.array, np.asarray, np.full, np.tile, np.repeat, np.stack, np.concatenate, np.copy}
_LIKE = {np.empty_like, np.zeros_like, np.ones_like, np.full_like}
_KEEP_INTEGERS = {
    *(abs, operator.abs, np.absolute, operator.pos, np.square, np.clip, np.sum, np.cumsum),
    *(np.where, np.maximum, np.minimum, np.add, np.subtract, np.multiply, np.negative),
    *(operator.add, operator.sub, operator.mul, operator.neg, operator.floordiv, operator.mod),
}


def by_cases(cx: Context, function: Any, objs: Sequence[Any], apply: Callable[..., Any]) -> Any:
    """Branches on whether an operand is an `np.bool_`, or returns None if that cannot matter.

    On NumPy's booleans, `~` is `not`, `+` is `or` and `-` is an error.
    """
    mixed = [k for k, x in enumerate(objs) if isinstance(x, Number) and x.may_be_boolean]
    may_be = [k in mixed or _dtype_of(x) == BOOL for k, x in enumerate(objs)]
    if not (mixed and all(may_be) and function in _LOGICAL):
        return None
    k, number = mixed[0], objs[mixed[0]]
    is_boolean = number.value.dtype == BOOL
    other = Number(number.value, number.weak or is_boolean)
    other.may_be_int = number.may_be_int
    cases = Number(convert(number.value, dtype=BOOL), weak=False), other
    return cx.branch_on(equal(number.type_code, int(TypeCode.NUMPY_BOOL)), cases, apply, objs, k)


def _dtype_of(obj: Any) -> Any:
    kind = number_type(obj)
    return obj.dtype if isinstance(obj, Array) else kind and kind[0]


def pass_on(
    cx: Context, function: Any, arguments: Sequence[Any], keywords: dict[str, Any], result: Any
) -> None:
    """Propagates the type codes of the arguments to `result`."""
    if _dtype_of(result) is None or function not in _COLLECT | _LIKE | _KEEP_INTEGERS:
        return
    if keywords.get("dtype") is not None or (function in (np.array, np.asarray) and arguments[1:]):
        return
    if function in _LIKE | {np.sum, np.cumsum}:
        if len(arguments) > (2 if function is np.full_like else 1):
            return
        arguments = arguments[:1]
    arguments = arguments[1:] if function in (np.full, np.where) else arguments
    operands = leaves(frozen(cx, tuple(arguments)))
    codes = [code for each in operands if (code := _code_of(cx, each)) is not None]
    if len(codes) < len(operands) or ZERO in codes or all(isinstance(x, Const) for x in codes):
        return
    least = functools.reduce(minimum, codes)
    if function in _LOGICAL and isinstance(result, Array):
        _refuse_booleans(cx, least, "arithmetic on arrays")
    most = TypeCode.NUMPY_BOOL if function in _COLLECT | _LIKE else TypeCode.INTEGER
    code = minimum(least, int(most))
    if isinstance(result, Array):
        cx.copies.widened[result.cell] = code
    elif isinstance(result, Number) and result.value.is_float:
        result.type_code = result.type_code if any(result is x for x in operands) else code
        if function is operator.mul:
            fits = equal(code, int(TypeCode.FLOAT)) | (absolute(result.value) <= 2.0**53)
            problem = "a product of integers, which are floats on other paths, is over 2**53"
            cx.require_supported(fits, problem, "Give each variable one type.")


def check_index(cx: Context, key: Any) -> None:
    """Refuses an index that is a boolean on some paths: NumPy takes it for a mask, not 0 or 1."""
    if isinstance(key, Number) and key.type_code is not None:
        _refuse_booleans(cx, key.type_code, "indexing")


def _refuse_booleans(cx: Context, code: Value, what: str) -> None:
    cx.require_supported(
        code < int(TypeCode.BOOL),
        f"{what} is not supported for booleans that are numbers on other paths",
        "Give each variable one type.",
    )


def _code_of(cx: Context, obj: Any) -> Value | None:
    if not isinstance(obj, Array):
        return type_code(obj)
    code = cx.copies.widened.get(obj.cell)
    return code if code is not None and cx.b.sees(code) else type_code(obj.dtype.type(0))
