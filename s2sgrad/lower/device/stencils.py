"""The adjoint of a stencil as one gather, in which each element asks which neighbours exist."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial, reduce

from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.lower.dependence import is_invariant, position_of
from s2sgrad.lower.gathers import MOST_OPERATIONS, Gatherer, Stencil, StencilNest, within
from s2sgrad.primitives.indexing import accumulate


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
            """Inside, no neighbour needs a test, so all loads can be under way at once."""

            def arm(collect: Callable[..., None]) -> list[Value]:
                collect(point, own := dict(arrays))
                return list(own.values())

            arms = partial(arm, nest.gather_inside), partial(arm, gather_at_edge)
            arrays.update(zip(arrays, b.branch(within(point, nest.inside), *arms), strict=True))

        def gather_at_edge(point: list[Value], arrays: dict[int, Value]) -> None:
            shares = defaultdict(list)
            for offset in stencil.offsets:
                neighbour = [p - o for p, o in zip(point, offset, strict=True)]
                ops = [op for op, (_, each) in stencil.scatters.items() if each == offset]
                exists = within(neighbour, nest.ranges)
                nothing = [const(0, op.result.dtype) for op in ops]
                terms = b.branch(exists, partial(sent, neighbour, ops), nothing.copy)
                for op, term in zip(ops, terms, strict=True):
                    shares[stencil.scatters[op][0], place(op, point)].append((exists, term))
            for (slot, position), pairs in shares.items():
                flags, terms = map(list, zip(*pairs, strict=True))
                add = partial(added, arrays[slot], position, reduce(Value.__add__, terms))
                # An element that nothing is sent to may lie outside its array.
                (arrays[slot],) = b.branch(reduce(Value.__or__, flags), add, [arrays[slot]].copy)

        def sent(neighbour: list[Value], ops: list[Op]) -> list[Value]:
            terms = {op: term for op, term, _ in nest.scatters_at(neighbour)}
            return [terms[op] for op in ops]

        def place(op: Op, point: list[Value]) -> tuple[Value, ...]:
            moving, loop = iter(point), stencil.loops[0]
            return tuple(
                self[v] if is_invariant(v, loop) else next(moving) for v in position_of(op)
            )

        def added(array: Value, position: tuple[Value, ...], term: Value) -> list[Value]:
            return [accumulate.apply(b, position, array, term)]

        return nest.over(arrays, lambda point: box[len(point)], gather)
