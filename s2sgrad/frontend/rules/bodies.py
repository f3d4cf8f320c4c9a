"""Translates the bodies of rules and solvers, and runs in Python those that it has to refuse."""

from collections.abc import Sequence
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.aliasing.state import InvalidatedError, State
from s2sgrad.frontend.calling.inner_derivatives import Local
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.python_calls.callbacks import call_back
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.values.symbolic import Cell
from s2sgrad.signature.placeholders import Symbolic, next_age


def inline_or_call_back(cx: Context, function: Any, arguments: Sequence[Any], order: int) -> Any:
    """Inlines the call, or restarts with it as a callback. It is differentiated `order` times."""
    if (refusal := cx.strategy.opaque.get(id(function))) is not None:
        return call_back(ExportedCall(cx, function, *arguments), refusal)
    try:
        with cx.changing(order=order, may_call_back=True, watched=None):
            return cx.call(function, *arguments)
    except InvalidatedError:
        raise
    except UnsupportedError as error:
        if isinstance(function, Symbolic | Local) or cx.settings.frozen_for:
            raise
        cx.strategy.opaque.require([id(function)], error)
        raise


def call_purely(cx: Context, function: Any, arguments: Sequence[Any], what: str) -> Any:
    """Calls `function` for its value. It refuses side effects, which would carry no derivative."""
    before, since = cx.state.copy(), next_age()
    result = inline_or_call_back(cx, function, arguments, 0)
    if changed_cells(before, cx.state, since) or changes_objects_or_names(before, cx.state, since):
        raise UnsupportedError(
            f"{what} changes an argument or an outer variable, which its derivative cannot follow",
            "Have it work on a copy, and return that.",
        )
    return result


def changed_cells(before: State, after: State, since: int) -> list[Cell]:
    """The cells older than `since` whose contents differ between the two states."""
    return [c for c, x in after.memory.items() if c.age < since and x is not before.stored(c)]


def changes_objects_or_names(before: State, after: State, since: int) -> bool:
    return any(
        x.age < since and held is not before.held_by(x) for x, held in after.objects.items()
    ) or any(after.variables.get(key, x) is not x for key, x in before.variables.items())
