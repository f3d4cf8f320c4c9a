"""Turns iterables into what a loop or an unpacking can use: `Elements`, or a generator."""

import enum
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import children
from s2sgrad.frontend.arrays.operands import TOO_BIG, integer, operand, type_of
from s2sgrad.frontend.arrays.positions import range_length
from s2sgrad.frontend.boundary.inputs import adopted
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects import lists
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.paths import exits
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import call_in_turn
from s2sgrad.frontend.python_calls.purity import is_inert
from s2sgrad.frontend.specializer import MOST_UNROLLED
from s2sgrad.frontend.values.classify import class_of, describe, is_dict, is_list, number_type
from s2sgrad.frontend.values.symbolic import (
    Array,
    ComputedKey,
    DictView,
    Elements,
    Generator,
    Indexed,
    Iterator,
    Number,
    Object,
    OneOf,
    Range,
    number,
)
from s2sgrad.ir.nodes import Value, const, known
from s2sgrad.library import iterators
from s2sgrad.primitives.checks import difference_fits
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.logic import equal, minimum
from s2sgrad.signature.placeholders import Foreign, Symbolic, next_age

Source = TypeVar("Source", bound=Iterator)

LONGEST_UNROLLED_TABLE = 16


def iterated(cx: Context, obj: Any, *, may_stop: bool = False) -> Elements | Generator:
    """Translates `iter(obj)` for a single use. `may_stop` says that the use may end early."""
    obj = cx.definite(obj)
    if isinstance(obj, Elements | Generator):
        if obj.made_in is not _current_loop(cx):
            raise UnsupportedError(
                "an iterator that is used more than once is not supported",
                "Make it in the `for` statement itself, or make a list of it.",
            )
        obj.made_in = None
        return obj
    if (method := special(cx, obj, "__iter__")) is not None:
        result = cx.call(method)
        return iterated(cx, cx.call(iterators.stepped, obj) if result is obj else result)
    if (items := by_index(cx, obj)) is not None:
        cx.call(iterators.check_end, obj)
        return items
    if _gives_one_at_a_time(cx, obj, may_stop) and not cx.settings.frozen_for:
        source = call_in_turn(ExportedCall(cx, iter, obj), acts=True)
        return iterated(cx, cx.call(iterators.pulled, source))
    return _sequence(cx, obj)


def _gives_one_at_a_time(cx: Context, obj: Any, may_stop: bool) -> bool:
    """Whether `obj` is an iterable of Python's that could tell if it were listed up front."""
    kind = class_of(obj)
    if (isinstance(obj, Symbolic) and not isinstance(obj, Foreign)) or is_static(obj):
        return False
    is_private = type(obj) is Foreign and any(
        obj.fetch(cx.settings.call) is each for each in cx.effects.private(cx.b)
    )
    takes_all = (is_private or hasattr(kind, "__len__")) and not may_stop
    return hasattr(kind, "__iter__") and not (is_inert(kind) or takes_all)


def is_pythons_iterator(cx: Context, obj: Any) -> bool:
    is_ours = isinstance(obj, Symbolic) and not isinstance(obj, Foreign)
    is_iterator = not is_ours and hasattr(class_of(obj), "__next__")
    return is_iterator and children(obj) is None and not cx.settings.frozen_for


def listed_by_python(cx: Context, obj: Any) -> Any:
    """Has Python list one of its own iterators, whose items may then differ in type."""
    if is_pythons_iterator(cx, obj) and _gives_one_at_a_time(cx, obj, may_stop=False):
        return call_in_turn(ExportedCall(cx, list, obj), acts=True)
    return obj


def by_index(cx: Context, obj: Any) -> Elements | None:
    """The items of an instance that has `__getitem__` and `__len__`."""
    if not (special(cx, obj, "__getitem__") and special(cx, obj, "__len__")):
        return None
    return Elements(
        integer(cx, cx.call(len, obj), "a length"),
        lambda k: cx.call(operator.getitem, obj, number(k, True)),
    )


def elements(cx: Context, obj: Any) -> Elements:
    """Like `iterated`, but with random access, for which a generator is first run to its end."""
    source = iterated(cx, listed_by_python(cx, cx.definite(obj)))
    if isinstance(source, Elements):
        return source
    return _sequence(cx, cx.call(list, iterator(cx, source)))


def _sequence(cx: Context, obj: Any) -> Elements:
    if isinstance(obj, range):
        obj = cx.call(range, obj.start, obj.stop, obj.step)
    if isinstance(obj, Range):
        start, step = obj.start, obj.step
        if known(step) not in (1, -1):
            fits = difference_fits(obj.stop, start) & difference_fits(start, obj.stop)
            cx.require_supported(fits, *TOO_BIG)
        count = range_length(start, obj.stop, step)
        integers = Elements(count, lambda k: number(step * k + start, weak=True))
        integers.as_range = obj if known(step) in (1, -1) else None
        return integers
    if isinstance(obj, Array):
        return Elements(cx.state.shape(obj)[0], lambda k: _row(cx, obj, k))
    if isinstance(obj, Complex) and isinstance(obj.real, Array):
        real, imag = obj.real, obj.imag
        return Elements(
            cx.state.shape(real)[0], lambda k: Complex(_row(cx, real, k), _row(cx, imag, k))
        )
    if isinstance(obj, Indexed):
        return obj.source
    if is_dict(obj) or isinstance(obj, DictView):
        return _dict_items(cx, obj if isinstance(obj, DictView) else DictView(obj, "keys"))
    if is_list(obj):
        return _list_items(cx, obj)
    if isinstance(cx.opened(obj), tuple | list | dict | str | frozenset | enum.EnumType):
        is_set = isinstance(obj, frozenset)
        items = cx.on_constants(list, obj) if is_set else list(cx.opened(obj))
        if (row := _as_table(cx, items)) is not None:
            return Elements(const(len(items)), row)
        source = Elements(const(len(items)), partial(lists.pick, cx, items), most=len(items))
        source.choices = [items]
        return source
    if isinstance(obj, Foreign):
        return _sequence(cx, cx.call(list, obj))
    if isinstance(obj, OneOf):
        cx.specializer.insist([obj.tag])
    if obj is None or number_type(obj):
        cx.fail(TypeError, f"{describe(obj)} is not iterable")
    raise UnsupportedError(
        f"looping over {describe(obj)} is not supported",
        "Loop over a range, an array, a tuple or a list.",
    )


def _dict_items(cx: Context, view: DictView) -> Elements:
    keys = list(cx.opened(view.mapping))

    def check() -> None:
        if len(cx.opened(view.mapping)) != len(keys):
            cx.fail(RuntimeError, "dictionary changed size during iteration")

    def at(position: Value) -> Any:
        check()
        key = keys[known(position)]
        value = cx.on_constants(operator.getitem, cx.opened(view.mapping), key)
        key = key.obj if isinstance(key, ComputedKey) else adopted(cx, key, "key")
        return {"keys": key, "values": value, "items": (key, value)}[view.part]

    items = Elements(const(len(keys)), at, most=len(keys))
    items.checks = [check]
    return items


def _list_items(cx: Context, container: Object) -> Elements:
    """Reads each item as the loop reaches it, so that the loop sees changes to later ones."""
    count = lists.length(cx, container)

    def check() -> None:
        cx.require_supported(
            equal(lists.length(cx, container), count),
            "changing the length of a list while looping over it is not supported",
            "Loop over a copy, or use `while`.",
        )

    contents = cx.contents(container)
    row = _as_table(cx, contents) if isinstance(contents, list) else None

    def at(position: Value) -> Any:
        check()
        if row is not None and cx.contents(container) is contents:
            return row(position)
        return lists.get(cx, container, position)

    is_written_out = isinstance(contents, list) and row is None
    items = Elements(count, at, most=known(count) if is_written_out else None)
    items.checks, items.choices = [check], [contents] if is_written_out else None
    return items


def _as_table(cx: Context, items: list[Any]) -> Callable[[Value], Any] | None:
    """Packs many numbers or tuples of one type into arrays, so that their loop is not unrolled."""
    if len(items) <= LONGEST_UNROLLED_TABLE or cx.strategy.unrolls_tables:
        return None
    are_tuples = all(type(each) is tuple and len(each) == len(items[0]) for each in items)
    columns = list(zip(*items, strict=True)) if are_tuples else [tuple(items)]
    kinds = [{_plain_number_type(x) for x in column} for column in columns]
    if any(len(each) > 1 or None in each for each in kinds):
        return None
    cx.specializer.has_tables = True
    arrays = [(operand(cx, column), type_of(cx, column[0])[1]) for column in columns]

    def row(k: Value) -> Any:
        if known(k) is not None:
            return items[known(k)]
        numbers = tuple(number(load(array, [k]), weak) for array, weak in arrays)
        return numbers if are_tuples else numbers[0]

    return row


def _plain_number_type(obj: Any) -> Any:
    """The type of a plain number. None for the rest, such as a 0-d array or an enum's member."""
    if isinstance(obj, Number):
        return None if obj.identities or obj.may_be_int else number_type(obj)
    return number_type(obj) if type(obj) in (int, float) or isinstance(obj, np.number) else None


def iterator(cx: Context, source: Source) -> Source:
    source.made_in = _current_loop(cx)
    return source


def _current_loop(cx: Context) -> object:
    return next((scope for scope in reversed(cx.b.scopes) if scope.repeats), cx.b.scopes[0])


def _row(cx: Context, array: Array, position: Value) -> Any:
    row = Array(array.cell, array.view.narrowed([position, *[None] * (array.rank - 1)]))
    return row if row.rank else cx.wrap(cx.read(row))


def ahead_of_time(cx: Context, generator: Generator) -> Elements:
    """Runs a generator to its end before its loop, and refuses where the order would show."""
    before, routines, writes = cx.state.copy(), len(cx.captures.routines), cx.counts.writes
    observed: list[Callable[[], bool]] = []
    outer, cx.observed = cx.observed, (next_age(), observed)
    items = elements(cx, iterator(cx, generator))
    cx.observed = outer
    is_changed = any(
        cx.state.objects.get(each) is not held for each, held in before.objects.items()
    )
    if is_changed or (len(cx.captures.routines), cx.counts.writes) != (routines, writes):
        raise _out_of_turn("changes an array, an object or a variable, prints or draws")

    def check() -> None:
        if not all(is_same() for is_same in observed):
            raise _out_of_turn("reads what the loop changes")

    items.checks = [check]
    return items


def _out_of_turn(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"zipping two generators is not supported where the second {reason}",
        "Advance both computations in one loop.",
    )


def unpack(cx: Context, obj: Any, count: int | None = None) -> list[Any]:
    """Returns all the items. Their number has to be `count`, or else known when compiling."""
    source = elements(cx, obj)
    if count is not None:
        message = f"expected {count} values to unpack, and got {{}}"
        cx.require(equal(source.count, count), ValueError, message, source.count)
    elif (count := known(source.count)) is None:
        cx.specializer.insist([source.count])
        count = exits.as_constant(cx, minimum(source.count, MOST_UNROLLED + 1))
    if count is None or (count > MOST_UNROLLED and known(source.count) is None):
        raise UnsupportedError(
            f"the number of items in {describe(obj)} is not known when compiling",
            "Keep them in a NumPy array, and take parts of it with slices.",
        )
    return [source.at(const(k)) for k in range(count)]
