"""`raise` and `assert`."""

import inspect
import string
from functools import partial
from types import FunctionType
from typing import Any, TypeGuard

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Deferred, Held
from s2sgrad.core.trees import nodes
from s2sgrad.frontend.calling.binding import bound
from s2sgrad.frontend.calling.python_calls import call_in_place
from s2sgrad.frontend.context import Context, escaped
from s2sgrad.frontend.control.branches import branch
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.frontend.outside.exports import Exporter, printable
from s2sgrad.frontend.reading.syntax import Node, with_callee
from s2sgrad.frontend.things.values import Foreign, Output, Raised
from s2sgrad.ir.nodes import FALSE
from s2sgrad.primitives.checks import Failure


def is_exception_class(thing: Any) -> TypeGuard[type[BaseException]]:
    return isinstance(thing, type) and issubclass(thing, BaseException)


def make_exception(
    cx: Context, kind: type[BaseException], arguments: list[Any], keywords: dict[str, Any]
) -> Raised:
    if keywords and isinstance(kind.__init__, FunctionType):
        signature = inspect.signature(kind.__init__)
        given = bound(cx, kind.__name__, signature, [None, *arguments], keywords)
        arguments, keywords = list(given.args[1:]), given.kwargs
    if keywords:
        cx.require_supported(
            FALSE, f"these keywords to {kind.__name__} are not supported", "Give them by position."
        )
    return Raised(kind, arguments)


def raise_statement(cx: Context, node: Node) -> None:
    if node.exc is None and cx.handling:
        throw(cx, cx.handling[-1])
    if node.exc is None:
        cx.fail(RuntimeError, "No active exception to reraise")
    is_call = isinstance(node.exc, gast.Call) and not node.exc.keywords
    kind = cx.evaluate(node.exc.func) if is_call else None
    thing: Any
    if is_exception_class(kind):
        thing = Raised(kind, [_message(cx, each) for each in node.exc.args])
    else:
        thing = cx.definite(cx.evaluate(node.exc if kind is None else with_callee(node.exc, kind)))
    if isinstance(thing, BaseException):
        thing = Raised(type(thing), list(thing.args))
    throw(cx, Raised(thing, []) if is_exception_class(thing) else thing)


def assert_statement(cx: Context, node: Node) -> None:
    def fail() -> None:
        throw(cx, Raised(AssertionError, [_message(cx, node.msg)] if node.msg else []))

    if __debug__:
        branch(cx, cx.condition(node.test), lambda: None, fail)


def _message(cx: Context, node: Node) -> Any:
    """A message is not worth a refusal: its source can stand in for it."""
    is_formatted = isinstance(node, gast.BinOp | gast.Call | gast.JoinedStr)
    try:
        return cx.evaluate(node)
    except UnsupportedError:
        if not is_formatted:
            raise
        return gast.unparse(node)


def throw(cx: Context, raised: Any) -> None:
    if not isinstance(raised, Raised):
        cx.fail(TypeError, "exceptions must derive from BaseException")
    export = Exporter(cx)
    template = printable(export(raised))
    has_arrays = any(each.rank for each in export.values)
    if has_arrays or any(isinstance(each, Foreign | Held) for each in nodes(template)):
        # An exception of compiled code can carry only numbers.
        if not (cx.is_caught(raised.kind) or cx.settings.frozen_for):
            call_in_place(cx, _raise_now, [raised], {})
        export.values, template = [], Deferred(raised.kind, ())
    make = partial(export.routine(template), Call(None))
    message = ", ".join(map(_wording, template.arguments)) or "..." * bool(raised.arguments)
    cx.check(FALSE, Failure(raised.kind, message, cx.location, make), export.values, raised)


def _wording(tree: Any) -> str:
    """A message for whoever reads the generated source, with `{}` for each number."""
    if isinstance(tree, Output):
        return "{}"
    if type(tree) is tuple:
        return f"({', '.join(map(_wording, tree))}{',' * (len(tree) == 1)})"
    if isinstance(tree, Deferred) and tree.function is str.format:
        template, *things = tree.arguments
        fields = map(_wording, things[::2])  # Each is followed by its format.
        pieces = string.Formatter().parse(template)
        return "".join(escaped(x) + ("" if key is None else next(fields)) for x, key, *_ in pieces)
    return escaped(str(tree)) if type(tree) in (str, int, float) else "..."


def _raise_now(error: BaseException) -> None:
    raise error
