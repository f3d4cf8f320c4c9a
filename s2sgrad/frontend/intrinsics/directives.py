"""Intrinsics that direct the compiler or produce output: `print`, `stop_gradient` and so on."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import check_probe_name, probe, stop_gradient
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend import watching
from s2sgrad.frontend.arrays.operands import operand, type_of
from s2sgrad.frontend.boundary.outputs import text
from s2sgrad.frontend.constants import constant, frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.float_errors import filter_warnings
from s2sgrad.frontend.control.iteration import unpack
from s2sgrad.frontend.intrinsics.arrays import sizes_of
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.python_calls.copies import arrays_in
from s2sgrad.frontend.python_calls.emitting import call_in_place
from s2sgrad.frontend.values.classify import may_be_int, number_type
from s2sgrad.frontend.values.symbolic import Array, Element, Maybe, Number, Object, Text
from s2sgrad.ir.nodes import FALSE
from s2sgrad.library import intrinsics
from s2sgrad.primitives import arithmetic

intrinsic(intrinsics.constant)(lambda cx, value: cx.thawed(constant(cx, value, "this argument")))
intrinsic(intrinsics.may_be_integer)(lambda cx, number: may_be_int(number))
intrinsic(intrinsics.is_constant)(lambda cx, value: is_static(frozen(cx, value)))
intrinsic(intrinsics.refuse)(
    lambda cx, problem, remedy: cx.require_supported(FALSE, problem, remedy)
)


@intrinsic(intrinsics.setting)
def setting(cx: Context, number: Any) -> Any:
    if isinstance(number, Number) and number.value in cx.inputs.sources:
        cx.specializer.insist([number.value])
    return number


for _filter in (warnings.simplefilter, warnings.filterwarnings):
    intrinsic(_filter)(partial(filter_warnings, _filter))
for _function in (str, repr, format):
    intrinsic(_function)(lambda cx, /, *objs, function=_function: text(cx, function, *objs))


@intrinsic(intrinsics.in_python)
def in_python(
    cx: Context, function: Any, arguments: Any, keywords: Any, returns: Any = None, shape: Any = ()
) -> Any:
    sizes = sizes_of(cx, shape)
    is_dtype = returns not in (None, np.random.Generator, np.random.RandomState)
    returns = np.dtype(returns) if is_dtype else returns
    return call_in_place(cx, function, unpack(cx, arguments), cx.opened(keywords), returns, sizes)


@intrinsic(print)
def print_(cx: Context, /, *objs: Any, **keywords: Any) -> None:
    for k, each in enumerate(objs):
        if isinstance(each, Maybe):
            cx.branch_on(each.present, each.cases, partial(print_, cx, **keywords), objs, k)
            return
    call_in_place(cx, print, objs, keywords)


@intrinsic(warnings.warn)
def warn(cx: Context, message: Any, category: Any = UserWarning, stacklevel: Any = 1) -> None:
    place = cx.location
    assert place is not None
    if cx.handlers.settings and cx.handlers.catching(category or UserWarning):
        raise UnsupportedError("catching a warning as an error is not supported", "Raise it.")
    call_in_place(cx, _warn, [message, category or UserWarning, place.file, place.line], {})


_WARNED: dict[Any, Any] = {}


def _warn(message: Any, category: Any, file: str, line: int) -> None:
    warnings.warn_explicit(message, category, file, line, registry=_WARNED.setdefault(file, {}))


@intrinsic(probe)
def probe_(cx: Context, x: Any, name: Any) -> Any:
    if cx.settings.watched is None:
        if not isinstance(name, Text):
            cx.on_constants(check_probe_name, name)
        return x
    if isinstance(name, Text):
        cx.specializer.insist(name.values)
    name = constant(cx, name, "the name of a probe")
    cx.on_constants(check_probe_name, name)
    return watching.probed(cx, name, x)


@intrinsic(stop_gradient)
def stop(cx: Context, x: Any) -> Any:
    x = cx.definite(x)
    if isinstance(x, Element):
        raise UnsupportedError("this 0-d array is changed in place", "Stop a copy of it.")
    if isinstance(x, Object):
        contents = cx.contents(x)
        is_written_out = isinstance(contents, list | dict)
        stopped = (
            cx.new(x.kind, stop(cx, contents), x.factory)
            if is_written_out
            else cx.call(list, cx.call(map, stop_gradient, x))
        )
        # In plain Python the two are one object.
        cx.state.add_aliases(stopped, {x, *cx.state.aliases_of(x)})
        return stopped
    if (items := children(x)) is not None:
        return assemble(x, items, [stop(cx, each) for each in items.values()])
    moving = "fiu" if cx.settings.moves_integers and isinstance(x, Array | Number) else "f"
    if not (isinstance(x, Array) or number_type(x)) or type_of(cx, x)[0].kind not in moving:
        return x
    result = cx.wrap(arithmetic.stop_gradient(operand(cx, x)), type_of(cx, x)[1])
    if isinstance(x, Array):
        cx.state.add_copy(result, x)
    elif isinstance(x, Number) and x.is_array:
        result = Number(operand(cx, result), weak=False)
        result.identities = x.identities
    return result


@intrinsic(intrinsics.set_flags)
def set_flags(cx: Context, a: Any, write: Any = None) -> None:
    """Refuses later writes, since which views become read-only depends on when each was taken."""
    if (write := constant(cx, write, "`write`")) is not None and not write:
        refusal = UnsupportedError(
            "a write to an array that may have been made read-only is not supported",
            "Write to a .copy() of it.",
        )
        cx.escaped.forbid_changes(arrays_in(cx, a), refusal, repeats=False)
    for array in arrays_in(cx, a) if write else ():
        cx.escaped.forbidden.pop(array.cell, None)
