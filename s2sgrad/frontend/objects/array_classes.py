"""Hands masked arrays, matrices and arrays of objects to the library's classes for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import module_of, package_of
from s2sgrad.core.pandas_values import is_table_class
from s2sgrad.frontend.calling.activity import may_move
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import class_of, describe, is_list
from s2sgrad.frontend.values.symbolic import Object
from s2sgrad.library.numpy.classes import ArrayClass
from s2sgrad.library.registry import STANDS_FOR
from s2sgrad.signature.placeholders import Foreign

_THEIR_MODULES = tuple(
    f"s2sgrad.library.numpy.{x}" for x in ("classes", "ma.", "matrices", "objects")
)


def is_ours(obj: Any) -> bool:
    return isinstance(obj, Object) and issubclass(obj.kind, ArrayClass)


def class_for(obj: Any) -> Any:
    if not isinstance(obj, Foreign) or obj.kind is np.ndarray:
        return None
    ours = (x for x, kind in STANDS_FOR.items() if kind is obj.kind)
    return next((x for x in ours if issubclass(x, ArrayClass)), None)


def lifted(cx: Context, objs: Sequence[Any]) -> list[Any]:
    """Converts those that Python holds, unless Python can do the work on all of `objs`."""
    classes, has_ours = list(map(class_for, objs)), any(map(is_ours, objs))
    if not (has_ours or (any(classes) and may_move(cx, list(objs)))):
        return list(objs)
    for table in (each for each in objs if is_table_class(class_of(each))):
        raise UnsupportedError(
            f"{describe(table)} beside such an array is not supported", "Use `.to_numpy()`."
        )
    return [x if k is None else cx.call(k.lifted, x) for k, x in zip(classes, objs, strict=True)]


def is_numerical(function: Any) -> bool:
    owner = getattr(function, "__self__", function)
    return isinstance(owner, np.ufunc) or package_of(function) in ("numpy", "scipy")


def taker(cx: Context, function: Any, objs: Sequence[Any]) -> Any:
    """The argument, or the item of one, whose `by_function` decides what a known function does."""
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    if is_ufunc or module_of(function).startswith("numpy.ma"):
        return None
    held = (cx.contents(x) if is_list(x) else x for x in objs)
    items = [item for each in held if type(each) in (list, tuple) for item in each]
    found = next(filter(is_ours, [*objs, *items]), None)
    if function not in (np.shape, np.ndim, np.size):
        refuse_in_plain_code(cx, found)
    return found


def refuse_in_plain_code(cx: Context, obj: Any) -> None:
    """The rest of the library is written for plain arrays, and would lose a mask."""
    is_in_library = is_ours(obj) and cx.frames and cx.frame.is_library
    if is_in_library and not module_of(cx.frame.function).startswith(_THEIR_MODULES):
        raise UnsupportedError(
            f"this use of {STANDS_FOR[obj.kind].__name__} is not supported", "Pass a plain array."
        )


def refuse_as_result(objs: Sequence[Any]) -> None:
    """A tangent or a Jacobian has the structure of its result, which would not fit these."""
    for each in filter(is_ours, objs):
        raise UnsupportedError(
            f"a derivative of such a result ({STANDS_FOR[each.kind].__name__}) is not supported",
            "Return plain arrays, from np.asarray or .filled().",
        )
