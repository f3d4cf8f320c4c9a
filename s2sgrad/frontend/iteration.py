"""What can be looped over or unpacked."""

from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.operands import TOO_BIG
from s2sgrad.frontend.subscripts import range_length
from s2sgrad.frontend.values import Array, Elements, Range, describe, number, number_type
from s2sgrad.ir.nodes import Value, const, known
from s2sgrad.primitives.checks import difference_fits
from s2sgrad.primitives.logic import equal


def elements(cx: Context, thing: Any) -> Elements:
    thing = cx.definite(thing)
    if isinstance(thing, range):
        thing = cx.call(range, thing.start, thing.stop, thing.step)
    if isinstance(thing, Range):
        start, step = thing.start, thing.step
        if known(step) not in (1, -1):
            fits = difference_fits(thing.stop, start) & difference_fits(start, thing.stop)
            cx.require_supported(fits, *TOO_BIG)
        count = range_length(start, thing.stop, step)
        integers = Elements(count, lambda k: number(step * k + start, weak=True))
        integers.as_range = thing if known(step) in (1, -1) else None
        return integers
    if isinstance(thing, Array):
        return Elements(cx.state.shape(thing)[0], lambda k: _row(cx, thing, k))
    if isinstance(thing, tuple | list | dict | str | frozenset):
        items = list(thing)
        return Elements(const(len(items)), lambda k: items[known(k)], most=len(items))
    if isinstance(thing, Elements):
        if thing.made_in is not _current_loop(cx):
            raise UnsupportedError(
                "an iterator that is used more than once is not supported",
                "Call enumerate, zip or reversed in the `for` statement itself.",
            )
        thing.made_in = None
        return thing
    if thing is None or number_type(thing):
        cx.fail(TypeError, f"{describe(thing)} is not iterable")
    raise UnsupportedError(
        f"looping over {describe(thing)} is not supported",
        "Loop over a range, an array, a tuple or a list.",
    )


def iterator(cx: Context, source: Elements) -> Elements:
    source.made_in = _current_loop(cx)
    return source


def _current_loop(cx: Context) -> object:
    return next((scope for scope in reversed(cx.b.scopes) if scope.repeats), cx.b.scopes[0])


def _row(cx: Context, array: Array, position: Value) -> Any:
    row = Array(array.cell, array.view.narrowed([position, *[None] * (array.rank - 1)]))
    return row if row.rank else cx.wrap(cx.read(row))


def unpack(cx: Context, thing: Any, count: int | None = None) -> list[Any]:
    """All the items. Their number has to be `count`, or else known when compiling."""
    source = elements(cx, thing)
    if count is not None:
        message = f"expected {count} values to unpack, and got {{}}"
        cx.require(equal(source.count, count), ValueError, message, source.count)
    elif (count := known(source.count)) is None:
        raise UnsupportedError(
            f"the number of items in {describe(thing)} is not known when compiling",
            "Keep them in a NumPy array, and take parts of it with slices.",
        )
    return [source.at(const(k)) for k in range(count)]
