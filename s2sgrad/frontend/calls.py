"""Calls. A callee is found by the object that it is, never by its name, and is inlined."""

import functools
import inspect
import sys
import sysconfig
from types import FunctionType, MethodType
from typing import Any

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.frontend import jitted, jumps, known_calls, names, recursion
from s2sgrad.frontend.branches import branch
from s2sgrad.frontend.context import Context, Frame, StartOver
from s2sgrad.frontend.exceptions import is_exception_class
from s2sgrad.frontend.known_calls import module_of, package_of, title
from s2sgrad.frontend.operators import (
    apply_primitive,
)
from s2sgrad.frontend.source import definition_of
from s2sgrad.frontend.syntax import Definition
from s2sgrad.frontend.values import Closure, Method, Raised, describe, number_type
from s2sgrad.ir.primitive import Primitive
from s2sgrad.library.registry import IMPLEMENTATIONS

DEEPEST_INLINING = 40

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
_FOREIGN_PACKAGES = {"numpy", "scipy", "numba", "jax", "torch", "pandas"}


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if isinstance(function, Wrapper) and function._plain_function is not None:
        function = function._plain_function
    if jitted.is_jitted(function):
        return jitted.call(cx, function, arguments, keywords)
    if isinstance(function, Primitive):
        return apply_primitive(cx, function, arguments, keywords)
    if isinstance(function, MethodType) and function not in IMPLEMENTATIONS:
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
    outcome = known_calls.call(cx, function, arguments, keywords)
    if outcome is not NotImplemented:
        return outcome
    if isinstance(function, Wrapper) or module_of(function).startswith("s2sgrad.api"):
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
        f"calling {title(function)} is not supported",
        "Write it with loops and supported functions, or call it outside and pass the result in.",
    )


def _is_users(function: FunctionType) -> bool:
    """Inside a library, a refusal would point to a line that the user cannot change."""
    file = function.__code__.co_filename
    is_standard = package_of(function) in sys.stdlib_module_names and file.startswith(_STANDARD)
    return not is_standard and package_of(function) not in _FOREIGN_PACKAGES


def inline(
    cx: Context, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    definition = definition_of(function)
    frame = Frame(
        definition, function, is_library=module_of(function).startswith("s2sgrad.library")
    )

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
    frame.site = cx.site(definition)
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
