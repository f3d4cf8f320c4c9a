"""Joins nests over one box, where each thread of the second needs only its own part of the first.

That saves a launch, and an array between the two that nothing else reads is never stored.
"""

from collections.abc import Sequence

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import consumed_in, free_values, has_effects, viewed
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, carried, inputs
from s2sgrad.lower.dependence import is_invariant, position_of
from s2sgrad.lower.device.nests import Nest, NestRewriter, counter_of
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.primitives.indexing import is_element_access

# A longer kernel might run out of registers.
MOST_OPERATIONS = 300


def merge_nests(function: Function) -> Function:
    while pairs := _pairs(function.body):
        function = run_passes(function, _Merger(pairs).run)
    return function


def _pairs(block: Block) -> list[tuple[Nest, Nest]]:
    """The first of a pair is put off until the second."""
    pairs, waiting = list[tuple[Nest, Nest]](), dict[Nest, set[Value]]()
    for op in block.ops:
        nest = Nest(op) if op.primitive is FOR else None
        is_flat = nest is not None and nest.own == nest.levels
        used = {*op.operands, *free_values(op)}
        taken = consumed_in([op])
        waiting = {each: read for each, read in waiting.items() if read.isdisjoint(taken)}
        first = next((each for each in waiting if nest and is_flat and _can_join(each, nest)), None)
        waiting = {
            each: read
            for each, read in waiting.items()
            if each is not first and used.isdisjoint(each.outermost.results)
        }
        if nest is not None and first is not None:
            pairs.append((first, nest))
        # A check has to finish for all elements before anything relies on it.
        elif nest is not None and is_flat and not has_effects(op):
            waiting[nest] = {viewed(each) for each in free_values(op) if each.rank}
    paired = {nest.outermost for pair in pairs for nest in pair}
    blocks = (inner for op in block.ops if op not in paired for inner in op.blocks)
    return pairs + [pair for inner in blocks for pair in _pairs(inner)]


def _can_join(first: Nest, second: Nest) -> bool:
    ranges = [
        [affine(bound) for level in nest.levels for bound in level.operands[:2]]
        for nest in (first, second)
    ]
    ops = list(second.outermost.walk())
    size = len(ops) + sum(1 for _ in first.outermost.walk())
    if ranges[0] != ranges[1] or size > MOST_OPERATIONS:
        return False
    taken = dict(zip(inputs(second.outermost), carried(second.outermost), strict=True))
    free = free_values(second.outermost)
    for parameter, result in zip(carried(first.outermost), first.outermost.results, strict=True):
        if result not in taken and result not in free:
            continue
        if not result.rank or (result in taken and result in free):
            return False
        readers = [op for op in ops if result in op.operands and op is not second.outermost]
        theirs = _accesses(second, taken[result]) if result in taken else readers
        is_yielded = any(result in block.yields for op in ops for block in op.blocks)
        if is_yielded or not _line_up(first, second, _accesses(first, parameter) + theirs):
            return False
    return True


def _accesses(nest: Nest, array: Value) -> list[Op]:
    chain = nest.dependence.chain(array)
    assert chain is not None
    return chain.steps + chain.reads


def _line_up(first: Nest, second: Nest, accesses: list[Op]) -> bool:
    """Whether each counter decides some axis, in the same way for all the accesses."""
    if not all(map(is_element_access, accesses)):
        return False

    def in_first(position: Value) -> Affine:
        form = affine(position)
        for ours, theirs in zip(first.levels, second.levels, strict=True):
            form = form.substitute(counter_of(theirs), affine(counter_of(ours)))
        return form

    axes = zip(*(map(in_first, position_of(op)) for op in accesses), strict=True)
    deciders = [
        [atom for atom, _ in forms[0].terms if not is_invariant(atom, first.outermost)]
        for forms in axes
        if len(set(forms)) == 1
    ]
    return all([counter_of(level)] in deciders for level in first.levels)


class _Merger(NestRewriter):
    def __init__(self, pairs: list[tuple[Nest, Nest]]) -> None:
        super().__init__()
        self.pairs = {second.outermost: (first, second) for first, second in pairs}
        self.put_off = {first.outermost for first, _ in pairs}

    def visit(self, op: Op) -> None:
        if op in self.pairs:
            self.merge(*self.pairs[op])
        elif op not in self.put_off:
            super().visit(op)

    def merge(self, first: Nest, second: Nest) -> None:
        one, two = first.outermost, second.outermost
        starts = [*inputs(one), *(each for each in inputs(two) if each not in one.results)]
        further = iter(range(len(one.results), len(starts)))
        slots = [one.results.index(v) if v in one.results else next(further) for v in inputs(two)]

        def level(depth: int, state: Sequence[Value]) -> Sequence[Value]:
            if depth == len(first.levels):
                return run_both(list(state))

            def run_pass(counter: Value, *state: Value) -> Sequence[Value]:
                self.fixed[first.levels[depth]] = self.fixed[second.levels[depth]] = counter
                return level(depth + 1, state)

            start, stop = self.all(second.levels[depth].operands[:2])
            return self.b.loop(stop, state, run_pass, "", 0, start)

        def run_both(state: list[Value]) -> list[Value]:
            state[: len(one.results)] = self.run_nest(one, state[: len(one.results)])
            self.bind_all(one.results, state[: len(one.results)])
            for slot, value in zip(
                slots, self.run_nest(two, [state[k] for k in slots]), strict=True
            ):
                state[slot] = value
            return state

        with self.b.at(one.origin):
            finals = level(0, self.all(starts))
        self.bind_all(one.results, finals[: len(one.results)])
        self.bind_all(two.results, [finals[slot] for slot in slots])
