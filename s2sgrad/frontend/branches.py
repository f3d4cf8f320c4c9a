"""Two paths, translated one after the other and merged."""

from collections.abc import Callable, Collection
from typing import Any

from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.holes import Edge
from s2sgrad.frontend.merge import Merge
from s2sgrad.frontend.values import UNUSED
from s2sgrad.ir.nodes import Value
from s2sgrad.ir.regions import IF

_OUTCOME = "outcome"


def branch(
    cx: Context, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """Gives what the arm that runs gives."""
    b, truth = cx.b, cx.b.facts.truth(condition)
    if truth is not None:
        return then() if truth else otherwise()
    base, scopes, edges = cx.state, b.branch_scopes(condition), {}
    for scope, arm in zip(scopes, (then, otherwise), strict=True):
        cx.state = base.copy()
        with b.inside(scope):
            try:
                outcome = arm()
            except Unreachable:
                continue
        cx.state.variables[_OUTCOME] = outcome
        edges[scope] = Edge(cx.state, scope.facts)
    if len(edges) == 1:
        # The other arm raises, so this one is simply what comes next.
        ((scope, edge),) = edges.items()
        b.region(IF, [condition], [b.scope() if each is scope else each for each in scopes])
        b.absorb(scope)
        cx.state = edge.state
    elif edges:
        merge = Merge(b, base, list(edges.values()), {})
        for k, scope in enumerate(scopes):
            with b.inside(scope):
                scope.block.yields = merge.feed(k, list(merge.holes))
        results = b.region(IF, [condition], scopes).results
        cx.state = merge.state(dict(zip(merge.holes, results, strict=True)))
    else:
        b.region(IF, [condition], scopes)
        cx.fail(AssertionError, "unreachable")
    return cx.state.variables.pop(_OUTCOME)


def forget_all_but(cx: Context, live: Collection[str]) -> None:
    """Variables that are not read again need not agree between paths."""
    definition = cx.frame.definition
    for name in definition.locals - definition.shared:
        if name not in live:
            cx.set(name, UNUSED)
