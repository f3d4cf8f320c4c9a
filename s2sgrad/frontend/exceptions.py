"""`raise` and `assert`."""

from typing import Any, TypeGuard

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.branches import branch
from s2sgrad.frontend.context import Context, escaped
from s2sgrad.frontend.syntax import Node
from s2sgrad.frontend.values import Number, Raised, Text, describe, is_static
from s2sgrad.ir.nodes import FALSE
from s2sgrad.primitives.checks import Failure


def is_exception_class(thing: Any) -> TypeGuard[type[BaseException]]:
    return isinstance(thing, type) and issubclass(thing, BaseException)


def raise_statement(cx: Context, node: Node) -> None:
    if node.exc is None:
        cx.fail(RuntimeError, "No active exception to reraise")
    is_call = isinstance(node.exc, gast.Call) and not node.exc.keywords
    kind = cx.evaluate(node.exc.func) if is_call else None
    thing: Any
    if is_exception_class(kind):
        thing = Raised(kind, [_message(cx, each) for each in node.exc.args])
    else:
        thing = cx.definite(cx.evaluate(node.exc))
    if isinstance(thing, BaseException):
        thing = Raised(type(thing), list(thing.args))
    _raise(cx, Raised(thing, []) if is_exception_class(thing) else thing)


def assert_statement(cx: Context, node: Node) -> None:
    def fail() -> None:
        _raise(cx, Raised(AssertionError, [_message(cx, node.msg)] if node.msg else []))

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


def _raise(cx: Context, raised: Any) -> None:
    if not isinstance(raised, Raised):
        cx.fail(TypeError, "exceptions must derive from BaseException")
    parts = [_as_text(each) for each in raised.arguments]

    def make(*details: Any) -> BaseException:
        remaining, arguments = iter(details), []
        for argument, text in zip(raised.arguments, parts, strict=True):
            values = [next(remaining) for _ in text.values]
            if isinstance(argument, Number):
                arguments.append(values[0])
            else:
                arguments.append(argument if is_static(argument) else text.template.format(*values))
        return raised.kind(*arguments)

    message = ", ".join(text.template for text in parts)
    details = [value for text in parts for value in text.values]
    cx.check(FALSE, Failure(raised.kind, message, cx.location, make), details)


def _as_text(thing: Any) -> Text:
    if isinstance(thing, Number):
        return Text("{}", [thing.value])
    if isinstance(thing, Text):
        return thing
    return Text(escaped(str(thing) if is_static(thing) else f"<{describe(thing)}>"), [])
