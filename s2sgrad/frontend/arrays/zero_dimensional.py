"""Represents 0-d arrays as numbers, and refuses a change that another name would have to see."""

from collections.abc import Iterator
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Array, Cell, Closure, Maybe, Number, Partial
from s2sgrad.ir.nodes import Value

# The identity of every 0-d array that a dynamic list holds, as a copy.
IN_A_LIST = frozenset([-1])


def new(value: Value) -> Number:
    array = Number(value, weak=False)
    array.identities = frozenset([array.age])
    return array


def sharing(cx: Context, obj: Any, array: Any) -> None:
    """Note that NumPy keeps `obj`, if it is a 0-d array, in the memory of `array`."""
    if isinstance(obj, Number) and isinstance(array, Array):
        for identity in obj.identities:
            owner = array.cell.owner
            cx.copies.elements.setdefault(identity, {})[owner] = cx.state.root(owner)


def view(cx: Context, element: Value, array: Array) -> Number:
    result = new(element)
    sharing(cx, result, array)
    return result


def is_within_reach(cx: Context, cell: Cell) -> bool:
    """Whether the user's code can still get at this memory."""
    cells = cx.state.overlapping(cell)
    return any(each.initial is not None for each in cells) or any(
        isinstance(each, Array) and each.cell in cells for each in _held(cx, by_library=False)
    )


def refuse_change_if_shared(cx: Context, old: Any) -> None:
    own = leaves(old)
    identities = frozenset().union(*(each.identities for each in own))
    holders = [x for x in _held(cx) if isinstance(x, Number) and x.identities & identities]
    cells = [cell for each in identities for cell in cx.copies.elements.get(each, ())]
    is_shared = len(holders) > len(own) or identities & IN_A_LIST
    if is_shared or any(is_within_reach(cx, cell) for cell in cells):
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
