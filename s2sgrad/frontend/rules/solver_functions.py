"""Translates the function that a solver is given. Each of its calls starts from the same state.

So it may change nothing outside itself, except a scratch array: a local one whose elements it
writes before it reads them. Such an array is invalid once the solver has returned.
"""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.rules.bodies import changed_cells, changes_objects_or_names
from s2sgrad.frontend.rules.bundles import Bundle
from s2sgrad.frontend.values.symbolic import Cell
from s2sgrad.ir.dataflow import Dependencies
from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.arithmetic import stop_gradient
from s2sgrad.primitives.decisions import decides
from s2sgrad.primitives.linalg.matrices import anywhere
from s2sgrad.primitives.logic import equal, not_equal, select
from s2sgrad.signature.placeholders import next_age

_CHANGES = (
    "the function that a solver is given changes something outside it",
    "Have it only compute its result.",
)


def call_for_solver(cx: Context, function: Any, point: Value) -> Any:
    before, since, acts = cx.state.copy(), next_age(), cx.effects.acts
    result = cx.call(function, cx.wrap(point, weak=True))
    cells = changed_cells(before, cx.state, since)
    if cx.effects.acts != acts or changes_objects_or_names(before, cx.state, since):
        raise UnsupportedError(*_CHANGES)
    if not cells:
        return result
    after, first, cx.state = cx.state, Bundle(cx, result).values, before
    for cell in cells:
        old, new = before.stored(cell), after.stored(cell)
        if old is None or new is None or not _is_local(cx, cell) or _moves(cx, new):
            raise UnsupportedError(*_CHANGES)
        cx.state.memory[cell] = stop_gradient(select(equal(old, new), old, np.nan))
    # With NaN in each element that it writes, the result is the same unless it read one too soon.
    second = Bundle(cx, cx.call(function, cx.wrap(point, weak=True))).values
    for x, y in zip(first, second, strict=True):
        cx.require_supported(~anywhere(not_equal(x, y) & equal(x, x)), *_CHANGES)
    cx.state = after
    cx.copies.scratch.update(cells)
    return result


def invalidate_scratch(cx: Context) -> None:
    """Invalidates the scratch arrays, which in Python hold what the solver's last call left."""
    cx.state.memory.update(dict.fromkeys(cx.copies.scratch & cx.state.memory.keys()))


def _is_local(cx: Context, cell: Cell) -> bool:
    return cell.initial is None and cell.dtype.kind == "f" and cx.state.overlapping(cell) == {cell}


def _moves(cx: Context, contents: Value) -> bool:
    """Whether a test on floats may choose the elements that were written to give `contents`."""
    return any(map(decides, Dependencies(cx.b.block).slice([contents]).ops))
