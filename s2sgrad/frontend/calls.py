"""Calls. A callee is found by the object that it is, never by its name, and is inlined."""

import functools
import inspect
import math
import sys
import sysconfig
from types import FunctionType, MethodType
from typing import Any

import gast
import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.frontend import jitted, jumps, names, recursion
from s2sgrad.frontend.branches import branch
from s2sgrad.frontend.context import Context, Frame, StartOver
from s2sgrad.frontend.exceptions import is_exception_class
from s2sgrad.frontend.intrinsics import INTRINSICS
from s2sgrad.frontend.operators import UFUNCS, apply_operator, apply_ufunc, has_primitive
from s2sgrad.frontend.source import definition_of
from s2sgrad.frontend.syntax import Definition
from s2sgrad.frontend.values import Closure, Method, Raised, describe, is_static, number_type
from s2sgrad.library.registry import IMPLEMENTATIONS

DEEPEST_INLINING = 40

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
_FOREIGN_PACKAGES = {"numpy", "scipy", "numba", "jax", "torch", "pandas"}
_PURE_ON_CONSTANTS = {np.dtype, np.finfo, np.iinfo, str, repr, round, int, float, bool, pow}


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if isinstance(function, Wrapper) and function._plain_function is not None:
        function = function._plain_function
    if jitted.is_jitted(function):
        return jitted.call(cx, function, arguments, keywords)
    if isinstance(function, MethodType):
        function = Method(function.__func__, function.__self__)
    if isinstance(function, Method):
        return call(cx, function.function, [function.instance, *arguments], keywords)
    if isinstance(function, functools.partial):
        first, given = (
            names.attribute_of_static(cx, function, name) for name in ("args", "keywords")
        )
        return call(cx, function.func, [*first, *arguments], given | keywords)
    if isinstance(function, Closure):
        frame = Frame(
            function.definition, function.frame.function, function.frame, function.frame.is_library
        )
        return _enter(
            cx, frame, _bind(cx, function.definition, function.defaults, arguments, keywords)
        )
    if is_exception_class(function):
        return Raised(function, arguments)
    if _is_hashable(function):
        outcome = _call_known(cx, function, arguments, keywords)
        if outcome is not NotImplemented:
            return outcome
    if isinstance(function, Wrapper) or _module(function).startswith("s2sgrad.api"):
        raise UnsupportedError(
            "taking a derivative inside differentiated code is not supported",
            "Apply the transforms from outside, where they nest: grad(grad(f)).",
        )
    if isinstance(function, FunctionType) and _is_users(function):
        return inline(cx, function, arguments, keywords)
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        return function(*arguments, **keywords)
    if not callable(function):
        cx.fail(TypeError, f"{describe(function)} is not callable")
    raise UnsupportedError(
        f"calling {_title(function)} is not supported",
        "Write it with loops and supported functions, or call it outside and pass the result in.",
    )


def _is_hashable(thing: Any) -> bool:
    try:
        hash(thing)
    except TypeError:
        return False
    return True


def _is_users(function: FunctionType) -> bool:
    """Inside a library, a refusal would point to a line that the user cannot change."""
    file = function.__code__.co_filename
    is_standard = _package(function) in sys.stdlib_module_names and file.startswith(_STANDARD)
    return not is_standard and _package(function) not in _FOREIGN_PACKAGES


def _module(function: Any) -> str:
    return getattr(function, "__module__", None) or ""


def _package(function: Any) -> str:
    return _module(function).partition(".")[0]


def _title(function: Any) -> str:
    name, package = getattr(function, "__name__", None), getattr(function, "__module__", None)
    if name is None:
        return describe(function)
    return name if package in (None, "builtins") else f"{package}.{name}"


def _call_known(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    is_pure = function in _PURE_ON_CONSTANTS or getattr(function, "__self__", None) is math
    if is_pure and is_static([arguments, keywords]):
        # On an error the general route decides: math.sqrt(-1.0) is NaN there.
        try:
            return function(*arguments, **keywords)
        except (ArithmeticError, TypeError, ValueError):
            pass
    if _package(function) == "numba" and getattr(function, "__name__", "") == "prange":
        function = range
    if type(function).__module__ == "numba.core.types.scalars" and len(arguments) == 1:
        return jitted.converted(cx, arguments[0], function)
    if function in INTRINSICS:
        handler = INTRINSICS[function]
        _check_arguments(function, handler, [cx, *arguments], keywords)
        if function is not bool:
            arguments = list(map(cx.definite, arguments))
            keywords = {name: cx.definite(each) for name, each in keywords.items()}
        return handler(cx, *arguments, **keywords)
    if function in IMPLEMENTATIONS:
        _check_arguments(function, IMPLEMENTATIONS[function], arguments, keywords)
        return inline(cx, IMPLEMENTATIONS[function], arguments, keywords)
    if function in UFUNCS and not keywords:
        return apply_operator(cx, function, *arguments)
    if has_primitive(function):
        if keywords or len(arguments) != function.nin:
            raise UnsupportedError(
                f"np.{function.__name__} is supported with its {function.nin} operands alone",
                "Assign the result instead of passing `out`: out[:] = ...",
            )
        return apply_ufunc(cx, function, arguments)
    return NotImplemented


def _check_arguments(
    function: Any, handler: Any, arguments: list[Any], keywords: dict[str, Any]
) -> None:
    signature = inspect.signature(handler)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        accepted = ", ".join(name for name in signature.parameters if name != "cx")
        raise UnsupportedError(
            f"this call to {_title(function)} is not supported: {error}",
            f"It can be given: {accepted}.",
        ) from None


def inline(
    cx: Context, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    definition = definition_of(function)
    frame = Frame(definition, function, is_library=_module(function).startswith("s2sgrad.library"))

    def defaults() -> dict[str, Any]:
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        given = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        return dict(given) | (function.__kwdefaults__ or {})

    def default(name: str) -> Any:
        return defaults()[name]

    known = defaults()
    if not frame.is_library:
        cx.captures.guards[id(function), "code"] = (lambda: function.__code__), function.__code__
        cx.captures.guards[id(function), "defaults"] = (
            (lambda: function.__defaults__),
            function.__defaults__,
        )
        given = set(keywords) | set(function.__code__.co_varnames[: len(arguments)])
        for name, thing in known.items():
            if name not in given and not number_type(thing):
                known[name] = names.capture(
                    cx, (id(function), name), functools.partial(default, name), name
                )
    return _enter(cx, frame, _bind(cx, definition, known, arguments, keywords))


def _bind(
    cx: Context,
    definition: Definition,
    defaults: dict[str, Any],
    arguments: list[Any],
    keywords: dict[str, Any],
) -> dict[str, Any]:
    node, kinds = definition.node.args, inspect.Parameter
    groups = [
        (node.posonlyargs, kinds.POSITIONAL_ONLY),
        (node.args, kinds.POSITIONAL_OR_KEYWORD),
        ([node.vararg] * bool(node.vararg), kinds.VAR_POSITIONAL),
        (node.kwonlyargs, kinds.KEYWORD_ONLY),
        ([node.kwarg] * bool(node.kwarg), kinds.VAR_KEYWORD),
    ]
    signature = inspect.Signature(
        [
            kinds(each.id, kind, default=defaults.get(each.id, kinds.empty))
            for group, kind in groups
            for each in group
        ]
    )
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        cx.fail(TypeError, f"{definition.name}(): {error}")
    bound.apply_defaults()
    return dict(bound.arguments)


def _enter(cx: Context, frame: Frame, arguments: dict[str, Any]) -> Any:
    definition = frame.definition
    if definition.is_generator or isinstance(definition.node, gast.AsyncFunctionDef):
        raise UnsupportedError(
            f"{definition.name} is a generator or a coroutine, which is not supported",
            "Fill a NumPy array in a loop and return it.",
            definition.location(definition.node),
        )
    if len(cx.frames) > DEEPEST_INLINING:
        raise UnsupportedError(
            f"calls nest more than {DEEPEST_INLINING} deep here",
            "A recursive function has to pass on arguments of the same types and structure.",
        )
    frame.signature = frame.function, frame.enclosing, definition, recursion.signature(arguments)
    for active in reversed(cx.frames):
        if active.signature == frame.signature and active.recursion is not None:
            return active.recursion.call_again(cx, arguments)
        if active.signature == frame.signature and not frame.is_library:
            cx.findings.recursive.add(definition)
            raise StartOver
    if definition in cx.findings.recursive:
        return recursion.Recursion(frame).begin(cx, arguments, _run)
    return _run(cx, frame, arguments)


def _run(cx: Context, frame: Frame, arguments: dict[str, Any]) -> Any:
    def fall_off() -> None:
        jumps.give_back(cx, None)

    cx.frames.append(frame)
    try:
        jumps.clear(cx)
        for name, thing in arguments.items():
            names.store(cx, name, thing)
        cx.execute(frame.definition.body)
        branch(cx, jumps.flag(cx, jumps.RETURNED), lambda: None, fall_off)
        result = cx.get(jumps.RESULT)
    finally:
        cx.frames.pop()
    kept = frame.definition.shared if frame.has_closures else ()
    variables = cx.state.variables
    for key in [key for key in variables if isinstance(key, tuple) and key[0] is frame]:
        if key[1] not in kept:
            del variables[key]
    return result
