"""Dispatches a call on its callee, which is recognised by identity and never by name."""

import contextlib
import enum
import functools
import inspect
import operator
import sys
from types import (
    BuiltinMethodType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import WRAPPER_MAKERS, Wrapper
from s2sgrad.core.packages import is_installed, is_users, module_of
from s2sgrad.core.records import Complex, Record
from s2sgrad.core.static import is_static
from s2sgrad.core.substitutes import SUBSTITUTES
from s2sgrad.core.trees import children, is_plain_class
from s2sgrad.frontend.arrays.ufuncs import apply_primitive
from s2sgrad.frontend.boundary.inputs import adopted, attribute_of_static
from s2sgrad.frontend.boundary.outputs import text
from s2sgrad.frontend.calling import cupy_calls, gpu_names, helpers, inlining, jitted, known_calls
from s2sgrad.frontend.calling.inner_derivatives import Local, Tracer, as_callable
from s2sgrad.frontend.calling.titles import UnknownArgumentsError, title
from s2sgrad.frontend.constants import constant, frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.float_errors import refuse_loud_modes
from s2sgrad.frontend.objects import instances, subclasses
from s2sgrad.frontend.objects.attributes import get_attribute
from s2sgrad.frontend.objects.exceptions import is_exception_class, make_exception
from s2sgrad.frontend.paths.exits import is_taken_by_example
from s2sgrad.frontend.python_calls.emitting import call_if_ordered
from s2sgrad.frontend.python_calls.folding import folded, remembered
from s2sgrad.frontend.python_calls.introspection import refuse_introspection
from s2sgrad.frontend.python_calls.unknown import call_unknown
from s2sgrad.frontend.values.classify import describe
from s2sgrad.frontend.values.symbolic import Array, Closure, Method, Number, OneOf, Partial
from s2sgrad.ir.primitive import Primitive
from s2sgrad.library import array_subclasses, functions
from s2sgrad.library.numpy.special_methods import SPECIAL_METHODS
from s2sgrad.library.registry import METHODS
from s2sgrad.primitives.python import without_a_rule
from s2sgrad.signature.getters import Applied
from s2sgrad.signature.placeholders import Foreign
from s2sgrad.signature.program import Pullback

# The wrapper that `@np.errstate(...)` puts around a function.
_QUIETLY = np.errstate()(lambda: None).__code__
_AS_CONTEXT = contextlib.contextmanager(lambda: iter(())).__code__
_IMMUTABLE_CLASSES = (str, tuple, frozenset, int, float, range)
_TEXT_METHODS = (str.format, str.join, str.rjust, str.ljust)
# NotImplemented will not do for "no translation": the user's own function may return that.
_BINDING = FunctionType | MethodDescriptorType | WrapperDescriptorType
_UNKNOWN = object()


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    function = cx.definite(function)
    if SUBSTITUTES.pairs and (replacement := _substitute_for(cx, function)) is not None:
        cx.substituted.append(replacement)
        try:
            return call(cx, adopted(cx, replacement, "substitute"), arguments, keywords)
        finally:
            cx.substituted.pop()
    function = gpu_names.callee(cx, function)
    if isinstance(function, gpu_names.Namesake):
        return cupy_calls.call(cx, function, arguments, keywords)
    if isinstance(function, OneOf):
        return cx.in_each_case(lambda each: call(cx, each, arguments, keywords), function)
    if isinstance(function, Closure):
        return inlining.inline_closure(cx, function, arguments, keywords)
    if isinstance(function, Partial):
        if cx.frames and cx.frame.called_for_effect is function:
            cx.frame.called_for_effect = function.function
        return call(
            cx, function.function, [*function.arguments, *arguments], function.keywords | keywords
        )
    if isinstance(function, Primitive):
        return apply_primitive(cx, function, arguments, frozen(cx, keywords))
    if isinstance(function, instances.Initializer):
        return function.run(cx, *arguments, **keywords)
    if isinstance(function, Wrapper):
        return function._translate(Tracer(cx), tuple(arguments), keywords)
    if isinstance(function, Pullback):
        return Tracer(cx).pull_back(function, *arguments, **keywords)
    owner = arguments[0] if arguments else None
    if subclasses.has_items(owner) and (method := subclasses.method(cx, owner, function)):
        return call(cx, method, arguments[1:], keywords)
    if helpers.is_helper(cx, function):
        translate = functools.partial(_resolved, cx, function, arguments, keywords)
        return helpers.call_helper(cx, function, arguments, keywords, translate)
    return _resolved(cx, function, arguments, keywords)


def _substitute_for(cx: Context, function: Any) -> Any:
    """What `substitute` has given for it, unless this is a call by that very replacement."""
    if type(function) is Foreign:
        found = Applied(SUBSTITUTES.get, function.fetch)
        replacement = found(cx.settings.call)
        cx.captures.guards[function, SUBSTITUTES] = found, replacement
    else:
        is_ours = bool(cx.frames) and cx.frame.is_library and known_calls.is_known(function)
        replacement = None if is_ours else SUBSTITUTES.get(function)
    return None if any(replacement is each for each in cx.substituted) else replacement


def _resolved(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if (outcome := jitted.call(cx, function, arguments, keywords)) is not NotImplemented:
        return outcome
    place = cx.places.next()
    if (refusal := cx.strategy.in_python.get(place)) is not None:
        return call_unknown(cx, function, arguments, keywords, refusal)
    state = cx.state
    try:
        outcome = known_calls.call(cx, function, arguments, keywords)
    except UnknownArgumentsError as error:
        if error.function is not function:
            helpers.note_known_call(cx, state, place, function, [arguments, keywords], error)
            raise
        refusal = UnsupportedError(error.problem, error.remedy)
    except UnsupportedError as error:
        helpers.note_known_call(cx, state, place, function, [arguments, keywords], error)
        raise
    else:
        if outcome is not NotImplemented:
            return outcome
        if (outcome := _call_other(cx, function, arguments, keywords)) is not _UNKNOWN:
            return outcome
        refusal = without_a_rule(title(function))
    refuse_introspection(function, arguments, keywords)
    if function is np.seterr and cx.is_in_package:
        # A package only quiets its own arithmetic, which here never warns.
        return cx.new(dict, dict.fromkeys(np.geterr(), "warn"))
    for attempt in (folded, helpers.call_from_source):
        if (found := attempt(cx, function, arguments, keywords)) is not None:
            return found[0]
    return call_unknown(cx, function, arguments, keywords, refusal)


def _call_other(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if _makes_wrapper(function):
        first = [as_callable(cx, each) for each in arguments[:1]]
        rest = [_setting(cx, each) for each in arguments[1:]]
        return function(*first, *rest, **{k: _setting(cx, x) for k, x in keywords.items()})
    if isinstance(function, functools._lru_cache_wrapper):
        # Only Python can hand out the very array that it has cached.
        is_shared = is_static(frozen(cx, (arguments, keywords)))
        if is_shared and is_installed(function) and is_taken_by_example(cx):
            return remembered(cx, function, arguments, keywords)
        return _UNKNOWN if is_shared else call(cx, function.__wrapped__, arguments, keywords)
    if isinstance(function, FunctionType) and module_of(function).startswith("namedtuple_"):
        return cx.on_constants(function, *arguments, **keywords)
    if (inner := _unwrapped(cx, function)) is not None:
        return call(cx, inner, arguments, keywords)
    if isinstance(function, FunctionType) and is_users(function) and not _is_generated(function):
        return inlining.inline(cx, function, arguments, keywords)
    is_get = isinstance(function, MethodWrapperType) and function.__name__ == "__get__"
    if is_get and isinstance(method := function.__self__, _BINDING) and arguments:
        return method if arguments[0] is None else Method(method, arguments[0])
    if function is np.ndarray.__new__:
        return call(cx, array_subclasses.create, arguments, keywords)
    if isinstance(function, type):
        return _construct(cx, function, arguments, keywords)
    if getattr(function, "__objclass__", None) is np.ndarray and arguments:
        method = SPECIAL_METHODS.get(function.__name__) or METHODS.get(function.__name__)
        if method is not None and isinstance(arguments[0], Array | Number | Complex):
            return call(cx, method, arguments, keywords)
    if getattr(function, "__objclass__", None) in _IMMUTABLE_CLASSES:
        if function in _TEXT_METHODS:
            if function is str.join:
                arguments = [arguments[0], *(cx.call(list, each) for each in arguments[1:])]
            return text(cx, functions.applied, function, tuple(arguments), keywords)
        if is_static(constants := frozen(cx, (arguments, keywords))):
            return cx.thawed(cx.on_constants(function, *constants[0], **constants[1]))
    if (outcome := call_if_ordered(cx, function, arguments, keywords)) is not NotImplemented:
        return outcome
    is_foreign_callable = isinstance(function, Foreign) and "__call__" in dir(function.kind)
    if not (callable(function) or is_foreign_callable):
        cx.fail(TypeError, f"{describe(function)} is not callable")
    return _UNKNOWN


def _setting(cx: Context, obj: Any) -> Any:
    if isinstance(obj, Closure | Partial):
        return as_callable(cx, obj)
    return obj if callable(obj) else constant(cx, obj, "an option of a transform")


def _makes_wrapper(function: Any) -> bool:
    plain = getattr(function, "__func__", function)
    return isinstance(plain, FunctionType) and plain in WRAPPER_MAKERS


def _is_generated(function: FunctionType) -> bool:
    """Whether `namedtuple` made this method, which claims to be from the user's module."""
    return function.__code__.co_filename == sys.modules["collections"].__file__


def _unwrapped(cx: Context, function: Any) -> Any:
    """Returns the callable that a bound method, a partial or a wrapper forwards to, or None."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, Local):
        return function.obj
    slot = function.__name__ if isinstance(function, MethodWrapperType) else None
    if slot == "__call__":
        return owner
    if slot == "__setitem__" and type(owner) in (dict, list):
        return Partial(operator.setitem, adopted(cx, owner, "self"))
    is_method = isinstance(function, MethodType | BuiltinMethodType)
    if is_method or isinstance(owner, np.random.RandomState):
        is_wrapper = isinstance(getattr(function, "__func__", None), Wrapper)
        if isinstance(function, MethodType) and (
            is_wrapper or is_users(function.__func__) or known_calls.is_known(function.__func__)
        ):
            return Method(function.__func__, adopted(cx, owner, "self"))
        is_numeric = isinstance(owner, np.ndarray) and owner.dtype.kind in "biufc"
        is_value = is_numeric or isinstance(owner, _IMMUTABLE_CLASSES)
        is_ours = is_value or children(owner) is not None
        if is_ours or cx.settings.call.as_record(owner) is not None:
            return get_attribute(cx, adopted(cx, owner, "self"), function.__name__)
    if isinstance(function, functools.partial):
        first, given = (attribute_of_static(cx, function, name) for name in ("args", "keywords"))
        return Partial(adopted(cx, function.func, "function"), *first, **cx.opened(given))
    if isinstance(function, FunctionType) and function.__code__ is _QUIETLY:
        wrapper = inspect.getclosurevars(function).nonlocals
        refuse_loud_modes([getattr(wrapper["self"], f"_{name}") for name in ("all", *np.geterr())])
        return wrapper["func"]
    if isinstance(function, FunctionType) and function.__code__ is _AS_CONTEXT:
        return Partial(
            functions.GeneratorContext, inspect.getclosurevars(function).nonlocals["func"]
        )
    if isinstance(function, np.vectorize):
        names = "pyfunc", "otypes", "excluded", "signature"
        return cx.call(np.vectorize, **{k: attribute_of_static(cx, function, k) for k in names})
    if isinstance(function, FunctionType) and _is_generated(function):
        return functions.NAMED_TUPLE_METHODS.get(function.__name__)
    if known_calls.is_known(method := type(function).__call__):
        return Method(method, function)
    return instances.special(cx, function, "__call__")


def _construct(cx: Context, kind: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if is_exception_class(kind):
        return make_exception(cx, kind, arguments, keywords)
    if issubclass(kind, enum.Enum):
        return cx.on_constants(kind, *constant(cx, arguments, "the value of an enum"))
    if issubclass(kind, tuple) and kind.__init__ is not object.__init__:
        return _UNKNOWN
    if issubclass(kind, tuple) and _has_own_new(kind):
        is_named = hasattr(kind, "_fields")
        return call(cx, kind.__new__, [kind, *arguments], keywords) if is_named else _UNKNOWN
    if issubclass(kind, Record) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return adopted(cx, cx.on_constants(kind, *arguments, **keywords), kind.__name__)
    if is_plain_class(kind) or (is_users(kind) and instances.can_construct(kind)):
        return instances.construct(cx, kind, arguments, keywords)
    return _UNKNOWN


def _has_own_new(kind: type) -> bool:
    """Whether the user wrote its `__new__`. That of a named tuple is made from a string."""
    new: Any = kind.__new__
    is_written = isinstance(new, FunctionType) and not module_of(new).startswith("namedtuple_")
    return is_written and is_users(new)
