"""Finds the body that `@overload` and its kin give to a call or an attribute in jitted code."""

import functools
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_numbas, is_users
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba.signatures import Compiled, run
from s2sgrad.frontend.numba.types import LAYOUTS, UntypedError, numba_type, typing_context
from s2sgrad.frontend.reading.source import definition_of
from s2sgrad.frontend.values.symbolic import Number, Partial


def _is_jitted_code(cx: Context) -> bool:
    return bool(cx.counts.jitted_depth and cx.frames) and not cx.frame.is_library


def _is_added(template: Any) -> bool:
    """Whether it is an overload that does not come with Numba."""
    return hasattr(template, "_overload_func") and not is_numbas(template._overload_func)


def _registry() -> Any:
    from numba.core.typing.templates import builtin_registry

    return builtin_registry


@functools.lru_cache(1)
def _extended(count: int) -> set[int]:
    """The ids of the functions that others have taught to Numba. Its registry only grows."""
    return {
        id(function)
        for function, kind in _registry().globals[:count]
        for each in getattr(kind, "templates", ())
        if _is_added(each) or _is_low_level(function, each)
    }


def _is_low_level(function: Any, template: Any) -> bool:
    """Whether it types a function of the user's that has its code from `lower_builtin`."""
    return _is_users_function(function) and not hasattr(template, "_overload_func")


def _is_users_function(function: Any) -> bool:
    return isinstance(function, FunctionType) and is_users(function)


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Returns `NotImplemented` if Numba would run the function's own body, or its own version."""
    if not _is_jitted_code(cx) or id(function) not in _extended(len(_registry().globals)):
        return NotImplemented

    def with_options(*objs: Any) -> Any:
        count = len(arguments)
        given = list(objs[:count]), dict(zip(keywords, objs[count:], strict=True))
        if (compiled := _resolved(cx, function, *given)) is None:
            return NotImplemented
        constant(cx, _wanted_literally(compiled, *given), "the argument of `literally`")
        return run(cx, compiled, *given)

    return cx.in_each_case(with_options, *arguments, *keywords.values())


class _Offer(NamedTuple):
    """A way in which Numba may serve a call. Its own versions have no `body`."""

    template: Any
    types: tuple[Any, ...]
    named: dict[str, Any]
    body: Compiled | None


def _resolved(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Compiled | None:
    is_needed = _is_users_function(function)
    for layout in LAYOUTS:
        try:
            offers = list(_offers(cx, function, arguments, keywords, layout))
        except UntypedError:
            if is_needed:
                raise
            return None
        codes = [each.body and each.body.function.__code__ for each in offers]
        for k, offer in enumerate(offers if any(codes) else ()):
            # Numba moves on from what it cannot compile, which takes long to find out.
            if (offer.body and len(set(codes[k:])) == 1) or _applies(offer):
                return offer.body
    if not is_needed:
        return None
    # An overload may take only literals.
    numbers = [x.value for x in (*arguments, *keywords.values()) if isinstance(x, Number)]
    cx.specializer.insist([each for each in numbers if not each.is_float])
    raise UnsupportedError(
        f"no overload of {function.__name__} takes these arguments",
        "Pass types that one of them takes, with a constant wherever it needs a literal.",
    )


def _offers(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any], layout: str
) -> Iterator[_Offer]:
    """Yields them in the order in which Numba tries them."""
    for template in _templates(cx, function):
        if _is_low_level(function, template):
            raise UnsupportedError(
                f"Numba runs LLVM code of its own for {function.__name__}, which is not supported",
                "Write it in Python, with @njit or @overload.",
            )
        prefers_literal = getattr(template, "prefer_literal", False)
        for literal in (prefers_literal, not prefers_literal):
            typed = functools.partial(numba_type, cx, layout=layout, literal=literal)
            types, named = tuple(map(typed, arguments)), {k: typed(x) for k, x in keywords.items()}
            if not (_is_added(template) or _is_users_function(function)):
                yield _Offer(template, types, named, None)
                continue
            body = _body(template._overload_func, types, *named.items())
            if body and (literal or not _wanted_literally(body, arguments, keywords)):
                yield _Offer(template, types, named, body)


def _templates(cx: Context, function: Any) -> list[Any]:
    from numba.core import errors, target_extension, utils

    target = target_extension.CUDA if cx.is_in_kernel else target_extension.CPU
    kinds = [kind for each, kind in _registry().globals if each is function]
    try:
        if not _is_users_function(function):
            # Numba's own versions lie in several registries.
            kinds = [typing_context().resolve_value_type(function)]
        templates = [each for kind in kinds for each in kind.templates]
        return list(utils.order_by_target_specificity(target, templates))
    except (errors.UnsupportedError, ValueError):
        return []


@functools.cache
def _body(choose: Any, types: tuple[Any, ...], *named: tuple[str, Any]) -> Compiled | None:
    """Cached as in Numba, so that a recursion meets the same function again."""
    try:
        body = choose(*types, **dict(named))
    except Exception:
        # It may never have been written for the layouts and literals that are tried here.
        return None
    signature, body = body if isinstance(body, tuple) else (None, body)
    return body and Compiled(body, signature)


def _applies(offer: _Offer) -> bool:
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.errors import NumbaError

    try:
        with global_compiler_lock:
            return offer.template(typing_context()).apply(offer.types, offer.named) is not None
    except NumbaError:
        return False


def _wanted_literally(
    compiled: Compiled, arguments: list[Any], keywords: dict[str, Any]
) -> tuple[Any, ...]:
    """The arguments that the body gives to `literally`. Numba then asks the overload again."""
    from numba import literally

    body = compiled.function

    def is_literally(node: Any) -> bool:
        name = getattr(node, "id", getattr(node, "attr", None))
        return name == "literally" or body.__globals__.get(name or "") is literally

    calls = (x for x in gast.walk(definition_of(body).node) if isinstance(x, gast.Call))
    names = {getattr(x, "id", None) for each in calls if is_literally(each.func) for x in each.args}
    given = dict(zip(body.__code__.co_varnames, arguments, strict=False)) | keywords
    return tuple(each for name, each in given.items() if name in names)


@functools.lru_cache(1)
def _added_members(count: int) -> set[str]:
    return {each._attr for each in _registry().attributes[:count] if _is_added(each)}


def member(cx: Context, obj: Any, name: str) -> Any:
    """What `overload_method` or `overload_attribute` makes of `obj.name`, or `NotImplemented`."""
    if not _is_jitted_code(cx) or name not in _added_members(len(_registry().attributes)):
        return NotImplemented
    try:
        found = typing_context().find_matching_getattr_template(numba_type(cx, obj), name)
    except UntypedError:
        return NotImplemented
    if not (found and _is_added(template := found["template"])):
        return NotImplemented
    # Numba registers the function that chooses the body as an overload of itself.
    chooser = template._overload_func
    return Partial(chooser, obj) if template.is_method else cx.call(chooser, obj)
