"""Gathers and scatters the elements of a view that arrays of indices select."""

from __future__ import annotations

from dataclasses import dataclass

from s2sgrad.frontend.values.views import View
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.creation import iota
from s2sgrad.primitives.gathering import gather, index_shape, leading_axes, scatter, scatter_add
from s2sgrad.primitives.indexing import accumulate, load, locate, update
from s2sgrad.primitives.layout import broadcast, transpose


@dataclass(frozen=True)
class Pick:
    """A selection whose shape is that of the indices, followed by the other axes of the view.

    It reads and writes the root directly, so a derivative pays only for the selected elements.
    """

    axes: tuple[int, ...] = ()  # The axes of the view that are indexed.
    indices: tuple[Value, ...] = ()  # For each: a scalar, or an array of the one shape of all.
    adds: bool = False  # A write adds, as often as a position occurs.

    def read(self, b: Builder, view: View, root: Value) -> Value:
        found, order = self._resolved(b, view, root)
        if not order:
            return load(root, list(found.values()))
        part = gather(root, *found.values(), axes=tuple(found))
        return transpose(part, order=tuple(order.index(k) for k in range(len(order))))

    def written(self, b: Builder, view: View, root: Value, value: Value) -> Value:
        found, order = self._resolved(b, view, root)
        if not order:
            return (accumulate if self.adds else update).apply(b, [*found.values()], root, value)
        value = transpose(value, order=tuple(order)) if value.rank else value
        return (scatter_add if self.adds else scatter)(
            root, value, *found.values(), axes=tuple(found)
        )

    def coordinates(
        self, b: Builder, view: View, root: Value, whole: tuple[int, ...] = ()
    ) -> dict[int, Value]:
        """An index for each axis of the root, but for those that the view's axes `whole` show."""
        picked, lengths = index_shape(self.indices), view.shape(root)
        spread = [k for k in range(len(lengths)) if k not in (*self.axes, *whole)]
        shape = [*picked, *(lengths[k] for k in spread)]
        along = {
            k: b.emit(broadcast, x, *shape, kept=tuple(range(x.rank))) if x.rank else x
            for k, x in zip(self.axes, self.indices, strict=True)
        }
        for place, k in enumerate(spread, len(picked)):
            along[k] = b.emit(broadcast, b.emit(iota, lengths[k]), *shape, kept=(place,))
        found = {}
        for axis, selector in enumerate(view.selectors):
            if isinstance(selector, Value):
                found[axis] = selector
            elif view.axes.index(axis) not in whole:
                (found[axis],) = locate([selector], [along[view.axes.index(axis)]])
        if shape and not index_shape(list(found.values())):
            first = next(iter(found))
            found[first] = b.emit(broadcast, found[first], *shape, kept=())
        return found

    def _resolved(self, b: Builder, view: View, root: Value) -> tuple[dict[int, Value], list[int]]:
        """Returns the indices into the root, and the selection's axis for each gathered axis."""
        others = [k for k in range(len(view.axes)) if k not in self.axes]
        is_plain = bool(index_shape(self.indices)) and None not in view.axes
        whole = tuple(
            k
            for axis, selector in enumerate(view.selectors)
            if is_plain and selector is None and (k := view.axes.index(axis)) in others
        )
        found, rank = self.coordinates(b, view, root, whole), len(index_shape(self.indices))
        indexed = [*range(rank), *(rank + others.index(k) for k in others if k not in whole)]
        rest, lead = [rank + others.index(k) for k in whole], leading_axes(list(found))
        return found, [*rest[:lead], *indexed, *rest[lead:]]
