"""Numbers whose type in Python depends on the path: here each has the widest of its types.

A run-time flag says when it is really the narrower one. That is dead code unless it matters.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.trees import leaves
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.things.classify import number_type, when_integer
from s2sgrad.frontend.things.values import Array, Number
from s2sgrad.ir.nodes import BOOL, FALSE, TRUE, Value
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.logic import all_of

# Of integers, these give integers.
_KEEP_INTEGERS = {
    *(np.array, np.asarray, np.full, np.tile, np.repeat, np.stack, np.concatenate, np.copy),
    *(np.where, np.maximum, np.minimum, np.add, np.subtract, np.multiply, np.negative),
    *(operator.add, operator.sub, operator.mul, operator.neg, operator.floordiv, operator.mod),
}


def by_cases(cx: Context, function: Any, things: Sequence[Any], apply: Callable[..., Any]) -> Any:
    """Of NumPy's booleans, `~` is `not` and `+` is `or`. None unless one of those may be meant."""
    flagged = [k for k, x in enumerate(things) if isinstance(x, Number) and x.when_boolean]
    may_be = [k in flagged or _dtype_of(x) == BOOL for k, x in enumerate(things)]
    if not (flagged and all(may_be) and function in (operator.invert, operator.add)):
        return None
    k, number = flagged[0], things[flagged[0]]
    cases = Number(convert(number.value, dtype=BOOL), False), Number(number.value, number.weak)
    arms = (functools.partial(apply, *things[:k], each, *things[k + 1 :]) for each in cases)
    return cx.branch(number.when_boolean[0], *arms)


def _dtype_of(thing: Any) -> Any:
    kind = number_type(thing)
    return thing.dtype if isinstance(thing, Array) else kind and kind[0]


def pass_on(
    cx: Context, function: Any, arguments: Sequence[Any], keywords: dict[str, Any], result: Any
) -> None:
    """Note when a float `result` is an integer, or an array of integers, in Python."""
    if _dtype_of(result) is None or _dtype_of(result).kind != "f" or function not in _KEEP_INTEGERS:
        return
    if keywords.get("dtype") is not None or (function in (np.array, np.asarray) and arguments[1:]):
        return
    operands = leaves(frozen(cx, tuple(arguments[function in (np.full, np.where) :])))
    flags = [_flag(cx, each) for each in operands]
    if not flags or None in flags or FALSE in flags or all(each is TRUE for each in flags):
        return
    flag = all_of(each for each in flags if each is not None)
    if isinstance(result, Number) and not any(result is each for each in operands):
        result.when_integer = (flag,)
    elif isinstance(result, Array):
        cx.integer_arrays[result.cell] = flag


def _flag(cx: Context, thing: Any) -> Value | None:
    if not isinstance(thing, Array):
        return when_integer(thing)
    flag = TRUE if thing.dtype.kind != "f" else cx.integer_arrays.get(thing.cell)
    return flag if flag is not None and cx.b.sees(flag) else None
