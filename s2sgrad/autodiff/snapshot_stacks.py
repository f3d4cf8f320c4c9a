"""Where the snapshots of one carried value lie. Each stack is a few ordinary arrays."""

from collections.abc import Sequence

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, ZERO, Value, const
from s2sgrad.primitives.creation import element_count, empty, full
from s2sgrad.primitives.indexing import Span, index, load, update
from s2sgrad.primitives.layout import grow, reshape


class Rows:
    """For a value of one shape: a row for each snapshot."""

    grows: tuple[bool, ...] = (False,)  # For each of its arrays.

    def __init__(self, b: Builder, first: Value, varying: frozenset[int] = frozenset()) -> None:
        self.b, self.first, self.varying = b, first, varying

    def room(self) -> list[Value]:
        """Values as large as one snapshot."""
        return [self.first]

    def allocate(self, rows: Value) -> list[Value]:
        return [self.b.emit(empty, rows, *self.first.shape, dtype=self.first.dtype)]

    def put(self, arrays: Sequence[Value], top: Value, value: Value) -> list[Value]:
        return [update.apply(self.b, [top, *[None] * value.rank], arrays[0], value)]

    def get(self, arrays: Sequence[Value], top: Value) -> Value:
        return index.apply(self.b, [top, *[None] * self.first.rank], arrays[0])


class Sizes(Rows):
    """For an array whose size changes and whose elements are not read, such as a history."""

    def room(self) -> list[Value]:
        return list(self.first.shape)

    def allocate(self, rows: Value) -> list[Value]:
        return [self.b.emit(empty, rows, self.first.rank, dtype=INT)]

    def put(self, arrays: Sequence[Value], top: Value, value: Value) -> list[Value]:
        sizes = arrays[0]
        for axis in sorted(self.varying):
            sizes = update.apply(self.b, [top, const(axis)], sizes, value.shape[axis])
        return [sizes]

    def get(self, arrays: Sequence[Value], top: Value) -> Value:
        return self.b.emit(empty, *self._shape(arrays[0], top), dtype=self.first.dtype)

    def _shape(self, sizes: Value, top: Value) -> list[Value]:
        return [
            load(sizes, [top, const(axis)]) if axis in self.varying else size
            for axis, size in enumerate(self.first.shape)
        ]


class Ragged(Sizes):
    """For an array whose size changes: the elements of all snapshots lie end to end."""

    grows = (False, False, True)

    def room(self) -> list[Value]:
        # The stack may double, and is copied as it does.
        return [self.first] * 3

    def allocate(self, rows: Value) -> list[Value]:
        starts, length = self.b.emit(full, ZERO, rows + 1), rows * element_count(self.first)
        return [*super().allocate(rows), starts, self.b.emit(empty, length, dtype=self.first.dtype)]

    def put(self, arrays: Sequence[Value], top: Value, value: Value) -> list[Value]:
        b, (_, starts, elements) = self.b, arrays
        span = Span(load(starts, [top]), element_count(value))
        end = span.start + span.length
        (roomy,) = b.branch(
            end > elements.shape[0], lambda: [grow(elements, 2 * end)], lambda: [elements]
        )
        return [
            *super().put(arrays, top, value),
            update.apply(b, [top + 1], starts, end),
            update.apply(b, [span], roomy, reshape(value, span.length)),
        ]

    def get(self, arrays: Sequence[Value], top: Value) -> Value:
        sizes, starts, elements = arrays
        shape = self._shape(sizes, top)
        span = Span(load(starts, [top]), element_count(Value(INT, shape)))
        return reshape(index.apply(self.b, [span], elements), *shape)
