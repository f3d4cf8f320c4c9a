"""Loop fission and interchange: turns the additions that an inner loop scatters into a gather.

    for i:                            for i:
        for j in range(i):                for j in range(i): d_x[i] += f(i, j)
            d_x[i] += f(i, j)   ->    for j:
            d_x[j] -= f(i, j)             for i in range(j + 1, n): d_x[j] -= f(i, j)

Each element then has one owner, and needs no atomic addition. The costly values of the outer loop
are stored for the second nest, and the rest are recomputed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import reduce

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import Dependencies, Slice
from s2sgrad.ir.nodes import Block, Function, Op, Value, const
from s2sgrad.ir.regions import FOR, IF, carried, controls, counter_of, inputs, is_affine_in
from s2sgrad.ir.rewriter import Port, Pruner, Rewriter
from s2sgrad.lower.device.scheduling.grids import is_worthwhile
from s2sgrad.lower.device.scheduling.nests import Nest
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import position_of
from s2sgrad.lower.tuning import Tuning
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import accumulate, load, update
from s2sgrad.primitives.logic import maximum, minimum

# The most that a value of the outer loop may cost, in additions, to be recomputed for each pair.
CHEAP = 12
# The cost of one atomic addition, in additions. A term that costs more is not recomputed.
ATOMIC_COST = 60


def gather_pairs(function: Function, tuning: Tuning) -> Function:
    gathers = dict(_find(function.body, Estimates(function, tuning.typical)))
    return _Gatherer(gathers).run(function) if gathers else function


@dataclass
class _Gather:
    """Additions in `inner`, each at its counter plus `offset` along one axis."""

    inner: Op
    offset: Affine
    additions: dict[Op, int]  # Each with the slot of its array in the outer loop's state.
    needs: Slice  # The part of the inner loop's body that computes the terms.
    recomputed: list[Op]  # The operations of the outer loop's body that run again.
    stored: list[Value]


def _find(block: Block, estimates: Estimates) -> Iterator[tuple[Op, list[_Gather]]]:
    for op in block.ops:
        if op.primitive is FOR and is_worthwhile(nest := Nest(op), estimates):
            if nest.summed == nest.levels == [op] and (gathers := list(_gathers(nest))):
                yield op, gathers
        else:
            for inner in op.blocks:
                yield from _find(inner, estimates)


def _gathers(nest: Nest) -> Iterator[_Gather]:
    outer = nest.outermost
    slots = {op: carried(outer).index(x) for x, ops in nest.shared.items() for op in ops}
    around = Dependencies(outer.blocks[0])
    for inner in (op for op in outer.blocks[0].ops if op.primitive is FOR):
        groups = defaultdict[Affine, dict[Op, list[Op]]](dict)
        for op, regions in _with_regions(inner.blocks[0], []):
            if op in slots and (offset := _offset(op, outer, inner)) is not None:
                groups[offset][op] = regions
        for offset, additions in groups.items():
            if (needs := _needs(additions, inner)) is None:
                continue
            frontier = [each for each in needs.values if each.block is outer.blocks[0]]
            slices = {x: around.slice([x]) for x in sorted(frontier, key=lambda x: x.serial)}
            stored = [each for each, part in slices.items() if not _is_cheap(part, outer)]
            if not any(each.rank for each in stored):
                again = {op for x, part in slices.items() if x not in stored for op in part.ops}
                recomputed = [op for op in outer.blocks[0].ops if op in again]
                moved = {op: slots[op] for op in additions}
                yield _Gather(inner, offset, moved, needs, recomputed, stored)


def _with_regions(block: Block, regions: list[Op]) -> Iterator[tuple[Op, list[Op]]]:
    for op in block.ops:
        yield op, regions
        for inner in op.blocks:
            yield from _with_regions(inner, [*regions, op])


def _offset(addition: Op, outer: Op, inner: Op) -> Affine | None:
    """None unless the outer counter's range can be worked out from the position."""
    i, j = counter_of(outer), counter_of(inner)
    forms = [affine(each) for each in position_of(addition)]
    moving = [each for each in forms if each.factor(j) or each.factor(i)]
    if addition.primitive is not accumulate or len(moving) != 1 or moving[0].factor(j) != 1:
        return None
    offset = moving[0] - affine(j)
    limits = [offset, *(offset + affine(each) for each in inner.operands[:2])]
    is_linear = all(is_affine_in(i, each, outer) for each in limits)
    return offset if is_linear and all(abs(each.factor(i)) <= 1 for each in limits) else None


def _needs(additions: dict[Op, list[Op]], inner: Op) -> Slice | None:
    """What the additions are computed from. None if that includes earlier iterations."""
    regions = {op for each in additions.values() for op in each}
    if any(op.primitive not in (FOR, IF) for op in regions):
        return None
    dependencies = Dependencies(inner.blocks[0])
    steering = [each for op in regions for each in controls(op)]
    # Few pairs pass a cutoff, so their atomic additions cost less than testing all pairs again.
    has_cutoff = any(each.is_float for each in dependencies.slice(steering).values)
    needs = dependencies.slice([*steering, *(each for op in additions for each in op.operands[1:])])
    needs.ops |= {*regions, *additions}
    is_costly = sum(op.primitive.cost for op in needs.ops) > ATOMIC_COST * len(additions)
    return None if has_cutoff or is_costly or not needs.values.isdisjoint(carried(inner)) else needs


def _is_cheap(part: Slice, outer: Op) -> bool:
    is_plain = part.values.isdisjoint(carried(outer)) and not any(op.blocks for op in part.ops)
    is_scalar = is_plain and not any(op.result.rank for op in part.ops)
    return is_scalar and sum(op.primitive.cost for op in part.ops) <= CHEAP


class _Gatherer(Rewriter):
    def __init__(self, gathers: dict[Op, list[_Gather]]) -> None:
        super().__init__()
        self.gathers = gathers
        self.moved = {op for each in gathers.values() for gather in each for op in gather.additions}

    def visit(self, op: Op) -> None:
        if op in self.gathers:
            self.split(op, self.gathers[op])
        elif op in self.moved:
            self.bind(op.result, self[op.operands[0]])
        else:
            super().visit(op)

    def split(self, outer: Op, gathers: list[_Gather]) -> None:
        b, (start, stop), count = self.b, self.all(outer.operands[:2]), len(outer.results)
        stored = list(dict.fromkeys(each for gather in gathers for each in gather.stored))
        length = maximum(stop - start, 0)
        blanks = [
            b.emit(empty, length, dtype=x.dtype).called(f"{x.name or 'term'}s") for x in stored
        ]

        def run_iteration(i: Value, *state: Value) -> list[Value]:
            finals = self.inline(outer.blocks[0], [i, *state[:count]])
            pairs = zip(state[count:], self.all(stored), strict=True)
            return finals + [update.apply(b, [i - start], *each) for each in pairs]

        firsts = [*self.all(inputs(outer)), *blanks]
        finals = b.loop(stop, firsts, run_iteration, counter_of(outer).name, 0, start)
        state, tables = finals[:count], dict(zip(stored, finals[count:], strict=True))
        for gather in gathers:
            state = self.gathered(outer, gather, state, tables)
        self.bind_all(outer.results, state)

    def gathered(
        self, outer: Op, gather: _Gather, state: list[Value], tables: dict[Value, Value]
    ) -> list[Value]:
        """Emits the second nest. It needs no checks, since the first nest has made them all."""
        b, inner, i = self.b, gather.inner, counter_of(outer)
        first, stop = self.all(outer.operands[:2])
        sums = sorted(set(gather.additions.values()))
        # The owner lies in [low(i), high(i)), and each of those moves by at most 1 with i.
        low, high = (gather.offset + affine(each) for each in inner.operands[:2])

        def at(form: Affine, counter: Value) -> Value:
            return self.integer(form - affine(i) * form.factor(i)) + form.factor(i) * counter

        def for_owner(owner: Value, *arrays: Value) -> list[Value]:
            starts, stops = [first], [stop]
            for slope, margin in (
                (-low.factor(i), owner - at(low, const(0))),
                (high.factor(i), at(high, const(0)) - 1 - owner),
            ):
                # slope * i + margin >= 0
                if slope > 0:
                    starts.append(-margin)
                elif slope < 0:
                    stops.append(margin + 1)

            def for_pair(counter: Value, *arrays: Value) -> list[Value]:
                self.bind(i, counter)
                self.visit_all(gather.recomputed)
                for each in gather.stored:
                    self.bind(each, load(tables[each], [counter - first]))
                self.bind(counter_of(inner), owner - at(gather.offset, counter))
                pair = _Pair(self, gather, dict(zip(sums, arrays, strict=True)))
                pair.visit_all(inner.blocks[0].ops)
                return [pair.state[k] for k in sums]

            begin, end = reduce(maximum, starts), reduce(minimum, stops)
            return b.loop(end, arrays, for_pair, i.name, 0, begin)

        begin = at(low, first if low.factor(i) >= 0 else stop - 1)
        end = at(high, stop - 1 if high.factor(i) >= 0 else first)
        arrays = b.loop(end, [state[k] for k in sums], for_owner, counter_of(inner).name, 0, begin)
        finals = dict(zip(sums, arrays, strict=True))
        return [finals.get(k, each) for k, each in enumerate(state)]


class _Pair(Pruner):
    """One iteration of the inner loop, with only the additions that are gathered."""

    def __init__(self, outer: Rewriter, gather: _Gather, arrays: dict[int, Value]) -> None:
        super().__init__(gather.needs.values, gather.needs.ops, outer.b)
        self.values, self.slots = outer.values, gather.additions
        self.state.update(arrays.items())

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        slots = sorted({self.slots[each] for each in op.walk() if each in self.slots})
        return {k: Port(self.state[k].type, self.state[k].name) for k in slots}

    def visit(self, op: Op) -> None:
        if op not in self.slots:
            return super().visit(op)
        array, (term, *position) = self.state[self.slots[op]], self.all(op.operands[1:])
        self.state[self.slots[op]] = accumulate.apply(self.b, position, array, term)
        return None
