"""What differs between the paths that meet becomes a `Hole`, and then a channel of the region."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from s2sgrad.frontend.things.state import State
from s2sgrad.frontend.things.views import View
from s2sgrad.ir.builder import Builder, Scope, Sizes
from s2sgrad.ir.nodes import INT, Const, DType, Type, Value, known
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.indexing import decode, encode

Key = tuple[Hashable, ...]


@dataclass
class Edge:
    state: State
    scope: Scope  # In which it ends.


class Hole(Value):
    """`feed(k)` emits its value on edge `k`, or gives None if that edge has none."""

    def __init__(
        self, key: Key, dtype: DType, sizes: Sizes, name: str, feed: Callable[[int], Value | None]
    ) -> None:
        super().__init__(dtype, name=name)
        self.key, self.sizes, self.feed = key, tuple(sizes), feed
        self.kind = Type(dtype, tuple(None if size is None else known(size) for size in sizes))


class Holes:
    def __init__(self, b: Builder, edges: list[Edge]) -> None:
        self.b, self.edges = b, edges
        self.holes: dict[Key, Hole] = {}
        self.decisions: dict[Key, Hashable] = {}  # A loop has settled once these repeat.

    def feed(self, edge: int, keys: Sequence[Key]) -> list[Value]:
        holes = [self.holes[key] for key in keys]
        values = [(hole, hole.feed(edge)) for hole in holes]
        return [self.b.placeholder(hole.kind) if value is None else value for hole, value in values]

    def decide(self, key: Key, thing: Any, decision: Hashable) -> Any:
        self.decisions[key] = decision
        return thing

    def scalar(self, key: Key, name: str, values: Sequence[Value | None], dtype: DType) -> Value:
        present = [each for each in values if each is not None]
        if all(each is present[0] for each in present) and self.is_visible(present[0]):
            return present[0]

        def feed(edge: int) -> Value | None:
            value = values[edge]
            return None if value is None else convert(value, dtype=dtype)

        return self.hole(Hole(key, dtype, (), name, feed))

    def hole(self, hole: Hole) -> Hole:
        self.holes[hole.key] = hole
        self.decisions[hole.key] = hole.dtype, hole.sizes
        return hole

    def is_visible(self, value: Value) -> bool:
        return isinstance(value, Const) or any(
            value.block is scope.block for scope in self.b.scopes
        )

    def view(self, key: Key, name: str, views: Sequence[View | None]) -> View:
        """One for views of the same form."""
        axes, order = next(view.form for view in views if view)
        rows = [None if view is None else encode(view.selectors)[1] for view in views]
        operands = [
            self.scalar(
                (*key, axes, k), f"{name}_at", [row[k] if row else None for row in rows], INT
            )
            for k in range(max(len(row or ()) for row in rows))
        ]
        return View(tuple(decode(axes, operands)), order)
