"""After a refusal, reads on past each statement that is refused, to find what else would be."""

from collections.abc import Callable

import gast

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control import jumps
from s2sgrad.frontend.reading.syntax import Node, assigned_names
from s2sgrad.frontend.restarts import TooLongError
from s2sgrad.frontend.values.symbolic import Conflict

MOST_OBSTACLES = 8
_UNKNOWN = "the result of a statement that is refused"


def surveyed(cx: Context, node: Node, translate: Callable[[], object]) -> None:
    """Translates a statement. If it is refused, what it would have made is a `Conflict`."""
    state, found = cx.state, cx.paths.survey
    assert found is not None
    try:
        translate()
    except UnsupportedError as refusal:
        if isinstance(refusal, TooLongError) or len(found) > MOST_OBSTACLES:
            raise
        if _UNKNOWN not in refusal.problem:
            found.setdefault(cx.located(refusal).location, refusal)
        cx.state = state
        for name in sorted(assigned_names([node]) & cx.frame.definition.locals):
            cx.set(name, Conflict(_UNKNOWN))
        if isinstance(node, gast.Return):
            jumps.give_back(cx, Conflict(_UNKNOWN))
