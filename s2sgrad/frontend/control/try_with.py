"""Translates `try` and `with` to branches.

    try: y = table[k]                if k is in bounds: y = table[k]
    except IndexError: y = 0   ->    else: y = 0

Where the body may raise what it catches, the rest of the body becomes one arm of a branch and the
handler the other. So an exception from inside a loop, or from a nested branch, cannot be caught:
it is refused if it ever happens.
"""

import contextlib
import io
import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import gast
import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend import names
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.boundary.outputs import Exporter
from s2sgrad.frontend.calling import inlining
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.control import float_errors, jumps
from s2sgrad.frontend.control.branches import Unwind
from s2sgrad.frontend.control.exceptions import throw
from s2sgrad.frontend.control.handlers import Handler, TryBlock
from s2sgrad.frontend.control.iteration import iterated
from s2sgrad.frontend.expressions import evaluate
from s2sgrad.frontend.frames import Consumer
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.python_calls.emitting import emit_call
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import call_in_turn
from s2sgrad.frontend.reading.source import definition_of
from s2sgrad.frontend.reading.syntax import Node, with_callee, within_scope, yields
from s2sgrad.frontend.values.classify import class_of, describe
from s2sgrad.frontend.values.symbolic import Generator, Raised
from s2sgrad.ir.nodes import BOOL, FALSE, Value
from s2sgrad.library import functions
from s2sgrad.signature.call import Call
from s2sgrad.signature.placeholders import Foreign

_HAS_YIELDED = "<yielded>"


def _run(
    cx: Context, block: TryBlock, body: Callable[[], None], afterwards: Callable[[], Any]
) -> None:
    """Translates `body` and `afterwards`, and then the handler of each branch left open."""

    def guarded() -> Any:
        cx.handlers.try_blocks.append(block)
        try:
            body()
        except Unwind as unwind:
            if unwind.try_block is not block or unwind.edge.scope is not cx.b.scopes[-1]:
                raise
            cx.handlers.try_blocks.remove(block)
            return _handle(cx, block, unwind)
        finally:
            if block in cx.handlers.try_blocks:
                cx.handlers.try_blocks.remove(block)
        return afterwards()

    ending = _ending_of(guarded)
    for unwind, fork in reversed(block.postponed):
        *cx.b.scopes, scope = cx.b.scopes
        if ending is None:
            fork.end(scope, None)
        elif isinstance(ending, Unwind):
            fork.unwinds.append(ending)
        fork.follow(unwind.edge.scope, partial(_handle, cx, block, unwind))
        ending = _ending_of(fork.join)
    if ending is not None:
        raise ending


def _handle(cx: Context, block: TryBlock, unwind: Unwind) -> None:
    unwind.edge.scope.block.ops.remove(unwind.refusal)
    cx.state = unwind.edge.state
    jumps.clear(cx)
    handler = next(run for kinds, run in block.handlers if issubclass(unwind.raised.kind, kinds))
    handler(unwind.raised)


def _ending_of(path: Callable[[], object]) -> Unreachable | None:
    try:
        path()
    except Unreachable as ending:
        return ending
    return None


def try_statement(cx: Context, node: Node) -> None:
    def handler(clause: Node) -> Handler:
        def run(raised: Raised) -> None:
            if clause.name is not None:
                names.store(cx, clause.name.id, raised)
            cx.handlers.caught.append(raised)
            try:
                cx.execute(clause.body)
            finally:
                cx.handlers.caught.pop()

        kinds = BaseException if clause.type is None else evaluate(cx, clause.type)
        return constant(cx, kinds, "the class of an exception"), run

    def otherwise() -> None:
        cx.branch(jumps.flag(cx, jumps.SKIPPING), lambda: None, lambda: cx.execute(node.orelse))

    def body() -> None:
        block = TryBlock(list(map(handler, node.handlers)), cx.b.scopes[-1])
        _run(cx, block, lambda: cx.execute(node.body), otherwise)

    if not node.finalbody:
        return body()
    return _with_clean_up(cx, body, lambda _: cx.execute(node.finalbody), may_swallow=False)


def _with_clean_up(
    cx: Context,
    body: Callable[[], None],
    clean_up: Callable[[Raised | None], Any],
    *,
    may_swallow: bool,
) -> None:
    """Runs `clean_up` after `body`. For an uncaught exception it runs only under `keeps_order`."""

    def finish(raised: Raised | None) -> Any:
        """Runs `clean_up` even after a jump, and then restores the jump's flags."""
        before = {name: cx.get(name) for name in jumps.FLAGS}
        jumps.clear(cx)
        result = clean_up(raised)
        if cx.get(jumps.SKIPPING) is not False:
            raise UnsupportedError(
                "a jump out of `finally` is not supported", "Move it after the `try`."
            )
        for name, obj in before.items():
            cx.set(name, obj)
        return result

    def on_error(raised: Raised) -> None:
        cx.branch(truth(cx, finish(raised)), lambda: None, lambda: throw(cx, raised))

    expected = tuple(kinds for each in cx.handlers.try_blocks for kinds, _ in each.handlers)
    try_block = TryBlock([(BaseException if may_swallow else expected, on_error)], cx.b.scopes[-1])
    cx.captures.has_clean_ups = True

    def guarded() -> None:
        cx.handlers.clean_ups.append((len(cx.frames), partial(finish, Raised(Exception, []))))
        try:
            body()
        finally:
            cx.handlers.clean_ups.pop()

    _run(cx, try_block, guarded, partial(finish, None))


def with_statement(
    cx: Context, node: Node, assign: Callable[[Node, Any], None], first: int = 0
) -> None:
    if first == len(node.items):
        return cx.execute(node.body)

    def body() -> None:
        with_statement(cx, node, assign, first + 1)

    item = node.items[first]
    call = item.context_expr
    maker = evaluate(cx, call.func) if isinstance(call, gast.Call) else None
    if maker is contextlib.suppress:
        kinds = constant(
            cx, tuple(map(partial(evaluate, cx), call.args)), "the class of an exception"
        )
        return _run(cx, TryBlock([(kinds, lambda _: None)], cx.b.scopes[-1]), body, lambda: None)
    if maker in (np.errstate, warnings.catch_warnings) and not item.optional_vars:
        modes = {each.arg: evaluate(cx, each.value) for each in call.keywords}
        with float_errors.scope(cx, maker, modes):
            return body()
    manager = cx.definite(evaluate(cx, call if maker is None else with_callee(call, maker)))

    def entered_as(obj: Any) -> None:
        if item.optional_vars is not None:
            assign(item.optional_vars, obj)
        body()

    if class_of(manager) is functions.GeneratorContext:
        return _around(cx, node, cx.contents(manager)["steps"], entered_as)
    if isinstance(manager, Foreign) and issubclass(manager.kind, io.IOBase):
        _close_if_cut_short(cx, manager)

        def close(_: Raised | None) -> None:
            exported = ExportedCall(cx, operator.methodcaller("close"), manager)
            call_in_turn(exported, acts=True, is_unused=True)

        return _with_clean_up(cx, partial(entered_as, manager), close, may_swallow=False)
    enter, leave = (special(cx, manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        raise UnsupportedError(
            f"`with` on {describe(manager)} is not supported",
            "Enter the context outside the differentiated function.",
        )
    entered = cx.call(enter)
    if item.optional_vars is not None:
        assign(item.optional_vars, entered)

    def clean_up(raised: Raised | None) -> Any:
        return cx.call(leave, raised and raised.kind, raised, None)

    results = [
        x.value
        for x in within_scope(definition_of(leave.function).body)
        if isinstance(x, gast.Return)
    ]
    may_swallow = any(each is not None and getattr(each, "value", True) for each in results)
    return _with_clean_up(cx, body, clean_up, may_swallow=may_swallow)


def _around(cx: Context, node: Node, steps: Any, body: Callable[[Any], None]) -> None:
    """Runs the generator of a `contextmanager`, with the block in place of its `yield`."""
    generator, frame, origin = iterated(cx, steps), cx.frame, cx.b.origin
    assert isinstance(generator, Generator)
    inner = generator.frame
    loops = (x for x in within_scope(inner.definition.body) if isinstance(x, gast.For | gast.While))
    if any(yields([each]) for each in loops):
        raise UnsupportedError("a context manager that yields in a loop is not supported", "")

    def take(obj: Any) -> Value:
        if cx.get(_HAS_YIELDED) is not False:
            raise UnsupportedError("this context manager may yield twice", "Have it yield once.")
        cx.set(_HAS_YIELDED, True)
        cx.frames.append(frame)
        try:
            with cx.b.at(origin):
                body(obj)
        finally:
            cx.frames.pop()
        return FALSE

    inner.consumer = Consumer(frame, node, False, take)
    cx.state.variables[inner, _HAS_YIELDED] = False
    inlining.run(cx, inner, generator.arguments)


def _close_if_cut_short(cx: Context, file: Foreign) -> None:
    """Registers `file` to be closed if Ctrl-C or a refusal ends the call, so that it is flushed."""
    export = Exporter(cx)
    find = export.routine(export(file))

    def note(call: Call, *outputs: Any) -> None:
        call.open_files = [find(call, *outputs), *(x for x in call.open_files if not x.closed)]

    emit_call(cx, note, "opened", export.values, BOOL, acts=False)
