"""What has to be known, or checked, about a write to an array."""

from __future__ import annotations

from typing import TYPE_CHECKING

from s2sgrad.frontend.things.picks import Pick
from s2sgrad.frontend.things.values import Array, TypeCode
from s2sgrad.frontend.things.views import View
from s2sgrad.ir.nodes import Value, const
from s2sgrad.primitives.functions import trunc
from s2sgrad.primitives.linalg.matrices import anywhere
from s2sgrad.primitives.logic import not_equal, select

if TYPE_CHECKING:
    from s2sgrad.frontend.context import Context


def refuse_truncation(cx: Context, array: Array, value: Value) -> None:
    """For an array that in Python holds integers or booleans on some paths."""
    for cell in filter(cx.narrow_arrays.__contains__, cx.state.overlapping(array.cell)):
        code = cx.narrow_arrays[cell]
        code = code if cx.b.sees(code) else const(int(TypeCode.INTEGER))
        is_lost = (code >= int(TypeCode.BOOL)) & not_equal(value, 0) & not_equal(value, 1)
        if value.is_float:
            is_lost |= (code >= int(TypeCode.INTEGER)) & not_equal(value, trunc(value))
        cx.require_supported(
            ~anywhere(is_lost),
            "this array holds integers or booleans on some paths, which this value does not fit",
            "Make it with dtype=float.",
        )


def note_extent(cx: Context, array: Array, value: Value, pick: Pick | None) -> None:
    """Whether a write that has just been made may replace all the elements, or is sure to."""
    cell, root = array.cell, cx.state.stored(array.cell.owner)
    is_partial = root is not None and root.op is not None and root.op.primitive.writes_in_place
    if root is not None and pick is None and cell.window is None:
        is_partial = not array.view.may_cover(cx.b, root)
    for each in () if is_partial else cx.state.overlapping(cell):
        each.is_overwritten = True
    is_whole = pick is None and cell.window is None and array.view == View.whole(cell.rank)
    # A write through a mask arrives as a choice between the new and the old elements.
    is_whole &= value.made_by(select) is None
    cell.is_replaced |= is_whole and len(cx.b.scopes) == 1 and not cx.state.aliases
