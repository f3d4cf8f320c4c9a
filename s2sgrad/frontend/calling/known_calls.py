"""Translates calls that the library or an intrinsic covers, and NumPy's common keywords."""

import functools
import inspect
import math
import operator
import sys
from types import FunctionType
from typing import Any

import numpy as np

from s2sgrad.core.markers import probe
from s2sgrad.core.packages import module_of, package_of
from s2sgrad.core.records import Table
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import children, is_list_class, leaves, map_leaves
from s2sgrad.frontend.arrays import complex_numbers, mixed, windows
from s2sgrad.frontend.arrays.operands import OtherDataError, is_complex
from s2sgrad.frontend.arrays.ufuncs import UFUNCS, apply_ufunc, has_primitive
from s2sgrad.frontend.calling.titles import UnknownArgumentsError
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import INTRINSICS
from s2sgrad.frontend.objects import array_classes, structured, tables
from s2sgrad.frontend.objects.numpy_protocols import handed_over
from s2sgrad.frontend.objects.operators import apply_operator
from s2sgrad.frontend.python_calls.folding import own_copy
from s2sgrad.frontend.values.symbolic import OneOf
from s2sgrad.library import intrinsics, registry
from s2sgrad.library.numpy import outputs
from s2sgrad.signature.placeholders import Foreign, Symbolic, next_age

_PURE_ON_CONSTANTS = {
    np.all,
    np.any,
    np.dtype,
    np.finfo,
    np.iinfo,
    np.issubdtype,
    round,
    int,
    float,
    bool,
    pow,
    issubclass,
}
# These can be given what is None on some paths only, or differs between them.
_TAKE_ANY_PATH = {
    bool,
    list.append,
    operator.is_,
    operator.is_not,
    operator.not_,
    print,
    probe,
    setattr,
}


def is_known(function: Any) -> bool:
    tables = INTRINSICS, registry.IMPLEMENTATIONS
    return _is_hashable(function) and (
        any(function in x for x in tables) or has_primitive(function)
    )


def _is_hashable(obj: Any) -> bool:
    try:
        hash(obj)
    except TypeError:
        return False
    return True


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Translates the call, or returns `NotImplemented` if the function is not known."""
    if not _is_hashable(function):
        return NotImplemented
    objs, is_stored = [*arguments, *keywords.values()], function in (list.append, setattr)
    if any(isinstance(each, OneOf) for each in objs) and not is_stored:

        def with_options(*objs: Any) -> Any:
            named = zip(keywords, objs[len(arguments) :], strict=True)
            return cx.call(function, *objs[: len(arguments)], **dict(named))

        is_read = isinstance(function, FunctionType) and not (
            is_known(function) or function in intrinsics.RUN_WHEN_COMPILING
        )
        return NotImplemented if is_read else cx.in_each_case(with_options, *objs)
    if structured.concerns(cx, function, arguments, keywords):
        return structured.call(cx, function, arguments, keywords)
    if is_known(function) and array_classes.is_numerical(function):
        arguments = array_classes.lifted(cx, objs)[: len(arguments)]
        if taker := array_classes.taker(cx, function, [*arguments, *keywords.values()]):
            given = function, tuple(arguments), cx.new(dict, dict(keywords))
            if (outcome := cx.call(taker.kind.by_function, taker, *given)) is NotImplemented:
                raise UnknownArgumentsError(function, "it is no plain array", "Pass plain arrays.")
            return outcome
    if (outcome := handed_over(cx, function, arguments, keywords)) is not NotImplemented:
        return outcome
    owner = getattr(function, "__self__", None)
    is_ufunc_method = isinstance(owner, np.ufunc) and is_known(owner)
    if is_known(function) or is_ufunc_method:
        outcome = tables.handed_over(cx, function, arguments, keywords)
        if outcome is not NotImplemented:
            return outcome
    if tables.makes_arrays(function, objs):
        arguments, keywords = _without_tables(cx, arguments, keywords)
        return cx.call(function, *arguments, **keywords)
    if (function in _PURE_ON_CONSTANTS or owner is math) and is_static([arguments, keywords]):
        # On an error the general route decides: math.sqrt(-1.0) is NaN there.
        try:
            return function(*arguments, **keywords)
        except (ArithmeticError, TypeError, ValueError):
            pass
    if function in intrinsics.RUN_WHEN_COMPILING:
        arguments, keywords = constant(cx, (arguments, keywords), "this argument")
        result = cx.on_constants(function, *arguments, **keywords)
        return cx.thawed(map_leaves(functools.partial(own_copy, cx), result))
    if is_ufunc_method and function.__name__ in registry.UFUNC_METHODS:
        implementation = registry.UFUNC_METHODS[function.__name__]
        return _with_keywords(cx, implementation, [owner, *arguments], keywords)
    if package_of(function) == "numba" and getattr(function, "__name__", "") == "prange":
        function, cx.captures.wants_threads = range, True
    if isinstance(function, type) and is_list_class(function):
        function = list
    if isinstance(owner, type) and is_list_class(owner) and function.__name__ == "empty_list":
        return cx.call(list)
    if (function in UFUNCS or function is operator.matmul) and not keywords:
        return apply_operator(cx, function, *arguments)
    if not is_known(function):
        return NotImplemented
    try:
        return _with_keywords(cx, function, arguments, keywords)
    except OtherDataError:
        if function not in registry.OF_OBJECTS or (cx.frames and cx.frame.is_library):
            raise
        outcome = cx.call(registry.OF_OBJECTS[function], *arguments, **keywords)
        if outcome is NotImplemented:
            raise
        return outcome


def _with_keywords(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    """Handles `out`, and a ufunc's `where`, `dtype` and `casting`, around the call itself."""
    keywords, is_ufunc = dict(keywords), isinstance(function, np.ufunc)
    if is_ufunc and len(arguments) > function.nin:
        arguments, keywords["out"] = arguments[: function.nin], tuple(arguments[function.nin :])
        if all(each is None for each in keywords["out"]):
            del keywords["out"]
    elif (names := _parameters_from_out(function, len(arguments))) and not is_ufunc:
        first = len(arguments) - len(names)
        keywords |= dict(zip(names, arguments[first:], strict=True))
        arguments = arguments[:first]
    out = None if _takes_out_itself(function) else cx.definite(keywords.pop("out", None))
    where = keywords.pop("where", True) if is_ufunc else True
    dtype = keywords.pop("dtype", None) if is_ufunc else None
    casting = keywords.pop("casting", "same_kind") if is_ufunc else "same_kind"
    if dtype is not None:
        arguments = [cx.call(outputs.cast, each, dtype, casting) for each in arguments]
    objs = [*arguments, *keywords.values()]
    has_tables = package_of(function) != "builtins" and any(isinstance(x, Table) for x in objs)
    if (has_tables or any(map(_is_foreign, objs))) and _takes_numbers(function):
        arguments, keywords = _without_tables(cx, arguments, keywords)
    since = next_age()
    result = _dispatch(cx, function, arguments, keywords)
    mixed.pass_on(cx, function, arguments, keywords, result)
    order = "operands" if is_ufunc or function is np.where else registry.RESULT_ORDERS.get(function)
    if order == "operands":
        windows.lay_out(result, leaves([arguments, keywords]), since)
    elif order == "unknown":
        windows.lay_out(result, None, since)
    return result if out is None else cx.call(outputs.delivered, result, out, where, casting)


def _without_tables(
    cx: Context, arguments: list[Any], keywords: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    objs = tables.without_tables(cx, [*arguments, *keywords.values()])
    return objs[: len(arguments)], dict(zip(keywords, objs[len(arguments) :], strict=True))


@functools.cache
def _parameters_from_out(function: Any, count: int) -> list[str]:
    """Of the first `count` parameters of one of NumPy's functions, `out` and those after it."""
    if package_of(function) != "numpy":
        return []
    try:
        parameters = _signature(function).parameters.values()
    except (TypeError, ValueError):
        # Before NumPy 2.4, what is written in C has no signature.
        return ["out"] if function in (np.dot, np.concatenate) and count == 3 else []
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.POSITIONAL_ONLY)]
    return names[names.index("out") : count] if "out" in names and count <= len(names) else []


def _takes_out_itself(function: Any) -> bool:
    """Whether `out` is an ordinary parameter, as it is for a random draw or for `dict`."""
    if package_of(getattr(function, "__objclass__", function)) in sys.stdlib_module_names:
        return True
    implementation = registry.IMPLEMENTATIONS.get(function)
    return implementation is not None and "out" in _signature(implementation).parameters


def _dispatch(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Translates the call by an intrinsic, a primitive or the library's implementation."""
    objs = [*arguments, *keywords.values()]
    if any(map(_is_foreign, objs)) and _takes_numbers(function):
        raise UnknownArgumentsError(function, "an argument is of an unknown class", "Pass arrays.")
    is_primitive = has_primitive(function) and function not in registry.IMPLEMENTATIONS
    has_complex_form = is_primitive or function in registry.COMPLEX_IMPLEMENTATIONS
    if has_complex_form and (
        any(is_complex(cx, x) for x in objs) or _has_complex_dtype(function, arguments, keywords)
    ):
        if isinstance(function, np.ufunc) and not keywords:
            return complex_numbers.apply_ufunc(cx, function, arguments)
        function = registry.COMPLEX_IMPLEMENTATIONS.get(function, function)
    if function in INTRINSICS:
        _check_arguments(function, INTRINSICS[function], [None, *arguments], keywords)
        if function not in _TAKE_ANY_PATH:
            arguments = list(map(cx.definite, arguments))
            keywords = {name: cx.definite(each) for name, each in keywords.items()}
        return INTRINSICS[function](cx, *arguments, **keywords)
    if is_primitive:
        if keywords or len(arguments) != function.nin:
            raise UnknownArgumentsError(
                function,
                "it has other arguments",
                f"It can be given {function.nin} operands, out, where, dtype and casting.",
            )
        return apply_ufunc(cx, function, arguments)
    implementation = registry.IMPLEMENTATIONS.get(function, function)
    _check_arguments(function, implementation, arguments, keywords)
    return cx.call(implementation, *arguments, **keywords)


def _takes_numbers(function: Any) -> bool:
    if module_of(function).startswith("numpy.random"):
        return False
    packages = ("numpy", "scipy", "math")
    return package_of(function) in packages or function in (len, float, int, bool, list, tuple, sum)


def _is_foreign(obj: Any) -> bool:
    is_ours = (
        isinstance(obj, Symbolic) or is_static(obj) or callable(obj) or children(obj) is not None
    )
    return isinstance(obj, Foreign) or not (is_ours or isinstance(obj, slice))


def _has_complex_dtype(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> bool:
    form = registry.COMPLEX_IMPLEMENTATIONS.get(function)
    given = (
        dict(zip(_signature(form).parameters if form else (), arguments, strict=False)) | keywords
    )
    try:
        return bool(intrinsics.numpy_dtype(given.get("dtype")).kind == "c")
    except (TypeError, ValueError):
        return False


_signature = functools.cache(inspect.signature)


def _check_arguments(
    function: Any, handler: Any, arguments: list[Any], keywords: dict[str, Any]
) -> None:
    signature = _signature(handler)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        accepted = ", ".join(name for name in signature.parameters if name != "cx")
        raise UnknownArgumentsError(function, str(error), f"It can be given: {accepted}.") from None
