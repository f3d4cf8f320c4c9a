"""Decides whether a function that has Python source is translated, or runs in Python.

The user's helpers are translated, and so are those of packages. Those of NumPy, SciPy and the
standard library are only where a derivative needs it. After a refusal, one of the calls around it
may be left to Python: the outermost that is given no derivative, or else one that only answers a
question about its arguments.
"""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import gast
import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import (
    is_installed,
    is_library,
    is_readable,
    is_users,
    module_of,
    package_of,
)
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import leaves, map_leaves
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.arrays.operands import OtherDataError
from s2sgrad.frontend.boundary.inputs import adopted
from s2sgrad.frontend.boundary.outputs import unexported
from s2sgrad.frontend.calling import inlining, jitted
from s2sgrad.frontend.calling.activity import is_unchanged_global, may_move
from s2sgrad.frontend.calling.known_calls import is_known
from s2sgrad.frontend.calling.titles import title
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.objects import instances
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.outer_changes import showing
from s2sgrad.frontend.python_calls.purity import computes, is_inert, is_pure
from s2sgrad.frontend.python_calls.unknown import call_unknown
from s2sgrad.frontend.reading.source import definition_of
from s2sgrad.frontend.reading.syntax import assigned_names, within_scope, written_names
from s2sgrad.frontend.restarts import TooLongError
from s2sgrad.frontend.values.classify import class_of
from s2sgrad.frontend.values.symbolic import Array, Number, Object, Partial
from s2sgrad.library.intrinsics import from_source
from s2sgrad.primitives.python import without_a_rule
from s2sgrad.signature.paths import Place
from s2sgrad.signature.placeholders import Foreign

# The derivative of their steps need not be near that of the answer that they stop at.
_ITERATIVE_SOLVERS = (
    *("scipy.optimize", "scipy.sparse.linalg", "scipy.differentiate"),
    *(f"scipy.integrate._{x}" for x in ("bvp", "cubature", "ivp", "ode", "quad_vec", "tanhsinh")),
    "scipy._lib._elementwise_iterative_method",
)


class _Call(NamedTuple):
    """A call around a refusal, which Python could make."""

    place: Place
    moves: bool  # Whether it may be given a derivative.
    is_unused: bool
    is_self_contained: bool
    is_foreign: bool  # Whether it leads from the user's code into that of NumPy, SciPy or Python.


def is_helper(cx: Context, function: Any) -> bool:
    """Whether it is the user's or a package's, and Python could be asked to call it."""
    if not cx.frames or cx.counts.jitted_depth or cx.gpu.thread:
        return False
    if isinstance(function, FunctionType | type | functools._lru_cache_wrapper):
        is_own = is_users(function) and not is_library(function)
        return is_own and function.__name__ not in ("__init__", "__new__")
    return jitted.is_jitted(function)


def call_helper(
    cx: Context,
    function: Any,
    arguments: list[Any],
    keywords: dict[str, Any],
    translate: Callable[[], Any],
) -> Any:
    place, state = cx.places.next(), cx.state
    if (refusal := cx.strategy.in_python.get(place)) is not None:
        return _in_python(cx, function, arguments, keywords, refusal)
    is_unused = bool(cx.frames) and cx.frame.called_for_effect is function

    def leave_whole() -> None:
        now, cx.state = cx.state, state
        if _is_self_contained(cx, function, arguments, keywords):
            reason = cx.located(without_a_rule(title(function)))
            cx.strategy.in_python.require([place], reason)
        cx.state = now

    cx.paths.open_helpers.append(leave_whole)
    try:
        return translate()
    except UnsupportedError as error:
        if not (cx.outlines.open or cx.settings.frozen_for):
            cx.state, is_foreign = state, not (is_helper(cx, function) or cx.is_in_foreign_code)
            moves = may_move(cx, [function, arguments, keywords])
            # So long a computation on floats is hardly a question about them.
            is_hopeless = moves and isinstance(error, TooLongError)
            can_run = functools.partial(_can_run, cx, function, arguments, keywords, moves=moves)
            if not is_hopeless and (is_foreign or can_run()):
                is_whole = _is_self_contained(cx, function, arguments, keywords)
                found = _Call(place, moves, is_unused, is_whole, is_foreign)
                cx.paths.obstacle(error).helpers.append(found)
        raise
    finally:
        cx.paths.open_helpers.pop()


def _is_self_contained(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> bool:
    """Whether it is a package's function that gets no derivative, and nothing that it changes."""
    if not (isinstance(function, FunctionType) and is_installed(function)):
        return False
    given = leaves(_by_reference(cx, [arguments, keywords]))
    if not all(isinstance(x, Array | Number | Foreign) or is_static(x) for x in given):
        return False
    body, code = definition_of(function).body, function.__code__
    augmented = [x.target for x in within_scope(body) if isinstance(x, gast.AugAssign)]
    changed = written_names(body) | assigned_names(augmented)
    is_clean = changed.isdisjoint(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    return is_clean and not may_move(cx, given) and _can_show(cx)


def note_known_call(
    cx: Context, state: State, place: Place, function: Any, given: Any, refusal: UnsupportedError
) -> None:
    """What the library refuses, NumPy or SciPy may still do. `state` is that before the call."""
    is_users_call = cx.frames and not (cx.frame.is_library or cx.outlines.open)
    owner = getattr(function, "__self__", function)
    is_numerical = isinstance(owner, np.ufunc) or package_of(function) in ("numpy", "scipy")
    if is_users_call and is_numerical and not (cx.settings.frozen_for or cx.counts.jitted_depth):
        cx.state = state
        moves = may_move(cx, given)
        is_possible = not moves or isinstance(refusal, OtherDataError)
        if is_possible and given[1].get("out") is None:
            cx.paths.obstacle(refusal).helpers.append(
                _Call(place, moves, False, not moves, is_foreign=True)
            )


def _by_reference(cx: Context, tree: Any) -> Any:
    """Python gets a global object itself, which may lead to far more than is worth copying."""

    def shared(obj: Any) -> Any:
        is_shared = isinstance(obj, Object) and is_unchanged_global(cx, obj)
        return Foreign(obj.kind, obj.fetch) if is_shared else obj

    return map_leaves(shared, tree)


def _can_run(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any], *, moves: bool
) -> bool:
    try:
        call = ExportedCall(cx, function, *_by_reference(cx, arguments), **keywords)
    except (UnsupportedError, Unreachable, RecursionError):
        return False
    if unexported(call.template) or not _can_show(cx):
        return False
    # Any other could leave a derivative in a global, from where it would come back as a constant.
    return not moves or (is_pure(*call.example) and not cx.is_in_foreign_code)


def _can_show(cx: Context) -> bool:
    try:
        showing(cx, UnsupportedError(""))
    except UnsupportedError:
        return False
    return True


def _in_python(
    cx: Context,
    function: Any,
    arguments: list[Any],
    keywords: dict[str, Any],
    refusal: UnsupportedError,
) -> Any:
    return call_unknown(cx, function, _by_reference(cx, arguments), keywords, refusal)


def leave_to_python(cx: Context, refusal: UnsupportedError, *, only_if_sure: bool = False) -> None:
    """Restarts with one of the calls around the refusal in Python, if there is one."""
    calls = [
        x for x in cx.paths.obstacle(refusal).helpers if x.is_self_contained or not only_if_sure
    ]
    ranked = [each for each in calls[:1] if each.is_foreign and not each.moves]
    ranked += [each for each in reversed(calls) if not each.moves]
    ranked += sorted(calls, key=lambda each: (not each.is_foreign, not each.is_unused))
    cx.strategy.in_python.require((each.place for each in ranked[:1]), refusal)


def call_from_source(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> tuple[Any] | None:
    """The result, in a tuple, if it is foreign Python that has to be read. Else None."""
    if (source := _source_of(cx, function)) is None:
        return None
    if is_known(function) and any(isinstance(each, Foreign) for each in leaves(arguments)):
        return None
    owner = source.arguments[0] if isinstance(source, Partial) and source.arguments else None
    if owner is not None and not (is_inert(class_of(owner)) or isinstance(owner, type)):
        return None
    is_mixin = any(map(instances.is_instance, arguments[:1])) and (
        _is_standard(function) or is_known(function)
    )
    is_needed = cx.settings.order and may_move(cx, [function, arguments, keywords])
    is_asked = bool(cx.frames) and cx.frame.function is from_source
    if not (is_mixin or is_needed or is_asked or cx.is_in_foreign_code):
        return None

    def translate() -> Any:
        if isinstance(source, type):
            return instances.construct(cx, source, arguments, keywords)
        given = [*source.arguments, *arguments]
        return inlining.inline(cx, source.function, given, keywords)

    if getattr(function, "__name__", "") in ("__init__", "__new__"):
        return (translate(),)
    return (call_helper(cx, function, arguments, keywords, translate),)


def _may_read(obj: Any) -> bool:
    module = module_of(obj)
    if isinstance(obj, type) and issubclass(obj, np.ndarray):
        return False
    return is_users(obj) or (
        computes(module) and is_readable(obj) and not module.startswith(_ITERATIVE_SOLVERS)
    )


def _is_standard(function: Any) -> bool:
    return package_of(function) in sys.stdlib_module_names


def _source_of(cx: Context, function: Any) -> Partial | type | None:
    """The class, or the plain function with the object that it is bound to."""
    if isinstance(function, Foreign):
        return _bound(function.kind.__call__, function)
    if isinstance(function, type):
        return function if _may_read(function) and instances.can_construct(function) else None
    if isinstance(function, MethodType):
        return _bound(function.__func__, adopted(cx, function.__self__, "self"))
    if module_of(type(function)) == "numpy" and hasattr(function, "_implementation"):
        return _bound(function._implementation)
    if isinstance(function, FunctionType):
        return _bound(function)
    return _bound(type(function).__call__, function) if callable(function) else None


def _bound(function: Any, *owner: Any) -> Partial | None:
    is_read = isinstance(function, FunctionType) and _may_read(function)
    is_ours = is_read and function.__globals__["__name__"].startswith("s2sgrad.")
    return Partial(function, *owner) if is_read and not is_ours else None
