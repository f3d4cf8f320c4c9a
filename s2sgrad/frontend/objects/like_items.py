"""Tells whether a loop over the items of a list or a tuple can stay a loop.

    for shot in shots:                  for k in range(8):
        total += misfit(shot)     ->        data = data_0 if k < 1 else data_1 if k < 2 else ...
                                            total += misfit(data)

Its body is then compiled once, and each pass can free its tape. No item is copied.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from s2sgrad.core.trees import children
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import is_constant_nan, is_same, number_type
from s2sgrad.frontend.values.symbolic import Array, Number, Object
from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import known
from s2sgrad.primitives.checks import assume
from s2sgrad.signature.specs import SMALL_AXIS

_DEEPEST = 5  # Objects may refer to one another in a circle.


def are_alike(cx: Context, items: Sequence[Any]) -> bool:
    """Whether they differ only in numbers, strings, and the contents and lengths of arrays.

    Where they hold only constants, integers and strings are likely to be axes, orders or keys.
    """
    columns = list(_columns(cx, items))
    has_data = any(isinstance(column[0], Array | Number | Object) for column in columns)
    has_keys = any(isinstance(column[0], int | str) for column in columns)
    return (has_data or not has_keys) and all(_have_one_kind(cx, column) for column in columns)


def are_unchanged(cx: Context, items: Sequence[Any], before: State) -> bool:
    now = cx.state
    return all(
        before.stored(each.cell) is now.stored(each.cell)
        if isinstance(each, Array)
        else not isinstance(each, Object) or before.held_by(each) is now.held_by(each)
        for column in _columns(cx, items)
        for each in column
    )


def keep_facts(cx: Context, items: Sequence[Any], chosen: Any) -> None:
    """An axis that is long in every item is long in the chosen one, and so does not broadcast."""
    for column in _columns(cx, [*items, chosen]):
        if all(isinstance(each, Array) for each in column) and _have_one_kind(cx, column):
            for *sizes, own in zip(*map(cx.state.shape, column), strict=True):
                if all(cx.b.facts.proves(affine(each) - SMALL_AXIS - 1) for each in sizes):
                    cx.b.effect(assume, own > SMALL_AXIS)


def _columns(cx: Context, objs: Sequence[Any], depth: int = 0) -> Iterator[Sequence[Any]]:
    """What stands at the same place in each of `objs`, for each place where they differ."""
    if all(is_same(objs[0], each) for each in objs):
        return
    yield objs if depth < _DEEPEST else [None, ...]
    if depth < _DEEPEST and _have_one_kind(cx, objs) and _parts(cx, objs[0]):
        for column in zip(*((_parts(cx, each) or {}).values() for each in objs), strict=True):
            yield from _columns(cx, column, depth + 1)


def _parts(cx: Context, obj: Any) -> dict[Any, Any] | None:
    held = cx.state.held_by(obj) if isinstance(obj, Object) else obj
    return children(held) if held is obj or isinstance(held, list | dict) else None


def _have_one_kind(cx: Context, objs: Sequence[Any]) -> bool:
    def kind(obj: Any) -> Any:
        if isinstance(obj, Array):
            is_plain = obj.cell.window is None and cx.state.stored(obj.cell) is not None
            return is_plain and (obj.dtype, obj.view.form, list(map(known, cx.state.shape(obj))))
        if is_constant_nan(obj):
            return None
        if (parts := _parts(cx, obj)) is not None:
            return obj.kind if isinstance(obj, Object) else type(obj), list(parts)
        is_plain = not (
            isinstance(obj, Number) and (obj.is_array or (obj.may_be_int and obj.value.is_float))
        )
        return is_plain and (number_type(obj) or (type(obj) is str and str))

    first = kind(objs[0])
    return bool(first) and all(kind(each) == first for each in objs)
