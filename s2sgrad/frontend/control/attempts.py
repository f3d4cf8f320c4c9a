"""`try` and `with`.

Where the body of a `try` may raise what it catches, the rest of the body becomes one arm of a
branch and the handler the other. That needs the two to be side by side: an exception from inside
a loop, or from a branch within a branch, is refused if it ever happens.
"""

import contextlib
import io
import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import gast
import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend import names
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.calling.python_calls import emit_call
from s2sgrad.frontend.calling.turn_calls import call_in_turn
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.control import jumps
from s2sgrad.frontend.control.branches import Escape, Fork
from s2sgrad.frontend.control.exceptions import throw
from s2sgrad.frontend.merging.holes import Edge
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.frontend.outside.exports import Exporter
from s2sgrad.frontend.reading.source import definition_of
from s2sgrad.frontend.reading.syntax import Node, with_callee, within_scope
from s2sgrad.frontend.things.classify import describe
from s2sgrad.frontend.things.values import Foreign, Raised
from s2sgrad.ir.nodes import BOOL, FALSE

# Each nests the rest of the body one level deeper.
MOST_FORKS = 16

Handler = tuple[Any, Callable[[Raised], None]]  # The classes that it catches, and its body.


class Attempt:
    def __init__(self, cx: Context, handlers: list[Handler]) -> None:
        self.handlers, self.scope = handlers, cx.b.scopes[-1]
        self.postponed: list[tuple[Escape, Fork]] = []

    def catches(self, kind: type[BaseException]) -> bool:
        return kind is not UnsupportedError and any(issubclass(kind, x) for x, _ in self.handlers)

    def escape(self, cx: Context, raised: Raised) -> NoReturn:
        with contextlib.suppress(Unreachable):
            cx.require_supported(
                FALSE,
                f"this raises {raised.kind.__name__} too deep inside a `try` to be caught",
                "Put the `try` around this statement alone, or test the condition with `if`.",
            )
        raise Escape(self, raised, cx.b.block.ops[-1], Edge(cx.state, cx.b.scopes[-1]))

    def can_resume(self, cx: Context, escape: Escape, fork: Fork) -> bool:
        is_beside = cx.b.scopes[-1] is self.scope and escape.edge.scope in fork.scopes
        has_room = len(self.postponed) < MOST_FORKS
        return is_beside and has_room and not any(each.postponed for each in self._inner(cx))

    def _inner(self, cx: Context) -> list["Attempt"]:
        return cx.attempts[cx.attempts.index(self) + 1 :]

    def postpone(self, cx: Context, escape: Escape, fork: Fork) -> Any:
        """Stay inside the arm that goes on, until the body ends."""
        self.postponed.append((escape, fork))
        (self.scope,) = fork.edges
        for attempt in self._inner(cx):
            attempt.scope = self.scope
        cx.b.scopes = [*cx.b.scopes, self.scope]
        return fork.resume(self.scope)

    def run(self, cx: Context, body: Callable[[], None], afterwards: Callable[[], Any]) -> None:
        def guarded() -> Any:
            cx.attempts.append(self)
            try:
                body()
            except Escape as escape:
                if escape.attempt is not self or escape.edge.scope is not cx.b.scopes[-1]:
                    raise
                cx.attempts.remove(self)
                return self._handle(cx, escape)
            finally:
                cx.attempts[:] = [each for each in cx.attempts if each is not self]
            return afterwards()

        ending = _ending_of(guarded)
        for escape, fork in reversed(self.postponed):
            *cx.b.scopes, scope = cx.b.scopes
            if ending is None:
                fork.end(scope, None)
            elif isinstance(ending, Escape):
                fork.escapes.append(ending)
            fork.follow(escape.edge.scope, partial(self._handle, cx, escape))
            ending = _ending_of(fork.join)
        if ending is not None:
            raise ending

    def _handle(self, cx: Context, escape: Escape) -> None:
        escape.edge.scope.block.ops.remove(escape.refusal)
        cx.state = escape.edge.state
        jumps.clear(cx)
        next(run for kinds, run in self.handlers if issubclass(escape.raised.kind, kinds))(
            escape.raised
        )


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
            cx.handling.append(raised)
            try:
                cx.execute(clause.body)
            finally:
                cx.handling.pop()

        kinds = BaseException if clause.type is None else cx.evaluate(clause.type)
        return constant(cx, kinds, "the class of an exception"), run

    def otherwise() -> None:
        cx.branch(jumps.flag(cx, jumps.SKIPPING), lambda: None, lambda: cx.execute(node.orelse))

    def body() -> None:
        Attempt(cx, list(map(handler, node.handlers))).run(
            cx, lambda: cx.execute(node.body), otherwise
        )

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
    """For an exception that nothing can catch, `clean_up` runs only in code that keeps order."""

    def on_error(raised: Raised) -> None:
        is_swallowed = truth(cx, _whatever_happened(cx, partial(clean_up, raised)))
        cx.branch(is_swallowed, lambda: None, lambda: throw(cx, raised))

    expected = tuple(kinds for attempt in cx.attempts for kinds, _ in attempt.handlers)
    attempt = Attempt(cx, [(BaseException if may_swallow else expected, on_error)])
    cx.captures.has_clean_ups = True

    def guarded() -> None:
        error = Raised(Exception, [])
        cx.clean_ups.append(
            (len(cx.frames), lambda: _whatever_happened(cx, partial(clean_up, error)))
        )
        try:
            body()
        finally:
            cx.clean_ups.pop()

    attempt.run(cx, guarded, lambda: _whatever_happened(cx, partial(clean_up, None)))


def _whatever_happened(cx: Context, clean_up: Callable[[], Any]) -> Any:
    before = {name: cx.get(name) for name in jumps.FLAGS}
    jumps.clear(cx)
    result = clean_up()
    if cx.get(jumps.SKIPPING) is not False:
        raise UnsupportedError(
            "a jump out of `finally` is not supported", "Move it after the `try`."
        )
    for name, thing in before.items():
        cx.set(name, thing)
    return result


def with_statement(
    cx: Context, node: Node, assign: Callable[[Node, Any], None], first: int = 0
) -> None:
    if first == len(node.items):
        return cx.execute(node.body)

    def body() -> None:
        with_statement(cx, node, assign, first + 1)

    item = node.items[first]
    call = item.context_expr
    maker = cx.evaluate(call.func) if isinstance(call, gast.Call) else None
    if maker is contextlib.suppress:
        kinds = constant(cx, tuple(map(cx.evaluate, call.args)), "the class of an exception")
        return Attempt(cx, [(kinds, lambda _: None)]).run(cx, body, lambda: None)
    if (
        maker in (np.errstate, warnings.catch_warnings, contextlib.nullcontext)
        and not item.optional_vars
    ):
        refuse_loud_modes([cx.evaluate(each.value) for each in call.keywords])
        return body()
    manager = cx.definite(cx.evaluate(call if maker is None else with_callee(call, maker)))
    if isinstance(manager, Foreign) and issubclass(manager.kind, io.IOBase):
        if item.optional_vars is not None:
            assign(item.optional_vars, manager)
        _close_if_cut_short(cx, manager)
        close = partial(call_in_turn, cx, operator.methodcaller("close"), [manager], {})
        return _with_clean_up(
            cx, body, lambda _: close(acts=True, is_unused=True), may_swallow=False
        )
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


def _close_if_cut_short(cx: Context, file: Foreign) -> None:
    """Ctrl-C and refusals end a call at once, and what was written must not stay in a buffer."""
    export = Exporter(cx)
    find = export.routine(export(file))

    def note(call: Call, *outputs: Any) -> None:
        call.open_files = [find(call, *outputs), *(x for x in call.open_files if not x.closed)]

    emit_call(cx, note, "opened", export.values, BOOL, acts=False)


def refuse_loud_modes(modes: list[Any]) -> None:
    """Compiled arithmetic never warns, so silencing it changes nothing. It never raises either."""
    if any(each in ("raise", "call", "error") for each in modes):
        raise UnsupportedError(
            "turning floating-point warnings into errors is not supported",
            "Test the result with np.isfinite.",
        )
