"""Stores lists whose length is known only at run time, as a struct of arrays.

    for i in range(n):             ->    count += 1; two buffers, which double when they are full,
        pairs.append((i, x[i]))          get i and x[i]

All items have one `Kind`, which says how they are stored: each number of an item in a buffer of
its own, arrays end to end, and the contents of inner lists and objects in further lists, the pools.
An array or an object is copied in and marked as a possible alias, so no later change is missed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from s2sgrad.core.records import Complex, Record
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.arrays import windows
from s2sgrad.frontend.arrays.zero_dimensional import IN_A_LIST
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import may_be_int, number_type, type_for_any
from s2sgrad.frontend.values.symbolic import (
    Array,
    Buffer,
    Element,
    Maybe,
    Member,
    Number,
    Object,
    OneOf,
    Window,
    number,
)
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, DType, Value, const, known
from s2sgrad.library import containers
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.indexing import Span, index, load, update
from s2sgrad.primitives.layout import extend, reshape
from s2sgrad.signature.placeholders import Foreign, Symbolic


class Cause(Symbolic):
    """A condition or a counter that, as a constant, might fix the length of a list."""

    def __init__(self, value: Value) -> None:
        self.value = value


@dataclass(frozen=True, eq=False)
class Rows(Record):
    kind: Kind
    count: Any
    storage: Any
    cause: Cause


@dataclass(frozen=True, eq=False)
class Stretch(Record):
    """The contents of an inner list of a dynamic list: `count` items of `pool`, from `start`."""

    pool: Object
    start: Any
    count: Any


class Kind(Symbolic):
    """The type of a dynamic list's items, and the way to store and load one."""

    # The pools of the dynamic list that the items come from, if any. A new list shares them.
    pools: tuple[Object, ...] = ()

    def __eq__(self, other: object) -> bool:
        ignored = {"age": 0, "pools": ()}
        return type(other) is type(self) and vars(other) | ignored == vars(self) | ignored

    def __hash__(self) -> int:
        return hash(type(self))

    def joined(self, other: Any) -> Kind | None:
        """Returns a kind that covers this and `other`, which has the same class, or None."""
        return (self if self.pools else other) if self == other else None

    def pooled(self, cx: Context, count: int) -> tuple[Object, ...]:
        is_at_hand = self.pools and all(each in cx.state.objects for each in self.pools)
        return self.pools if is_at_hand else tuple(cx.new(list, []) for _ in range(count))

    def blank(self, cx: Context) -> Any:
        """The storage for no items."""

    def get(self, cx: Context, storage: Any, at: Value) -> Any:
        raise NotImplementedError

    def put(self, cx: Context, storage: Any, at: Value, item: Any, *, is_new: bool) -> Any:
        """Returns the storage with `item` at `at`. If it `is_new`, the storage may have to grow."""


class Constants(Kind):
    def __init__(self, options: dict[int, Any]) -> None:
        self.options = options

    def joined(self, other: Constants) -> Kind:
        return Constants(self.options | other.options)

    def blank(self, cx: Context) -> Buffer:
        return Numbers().blank(cx)

    def get(self, cx: Context, storage: Buffer, at: Value) -> Any:
        first, *others = self.options.values()
        return OneOf(load(storage.value, [at]), self.options) if others else first

    def put(self, cx: Context, storage: Buffer, at: Value, item: Any, *, is_new: bool) -> Buffer:
        tag = number(item.tag, weak=True) if isinstance(item, OneOf) else cx.tag_of(item)
        return Numbers().put(cx, storage, at, tag, is_new=is_new)


class Optionals(Kind):
    """Items that are None or of the `inner` kind, which is unknown while all are None."""

    def __init__(self, inner: Kind | None) -> None:
        self.inner = inner

    def blank(self, cx: Context) -> Any:
        return Numbers(BOOL).blank(cx), self.inner and self.inner.blank(cx)

    def get(self, cx: Context, storage: Any, at: Value) -> Any:
        inner, (flags, items) = self.inner, storage
        return inner and cx.branch(
            load(flags.value, [at]), lambda: inner.get(cx, items, at), lambda: None
        )

    def put(self, cx: Context, storage: Any, at: Value, item: Any, *, is_new: bool) -> Any:
        if isinstance(item, Maybe):
            arms = (
                partial(self.put, cx, storage, at, x, is_new=is_new) for x in (item.value, None)
            )
            return cx.branch(item.present, *arms)
        flags, items = storage
        if item is not None and self.inner is not None:
            items = self.inner.put(cx, items, at, item, is_new=True)
        return Numbers(BOOL).put(cx, flags, at, item is not None, is_new=is_new), items


class Numbers(Kind):
    def __init__(
        self,
        dtype: DType = INT,
        weak: bool = True,
        may_be_int: bool = False,
        is_array: bool = False,
    ) -> None:
        self.dtype, self.weak, self.may_be_int = dtype, weak, may_be_int or dtype.kind != "f"
        self.is_array = is_array  # Whether an item may be a 0-d array.

    def joined(self, other: Numbers) -> Kind:
        dtype, weak = type_for_any([Number(Value(x.dtype), x.weak) for x in (self, other)])
        return Numbers(
            dtype, weak, self.may_be_int or other.may_be_int, self.is_array or other.is_array
        )

    def blank(self, cx: Context) -> Buffer:
        return Buffer(cx.b.emit(empty, 0, dtype=self.dtype))

    def get(self, cx: Context, storage: Buffer, at: Value) -> Any:
        item = number(load(storage.value, [at]), self.weak, may_be_int=self.may_be_int)
        if self.is_array and isinstance(item, Number):
            item.identities = IN_A_LIST
        return item

    def put(self, cx: Context, storage: Buffer, at: Value, item: Any, *, is_new: bool) -> Buffer:
        if isinstance(item, Number) and item.is_array:
            item.identities |= IN_A_LIST
        buffer = _with_room(cx, storage.value, at + 1) if is_new else storage.value
        return Buffer(update.apply(cx.b, [at], buffer, convert(ir_value(item), dtype=self.dtype)))


class Fields(Kind):
    """Tuples and records, which are stored field by field."""

    def __init__(self, container: type, kinds: dict[Any, Kind]) -> None:
        self.container, self.kinds = container, kinds

    def joined(self, other: Fields) -> Kind | None:
        if (self.container, list(self.kinds)) != (other.container, list(other.kinds)):
            return None
        kinds: Any = {key: joined([kind, other.kinds[key]]) for key, kind in self.kinds.items()}
        return None if None in kinds.values() else Fields(self.container, kinds)

    def blank(self, cx: Context) -> Any:
        return tuple(kind.blank(cx) for kind in self.kinds.values())

    def get(self, cx: Context, storage: Any, at: Value) -> Any:
        return assemble(self.container, self.kinds, self.parts(cx, storage, at))

    def parts(self, cx: Context, storage: Any, at: Value) -> list[Any]:
        return [kind.get(cx, x, at) for kind, x in zip(self.kinds.values(), storage, strict=True)]

    def put(self, cx: Context, storage: Any, at: Value, item: Any, *, is_new: bool) -> Any:
        fields = children(Complex(item, 0.0) if number_type(item) else item) or {}
        parts = zip(self.kinds.values(), storage, fields.values(), strict=True)
        return tuple(kind.put(cx, x, at, part, is_new=is_new) for kind, x, part in parts)


class Instances(Kind):
    """Dicts and instances. Each attribute has a pool, and an item is a position in the pools."""

    def __init__(self, container: type, names: tuple[Any, ...]) -> None:
        self.container, self.names = container, names

    def blank(self, cx: Context) -> Any:
        return Numbers().blank(cx), self.pooled(cx, len(self.names))

    def get(self, cx: Context, storage: Any, at: Value) -> Any:
        places, pools = storage
        by_name = dict(zip(self.names, pools, strict=True))
        return cx.new(self.container, Member(by_name, Numbers().get(cx, places, at)))

    def put(self, cx: Context, storage: Any, at: Value, item: Any, *, is_new: bool) -> Any:
        (places, pools), held = storage, cx.state.held_by(item)
        others = tuple(held.pools.values()) if isinstance(held, Member) else ()
        if others == pools:
            place = held.place
        else:
            place, sources = cx.call(len, pools[0]), _with_aliases(cx, item, *others)
            for pool, field in zip(pools, cx.contents(item).values(), strict=True):
                _add_to_pool(cx, pool, (field,), sources)
        return Numbers().put(cx, places, at, place, is_new=is_new), pools


def _add_to_pool(cx: Context, pool: Object, items: Any, sources: set[Object]) -> None:
    """Appends `items`. Earlier items do not move, so what may alias them is not invalidated."""
    may_alias, cx.state.may_alias = cx.state.may_alias, frozenset()
    cx.call(containers.extend, pool, items)
    cx.state.may_alias |= may_alias
    # An item that is pooled twice makes the pool alias itself: a change would reach only one copy.
    cx.state.add_aliases(pool, sources)


def _with_aliases(cx: Context, *containers: Object) -> set[Object]:
    return set(containers).union(*map(cx.state.aliases_of, containers))


def _integers(count: int) -> Fields:
    return Fields(tuple, dict.fromkeys(range(count), Numbers()))


class Arrays(Kind):
    def __init__(self, dtype: DType, sizes: tuple[int | None, ...]) -> None:
        self.dtype, self.sizes = dtype, sizes
        self.places = _integers(1 + sizes.count(None))  # Where each starts, and its other sizes.

    def joined(self, other: Arrays) -> Kind | None:
        if (self.dtype, len(self.sizes)) != (other.dtype, len(other.sizes)):
            return None
        pairs = zip(self.sizes, other.sizes, strict=True)
        return Arrays(self.dtype, tuple(a if a == b else None for a, b in pairs))

    def blank(self, cx: Context) -> Any:
        data, witness = (cx.wrap(cx.b.emit(empty, 0, dtype=self.dtype)) for _ in range(2))
        return self.places.blank(cx), data, 0, witness

    def get(self, cx: Context, storage: Any, at: Value) -> Any:
        places, data, _, witness = storage
        cx.state.root(witness.cell)
        start, *stored = map(ir_value, self.places.parts(cx, places, at))
        shape = [stored.pop(0) if size is None else const(size) for size in self.sizes]
        flat = index.apply(cx.b, [Span(start, element_count(Value(INT, shape)))], cx.read(data))
        window = Window(data, start, windows.row_major_strides(shape))
        return windows.view_of(cx, reshape(flat, *shape), window)

    def put(self, cx: Context, storage: Any, at: Value, item: Any, *, is_new: bool) -> Any:
        (places, data, used, witness), state, value = storage, cx.state, cx.read(item)
        span = Span(ir_value(used), element_count(value))
        room = _with_room(cx, cx.read(data), span.start + span.length)
        # Earlier items do not move, so what may overlap them is not invalidated.
        may_overlap, state.may_overlap = state.may_overlap, frozenset()
        state.write(cx.b, data, update.apply(cx.b, [span], room, reshape(value, span.length)))
        state.may_overlap = may_overlap
        if data.cell in state.overlapping(item.cell):
            # It may be in the list twice, and a write to one item would then miss the other.
            state.add_overlap(witness.cell, {data.cell})
        state.add_copy(data, item)
        sizes = [size for size, fixed in zip(value.shape, self.sizes, strict=True) if fixed is None]
        place = tuple(number(each, weak=True) for each in (span.start, *sizes))
        places = self.places.put(cx, places, at, place, is_new=is_new)
        return places, data, number(span.start + span.length, weak=True), witness


class Lists(Kind):
    places = _integers(2)  # Where each starts in the pool, and its length.

    def blank(self, cx: Context) -> Any:
        return self.places.blank(cx), *self.pooled(cx, 1)

    def get(self, cx: Context, storage: Any, at: Value) -> Any:
        places, pool = storage
        return cx.new(list, Stretch(pool, *self.places.parts(cx, places, at)))

    def put(self, cx: Context, storage: Any, at: Value, item: Any, *, is_new: bool) -> Any:
        (places, pool), contents = storage, cx.contents(item)
        if isinstance(contents, Stretch) and contents.pool is pool:
            place = contents.start, contents.count
        else:
            place = cx.call(len, pool), cx.call(len, item)
            source = contents.pool if isinstance(contents, Stretch) else item
            _add_to_pool(cx, pool, item, _with_aliases(cx, source))
        return self.places.put(cx, places, at, place, is_new=is_new), pool


def ir_value(item: Any) -> Value:
    kind = number_type(item)
    assert kind is not None
    return item.value if isinstance(item, Number) else const(item, kind[0])


def _with_room(cx: Context, buffer: Value, count: Value) -> Value:
    """Grows `buffer` to hold `count` elements. It doubles, so appending is amortised O(1)."""
    is_full = count > buffer.shape[0]
    (grown,) = cx.b.branch(is_full, lambda: [extend(buffer, 2 * count)], lambda: [buffer])
    return grown.called(buffer.name)


def kind_of(cx: Context, item: Any) -> Kind | None:
    """Returns the kind of `item`, or None if a dynamic list cannot hold it."""
    if isinstance(item, Element):
        return None
    if (scalar := number_type(item)) is not None:
        return Numbers(*scalar, may_be_int(item), isinstance(item, Number) and item.is_array)
    if isinstance(item, Array):
        return Arrays(item.dtype, tuple(map(known, cx.state.shape(item))))
    if item is None:
        return Optionals(None)
    if isinstance(item, Maybe) and item.otherwise is None:
        inner = kind_of(cx, item.value)
        return inner and Optionals(inner)
    if isinstance(item, OneOf) and is_static(item.options):
        return Constants(item.options)
    if isinstance(item, Object):
        return _kind_of_object(item.kind, cx.state.held_by(item))
    parts = children(item)
    if parts is None:
        is_fixed = is_static(item) or isinstance(item, Foreign)
        return Constants({cx.tag_of(item): item}) if is_fixed else None
    kinds: Any = {key: kind_of(cx, part) for key, part in parts.items()}
    return None if None in kinds.values() else Fields(type(item), kinds)


def _kind_of_object(container: type, held: Any) -> Kind | None:
    names = held.pools if isinstance(held, Member) else held
    if container is not list and not (isinstance(names, dict) and names):
        return None
    kind = Lists() if container is list else Instances(container, tuple(names))
    if isinstance(held, Member | Stretch):
        kind.pools = tuple(held.pools.values()) if isinstance(held, Member) else (held.pool,)
    return kind


def kinds_in(cx: Context, contents: Any) -> list[Kind | None]:
    if isinstance(contents, Stretch):
        return kinds_in(cx, cx.state.held_by(contents.pool))
    if isinstance(contents, list):
        return [kind_of(cx, item) for item in contents]
    return [contents.kind if isinstance(contents, Rows) else None]


def joined(kinds: list[Kind | None]) -> Kind | None:
    if any(isinstance(each, Optionals) for each in kinds):
        inner = [getattr(each, "inner", each) for each in kinds if each != Optionals(None)]
        return (found := joined(inner)) and Optionals(found) if inner else Optionals(None)
    if any(getattr(each, "container", None) is Complex for each in kinds):
        kinds = [
            Fields(Complex, {"real": x, "imag": Numbers(FLOAT)}) if isinstance(x, Numbers) else x
            for x in kinds
        ]
    first, *others = kinds or [None]
    for other in others:
        first = first.joined(other) if first is not None and type(other) is type(first) else None
    return first


def spread(cx: Context, container: Object, kind: Kind, cause: Value) -> None:
    """Converts a list to a dynamic one, whose contents are `Rows` of this kind."""
    old, spare = cx.contents(container), cx.new(list, Rows(kind, 0, kind.blank(cx), Cause(cause)))
    if not isinstance(kind, Numbers):
        cx.specializer.list_causes.append(cause)
    if isinstance(old, Rows) and isinstance(old.kind, Numbers) and isinstance(kind, Numbers):
        rows = replace(old, kind=kind, storage=Buffer(convert(old.storage.value, dtype=kind.dtype)))
        cx.state.objects[container] = rows
        return
    cx.call(containers.extend, spare, container)
    cx.state.objects[container] = cx.state.objects.pop(spare)
    if isinstance(old, Stretch):
        cx.state.add_aliases(container, [old.pool])
