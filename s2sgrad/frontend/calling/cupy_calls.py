"""Translates a call to a CuPy function as one to its namesake in NumPy or SciPy."""

import inspect
from typing import Any

from s2sgrad.frontend.calling.binding import bound
from s2sgrad.frontend.calling.gpu_names import Namesake
from s2sgrad.frontend.context import Context
from s2sgrad.library import intrinsics

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def call(cx: Context, function: Namesake, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    try:
        theirs, ours = map(inspect.signature, (function.original, function.counterpart))
    except ValueError:
        pass  # Before NumPy 2.4, what is written in C has no signature.
    else:
        given = bound(cx, function.original.__name__, theirs, arguments, keywords).arguments
        arguments, keywords = _restated(theirs, ours, given, arguments, keywords)
    result = cx.call(function.counterpart, *arguments, **keywords)
    return cx.call(intrinsics.placed, result, on_device=True)


def _restated(
    theirs: inspect.Signature,
    ours: inspect.Signature,
    given: dict[str, Any],
    arguments: list[Any],
    keywords: dict[str, Any],
) -> tuple[list[Any], dict[str, Any]]:
    """Restates CuPy's arguments for NumPy: required ones agree by position, and options by name."""
    arguments, keywords = list(arguments), dict(keywords)
    places = [name for name, each in ours.parameters.items() if each.kind != each.KEYWORD_ONLY]
    for k, (name, parameter) in enumerate(theirs.parameters.items()):
        default, other = parameter.default, ours.parameters.get(name)
        if parameter.kind not in _NAMED:
            continue
        if default is parameter.empty:
            if name in keywords and other is None and k == len(arguments):
                arguments.append(keywords.pop(name))
        elif name not in given:
            # As `mode="wrap"` of `put`, which NumPy has as "raise".
            usual = default if other is None else other.default
            if type(default) in (str, bool) and type(usual) is type(default) and usual != default:
                keywords[name] = default
        elif name not in keywords and (k >= len(arguments) or places[k : k + 1] != [name]):
            del arguments[k:]
            if other is not None or given[name] is not default:
                keywords[name] = given[name]
    return arguments, keywords
