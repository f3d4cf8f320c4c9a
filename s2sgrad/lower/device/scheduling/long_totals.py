"""Two-phase reduction: spreads the long sums of a kernel with few items over many blocks.

parallel for j:                    parallel for (part, j):
    for i: total += x[i, j]   ->       for i in part::parts: partial[j, part] += x[i, j]
                                   parallel for j:
                                       for part: total += partial[j, part]
"""

from collections.abc import Sequence

from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.ir.regions import FOR, counter_of, inputs, repeats
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.device.kernels.placement import is_parallel
from s2sgrad.lower.device.scheduling.grids import BLOCK, ENOUGH_THREADS, grid
from s2sgrad.lower.device.scheduling.nests import independent_totals
from s2sgrad.lower.device.scheduling.teams import is_strided
from s2sgrad.lower.device.scheduling.totals import REDUCTIONS, kinds_of_totals
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.tuning import Tuning
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import is_element_access, load, update
from s2sgrad.primitives.logic import maximum, minimum

WANTED_THREADS, MOST_PARTS = 2**18, 2**15
# Less work than this takes less time than one more launch.
LEAST_WORK = 2**18


def split_totals(function: Function, tuning: Tuning) -> Function:
    splitter = _Splitter(Estimates(function, tuning.typical), tuning.is_eager)
    loops = filter(is_parallel, function.body.walk())
    return splitter.run(function) if any(map(splitter.chosen, loops)) else function


class _Splitter(Rewriter):
    def __init__(self, estimates: Estimates, always: bool) -> None:
        super().__init__()
        self.estimates, self.always = estimates, always
        self.partials: dict[Op, tuple[Value, list[Value]]] = {}  # The item, and partial results.

    def chosen(self, loop: Op) -> dict[Op, list[Op]]:
        items = self.estimates.iterations([loop])

        def is_long(inner: Op) -> bool:
            loops = (op for op in inner.walk() if op.primitive is FOR)
            work = items * self.estimates.iterations(loops)
            # Teams serve as well where they read along rows, and there are enough of them.
            is_across = _runs_across_rows(inner)
            is_starved = items * (1 if is_across else BLOCK // 2) < ENOUGH_THREADS
            return is_starved and work >= max(LEAST_WORK, items * (64 if is_across else 4 * BLOCK))

        # Tests need some totals to be left for teams.
        return {
            inner: before
            for inner, before in independent_totals(loop).items()
            if is_long(inner) or (self.always and _runs_across_rows(inner))
        }

    def visit(self, op: Op) -> None:
        if op in self.partials:
            return self.finish(op, *self.partials.pop(op))
        for inner, before in self.chosen(op).items() if is_parallel(op) else ():
            self.partials[inner] = counter_of(op), self.begin(op, inner, before)
        return super().visit(op)

    def begin(self, loop: Op, inner: Op, before: list[Op]) -> list[Value]:
        b, items, (start, stop) = self.b, self[loop.operands[1]], self.all(inner.operands[:2])
        is_heavy, is_across = any(map(repeats, inner.blocks[0].walk())), _runs_across_rows(inner)
        count, most = stop - start, minimum(const(WANTED_THREADS) // maximum(items, 1), MOST_PARTS)
        parts = maximum(minimum(count // (1 if is_heavy else 4), most), 1).called("parts")
        starts = [REDUCTIONS[kind].identity(x.dtype) for x, kind in kinds_of_totals(inner).items()]

        def run(point: list[Value], arrays: Sequence[Value]) -> list[Value]:
            item, part = point[::-1] if is_across else point
            self.bind(counter_of(loop), item)
            self.visit_all(before)

            def take_turn(turn: Value, *totals: Value) -> list[Value]:
                return self.inline(inner.blocks[0], [start + turn * parts + part, *totals])

            totals = b.loop((count - part + parts - 1) // parts, starts, take_turn, "turn")
            return [update.apply(b, [item, part], *x) for x in zip(arrays, totals, strict=True)]

        blanks = [b.emit(empty, items, parts, dtype=x.dtype).called("partial") for x in starts]
        return grid(b, [parts, items] if is_across else [items, parts], blanks, run)

    def finish(self, inner: Op, item: Value, arrays: list[Value]) -> None:
        kinds = kinds_of_totals(inner).values()

        def step(part: Value, *totals: Value) -> list[Value]:
            return [
                REDUCTIONS[kind].combine(total, load(array, [self[item], part]))
                for kind, total, array in zip(kinds, totals, arrays, strict=True)
            ]

        totals = self.b.loop(arrays[0].shape[1], self.all(inputs(inner)), step, "part")
        self.bind_all(inner.results, totals)


def _runs_across_rows(loop: Op) -> bool:
    """Whether threads on neighbouring iterations would read far apart."""
    return any(is_strided(op, [counter_of(loop)]) for op in loop.walk() if is_element_access(op))
