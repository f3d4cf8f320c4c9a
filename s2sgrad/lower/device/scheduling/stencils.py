"""Turns the adjoint of a stencil from a scatter into one gather, with predicated terms.

    for i in range(n):                  for i in range(n + 1):
        d_u[i] += f(i)          ->          d_u[i] += (f(i) if i < n else 0)
        d_u[i + 1] += g(i)                          + (g(i - 1) if i > 0 else 0)

A thread takes no branch for a missing neighbour: it reads the nearest element instead, and drops
the term. So all its loads are under way at once, and the threads of a warp do not diverge.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial, reduce

from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.regions import is_invariant
from s2sgrad.lower.loops.dependence import position_of
from s2sgrad.lower.loops.stencil_gather import (
    MOST_OPERATIONS,
    Gatherer,
    Point,
    Stencil,
    StencilNest,
    within,
)
from s2sgrad.primitives.indexing import accumulate, index, load
from s2sgrad.primitives.logic import maximum, minimum, select


def gather_everywhere(function: Function) -> Function:
    return _Gatherer().run(function)


class _Gatherer(Gatherer):
    def worthwhile_stencil(self, loop: Op) -> Stencil | None:
        stencil = Stencil(loop, fewest_loops=1, costliest=float("inf"))
        places = set(stencil.scatters.values())
        size = sum(1 for _ in loop.walk()) * len(stencil.offsets)
        overlaps = len(places) > len({slot for slot, _ in places})
        return stencil if overlaps and size <= MOST_OPERATIONS else None

    def collect(self, nest: StencilNest, arrays: dict[int, Value]) -> dict[int, Value]:
        b, stencil = self.b, nest.stencil
        box = [
            (start + low, stop + high)
            for (start, stop), (low, high) in zip(nest.ranges, nest.reach, strict=True)
        ]

        def gather(point: list[Value], arrays: dict[int, Value]) -> None:
            neighbours = {
                offset: [p - o for p, o in zip(point, offset, strict=True)]
                for offset in stencil.offsets
            }
            exists = {offset: within(each, nest.ranges) for offset, each in neighbours.items()}

            def receive() -> list[Value]:
                shares, sums = defaultdict(list), dict(arrays)
                for offset, neighbour in neighbours.items():
                    for op, term, _ in nest.scatters_at(neighbour, {}, _Clamped):
                        slot, own = stencil.scatters[op]
                        if own == offset:
                            shares[slot, place(op, point)].append((exists[offset], term))
                for (slot, position), pairs in shares.items():
                    total = reduce(Value.__add__, [select(flag, term, 0) for flag, term in pairs])
                    add = partial(added, sums[slot], position, total)
                    # An element that nothing is sent to may lie outside its array.
                    (sums[slot],) = b.branch(_any(x for x, _ in pairs), add, [sums[slot]].copy)
                return list(sums.values())

            # If one neighbour exists, no array that the nest reads is empty.
            finals = b.branch(_any(exists.values()), receive, list(arrays.values()).copy)
            arrays.update(zip(arrays, finals, strict=True))

        def place(op: Op, point: list[Value]) -> tuple[Value, ...]:
            moving, loop = iter(point), stencil.loops[0]
            return tuple(
                self[v] if is_invariant(v, loop) else next(moving) for v in position_of(op)
            )

        def added(array: Value, position: tuple[Value, ...], term: Value) -> list[Value]:
            return [accumulate.apply(b, position, array, term)]

        return nest.over(arrays, lambda point: box[len(point)], gather)


def _any(flags: Iterable[Value]) -> Value:
    return reduce(Value.__or__, dict.fromkeys(flags))


class _Clamped(Point):
    """The body at a point that may lie outside the nest. Its loads are clamped to their arrays."""

    def visit(self, op: Op) -> None:
        if op.primitive is not index or op.result.rank:
            return super().visit(op)
        array, outermost = self[op.operands[0]], next(iter(self.counters))
        position = [
            self[x] if is_invariant(x, outermost) else maximum(minimum(self[x], length - 1), 0)
            for x, length in zip(position_of(op), array.shape, strict=True)
        ]
        return self.bind(op.result, load(array, position))
