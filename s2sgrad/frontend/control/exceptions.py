"""Translates `raise` and `assert` to run-time checks that rebuild the user's exception."""

import string
from functools import partial
from typing import Any

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Deferred, Held
from s2sgrad.core.trees import nodes
from s2sgrad.frontend.boundary.outputs import Exporter, printable
from s2sgrad.frontend.context import Context, as_template
from s2sgrad.frontend.control.branches import branch
from s2sgrad.frontend.expressions import condition, evaluate
from s2sgrad.frontend.objects.exceptions import is_exception_class
from s2sgrad.frontend.python_calls.emitting import call_in_place
from s2sgrad.frontend.reading.syntax import Node, with_callee
from s2sgrad.frontend.values.symbolic import Raised
from s2sgrad.ir.nodes import FALSE
from s2sgrad.primitives.checks import Failure
from s2sgrad.signature.call import Call
from s2sgrad.signature.placeholders import Foreign, Output


def raise_statement(cx: Context, node: Node) -> None:
    if node.exc is None and cx.handlers.caught:
        throw(cx, cx.handlers.caught[-1])
    if node.exc is None:
        cx.fail(RuntimeError, "No active exception to reraise")
    is_call = isinstance(node.exc, gast.Call) and not node.exc.keywords
    kind = evaluate(cx, node.exc.func) if is_call else None
    obj: Any
    if is_exception_class(kind):
        obj = Raised(kind, [_message(cx, each) for each in node.exc.args])
    else:
        obj = cx.definite(evaluate(cx, node.exc if kind is None else with_callee(node.exc, kind)))
    if isinstance(obj, BaseException):
        obj = Raised(type(obj), list(obj.args))
    throw(cx, Raised(obj, []) if is_exception_class(obj) else obj)


def assert_statement(cx: Context, node: Node) -> None:
    def fail() -> None:
        throw(cx, Raised(AssertionError, [_message(cx, node.msg)] if node.msg else []))

    if __debug__:
        branch(cx, condition(cx, node.test), lambda: None, fail)


def _message(cx: Context, node: Node) -> Any:
    """Evaluates an exception's message. If that is unsupported, its source text stands in."""
    is_formatted = isinstance(node, gast.BinOp | gast.Call | gast.JoinedStr)
    try:
        return evaluate(cx, node)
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
        if not (cx.handlers.catching(raised.kind) or cx.settings.frozen_for):
            call_in_place(cx, _raise_now, [raised], {})
        export.values, template = [], Deferred(raised.kind, ())
    make = partial(export.routine(template), Call(None))
    message = ", ".join(map(_wording, template.arguments)) or ("..." if raised.arguments else "")
    cx.check(FALSE, Failure(raised.kind, message, cx.location, make), export.values, raised)


def _wording(tree: Any) -> str:
    """A message for whoever reads the generated source, with `{}` for each number."""
    if isinstance(tree, Output):
        return "{}"
    if type(tree) is tuple:
        return f"({', '.join(map(_wording, tree))}{',' if len(tree) == 1 else ''})"
    if isinstance(tree, Deferred) and tree.function is str.format:
        template, *objs = tree.arguments
        fields = map(_wording, objs[::2])  # Each is followed by its format.
        pieces = string.Formatter().parse(template)
        return "".join(
            as_template(x) + ("" if key is None else next(fields)) for x, key, *_ in pieces
        )
    return as_template(str(tree)) if type(tree) in (str, int, float) else "..."


def _raise_now(error: BaseException) -> None:
    raise error
