"""Dispatches NumPy's calls and operators to `__array_ufunc__` and `__array_function__`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users, module_of, package_of
from s2sgrad.frontend.calling.titles import UnknownArgumentsError
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects import array_subclasses
from s2sgrad.frontend.objects.instances import is_instance, special
from s2sgrad.frontend.objects.subclasses import is_array
from s2sgrad.frontend.values.classify import class_of, describe, is_list
from s2sgrad.library.numpy.classes import ArrayClass
from s2sgrad.library.registry import STANDS_FOR

# Most functions of this module first look for a method of their own name. Three use another name.
_CALLS_METHODS = "numpy._core.fromnumeric"
_METHOD_NAMES = {"amax": "max", "amin": "min", "around": "round"}


def handed_over(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """The result of a call that one of its arguments takes over, or else `NotImplemented`."""
    owner = getattr(function, "__self__", function)
    if isinstance(owner, np.ufunc):
        method = "__call__" if owner is function else function.__name__
        return _ufunc(cx, owner, method, arguments, keywords)
    if hasattr(function, "_implementation") and package_of(function) == "numpy" and arguments:
        return _function(cx, function, arguments, keywords)
    return NotImplemented


def _ufunc(
    cx: Context, ufunc: np.ufunc, method: str, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    if method == "__call__" and len(arguments) > ufunc.nin:
        keywords = keywords | {"out": tuple(arguments[ufunc.nin :])}
        arguments = arguments[: ufunc.nin]
    if not isinstance(out := keywords.get("out", ()), tuple):
        others = {name: each for name, each in keywords.items() if name != "out"}
        keywords = others if out is None or out is ... else others | {"out": (out,)}
    objs = [*arguments, *keywords.get("out", ())]
    if takers := _with_member(objs, "__array_ufunc__"):
        return _ask(cx, takers, "__array_ufunc__", ufunc, method, *arguments, **keywords)
    for each in _with_member(objs, "__array_wrap__"):
        raise _refusal(each, "__array_wrap__")
    return NotImplemented


def _function(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    first, protocol = arguments[0], "__array_function__"
    items = cx.contents(first) if is_list(first) else first
    leading = [first, *(items if type(items) in (list, tuple) else ())]
    objs = [*leading, *arguments[1:], *keywords.values()]
    takers = _with_member(objs, protocol)
    if takers and all(
        getattr(class_of(x), protocol) is np.ndarray.__array_function__ for x in takers
    ):
        outcome = array_subclasses.call(cx, function, arguments, keywords)
        if outcome is NotImplemented:
            raise UnsupportedError(
                f"{function.__name__} would use a method of {describe(takers[0])}",
                "Convert it with np.asarray.",
            )
        return outcome
    if takers:
        # Only the function knows which of its later arguments count.
        if not _with_member(leading, protocol):
            raise _refusal(takers[0], protocol)
        kinds = dict.fromkeys(kind for kind in map(class_of, objs) if hasattr(kind, protocol))
        given = function, tuple(kinds), tuple(arguments), cx.new(dict, dict(keywords))
        return _ask(cx, takers, protocol, *given)
    name = _METHOD_NAMES.get(function.__name__, function.__name__)
    if module_of(function._implementation) == _CALLS_METHODS and _with_member([first], name):
        # NumPy's own source is then read.
        raise UnknownArgumentsError(function, _refusal(first, name).problem, "Call that method.")
    return NotImplemented


def defers_to(left: Any, right: Any) -> bool:
    """Whether `left`'s operators let `right` run its reflected method. NumPy's seldom do."""
    kind: Any = class_of(right)
    if not (issubclass(class_of(left), np.ndarray | np.generic) and _is_users_instance(right)):
        return True
    is_subclass = is_array(right) or issubclass(kind, ArrayClass)
    if is_array(left) or (is_subclass and class_of(left) is np.ndarray):
        return True
    if hasattr(kind, "__array_ufunc__"):
        return kind.__array_ufunc__ is None
    is_array_like = isinstance(right, tuple) or hasattr(kind, "__array__") or _is_sequence(kind)
    # A NumPy number makes an array of whatever it can, and otherwise acts as Python's would.
    is_python_like = class_of(left) is not np.ndarray and not is_array_like
    return is_python_like or getattr(kind, "__array_priority__", 0) > 0


def as_operand(cx: Context, obj: Any) -> Any:
    """Converts an object that an array's operator does not defer to, as NumPy would."""
    kind = class_of(obj)
    if hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array__"):
        return obj
    if _is_sequence(kind):
        return cx.call(list, obj)
    raise UnsupportedError(
        f"NumPy would apply this operator to each element and {describe(obj)}",
        "Give the class `__array_ufunc__ = None`, so that its reflected method gets the array.",
    )


def _is_sequence(kind: type) -> bool:
    return hasattr(kind, "__len__") and hasattr(kind, "__getitem__")


def _is_users_instance(obj: Any) -> bool:
    is_named_tuple = isinstance(obj, tuple) and hasattr(obj, "_fields")
    kind = class_of(obj)
    is_own = kind in STANDS_FOR or package_of(kind) != "s2sgrad"
    return is_own and (is_instance(obj) or (is_named_tuple and is_users(kind)))


def _with_member(objs: Sequence[Any], name: str) -> list[Any]:
    return [x for x in objs if _is_users_instance(x) and hasattr(class_of(x), name)]


def _ask(cx: Context, takers: list[Any], protocol: str, /, *arguments: Any, **keywords: Any) -> Any:
    if len(set(map(class_of, takers))) > 1:
        raise _refusal(takers[0], protocol)
    method = special(cx, takers[0], protocol)
    result = NotImplemented if method is None else cx.call(method, *arguments, **keywords)
    if result is NotImplemented:
        cx.fail(TypeError, f"{describe(takers[0])} does not support this function")
    return result


def _refusal(obj: Any, member: str) -> UnsupportedError:
    return UnsupportedError(
        f"here NumPy would turn to `{member}` of {describe(obj)}, which is not supported",
        "Pass the object's array, or call one of its methods.",
    )
