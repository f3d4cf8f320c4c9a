"""Translates both arms of a branch from one state, and merges them into an IF region."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.control.handlers import TryBlock
from s2sgrad.frontend.merging.merge import merged
from s2sgrad.frontend.merging.phis import Edge
from s2sgrad.frontend.paths import exits
from s2sgrad.frontend.paths.places import Arm
from s2sgrad.frontend.values.symbolic import UNUSED, Raised
from s2sgrad.ir.builder import Scope
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.regions import IF
from s2sgrad.signature.placeholders import next_age

_OUTCOME = "outcome"
# The limit on open branches in one `try`. Each nests the rest of the body one level deeper.
MOST_FORKS = 16


def branch(
    cx: Context, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """Returns the merged results of the arms. A known condition translates only one of them."""
    place, truth = cx.places.next(), cx.b.facts.truth(condition)
    outside = cx.places.current
    try:
        if (taken := exits.promoted(cx, condition, place) if truth is None else truth) is not None:
            cx.places.enter(place, bool(taken))
            return then() if taken else otherwise()
        cx.paths.branches.setdefault(condition, []).append(place)
        fork = Fork(cx, condition)
        for scope, arm, side in zip(fork.scopes, (then, otherwise), (True, False), strict=True):
            cx.state = fork.base.copy()
            cx.places.enter(place, side)
            own = Arm(cx.places.current[0], condition, side)
            fork.follow(scope, partial(exits.follow_arm, cx, own, arm))
        return fork.join()
    finally:
        cx.places.current = outside


class Unwind(Unreachable):
    """The path raises what an open `try` catches. The handler removes the check `refusal`."""

    def __init__(self, try_block: TryBlock, raised: Raised, refusal: Op, edge: Edge) -> None:
        self.try_block, self.raised, self.refusal, self.edge = try_block, raised, refusal, edge


class Fork:
    """A branch whose arms are being translated. A `try` may keep it open until its body ends."""

    def __init__(self, cx: Context, condition: Value) -> None:
        self.cx, self.condition, self.base = cx, condition, cx.state
        self.scopes, self.since = cx.b.branch_scopes(condition), next_age()
        self.edges: dict[Scope, Edge] = {}  # For the arms that do not raise.
        self.unwinds: list[Unwind] = []

    def follow(self, scope: Scope, arm: Callable[[], Any]) -> None:
        try:
            with self.cx.b.inside(scope):
                self.end(scope, arm())
        except Unwind as unwind:
            self.unwinds.append(unwind)
        except Unreachable:
            pass

    def end(self, scope: Scope, outcome: Any) -> None:
        self.cx.state.variables[_OUTCOME] = outcome
        self.edges[scope] = Edge(self.cx.state, scope)

    def resume(self, scope: Scope) -> Any:
        """Goes on translating in an arm that had ended, and returns its outcome."""
        self.cx.state = self.edges.pop(scope).state
        return self.cx.state.variables.pop(_OUTCOME)

    def join(self) -> Any:
        cx, b, condition, scopes = self.cx, self.cx.b, self.condition, self.scopes
        unwinds, self.unwinds = self.unwinds, []
        for unwind in unwinds:
            if len(self.edges) == 1 and _can_resume(cx, unwind.try_block, unwind, self):
                return _postpone(cx, unwind.try_block, unwind, self)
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
                scope.block.yields = merge.feed(k, list(merge.phis))
        results = b.region(IF, [condition], scopes).results
        cx.state = merge.state(dict(zip(merge.phis, results, strict=True)))
        return cx.state.variables.pop(_OUTCOME)


def _can_resume(cx: Context, block: TryBlock, unwind: Unwind, fork: Fork) -> bool:
    is_beside = cx.b.scopes[-1] is block.scope and unwind.edge.scope in fork.scopes
    has_room = len(block.postponed) < MOST_FORKS
    return is_beside and has_room and not any(each.postponed for each in _inner(cx, block))


def _inner(cx: Context, block: TryBlock) -> list[TryBlock]:
    return cx.handlers.try_blocks[cx.handlers.try_blocks.index(block) + 1 :]


def _postpone(cx: Context, block: TryBlock, unwind: Unwind, fork: Fork) -> Any:
    """Leaves `fork` open, so that the rest of the `try` goes into the arm that does not raise."""
    block.postponed.append((unwind, fork))
    (block.scope,) = fork.edges
    for try_block in _inner(cx, block):
        try_block.scope = block.scope
    cx.b.scopes = [*cx.b.scopes, block.scope]
    return fork.resume(block.scope)


def forget_all_but(cx: Context, live: Collection[str]) -> None:
    """Drops the dead variables, so that they need no phi and cannot conflict."""
    definition = cx.frame.definition
    for name in sorted(definition.locals - definition.shared):
        if name not in live:
            cx.set(name, UNUSED)
