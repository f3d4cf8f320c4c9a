"""Represents 0-d arrays as numbers, or in memory if one is changed while it has several names."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Array, Cell, Closure, Element, Maybe, Number, Partial
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.nodes import ZERO, Value
from s2sgrad.primitives.creation import pack

# The identity of every 0-d array that a dynamic list holds, as a copy.
IN_A_LIST = frozenset([-1])


def new(cx: Context, value: Value) -> Number:
    if cx.site() in cx.strategy.in_memory:
        vector = cx.state.allocate(cx.b.emit(pack, value, sizes=(1,)))
        return Element(Array(vector.cell, vector.view.narrowed([ZERO])), cx.read)
    array = Number(value, weak=False)
    array.identities = frozenset([array.age])
    cx.copies.scalars[array.age] = cx.site()
    return array


def sharing(cx: Context, obj: Any, array: Any) -> None:
    """Note that NumPy keeps `obj`, if it is a 0-d array, in the memory of `array`."""
    if isinstance(obj, Element) and isinstance(array, Array):
        cx.state.add_copy(array, obj.home)
    elif isinstance(obj, Number) and isinstance(array, Array):
        for identity in obj.identities:
            owner, holders = array.cell.owner, cx.copies.elements.setdefault(identity, {})
            for other in (each for each in holders if cx.state.stored(each) is not None):
                cx.state.add_copy(array, Array(other))
            holders[owner] = cx.state.root(owner)


def as_vector(cx: Context, obj: Any) -> Array:
    """`obj[None]`, for a NumPy scalar or a 0-d array."""
    if isinstance(obj, Element):
        return Array(obj.home.cell, View(obj.home.view.selectors, (None,)))
    vector: Array = cx.call(np.array, (obj,))
    sharing(cx, obj, vector)
    return vector


def view(cx: Context, element: Value, array: Array) -> Number:
    if cx.site() in cx.strategy.in_memory:
        return Element(Array(array.cell, array.view.narrowed([ZERO] * array.rank)), cx.read)
    result = new(cx, element)
    sharing(cx, result, array)
    return result


def is_within_reach(cx: Context, cell: Cell) -> bool:
    """Whether the user's code can still get at this memory."""
    cells = cx.state.overlapping(cell)
    return any(each.initial is not None for each in cells) or any(
        isinstance(each, Array) and each.cell in cells for each in _held(cx, by_library=False)
    )


def changed(cx: Context, old: Any, new: Any, *, is_rebound: bool = True) -> Any:
    """Has the 0-d array `old` become `new`, and returns what its name is to refer to."""
    if all(isinstance(each, Element) for each in leaves(old)):
        for part, number in zip(leaves(old), leaves(new), strict=True):
            cx.write(part.home, number.value)
        return old
    _refuse_change_if_shared(cx, old, is_shared=not is_rebound)
    return new


def _refuse_change_if_shared(cx: Context, old: Any, *, is_shared: bool) -> None:
    own = leaves(old)
    identities = frozenset().union(*(each.identities for each in own))
    holders = [x for x in _held(cx) if isinstance(x, Number) and x.identities & identities]
    cells = [cell for each in identities for cell in cx.copies.elements.get(each, ())]
    is_shared |= len(holders) > len(own) or bool(identities & IN_A_LIST)
    if is_shared or any(is_within_reach(cx, cell) for cell in cells):
        made = cx.copies.scalars
        cx.strategy.in_memory.require(made[each] for each in identities if each in made)
        raise UnsupportedError(
            "changing a 0-d array in place is not supported while another name may refer to it",
            "Write `x = x + y`, or use a number or an array of one element.",
        )


def _held(cx: Context, *, by_library: bool = True) -> Iterator[Any]:
    variables = [
        obj
        for key, obj in cx.state.variables.items()
        if by_library or not (isinstance(key, tuple) and getattr(key[0], "is_library", False))
    ]
    return _parts([variables, list(cx.state.objects.values()), cx.copies.outer_numbers])


def _parts(tree: Any) -> Iterator[Any]:
    for leaf in leaves(tree):
        if isinstance(leaf, Partial):
            yield from _parts([leaf.function, leaf.arguments, leaf.keywords])
        elif isinstance(leaf, Closure | Maybe):
            yield from _parts(leaf.defaults if isinstance(leaf, Closure) else leaf.value)
        else:
            yield leaf
