"""Describes which elements of an array a NumPy view shows, and in what order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import ONE, ZERO, Value
from s2sgrad.primitives.indexing import Selector, Span, encode, index, locate, update
from s2sgrad.primitives.layout import broadcast, transpose


@dataclass(frozen=True)
class View:
    """A view of a root array. Views compose, so reading or writing an element stays O(1)."""

    selectors: tuple[Selector, ...]  # One for each axis of the root.
    axes: tuple[int | None, ...]  # For each axis of the view: the root's, or None for a new one.

    @staticmethod
    def whole(rank: int) -> View:
        return View((None,) * rank, tuple(range(rank)))

    @property
    def form(self) -> tuple[str, tuple[int | None, ...]]:
        """All that is static about the view."""
        return encode(self.selectors)[0], self.axes

    @property
    def is_ordered(self) -> bool:
        """Whether no axes are swapped."""
        real = [axis for axis in self.axes if axis is not None]
        return real == sorted(real)

    def shape(self, root: Value) -> list[Value]:
        def length(axis: int) -> Value:
            selector = self.selectors[axis]
            return selector.length if isinstance(selector, Span) else root.shape[axis]

        return [ONE if axis is None else length(axis) for axis in self.axes]

    def may_cover(self, b: Builder, root: Value) -> bool:
        """Whether a later pass could find that it shows all the elements."""

        def is_short(selector: Selector, size: Value) -> bool:
            if isinstance(selector, Span):
                return bool(b.facts.truth((selector.start > 0) | (selector.length < size)))
            return selector is not None and size is not ONE

        return not any(map(is_short, self.selectors, root.shape))

    def spanned(self, root: Value) -> View:
        """Returns the same view, with each whole axis spelled as a span."""
        pairs = zip(self.selectors, root.shape, strict=True)
        return View(tuple(Span(ZERO, n) if each is None else each for each, n in pairs), self.axes)

    def narrowed(self, picks: Sequence[Selector]) -> View:
        """The part given by one selector for each axis of the view."""
        selectors, axes = list(self.selectors), []
        for axis, pick in zip(self.axes, picks, strict=True):
            if not isinstance(pick, Value):
                axes.append(axis)
            if axis is None or pick is None:
                continue
            outer = selectors[axis]
            if isinstance(outer, Span) and isinstance(pick, Span):
                (start,) = locate([outer], [pick.start])
                selectors[axis] = Span(start, pick.length, outer.step * pick.step)
            else:
                selectors[axis] = pick if isinstance(pick, Span) else locate([outer], [pick])[0]
        return View(tuple(selectors), tuple(axes))

    def then(self, inner: View) -> View:
        """Composes two views: `inner` is applied to what this one shows."""
        kept = [k for k, each in enumerate(inner.selectors) if not isinstance(each, Value)]
        part = self.narrowed(inner.selectors)
        axes = dict(zip(kept, part.axes, strict=True))
        return View(part.selectors, tuple(None if k is None else axes[k] for k in inner.axes))

    def read(self, b: Builder, root: Value) -> Value:
        part = index.apply(b, self.selectors, root)
        real = [axis for axis in self.axes if axis is not None]
        if real:
            part = transpose(part, order=tuple(sorted(real).index(axis) for axis in real))
        kept = tuple(k for k, axis in enumerate(self.axes) if axis is not None)
        return b.emit(broadcast, part, *self.shape(root), kept=kept) if self.axes else part

    def written(self, b: Builder, root: Value, value: Value) -> Value:
        """`root` after the view has been assigned a scalar, or an array of its shape."""
        if value.rank:
            value = index.apply(b, [ZERO if axis is None else None for axis in self.axes], value)
        if value.rank:
            real = [axis for axis in self.axes if axis is not None]
            value = transpose(value, order=tuple(real.index(axis) for axis in sorted(real)))
        return update.apply(b, self.selectors, root, value)
