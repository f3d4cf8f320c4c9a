"""What a call leaves in the lists, dicts and instances that came from outside."""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Deferred
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.outside.boundary import Shared
from s2sgrad.frontend.outside.captures import item_getter
from s2sgrad.frontend.outside.exports import Exporter, first_that_is, returnable
from s2sgrad.frontend.outside.program import Changes
from s2sgrad.frontend.things.values import (
    UNBOUND,
    Array,
    Cell,
    Foreign,
    Maybe,
    Member,
    Object,
    number,
)
from s2sgrad.frontend.things.views import View
from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.indexing import Span


def changes(cx: Context, values: list[Value], result: Any, exported: Any) -> Changes:
    """Adds to `values`, which hold the outputs for the `exported` form of `result`."""
    keeper, first = _Keeper(cx, values), len(values)
    changed = [x for x, held in cx.state.objects.items() if x.fetch and held is not x.initial()]
    cx.captures.changed_kinds.update(each.kind for each in changed)
    objects = [(each.fetch, returnable(keeper.contents(each))) for each in changed if each.fetch]
    is_outside = any(isinstance(each, Object) and each.fetch for each in leaves(result))
    return Changes(first, objects, keeper(result) if is_outside and changed else exported)


class _Keeper(Exporter):
    """Keeps what later calls could tell: which objects are one, and which arrays share memory."""

    def __init__(self, cx: Context, values: list[Value]) -> None:
        super().__init__(cx, constants=False)
        self.values = values
        self.known: dict[Any, Any] = {
            cell: Foreign(np.ndarray, fetch) for cell, fetch in cx.array_getters().items()
        }

    def __call__(self, thing: Any) -> Any:
        if isinstance(thing, Maybe):
            return self.optional(thing)
        thing = self.cx.definite(thing, "the result")
        if not isinstance(thing, Array) or thing.cell.window is not None:
            return super().__call__(thing)
        if thing.view == View.whole(thing.cell.rank):
            return self.root(thing.cell)
        picks = [
            tuple(number(x, weak=True) for x in each)
            if isinstance(each, Span)
            else each
            if each is None
            else number(each, weak=True)
            for each in thing.view.selectors
        ]
        return Deferred(_view, (self.root(thing.cell), self(tuple(picks)), thing.view.axes))

    def root(self, cell: Cell) -> Any:
        state = self.cx.state
        if cell not in self.known:
            array = self.output(self.cx.read(Array(cell)))
            older = [
                (self.output(state.same(x, cell)), self.known[x])
                for x in self.known
                if (x, cell) in state.aliases
            ]
            self.known[cell] = Shared(Deferred(first_that_is, (array, *older)))
        return self.known[cell]

    def container(self, container: Object) -> Any:
        if container.fetch is not None:
            return Foreign(container.kind, container.fetch)
        if container not in self.known:
            held = self.cx.state.held_by(container)
            related = [container, *(held.pools.values() if isinstance(held, Member) else ())]
            if any(twin.fetch for each in related for twin in self.cx.state.twins_of(each)):
                self.cx.track_objects()
                raise UnsupportedError(
                    "storing an object that the data chose, in an argument, is not supported",
                    "Store its position, or a copy.",
                )
            self.known[container] = Shared(returnable(self.contents(container)))
        return self.known[container]

    def contents(self, container: Object) -> Any:
        contents, initial, fetch = self.cx.contents(container), container.initial(), container.fetch
        if not isinstance(contents, dict) or fetch is None:
            return super().container(container)
        same = [key for key, each in contents.items() if initial.get(key, UNBOUND) is each]
        return self.entries(
            container.kind,
            contents | {key: Foreign(object, item_getter(fetch, key)) for key in same},
        )


def _view(root: Any, picks: tuple[Any, ...], axes: tuple[int | None, ...]) -> Any:
    def key(pick: Any) -> Any:
        if not isinstance(pick, tuple):
            return slice(None) if pick is None else pick
        start, length, step = pick
        return (
            slice(start, stop if (stop := start + length * step) >= 0 else None, step)
            if length
            else slice(0)
        )

    real = [axis for axis in axes if axis is not None]
    part = root[(*map(key, picks), ...)].transpose([sorted(real).index(axis) for axis in real])
    return part[tuple(None if axis is None else slice(None) for axis in axes)]
