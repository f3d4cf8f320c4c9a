"""Finds the levels of a loop nest whose iterations can each have a thread."""

from collections.abc import Iterable, Sequence

from s2sgrad.ir.dataflow import Dependencies, free_values, has_effects, with_operands
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.regions import (
    FOR,
    RECURSE,
    RECURSIVE,
    carried,
    counter_of,
    inputs,
    is_invariant,
    repeats,
)
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.device.scheduling.totals import kind_of_total
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.checkpoints import passes_to_snapshot
from s2sgrad.primitives.device import last_writers, stacked_product
from s2sgrad.primitives.fourier import fourier
from s2sgrad.primitives.gathering import nonzero
from s2sgrad.primitives.linalg.routines import Routine
from s2sgrad.primitives.ordering import argsort, ranked
from s2sgrad.primitives.python import call_python
from s2sgrad.primitives.scans import running_sum

_IN_LIBRARIES = (argsort, fourier, last_writers, nonzero, ranked, running_sum, stacked_product)
_ON_THE_HOST = (RECURSE, RECURSIVE, call_python, passes_to_snapshot)


def is_in_library(op: Op) -> bool:
    return op.primitive in _IN_LIBRARIES or isinstance(op.primitive, Routine)


def needs_the_host(op: Op) -> bool:
    return is_in_library(op) or op.primitive in _ON_THE_HOST


class Nest:
    """A loop, and the loops that are perfectly nested in it over a rectangular range, its box.

    The iterations of an `own` level touch different elements. Those of a `summed` level may also
    add to the same elements of the `shared` arrays, which they do not read. A level is neither
    unless each scalar that the nest carries is a reduction.
    """

    def __init__(self, outermost: Op) -> None:
        self.outermost, self.levels = outermost, [outermost]
        while (inner := self._next_level()) is not None:
            self.levels.append(inner)
        self.dependence = Dependence(outermost)
        self.own: list[Op] = []
        self.summed: list[Op] = []
        self.shared: dict[Value, list[Op]] = {}  # Each array, with the additions to it.
        scalars = [each for each in carried(outermost) if not each.rank]
        has_totals = all(kind_of_total(self.dependence, each) for each in scalars)
        if has_totals and not any(map(needs_the_host, outermost.walk())):
            for level in self.levels:
                self._classify(level)

    def _next_level(self) -> Op | None:
        outer = self.levels[-1]
        (body,), state = outer.blocks, carried(outer)
        regions = [op for op in body.ops if op.blocks]
        if len(regions) != 1 or (inner := regions[0]).primitive is not FOR:
            return None
        carries_the_same = len(inputs(inner)) == len(state) and set(
            zip(inputs(inner), inner.results, strict=True)
        ) == set(zip(state, body.yields, strict=True))
        is_bare = all(
            not op.primitive.has_effect
            and not op.result.rank
            and set(state).isdisjoint(op.operands)
            for op in body.ops
            if op is not inner
        )
        is_box = all(is_invariant(bound, self.outermost) for bound in inner.operands[:2])
        return inner if carries_the_same and is_bare and is_box else None

    def needed_for(self, values: Iterable[Value]) -> tuple[set[Value], list[Op]]:
        """The values that `values` are computed from, and the nest's operations that make them."""
        needed, body = with_operands(values), self.outermost.blocks[0]
        return needed, [op for op in body.walk() if not needed.isdisjoint(op.results)]

    def _classify(self, level: Op) -> None:
        apart = Dependence(self.outermost, counter_of(level)).is_kept_apart
        arrays = [each for each in carried(self.outermost) if each.rank and not apart(each)]
        shared = {each: self.dependence.additions(each) for each in arrays}
        # There is no atomic addition of anything narrower.
        if all(additions and array.dtype.itemsize >= 4 for array, additions in shared.items()):
            (self.summed if shared else self.own).append(level)
            self.shared |= shared


def independent_totals(loop: Op) -> dict[Op, list[Op]]:
    """The reduction loops in the body of `loop` that have a fixed range and could run before it.

    Each maps to the operations that have to run first: its operands, and any earlier checks.
    """
    (body,), found = loop.blocks, {}
    dependencies = Dependencies(body)
    for position, op in enumerate(body.ops):
        if op.primitive is not FOR or not all(is_invariant(x, loop) for x in op.operands[:2]):
            continue
        dependence = Dependence(op)
        if not op.results or any(x.rank or not kind_of_total(dependence, x) for x in carried(op)):
            continue
        checks = [x for each in body.ops[:position] for x in each.walk() if has_effects(x)]
        needs = dependencies.slice([*free_values(op), *checks])
        if needs.values.isdisjoint(carried(loop)) and not any(map(repeats, needs.ops)):
            found[op] = [each for each in body.ops if each in needs.ops]
    return found


class NestRewriter(Rewriter):
    """Copies a nest at one point: a level whose counter is `fixed` runs only that iteration."""

    def __init__(self) -> None:
        super().__init__()
        self.fixed: dict[Op, Value] = {}

    def visit(self, op: Op) -> None:
        if op not in self.fixed:
            return super().visit(op)
        passed = [self.fixed[op], *self.all(inputs(op))]
        return self.bind_all(op.results, self.inline(op.blocks[0], passed))

    def run_nest(self, outermost: Op, state: Sequence[Value]) -> Sequence[Value]:
        def run(*arguments: Value) -> list[Value]:
            return self.inline(outermost.blocks[0], arguments)

        if outermost in self.fixed:
            return run(self.fixed[outermost], *state)
        (start, stop), name = self.all(outermost.operands[:2]), counter_of(outermost).name
        return self.b.loop(stop, state, run, name, start=start, reverse=outermost.mode.reverse)
