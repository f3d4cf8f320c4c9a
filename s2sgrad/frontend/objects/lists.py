"""The basic operations on static and dynamic lists, over which the library writes the rest."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects import like_items
from s2sgrad.frontend.objects.dynamic_lists import (
    Cause,
    Numbers,
    Rows,
    Stretch,
    ir_value,
    joined,
    kind_of,
    kinds_in,
    spread,
)
from s2sgrad.frontend.specializer import MOST_UNROLLED
from s2sgrad.frontend.values.classify import (
    class_of,
    describe,
    may_be_boolean,
    may_be_int,
    number_type,
    promoted,
)
from s2sgrad.frontend.values.symbolic import Array, Buffer, Maybe, Object, number
from s2sgrad.ir.nodes import Value, const, known
from s2sgrad.primitives.indexing import load


def of_numbers(values: Value, weak: bool) -> Rows:
    """The contents of a list with the elements of a vector."""
    (count,) = values.shape
    return Rows(Numbers(values.dtype, weak), number(count, True), Buffer(values), Cause(count))


def length(cx: Context, container: Object) -> Value:
    contents = cx.contents(container)
    return const(len(contents)) if isinstance(contents, list) else ir_value(contents.count)


def get(cx: Context, container: Object, at: Value) -> Any:
    """Returns the item at `at`, which is in bounds and not negative, as it is in `put`."""
    contents = cx.contents(container)
    if isinstance(contents, Stretch):
        return get(cx, contents.pool, ir_value(contents.start) + at)
    if isinstance(contents, Rows):
        return contents.kind.get(cx, contents.storage, at)
    return pick(cx, contents, at)


def pick(cx: Context, items: tuple[Any, ...] | list[Any], at: Value) -> Any:
    if not items:
        cx.fail(IndexError, "index out of range")
    if known(at) is not None:
        return items[known(at)]
    kinds = [number_type(each) for each in items]
    if None in kinds or len(set(kinds)) > 1:
        are_arrays = len({(x.dtype, x.rank) if isinstance(x, Array) else id(x) for x in items}) == 1
        most = len(items) if are_arrays else MOST_UNROLLED
        cx.specializer.unroll_for(at, most, unless_long=like_items.are_alike(cx, items))
    # A table would lose what tells a 0-d array from a number, and a boolean from 0 or 1.
    has_booleans = len(set(kinds)) > 1 and any(map(may_be_boolean, items))
    if None not in kinds and np.ndarray not in map(class_of, items) and not has_booleans:
        dtype, weak = promoted([kind for kind in kinds if kind])
        return number(
            load(operand(cx, items, dtype), [at]), weak, may_be_int=any(map(may_be_int, items))
        )

    def among(first: int, stop: int) -> Any:
        middle = (first + stop) // 2
        if middle == first:
            return items[first]
        return cx.branch(at < middle, lambda: among(first, middle), lambda: among(middle, stop))

    like_items.keep_facts(cx, items, chosen := among(0, len(items)))
    return chosen


def put(cx: Context, container: Object, at: Value, item: Any) -> None:
    contents = cx.contents(container)
    if isinstance(contents, Stretch):
        put(cx, contents.pool, ir_value(contents.start) + at, item)
    elif isinstance(contents, list) and known(at) is not None:
        cx.change(container, [*contents[: known(at)], item, *contents[known(at) + 1 :]])
    else:
        if isinstance(contents, list) and any(isinstance(x, slice) for x in [*contents, item]):
            cx.specializer.insist([at])  # It is an axis.
        if isinstance(contents, list) and not all(map(number_type, [*contents, item])):
            cx.specializer.unroll_for(at, MOST_UNROLLED)
        _store(cx, container, at, item, is_new=False)


def append(cx: Context, container: Object, item: Any) -> None:
    contents = cx.contents(container)
    if isinstance(contents, list):
        cx.change(container, [*contents, item])
    else:
        _store(cx, container, length(cx, container), item, is_new=True)


def truncate(cx: Context, container: Object, count: Value) -> None:
    contents = cx.contents(container)
    if isinstance(contents, list):
        cx.change(container, contents[: constant(cx, number(count, True), "this position")])
    else:
        cx.change(container, replace(_resizable(cx, contents), count=number(count, weak=True)))


def take_over(cx: Context, container: Object, fresh: Object) -> None:
    """`container[:] = fresh`, where nothing else refers to `fresh`."""
    if not isinstance(cx.contents(container), list):
        _resizable(cx, cx.contents(container))
    cx.change(container, cx.contents(fresh))


def _resizable(cx: Context, contents: Rows | Stretch) -> Rows:
    if isinstance(contents, Stretch):
        _give_up(cx, "changing the length of a list inside a list of unknown length")
    return contents


def _store(cx: Context, container: Object, at: Value, item: Any, *, is_new: bool) -> None:
    is_optional = isinstance(item, Maybe) and item.otherwise is None
    item, contents = item if is_optional else cx.definite(item), cx.contents(container)
    if is_new:
        _resizable(cx, contents)
    cause = contents.cause.value if isinstance(contents, Rows) else at
    kind = joined([*kinds_in(cx, contents), kind_of(cx, item)])
    if kind is None:
        cx.specializer.insist([cause])
        _give_up(cx, f"putting {describe(item)} beside other kinds in a list of unknown length")
    if not isinstance(contents, Rows) or contents.kind != kind:
        spread(cx, container, kind, cause)
    rows = cx.contents(container)
    storage = kind.put(cx, rows.storage, at, item, is_new=is_new)
    count = number(at + 1, weak=True) if is_new else rows.count
    cx.change(container, replace(rows, storage=storage, count=count))


def _give_up(cx: Context, what: str) -> NoReturn:
    cx.specializer.fix_list_lengths()
    raise UnsupportedError(
        f"{what} is not supported",
        "Give all items one type, rank and structure, or keep them in NumPy arrays.",
    )
