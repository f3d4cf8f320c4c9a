"""Phis: the values that differ between merged paths, and become the results of a region."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.builder import Builder, Scope, Sizes
from s2sgrad.ir.nodes import INT, TRUE, Const, DType, Type, Value, known
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.indexing import decode, encode

Key = tuple[Hashable, ...]


@dataclass
class Edge:
    state: State
    scope: Scope  # The scope in which the path ends.


class Phi(Value):
    """A placeholder for a merged value. `feed(k)` emits its input on edge `k`, or gives None."""

    def __init__(
        self, key: Key, dtype: DType, sizes: Sizes, name: str, feed: Callable[[int], Value | None]
    ) -> None:
        super().__init__(dtype, name=name)
        self.key, self.sizes, self.feed = key, tuple(sizes), feed
        self.kind = Type(dtype, tuple(None if size is None else known(size) for size in sizes))


def widened(b: Builder, value: Value, dtype: DType) -> Value:
    """Converts `value` to `dtype`, with a check that an integer is not rounded as a float."""
    if dtype.kind == "f" and value.dtype.kind in "iu" and not isinstance(value, Const):
        limit, location = 2 ** (np.finfo(dtype).nmant + 1), b.origin.location
        if np.iinfo(value.dtype).max > limit:
            problem = (
                f"an integer beyond {limit} meets a {dtype} on another path, and would be rounded"
            )
            remedy = "Start from an integer, such as the first item, and not from inf or 0.0."
            refusal = functools.partial(UnsupportedError, problem, remedy, location)
            fits = (value <= limit) & (value >= (-limit if value.dtype.kind == "i" else 0))
            failure = Failure(UnsupportedError, problem, location, refusal, is_relied_on=False)
            b.effect(require, fits, TRUE, failure=failure)
    return convert(value, dtype=dtype)


class Phis:
    def __init__(self, b: Builder, edges: list[Edge]) -> None:
        self.b, self.edges = b, edges
        self.phis: dict[Key, Phi] = {}
        self.decisions: dict[Key, Hashable] = {}  # A loop is at its fixed point once these repeat.

    def feed(self, edge: int, keys: Sequence[Key]) -> list[Value]:
        phis = [self.phis[key] for key in keys]
        values = [(phi, phi.feed(edge)) for phi in phis]
        return [self.b.placeholder(phi.kind) if value is None else value for phi, value in values]

    def decide(self, key: Key, obj: Any, decision: Hashable) -> Any:
        self.decisions[key] = decision
        return obj

    def scalar(
        self,
        key: Key,
        name: str,
        values: Sequence[Value | None],
        dtype: DType,
        *,
        always: bool = False,
    ) -> Value:
        present = [each for each in values if each is not None]
        if not always and len(set(present)) == 1 and self.is_visible(present[0]):
            return present[0]

        def feed(edge: int) -> Value | None:
            value = values[edge]
            return None if value is None else widened(self.b, value, dtype)

        return self.phi(Phi(key, dtype, (), name, feed))

    def phi(self, phi: Phi) -> Phi:
        self.phis[phi.key] = phi
        self.decisions[phi.key] = phi.dtype, phi.sizes
        return phi

    def is_visible(self, value: Value) -> bool:
        return isinstance(value, Const) or (value.block is not None and self.b.sees(value))

    def view(self, key: Key, name: str, views: Sequence[View | None]) -> View:
        """Merges views of one form, with a phi for each bound that differs."""
        axes, order = next(view.form for view in views if view)
        rows = [None if view is None else encode(view.selectors)[1] for view in views]
        operands = [
            self.scalar(
                (*key, axes, k), f"{name}_at", [row[k] if row else None for row in rows], INT
            )
            for k in range(max(len(row or ()) for row in rows))
        ]
        return View(tuple(decode(axes, operands)), order)
