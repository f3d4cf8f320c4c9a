"""Translates `array.shape = ...`, after which each name for that array refers to a reshape."""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves, map_leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Array
from s2sgrad.frontend.values.views import View


def assign(cx: Context, array: Array, shape: Any) -> None:
    cx.outlines.forbid()
    state, new = cx.state, cx.call(np.reshape, array, shape)
    old_sizes = state.shape(array)
    new_sizes = state.shape(new) if isinstance(new, Array) else []
    if len(old_sizes) == len(new_sizes) and all(map(cx.b.facts.equal, old_sizes, new_sizes)):
        return
    is_owner = array.view == View.whole(array.cell.rank) and not array.is_whole_view
    has_other_names = any(array.cell in pair for pair in state.aliases)
    is_callers = array.cell.initial is not None and not cx.settings.order
    if not new_sizes or has_other_names or (is_owner and is_callers):
        raise UnsupportedError(
            "assigning to the shape of this array is not supported", "Use `reshape`."
        )

    def is_alike(obj: Any) -> bool:
        return isinstance(obj, Array) and (obj.cell, obj.view) == (array.cell, array.view)

    def renamed(obj: Any) -> Any:
        if is_alike(obj) and (obj is array or (is_owner and not obj.is_whole_view)):
            return new
        return obj

    # A reference that is not replaced here, such as a pending operand, is refused if it is used.
    tables: list[dict[Any, Any]] = [state.variables, state.objects]
    for table in tables:
        for key, held in table.items():
            if alike := list(filter(is_alike, leaves(held))):
                cx.copies.reshaped.update(
                    x for x in alike if x.is_whole_view == array.is_whole_view
                )
                table[key] = map_leaves(renamed, held)
    cx.copies.reshaped.add(array)
