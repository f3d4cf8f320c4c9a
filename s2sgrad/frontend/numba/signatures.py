"""Inlines a function that Numba compiles, under the signature that Numba would choose."""

import functools
import inspect
from types import FunctionType
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.numba_classes import as_jitted
from s2sgrad.core.packages import is_users
from s2sgrad.frontend.calling import inlining
from s2sgrad.frontend.calling.binding import bound
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba.conversions import converted
from s2sgrad.frontend.numba.types import LAYOUTS, numba_type, typing_context
from s2sgrad.signature.placeholders import Symbolic


class Compiled(Symbolic):
    """A Python function as Numba compiles it. Without a `signature`, nothing is converted."""

    description = "a function"

    def __init__(self, function: Any, signature: Any = None) -> None:
        self.function, self.signature = function, signature


def run(cx: Context, compiled: Compiled, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    function, declared = compiled.function, compiled.signature
    if declared is not None:
        types = dict(zip(inspect.signature(function).parameters, declared.args, strict=False))
        by_position = dict(enumerate(types.values()))
        arguments = [converted(cx, each, by_position.get(k)) for k, each in enumerate(arguments)]
        keywords = {name: converted(cx, each, types.get(name)) for name, each in keywords.items()}
    cx.counts.jitted_depth += 1
    try:
        if isinstance(function, FunctionType) and is_users(function):
            result = inlining.inline(cx, function, arguments, keywords)
        else:
            result = cx.call(function, *arguments, **keywords)
    finally:
        cx.counts.jitted_depth -= 1
    return converted(cx, result, declared and declared.return_type)


def source_of(dispatcher: Any) -> Any:
    """The Python function of a dispatcher, with the types that it declares for its variables."""
    declared = tuple(getattr(dispatcher, "locals", {}).items())
    return _with_locals(dispatcher.py_func, declared) if declared else dispatcher.py_func


@functools.cache
def _with_locals(function: FunctionType, declared: tuple[tuple[str, Any], ...]) -> FunctionType:
    """Cached, since a recursion is recognised by its function."""
    from numba.core.sigutils import _parse_signature_string as parsed

    return as_jitted(function, {k: parsed(x) if isinstance(x, str) else x for k, x in declared})


def dispatch(cx: Context, dispatcher: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if getattr(dispatcher, "targetoptions", {}).get("forceobj"):
        return cx.call(dispatcher.py_func, *arguments, **keywords)
    signatures = getattr(dispatcher, "nopython_signatures", [])  # The CUDA simulator keeps none.
    declared = None
    if signatures and not dispatcher._can_compile:
        is_only = len(signatures) == 1
        declared = signatures[0] if is_only else _chosen(cx, dispatcher, arguments, keywords)
    return run(cx, Compiled(source_of(dispatcher), declared), arguments, keywords)


def _chosen(cx: Context, dispatcher: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    from numba import types

    name, python = dispatcher.__name__, inspect.signature(dispatcher.py_func)
    given = bound(cx, name, python, arguments, keywords).arguments
    # By the types that convert anything, which leaves out those of arrays.
    found = {}
    for layout in LAYOUTS:
        actual = [
            numba_type(cx, given[k], layout) if k in given else types.Omitted(each.default)
            for k, each in python.parameters.items()
        ]
        best = typing_context().resolve_overload(name, dispatcher.nopython_signatures, actual, {})
        if best is not None:
            kinds = best.return_type, *best.args
            found[tuple(x for x in kinds if not isinstance(x, types.Array))] = best
    if len(found) != 1:
        raise UnsupportedError(
            f"{name} declares {'several signatures' if found else 'no signature'} "
            f"for ({', '.join(map(str, actual))})",
            "Pass the types that it declares, or leave its signatures out.",
        )
    return found.popitem()[1]
