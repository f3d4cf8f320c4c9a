"""Turns the adjoint of a stencil on a grid from a scatter into a gather.

    for i, j in grid:                   for i, j in interior:
        d_u[i, j] += f(i, j)    ->          d_u[i, j] += f(i, j) + g(i - 1, j)
        d_u[i + 1, j] += g(i, j)        for i, j in frame: ...

Reading `u[i + 1, j]` transposes to adding into `d_u[i + 1, j]`, so neighbouring points write to
the same elements and nothing vectorises. Instead each interior element collects what its
neighbours would have sent it, and only a thin frame of points still scatters.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce

from s2sgrad.ir.affine import offset_between
from s2sgrad.ir.nodes import PLAIN_LOOP, Function, LoopMode, Op, Value
from s2sgrad.ir.regions import FOR, carried, counter_of, inputs, is_invariant, is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import Dependence, is_rectangular, position_of
from s2sgrad.primitives.indexing import Write, accumulate
from s2sgrad.primitives.logic import all_of, maximum, select

# Each neighbour repeats the body, which pays only if that is vector arithmetic, not library calls.
COSTLIEST_OPERATION = 10.0
MOST_OPERATIONS = 2000

Offset = tuple[int, ...]
# Takes a write with its new operands, and gives the array after it.
OnWrite = Callable[[Op, list[Value]], Value]


def gather_stencils(function: Function) -> Function:
    loops = (op for op in function.body.walk() if op.primitive is FOR)
    gatherer = Gatherer()
    return gatherer.run(function) if any(map(gatherer.worthwhile_stencil, loops)) else function


class Stencil:
    """A rectangular nest of independent loops, and the additions in it that go to neighbours."""

    def __init__(self, outermost: Op, fewest_loops: int, costliest: float) -> None:
        self.loops = [outermost]
        while inner := [op for op in self.loops[-1].blocks[0].ops if op.primitive is FOR]:
            self.loops.append(inner[0])
        self.scatters: dict[Op, tuple[int, Offset]] = {}  # The array's slot, and the offset.
        if len(self.loops) >= fewest_loops and self._is_box(costliest):
            self._find_scatters()
        self.offsets = sorted({offset for _, offset in self.scatters.values()})

    def _is_box(self, costliest: float) -> bool:
        return is_rectangular(self.loops) and all(
            not (is_region(op) or op.primitive.has_effect) and op.primitive.cost <= costliest
            for op in self.loops[0].walk()
            if op not in self.loops
        )

    def _find_scatters(self) -> None:
        analyses = [Dependence(loop) for loop in self.loops]
        if not all(each.can_reorder() for each in analyses):
            return
        outer, innermost = analyses[0], self.loops[-1]
        for slot, array in enumerate(carried(self.loops[0])):
            for op in outer.free_additions(array):
                if op.primitive is accumulate and (offset := self._offset(op)) is not None:
                    self.scatters[op] = slot, offset
            if outer.additions(array):
                continue
            # Neighbours will read this array as it was before the nest.
            chain = outer.chain(array)
            if chain is None or any(
                op.operands[0] is not carried(innermost)[slot] for op in chain.reads
            ):
                self.scatters.clear()
                return

    def _offset(self, op: Op) -> Offset | None:
        moving = [each for each in position_of(op) if not is_invariant(each, self.loops[0])]
        if len(moving) != len(self.loops):
            return None
        counters = map(counter_of, self.loops)
        offsets = [offset_between(*pair) for pair in zip(moving, counters, strict=True)]
        return None if None in offsets else tuple(each or 0 for each in offsets)


class Point(Rewriter):
    """The body of a nest at one point of the grid."""

    def __init__(
        self, outer: Rewriter, loops: list[Op], point: Sequence[Value], on_write: OnWrite
    ) -> None:
        super().__init__(outer.b)
        self.outer, self.on_write = outer, on_write
        self.counters = dict(zip(loops, point, strict=True))

    def __getitem__(self, old: Value) -> Value:
        return self.values[old] if old in self.values else self.outer[old]

    def run_from(self, loop: Op, state: Sequence[Value]) -> list[Value]:
        (body,) = loop.blocks
        self.values.update(zip(body.parameters, [self.counters[loop], *state], strict=True))
        self.visit_all(body.ops)
        return self.all(body.yields)

    def visit(self, op: Op) -> None:
        if op.primitive is FOR:
            results = self.run_from(op, self.all(inputs(op)))
            self.values.update(zip(op.results, results, strict=True))
        elif isinstance(op.primitive, Write):
            self.bind(op.result, self.on_write(op, self.all(op.operands)))
        else:
            super().visit(op)


class Gatherer(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.done: set[Op] = set()
        self.replaced: dict[Value, Value] = {}  # New inputs, by the parameter that takes them.

    def worthwhile_stencil(self, loop: Op) -> Stencil | None:
        stencil = Stencil(loop, fewest_loops=2, costliest=COSTLIEST_OPERATION)
        rows = {(slot, offset[:-1]) for slot, offset in stencil.scatters.values()}
        size = sum(1 for _ in loop.walk()) * len(stencil.offsets)
        overlaps = len(rows) > len({slot for slot, _ in rows})
        return stencil if overlaps and size <= MOST_OPERATIONS else None

    def collect(self, nest: "StencilNest", arrays: dict[int, Value]) -> dict[int, Value]:
        return nest.frame(nest.interior(arrays))

    def visit(self, op: Op) -> None:
        if op in self.done:
            return self.bind(op.result, self[op.operands[0]])
        is_new = op.primitive is FOR and self.done.isdisjoint(op.walk())
        stencil = self.worthwhile_stencil(op) if is_new else None
        if stencil is None:
            return super().visit(op)
        slots = sorted({slot for slot, _ in stencil.scatters.values()})
        nest = StencilNest(self, stencil, self.all(inputs(op)))
        sums = self.collect(nest, {slot: nest.before[slot] for slot in slots})
        # What is left of the nest comes last, since it may overwrite what the others read.
        self.done.update(stencil.scatters)
        self.replaced = {carried(op)[slot]: total for slot, total in sums.items()}
        return super().visit(op)

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [self.replaced.pop(channel)] if channel in self.replaced else [self[source]]


class StencilNest:
    def __init__(self, outer: Rewriter, stencil: Stencil, before: list[Value]) -> None:
        self.outer, self.b, self.stencil, self.before = outer, outer.b, stencil, before
        self.ranges = [outer.all(loop.operands[:2]) for loop in stencil.loops]
        self.reach = [(min(axis), max(axis)) for axis in zip(*stencil.offsets, strict=True)]
        # The elements that every offset reaches from inside the ranges.
        self.inside = [
            (start + high, stop + low)
            for (start, stop), (low, high) in zip(self.ranges, self.reach, strict=True)
        ]

    def scatters_at(
        self, point: Sequence[Value], arrays: dict[int, Value], kind: type[Point] = Point
    ) -> list[tuple[Op, Value, list[Value]]]:
        """Each addition that the body makes at one point, with its term and position."""
        found = []

        def collect(op: Op, operands: list[Value]) -> Value:
            if op in self.stencil.scatters:
                found.append((op, operands[1], operands[2:]))
            return operands[0]

        body = kind(self.outer, self.stencil.loops, point, collect)
        body.run_from(self.stencil.loops[0], [arrays.get(k, x) for k, x in enumerate(self.before)])
        return found

    def over(
        self,
        arrays: dict[int, Value],
        bounds: Callable[[list[Value]], tuple[Value, Value]],
        body: Callable[[list[Value], dict[int, Value]], None],
        point: Sequence[Value] = (),
        mode: LoopMode = PLAIN_LOOP,
    ) -> dict[int, Value]:
        if len(point) == len(self.ranges):
            body(list(point), arrays)
            return arrays

        def step(counter: Value, *state: Value) -> list[Value]:
            current = dict(zip(arrays, state, strict=True))
            return list(self.over(current, bounds, body, [*point, counter], mode).values())

        start, stop = bounds(list(point))
        name = counter_of(self.stencil.loops[len(point)]).name
        own = mode if len(point) + 1 == len(self.ranges) else PLAIN_LOOP
        state = self.b.loop(stop, list(arrays.values()), step, name, start=start, mode=own)
        return dict(zip(arrays, state, strict=True))

    def interior(self, arrays: dict[int, Value]) -> dict[int, Value]:
        def gather(point: list[Value], arrays: dict[int, Value]) -> None:
            terms = defaultdict(list)
            for offset in self.stencil.offsets:
                neighbour = [p - o for p, o in zip(point, offset, strict=True)]
                for op, term, position in self.scatters_at(neighbour, arrays):
                    if self.stencil.scatters[op][1] == offset:
                        terms[self.stencil.scatters[op][0], tuple(position)].append(term)
            for (slot, place), shares in terms.items():
                total = reduce(Value.__add__, shares)
                arrays[slot] = accumulate.apply(self.b, place, arrays[slot], total)

        return self.over(arrays, lambda point: self.inside[len(point)], gather)

    def frame(self, arrays: dict[int, Value]) -> dict[int, Value]:
        """Scatters from the points that reach beyond the interior, and skips the others."""
        core = [
            (a - low, b - high) for (a, b), (low, high) in zip(self.inside, self.reach, strict=True)
        ]

        def gap(row: list[Value]) -> Value:
            return select(within(row, core), maximum(core[-1][1] - core[-1][0], 0), 0).called("gap")

        def bounds(point: list[Value]) -> tuple[Value, Value]:
            start, stop = self.ranges[len(point)]
            return start, stop - gap(point) if len(point) + 1 == len(core) else stop

        def scatter(point: list[Value], arrays: dict[int, Value]) -> None:
            *row, step = point
            point = [*row, select(step < core[-1][0], step, step + gap(row))]
            for op, term, position in self.scatters_at(point, arrays):
                slot, offset = self.stencil.scatters[op]
                is_done = within([p + o for p, o in zip(point, offset, strict=True)], self.inside)
                rest = select(is_done, 0, term)
                arrays[slot] = accumulate.apply(self.b, position, arrays[slot], rest)

        return self.over(arrays, bounds, scatter, mode=LoopMode(serial=True))


def within(point: Sequence[Value], box: Sequence[Sequence[Value]]) -> Value:
    pairs = zip(point, box, strict=False)
    return all_of((position >= start) & (position < stop) for position, (start, stop) in pairs)
