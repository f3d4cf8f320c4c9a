"""Loop skewing: fills a table by anti-diagonals, where a cell needs those above and to its left.

    for i in range(m):                  for d in range(m + n - 1):
        for j in range(n):      ->          for i in rows_that_meet(d):
            t[i, j] = ...                       t[i, d - i] = ...

Row by row, the processor would wait out the whole latency of each cell. The cells of an
anti-diagonal do not depend on one another.
"""

from collections.abc import Sequence
from itertools import product

from s2sgrad.ir.affine import offset_between
from s2sgrad.ir.dataflow import has_effects
from s2sgrad.ir.nodes import Function, LoopMode, Op, Value, const
from s2sgrad.ir.regions import FOR, carried, counter_of, is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import Dependence, is_innermost, is_rectangular, position_of
from s2sgrad.lower.loops.strip_mining import in_strips, keeps_its_shapes
from s2sgrad.optimize.chains import Chain
from s2sgrad.primitives.indexing import is_element_access
from s2sgrad.primitives.logic import maximum, minimum

# In additions. A cheaper cell gains less than it loses by striding through memory.
CHEAPEST_CELL = 50.0
BAND = 32  # The rows that are filled together, whose cache lines then stay in the L1 cache.


def skew_tables(function: Function) -> Function:
    return _Skewer().run(function) if any(map(_cells, function.body.walk())) else function


def _cells(outer: Op) -> Op | None:
    """The inner loop of a nest that is both legal and worthwhile to skew."""
    regions = [op for op in outer.blocks[0].ops if is_region(op)] if outer.primitive is FOR else []
    if len(regions) != 1 or not is_innermost(inner := regions[0]) or has_effects(outer):
        return None
    runs_one_way = inner.mode.reverse == outer.mode.reverse
    if not (runs_one_way and is_rectangular([outer, inner]) and keeps_its_shapes(outer)):
        return None
    floats = (op for op in inner.walk() if op.results and op.results[0].is_float)
    if sum(op.primitive.cost for op in floats if not op.primitive.is_view) < CHEAPEST_CELL:
        return None
    counters, dependence = [counter_of(outer), counter_of(inner)], Dependence(outer)
    tables = [dependence.chain(each) for each in carried(outer) if not dependence.additions(each)]
    is_legal = all(chain is not None and _flows_diagonally(chain, counters) for chain in tables)
    return inner if is_legal and not Dependence(inner).is_independent() else None


def _flows_diagonally(chain: Chain, counters: list[Value]) -> bool:
    """Whether any two iterations that touch one cell differ the same way in both counters."""
    accesses = chain.steps + chain.reads
    if not all(map(is_element_access, accesses)):
        return False
    axes = list(zip(*map(position_of, accesses), strict=True))
    columns = []
    for counter in counters:
        offsets = ([offset_between(each, counter) for each in axis] for axis in axes)
        column = next((each for each in offsets if None not in each), None)
        if column is None:
            return False
        columns.append([each or 0 for each in column])
    cells = list(zip(*columns, strict=True))
    return all(
        (i - k) * (j - m) >= 0 for (i, j), (k, m) in product(cells[: len(chain.steps)], cells)
    )


class _Skewer(Rewriter):
    def visit(self, op: Op) -> None:
        inner = _cells(op)
        if inner is None:
            return super().visit(op)
        b, (left, right) = self.b, self.all(inner.operands[:2])

        def run_band(top: Value, rows: Value, state: Sequence[Value]) -> Sequence[Value]:
            def run_diagonal(total: Value, *state: Value) -> Sequence[Value]:
                def run_cell(i: Value, *state: Value) -> Sequence[Value]:
                    self.bind_all(op.blocks[0].parameters, [i, *state])
                    self.visit_all(op.blocks[0].ops[: op.blocks[0].ops.index(inner)])
                    return self.inline(inner.blocks[0], [total - i, *state])

                first = maximum(top, total - (right - 1))
                last = minimum(top + rows, total - left + 1)
                return b.loop(last, state, run_cell, start=first, mode=LoopMode(independent=True))

            start, stop = top + left, top + rows + right - 1
            return b.loop(
                stop, state, run_diagonal, "diagonal", start=start, reverse=op.mode.reverse
            )

        return in_strips(self, op, const(BAND), run_band)
