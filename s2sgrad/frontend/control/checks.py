"""Emits run-time checks. A failure goes to the handler of an open `try`, or else is raised."""

import contextlib
from collections.abc import Sequence
from typing import NoReturn

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.control.branches import Unwind, branch
from s2sgrad.frontend.control.handlers import TryBlock
from s2sgrad.frontend.merging.phis import Edge
from s2sgrad.frontend.values.symbolic import Raised
from s2sgrad.ir.nodes import FALSE, TRUE, Value
from s2sgrad.primitives.checks import Failure, require


def check(
    cx: Context, condition: Value, failure: Failure, details: Sequence[Value], raised: Raised | None
) -> None:
    truth = cx.b.facts.truth(condition)
    if truth is not True and (block := cx.handlers.catching(failure.kind)):
        error = raised or Raised(failure.kind, [failure.message.format(*["..."] * len(details))])
        branch(cx, condition, lambda: None, lambda: _unwind(cx, block, error))
        return
    if truth is not True and cx.settings.keeps_order:
        cx.report_progress(unless=condition)
    cx.b.effect(require, FALSE if truth is False else condition, TRUE, *details, failure=failure)
    if truth is False:
        raise Unreachable


def _unwind(cx: Context, block: TryBlock, raised: Raised) -> NoReturn:
    refusal = UnsupportedError(
        f"this raises {raised.kind.__name__} too deep inside a `try` to be caught",
        "Put the `try` around this statement alone, or test the condition with `if`.",
    )
    with contextlib.suppress(Unreachable):
        cx.check(FALSE, cx.refusing(refusal))
    raise Unwind(block, raised, cx.b.block.ops[-1], Edge(cx.state, cx.b.scopes[-1]))
