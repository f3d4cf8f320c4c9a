"""Translates `break`, `continue` and `return` to flags that the statements after them test."""

from typing import Any

from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.branches import forget_all_but
from s2sgrad.frontend.values.symbolic import UNUSED
from s2sgrad.ir.nodes import Value

SKIPPING, STOPPED, RETURNED, RESULT = "<skipping>", "<stopped>", "<returned>", "<result>"
FLAGS = SKIPPING, STOPPED, RETURNED, RESULT


def flag(cx: Context, name: str) -> Value:
    return truth(cx, cx.get(name))


def clear(cx: Context) -> None:
    """Note that no jump has been taken on this path."""
    for name in (SKIPPING, STOPPED, RETURNED):
        cx.set(name, False)
    cx.set(RESULT, UNUSED)


def live_at_target(cx: Context) -> frozenset[str]:
    loops = cx.frame.loops
    return cx.frame.definition.live_in_loop[loops[-1]] if loops else frozenset()


def end_pass(cx: Context, *, stop: bool) -> None:
    cx.set(SKIPPING, True)
    cx.set(STOPPED, stop)
    forget_all_but(cx, live_at_target(cx))


def give_back(cx: Context, result: Any) -> None:
    for name in (SKIPPING, STOPPED, RETURNED):
        cx.set(name, True)
    cx.set(RESULT, result)
    forget_all_but(cx, ())


def leave_loop(cx: Context) -> None:
    """Resets the flags after a loop: only a `return` goes on skipping statements."""
    for name in (SKIPPING, STOPPED):
        cx.set(name, cx.get(RETURNED))
