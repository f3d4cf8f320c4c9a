"""Checks that a write fits its array, and records how much of the array it replaces."""

from s2sgrad.frontend.aliasing.copies import Copies
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.values.picks import Pick
from s2sgrad.frontend.values.symbolic import Array, TypeCode
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, Value, const
from s2sgrad.primitives.functions import trunc
from s2sgrad.primitives.linalg.matrices import anywhere
from s2sgrad.primitives.logic import not_equal, select


def fits(
    b: Builder, state: State, copies: Copies, array: Array, value: Value
) -> tuple[Value, str, str]:
    """Whether `value` fits an array that in Python may hold integers, and the refusal if not."""
    is_lost: Value = FALSE
    for cell in filter(copies.widened.__contains__, state.overlapping(array.cell)):
        code = copies.widened[cell]
        code = code if b.sees(code) else const(int(TypeCode.INTEGER))
        lost = (code >= int(TypeCode.BOOL)) & not_equal(value, 0) & not_equal(value, 1)
        if value.is_float:
            lost |= (code >= int(TypeCode.INTEGER)) & not_equal(value, trunc(value))
        is_lost |= anywhere(lost)
    return (
        ~is_lost,
        "this array holds integers or booleans on some paths, which this value does not fit",
        "Make it with dtype=float.",
    )


def note_extent(b: Builder, state: State, array: Array, value: Value, pick: Pick | None) -> None:
    """Records whether the latest write may replace all the elements, and whether it surely does."""
    cell, root = array.cell, state.stored(array.cell.owner)
    is_partial = root is not None and root.op is not None and root.op.primitive.writes_in_place
    if root is not None and pick is None and cell.window is None:
        is_partial = not array.view.may_cover(b, root)
    for each in () if is_partial else state.overlapping(cell):
        each.is_overwritten = True
    is_whole = pick is None and cell.window is None and array.view == View.whole(cell.rank)
    # A write through a mask arrives as a choice between the new and the old elements.
    is_whole &= value.made_by(select) is None
    cell.is_replaced |= is_whole and len(b.scopes) == 1 and not state.aliases
