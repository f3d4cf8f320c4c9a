"""Outlines parts of the user's code as IR functions, which may be run often or never."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.calling.inner_derivatives import cut_out
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.python import call_python


@dataclass(frozen=True)
class Isolated:
    function: Function
    outer: list[Value]  # What it takes after its own parameters.


def isolate(
    cx: Context,
    name: str,
    likes: Sequence[Value],
    body: Callable[..., Sequence[Value]],
    unreached: Callable[..., Sequence[Value]],
) -> Isolated:
    """Outlines `body`, on values like `likes`. If it always raises, `unreached` replaces it."""
    scope, before, try_blocks = cx.b.scope(), cx.state, cx.handlers.try_blocks
    cx.state, cx.handlers.try_blocks = before.copy(), []
    # A tap would be run as often as the function.
    with cx.b.inside(scope), cx.changing(watched=None, is_repeated=True):
        own = [cx.b.parameter(each.type, each.name, each.shape) for each in likes]
        try:
            scope.block.yields = list(body(*own))
        except Unreachable:
            scope.block.yields = list(unreached(*own))
    cx.state, cx.handlers.try_blocks = before, try_blocks
    return Isolated(*cut_out(scope.block, name))


def has_effect_once(op: Op) -> bool:
    """Whether it is a print, a draw or the like."""
    return op.primitive is call_python and not op.attributes.get("pure")


def refuse_draws(function: Function, what: str) -> None:
    used = users(function.body)
    for op in filter(has_effect_once, function.body.walk()):
        if op.result in used:
            raise UnsupportedError(
                f"{what} may run any number of times, so it cannot call {op['label']}",
                "Draw beforehand, and pass the numbers in.",
                op.origin.location,
            )


def repeatable(function: Function, what: str) -> Function:
    """Returns `function` without its prints, and refuses it if it draws."""
    refuse_draws(function, what)
    return _Silencer().run(function)


class _Silencer(Rewriter):
    def visit(self, op: Op) -> None:
        if not has_effect_once(op):
            super().visit(op)
