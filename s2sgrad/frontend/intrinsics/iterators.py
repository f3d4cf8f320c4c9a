"""Intrinsics for `len`, `range`, `zip` and the other iterators that allow random access."""

import csv
import io
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import checkpoint
from s2sgrad.frontend.arrays.operands import integer, truth
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.iteration import (
    ahead_of_time,
    by_index,
    elements,
    is_pythons_iterator,
    iterated,
    iterator,
    listed_by_python,
)
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import call_in_turn
from s2sgrad.frontend.values.classify import class_of, describe, number_type
from s2sgrad.frontend.values.symbolic import Elements, Generator, Indexed, Iterator, Range, number
from s2sgrad.ir.nodes import ONE, ZERO, const
from s2sgrad.library import intrinsics, iterators
from s2sgrad.primitives.logic import minimum, not_equal, select

# No loop gets this far.
ENDLESS = 2**60
# To take an item of one of these runs none of the user's code, and leaves the earlier ones intact.
_READERS: tuple[type, ...] = (
    *(csv.DictReader, type(csv.reader([])), io.IOBase),
    *map(type, map(iter, ([0], (0,), {0: 0}, {0: 0}.items(), {0: 0}.values()))),
)


@intrinsic(len)
def length(cx: Context, obj: Any, /) -> Any:
    if (method := special(cx, obj, "__len__")) is not None:
        return cx.call(method)
    if obj is None or number_type(obj) or isinstance(obj, Iterator):
        cx.fail(TypeError, f"{describe(obj)} has no len()")
    return number(elements(cx, obj).count, weak=True)


@intrinsic(range)
def make_range(cx: Context, first: Any, stop: Any = None, step: Any = 1, /) -> Range:
    bounds = (0, first, step) if stop is None else (first, stop, step)
    values = [integer(cx, each, "an argument of range") for each in bounds]
    cx.require(not_equal(values[2], 0), ValueError, "range() arg 3 must not be zero")
    return Range(*values)


@intrinsic(iter)
def make_iterator(cx: Context, iterable: Any, /) -> Any:
    source = iterated(cx, iterable)
    if isinstance(source, Elements):
        return cx.call(iterators.Cursor, Indexed(source))
    return iterator(cx, source)


@intrinsic(intrinsics.taken_whole)
def taken_whole(cx: Context, iterable: Any) -> Any:
    if is_pythons_iterator(cx, iterable) and issubclass(class_of(iterable), _READERS):
        return listed_by_python(cx, iterable)
    return iterable


@intrinsic(intrinsics.endless)
def endless(cx: Context, item_at: Any, has_items: Any = True) -> Elements:
    count = select(truth(cx, has_items), const(ENDLESS), ZERO)
    return iterator(cx, Elements(count, lambda k: cx.call(item_at, number(k, weak=True))))


def _derived(cx: Context, derived: Elements, *sources: Elements) -> Elements:
    derived.checks = [check for source in sources for check in source.checks]
    listed = [source for source in sources if source.most is not None]
    if all(source.choices is not None for source in listed):
        derived.choices = [each for source in listed for each in source.choices or ()]
    derived.snapshots = next((x.snapshots for x in sources if x.snapshots is not None), None)
    return iterator(cx, derived)


@intrinsic(checkpoint)
def make_checkpointed(cx: Context, iterable: Any, snapshots: Any = None) -> Any:
    source, wanted = iterated(cx, iterable), constant(cx, snapshots, "the number of snapshots")
    cx.on_constants(checkpoint, (), wanted)
    if isinstance(source, Generator):
        raise UnsupportedError(
            "checkpointing a loop over a generator is not supported",
            "Put checkpoint on the loop inside the generator, or set the memory option.",
        )
    source.snapshots = int(wanted or 0)
    return iterator(cx, source)


@intrinsic(enumerate)
def make_enumerate(cx: Context, iterable: Any, start: Any = 0) -> Any:
    source, first = iterated(cx, iterable), integer(cx, start, "the start of enumerate")
    if isinstance(source, Generator):
        return cx.call(iterators.numbered, iterator(cx, source), start)
    pairs = Elements(source.count, lambda k: (number(k + first, True), source.at(k)), source.most)
    return _derived(cx, pairs, source)


@intrinsic(zip)
def make_zip(cx: Context, *iterables: Any, strict: bool = False) -> Any:
    strict = constant(cx, strict, "zip's `strict`")
    if sum(is_pythons_iterator(cx, each) for each in iterables) == len(iterables) > 1:
        rows = call_in_turn(ExportedCall(cx, zip, *iterables, strict=strict), acts=True)
        return cx.call(iterators.pulled, rows)
    given = [iterated(cx, each) for each in iterables]
    place = next((k for k, each in enumerate(given) if isinstance(each, Generator)), None)
    if place is None:
        return _rows(cx, given, strict)
    before, after = (
        Indexed(_rows(cx, side, strict)) if side else None
        for side in (given[:place], given[place + 1 :])
    )
    return cx.call(iterators.zipped, before, iterator(cx, given[place]), after, strict)


def _rows(cx: Context, given: list[Elements | Generator], strict: bool) -> Elements:
    sources = [ahead_of_time(cx, each) if isinstance(each, Generator) else each for each in given]
    count = sources[0].count if sources else ZERO
    for source in sources[1:]:
        if strict:
            message = "zip() arguments have lengths {} and {}"
            cx.require(~not_equal(count, source.count), ValueError, message, count, source.count)
        count = minimum(count, source.count)
    most = min((each.most for each in sources if each.most is not None), default=None)
    return _derived(
        cx, Elements(count, lambda k: tuple(each.at(k) for each in sources), most), *sources
    )


@intrinsic(reversed)
def make_reversed(cx: Context, sequence: Any, /) -> Any:
    if isinstance(sequence, Iterator):
        cx.fail(TypeError, "an iterator is not reversible")
    if (method := special(cx, sequence, "__reversed__")) is not None:
        return cx.call(method)
    source = by_index(cx, sequence) or elements(cx, sequence)
    backwards = Elements(source.count, lambda k: source.at(source.count - 1 - k), source.most)
    if isinstance(sequence, Range) and sequence.step is ONE:
        backwards.as_range = Range(sequence.stop - 1, sequence.start - 1, const(-1))
    return _derived(cx, backwards, source)
