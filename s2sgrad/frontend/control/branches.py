"""Two paths, translated one after the other and merged."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.merging.holes import Edge
from s2sgrad.frontend.merging.merge import merged
from s2sgrad.frontend.things.values import UNUSED, Raised, next_age
from s2sgrad.ir.builder import Scope
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.regions import IF

if TYPE_CHECKING:
    from s2sgrad.frontend.control.attempts import Attempt

_OUTCOME = "outcome"


def branch(
    cx: Context, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """Gives what the arm that runs gives."""
    truth = cx.b.facts.truth(condition)
    if truth is not None:
        return then() if truth else otherwise()
    fork = Fork(cx, condition)
    for scope, arm in zip(fork.scopes, (then, otherwise), strict=True):
        cx.state = fork.base.copy()
        fork.follow(scope, arm)
    return fork.join()


class Escape(Unreachable):
    """The path raises what an open `try` catches. `refusal` stands there until it is handled."""

    def __init__(self, attempt: Attempt, raised: Raised, refusal: Op, edge: Edge) -> None:
        self.attempt, self.raised, self.refusal, self.edge = attempt, raised, refusal, edge


class Fork:
    def __init__(self, cx: Context, condition: Value) -> None:
        self.cx, self.condition, self.base = cx, condition, cx.state
        self.scopes, self.since = cx.b.branch_scopes(condition), next_age()
        self.edges: dict[Scope, Edge] = {}  # For the arms that do not raise.
        self.escapes: list[Escape] = []

    def follow(self, scope: Scope, arm: Callable[[], Any]) -> None:
        try:
            with self.cx.b.inside(scope):
                self.end(scope, arm())
        except Escape as escape:
            self.escapes.append(escape)
        except Unreachable:
            pass

    def end(self, scope: Scope, outcome: Any) -> None:
        self.cx.state.variables[_OUTCOME] = outcome
        self.edges[scope] = Edge(self.cx.state, scope)

    def resume(self, scope: Scope) -> Any:
        """Go on with an arm that had ended."""
        self.cx.state = self.edges.pop(scope).state
        return self.cx.state.variables.pop(_OUTCOME)

    def join(self) -> Any:
        cx, b, condition, scopes = self.cx, self.cx.b, self.condition, self.scopes
        escapes, self.escapes = self.escapes, []
        for escape in escapes:
            if len(self.edges) == 1 and escape.attempt.can_resume(cx, escape, self):
                return escape.attempt.postpone(cx, escape, self)
        if len(self.edges) == 1:
            # The other arm raises, so this one is simply what comes next.
            (scope,) = self.edges
            b.region(IF, [condition], [b.scope() if each is scope else each for each in scopes])
            b.absorb(scope)
            return self.resume(scope)
        if not self.edges:
            b.region(IF, [condition], scopes)
            cx.never_reached()
        merge = merged(
            cx, self.base, [self.edges[scope] for scope in scopes], {}, condition, self.since
        )
        for k, scope in enumerate(scopes):
            with b.inside(scope):
                scope.block.yields = merge.feed(k, list(merge.holes))
        results = b.region(IF, [condition], scopes).results
        cx.state = merge.state(dict(zip(merge.holes, results, strict=True)))
        return cx.state.variables.pop(_OUTCOME)


def forget_all_but(cx: Context, live: Collection[str]) -> None:
    """Variables that are not read again need not agree between paths."""
    definition = cx.frame.definition
    for name in sorted(definition.locals - definition.shared):
        if name not in live:
            cx.set(name, UNUSED)
