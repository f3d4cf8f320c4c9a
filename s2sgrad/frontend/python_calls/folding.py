"""Makes a pure call on constants when compiling, so that it costs a later call nothing."""

import functools
import operator
import re
from collections import Counter
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users, module_of
from s2sgrad.core.static import is_static, static_key
from s2sgrad.core.trees import children, leaves, map_leaves, nodes, outline
from s2sgrad.frontend.boundary.inputs import adopted, capture
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects.subclasses import ITEMS
from s2sgrad.frontend.python_calls.outer_changes import showing
from s2sgrad.frontend.python_calls.purity import is_pure
from s2sgrad.frontend.values.classify import class_of
from s2sgrad.frontend.values.symbolic import Array, Method, Number
from s2sgrad.signature.getters import Applied, Attribute, Fixed

# These read a setting: options, a context, the locale or the time zone.
_UNSTEADY_MODULES = re.compile(r"_?(decimal|pandas|calendar|zoneinfo)|.*arrayprint")
_UNSTEADY_NAMES = re.compile(r"get.*|is_.*|.*timestamp|astimezone|str[fp]time|id|hash|dir")
_LOOKS = re.compile(r"is\w+|signature|getfullargspec|getattr_static|getmro|unwrap")
_AN_ARRAY = np.empty(0)


def folded(
    cx: Context, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Any] | None:
    """The result, in a tuple, unless it could differ in a later call or is no constant."""
    looks = module_of(function) == "inspect" and _LOOKS.fullmatch(getattr(function, "__name__", ""))
    given = frozen(cx, ([_described(x) if looks else x for x in arguments], keywords))
    objs = [function, *leaves(given)]
    objs = [each for each in objs if each is not _AN_ARRAY]
    if not is_static(objs) or not (looks or all(map(_is_steady, objs))):
        return None
    if not is_pure(function, *given):
        return None
    key = outline((function, given), static_key)
    if key not in cx.strategy.folded:
        try:
            result = function(*given[0], **given[1])
        # It is then made at entry, and raises where it stands.
        except Exception:
            return None
        is_changed = outline((function, given), static_key) != key
        is_shared = not _containers_in(given).isdisjoint(_containers_in(result))
        cx.strategy.folded[key] = result, not (is_changed or is_shared), objs
    result, is_apart, _ = cx.strategy.folded[key]
    if is_apart and type(result) is Counter and is_static(dict(result)):
        return (cx.new(Counter, {ITEMS: cx.new(dict, dict(result))}),)
    if not (is_apart and all(map(_is_constant, leaves(result)))):
        return None
    for each in (getattr(x, "__func__", x) for x in objs[1:] if looks):
        for name in ("__code__", "__defaults__") if isinstance(each, FunctionType) else ():
            cx.captures.guards[id(each), name] = Attribute(Fixed(each), name), getattr(each, name)
    cx.captures.is_portable &= not any(isinstance(each, type) for each in leaves(result))
    return (cx.thawed(map_leaves(lambda x: own_copy(cx, x), result)),)


def remembered(
    cx: Context, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """The result of a package's cached function on constants, which is captured like a global."""
    arguments, keywords = frozen(cx, (tuple(arguments), keywords))
    fetch = Applied(operator.call, Fixed(functools.partial(function, *arguments, **keywords)))
    with showing(cx, UnsupportedError("a cached function may read a global that is changed"))(
        cx.settings.call
    ):
        cx.on_constants(fetch, cx.settings.call)
    key = id(function), outline((arguments, keywords), static_key)
    return capture(cx, key, fetch, function.__name__)


def _containers_in(tree: Any) -> set[int]:
    return {id(x) for x in nodes(tree) if children(x) is not None and not isinstance(x, tuple)}


def _described(obj: Any) -> Any:
    """What `inspect` can look at in place of a run-time value, whose class is all that it sees."""
    if isinstance(obj, Array | Number):
        return _AN_ARRAY if class_of(obj) is np.ndarray else class_of(obj)(0)
    is_method = isinstance(obj, Method) and isinstance(obj.function, FunctionType)
    return MethodType(obj.function, ...) if is_method else obj


def _is_steady(obj: Any) -> bool:
    if isinstance(obj, ModuleType) or not callable(obj):
        return not (isinstance(obj, ModuleType) or _UNSTEADY_MODULES.match(module_of(type(obj))))
    owner = getattr(obj, "__self__", None)
    is_bound = not (isinstance(owner, ModuleType) or is_static(owner))
    is_own = module_of(obj) and is_users(obj)
    name = getattr(obj, "__name__", "")
    return not (
        is_bound
        or is_own
        or _UNSTEADY_MODULES.match(module_of(obj))
        or _UNSTEADY_NAMES.fullmatch(name)
    )


def _is_constant(obj: Any) -> bool:
    if type(obj) is np.ndarray:
        return obj.dtype.kind in "biufc" and obj.flags.writeable and obj.flags.c_contiguous
    return is_static(obj)


def own_copy(cx: Context, obj: Any) -> Any:
    """Copies an array that was computed when compiling, since all calls share the original."""
    if not isinstance(obj, np.ndarray):
        return obj
    cx.captures.constants.append(obj)
    return cx.call(np.copy, adopted(cx, obj, "constant"))
