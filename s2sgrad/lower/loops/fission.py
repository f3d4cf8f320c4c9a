"""Loop fission: splits a loop that cannot vectorise, so that its costly parts can.

    for t in range(n):                  for t in strip: e[t] = exp(x[t])
        v = a * v + exp(x[t])   ->      for t in strip: vs[t] = v = a * v + e[t]
        total += log(v)                 for t in strip: total += log(vs[t])

Strip by strip, one loop computes what does not depend on the serial part, a second runs that part,
and a third computes what nothing serial depends on. So the logarithms of a recurrence vectorise,
and so does the test of a branch that is rarely taken. In a loop over rows, the sums along the rows
can run before all three.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import has_effects, values_read
from s2sgrad.ir.nodes import PLAIN_LOOP, Function, LoopMode, Op, Value, const
from s2sgrad.ir.regions import (
    FOR,
    carried,
    counter_of,
    is_affine_in,
    is_invariant,
    is_region,
    recurses,
    trip_count,
)
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import Dependence, is_innermost, position_of
from s2sgrad.lower.loops.strip_mining import in_strips, keeps_its_shapes
from s2sgrad.lower.loops.vectorize import has_vector_form
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import index, is_element_access, load, update
from s2sgrad.primitives.lanes import has_form_in_lanes

STRIP = 256  # Buffers of this length stay in the L1 cache.
ROWS = 32  # A strip of rows is read twice, and has to stay in a cache meanwhile.
# In additions: only operations as dear as a division count, and a new loop needs this much of them.
DEAR, CHEAPEST_LOOP = 5.0, 10.0


class _Parts(NamedTuple):
    """The operations of a body, by the loop that they go to."""

    row_sums: list[Op]
    before: list[Op]
    serial: list[Op]
    after: list[Op]


def split_loops(function: Function) -> Function:
    parts = {op: found for op in function.body.walk() if (found := _parts(op))}
    return _Splitter(parts).run(function) if parts else function


def _is_worth_a_loop(ops: Iterable[Op]) -> bool:
    costs = (op.primitive.cost for op in ops if op.result.is_float and op.primitive.cost >= DEAR)
    return sum(costs) >= CHEAPEST_LOOP


def _parts(loop: Op) -> _Parts | None:
    if loop.primitive is not FOR or recurses(loop) or loop.mode.independent:
        return None
    if not is_innermost(loop):
        return _parts_of_rows(loop)
    (body,), count = loop.blocks, trip_count(loop)
    plain = [op for op in body.ops if op.results and not is_region(op)]
    if not _is_worth_a_loop(plain) or not (count.terms or count.constant > STRIP // 8):
        return None
    dependence = Dependence(loop)
    vectorises = dependence.suits_lanes() and not any(map(is_region, body.ops))
    if vectorises or not keeps_its_shapes(loop):
        return None
    # A total may leave the serial part if all of its additions do.
    totals = {
        v: c.steps for v in carried(loop) if dependence.is_total(v) and (c := dependence.chain(v))
    }
    serial = [op for op in body.ops if not _suits_lanes(op, loop)]
    before = _before(loop, serial)
    roots = [v for v, old in zip(body.yields, carried(loop), strict=True) if old not in totals]
    while True:
        needed = _needed_by(body.ops, serial, roots)
        held_back = [
            steps
            for steps in totals.values()
            if not all(op in body.ops and op not in needed for op in steps)
        ]
        if all(needed.issuperset(op for op in steps if op in body.ops) for steps in held_back):
            break
        serial += [op for steps in held_back for op in steps if op in body.ops]
    after = [op for op in body.ops if op not in needed]
    after = after if _is_worth_a_loop(after) else []
    before = [op for op in before if op not in after]
    before = before if _is_worth_a_loop(before) else []
    middle = [op for op in body.ops if op not in before and op not in after]
    return _Parts([], before, middle, after) if before or after else None


def _parts_of_rows(loop: Op) -> _Parts | None:
    """Sums along each row, then functions of those sums, as in a logistic regression."""
    (body,), count = loop.blocks, trip_count(loop)
    if loop.mode.parallel or not (count.terms or count.constant > ROWS):
        return None
    dependent, free = set(carried(loop)), []
    for op in takewhile(lambda op: not has_effects(op), body.ops):
        is_sum = is_innermost(op) and not any(each.rank for each in op.results)
        if (is_sum or _suits_lanes(op, loop)) and dependent.isdisjoint(values_read(op)):
            free.append(op)
        else:
            dependent.update(op.results)
    needed = _needed_by(free, list(filter(is_region, free)), [])
    sums, before = ([op for op in free if (op in needed) == side] for side in (True, False))
    calls = [op for op in before if has_form_in_lanes(op)]
    if not (sums and _is_worth_a_loop(calls) and keeps_its_shapes(loop)):
        return None
    return _Parts(sums, before, [op for op in body.ops if op not in free], [])


def _suits_lanes(op: Op, loop: Op) -> bool:
    if is_region(op) or op.primitive.has_effect or op.result.rank:
        return False
    if op.primitive is not index:
        return has_vector_form(op)
    is_regular = all(is_affine_in(counter_of(loop), affine(x), loop) for x in position_of(op))
    return is_regular and is_invariant(op.operands[0], loop)


def _before(loop: Op, serial: list[Op]) -> list[Op]:
    """The operations that can run ahead of the serial part. A read stays behind any check."""
    dependent, found, is_checked = set(carried(loop)), [], False
    for op in loop.blocks[0].ops:
        is_checked |= has_effects(op)
        is_early = op not in serial and (op.primitive.can_speculate(op) or not is_checked)
        if is_early and dependent.isdisjoint(op.operands):
            found.append(op)
        else:
            dependent.update(op.results)
    return found


def _needed_by(ops: list[Op], serial: list[Op], roots: list[Value]) -> set[Op]:
    needed, values = set(serial), set(roots)
    for op in reversed(ops):
        if op in needed or not values.isdisjoint(op.results):
            needed.add(op)
            values.update(values_read(op))
    return needed


class _Splitter(Rewriter):
    def __init__(self, parts: dict[Op, _Parts]) -> None:
        super().__init__()
        self.parts = parts

    def visit(self, op: Op) -> None:
        if op not in self.parts:
            return super().visit(op)

        def run_strip(first: Value, count: Value, state: Sequence[Value]) -> Sequence[Value]:
            strip = _Strip(self, op, dict(zip(carried(op), state, strict=True)))
            sums, before, middle, after = self.parts[op]
            # The serial part carries all but the totals that the last loop adds to.
            pairs = zip(carried(op), op.blocks[0].yields, strict=True)
            late = [old for old, new in pairs if new.op in after]
            early = [each for each in carried(op) if each not in late]
            strip.run(first, count, sums, [], [*before, *middle], op.blocks[0].yields)
            strip.run(first, count, before, [], [*middle, *after], op.blocks[0].yields)
            serial = LoopMode(reverse=op.mode.reverse, serial=True)
            strip.run(first, count, middle, early, after, [], serial)
            strip.run(first, count, after, late, [], [])
            return list(strip.state.values())

        return in_strips(self, op, const(ROWS if self.parts[op].row_sums else STRIP), run_strip)


class _Strip:
    def __init__(self, rewriter: Rewriter, loop: Op, state: dict[Value, Value]) -> None:
        self.rewriter, self.b, self.loop, self.state = rewriter, rewriter.b, loop, state
        self.buffers: dict[Value, Value] = {}
        self.done: list[Op] = []

    def is_repeated(self, value: Value) -> bool:
        """Whether later loops compute `value` again: a load or an index is as quick as a buffer."""
        op = value.op
        if op is None or value.block is not self.loop.blocks[0]:
            return value not in carried(self.loop)
        is_free = is_element_access(op) or value.affine is not None
        return is_free and not value.rank and all(map(self.is_repeated, op.operands))

    def run(
        self,
        first: Value,
        count: Value,
        ops: list[Op],
        parameters: list[Value],
        later: list[Op],
        also_needed: list[Value],
        mode: LoopMode = PLAIN_LOOP,
    ) -> None:
        """One loop, which runs `ops`, carries `parameters`, and buffers what is needed later."""
        if not ops and not parameters:
            return
        rewriter, b, (body,) = self.rewriter, self.b, self.loop.blocks
        wanted = {value for op in later for value in values_read(op)}.union(also_needed)
        own = [*parameters, *(value for op in ops for value in op.results)]
        passed = [v for v in own if v in wanted and not self.is_repeated(v)]
        following = dict(zip(carried(self.loop), body.yields, strict=True))

        def iteration(k: Value, *state: Value) -> list[Value]:
            rewriter.bind(counter_of(self.loop), first + k)
            rewriter.bind_all(parameters, state[: len(parameters)])
            for value, buffer in self.buffers.items():
                rewriter.bind(value, load(buffer, [k]))
            repeated = {op for op in self.done if op.results and self.is_repeated(op.results[0])}
            rewriter.visit_all(op for op in body.ops if op in repeated or op in ops)
            pairs = zip(passed, state[len(parameters) :], strict=True)
            filled = [update.apply(b, [k], buffer, rewriter[value]) for value, buffer in pairs]
            return [*(rewriter[following[each]] for each in parameters), *filled]

        buffers = [
            b.emit(empty, STRIP, dtype=v.dtype).called(f"{v.name or 'value'}_strip") for v in passed
        ]
        state = [*(self.state[each] for each in parameters), *buffers]
        finals = b.loop(count, state, iteration, "k", mode=mode)
        self.state.update(zip(parameters, finals, strict=False))
        self.buffers.update(zip(passed, finals[len(parameters) :], strict=True))
        self.done += ops
