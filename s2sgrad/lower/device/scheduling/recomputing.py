"""Rematerialisation: computes a cheap array in the nests that read it, and never stores it.

    for i: t[i] = exp(x[i])
    for i: y[i] = t[i] - t[i - 1]   ->   for i: y[i] = exp(x[i]) - exp(x[i - 1])

Memory is slower than arithmetic, and nests that read neighbours can then be fused.
"""

from collections.abc import Iterator
from typing import NamedTuple

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import consumed_in, users
from s2sgrad.ir.nodes import ZERO, Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, carried, counter_of, inputs, is_invariant, repeats
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.inlined_arrays import readers_among
from s2sgrad.lower.device.scheduling.nests import Nest
from s2sgrad.lower.loops.dependence import position_of
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import index, is_element_access, update

# For one element: the most additions, and the most loads that differ from element to element.
MOST_COST, MOST_LOADS = 64, 2


class _Recipe(NamedTuple):
    counters: list[Value]  # The counter that indexes each axis.
    ops: list[Op]
    element: Value
    before: dict[Value, Value]  # The first version of each array that the nest overwrites.


def recompute_arrays(function: Function) -> Function:
    """Each round takes the arrays that are made from no other such array."""
    while True:
        used = users(function.body)
        recipes = dict(each for block in function.blocks() for each in _recipes(block, used))
        first = {
            array: recipe
            for array, recipe in recipes.items()
            if recipes.keys().isdisjoint(each for op in recipe.ops for each in op.operands)
        }
        if not first:
            return function
        function = run_passes(function, _Recomputer(first).run)


def _recipes(block: Block, used: dict[Value, list[Op | Block]]) -> Iterator[tuple[Value, _Recipe]]:
    places = {inner: k for k, op in enumerate(block.ops) for inner in op.walk()}
    once = set(_read_once(block, []))
    for op in (each for each in block.ops if each.primitive is FOR):
        for slot, (first, array) in enumerate(zip(inputs(op), op.results, strict=True)):
            readers = readers_among(used[array])
            if not (first.made_by(empty) and readers and once.issuperset(readers)):
                continue
            if (recipe := _recipe(Nest(op), slot)) is None:
                continue
            sources = {recipe.before.get(x, x) for each in recipe.ops for x in each.operands}
            last = max(k for each, k in places.items() if each in readers)
            # Keeping an overwritten source takes a copy, which pays only inside a loop or branch.
            if block.depth or sources.isdisjoint(consumed_in(block.ops[places[op] : last + 1])):
                yield array, recipe


def _read_once(block: Block, loops: list[Op]) -> Iterator[Op | Block]:
    """The loads whose position changes with every loop around them."""
    for op in block.ops:
        if op.primitive is index and is_element_access(op):
            atoms = {atom for each in position_of(op) for atom, _ in affine(each).terms}
            if all(each.primitive is FOR and counter_of(each) in atoms for each in loops):
                yield op
        for inner in op.blocks:
            yield from _read_once(inner, [*loops, op] if repeats(op) else loops)


def _recipe(nest: Nest, slot: int) -> _Recipe | None:
    """None unless the nest sets each element once, cheaply, from what there was before it."""
    outermost, innermost = nest.outermost, nest.levels[-1]
    chain, array = nest.dependence.chain(carried(outermost)[slot]), outermost.results[slot]
    if nest.own != nest.levels or chain is None or len(chain.steps) != 1:
        return None
    (write,), levels = chain.steps, {counter_of(each): each for each in nest.levels}
    position = position_of(write) if write.primitive is update else []
    if write not in innermost.blocks[0].ops or set(position) != set(levels):
        return None
    for counter, length in zip(position, array.shape, strict=True):
        start, stop = levels[counter].operands[:2]
        if start is not ZERO or affine(stop) != affine(length) or len(position) > len(levels):
            return None

    _, ops = nest.needed_for([write.operands[1]])
    loads = [op for op in ops if not isinstance(op.primitive, Elementwise)]
    before = _first_versions(nest)
    if not all(
        op.primitive is index and (is_invariant(x := op.operands[0], outermost) or x in before)
        for op in loads
    ):
        return None
    whole = [op for op in loads if nest.needed_for(position_of(op))[0] >= set(levels)]
    cost = sum(op.primitive.cost for op in ops)
    is_cheap = len(whole) <= MOST_LOADS and cost <= MOST_COST
    return _Recipe(position, ops, write.operands[1], before) if is_cheap else None


def _first_versions(nest: Nest) -> dict[Value, Value]:
    """Maps each carried array to the nest's input: no iteration reads what another writes."""
    versions = dict(zip(carried(nest.outermost), inputs(nest.outermost), strict=True))
    for level in nest.levels[1:]:
        versions = {x: versions[y] for x, y in zip(carried(level), inputs(level), strict=True)}
    return {parameter: first for parameter, first in versions.items() if first.rank}


class _Recomputer(Rewriter):
    def __init__(self, recipes: dict[Value, _Recipe]) -> None:
        super().__init__()
        self.recipes = recipes

    def visit(self, op: Op) -> None:
        if op.primitive is not index or (recipe := self.recipes.get(op.operands[0])) is None:
            return super().visit(op)
        self.bind_all(recipe.counters, self.all(position_of(op)))
        self.bind_all(recipe.before, self.all(recipe.before.values()))
        self.visit_all(recipe.ops)
        return self.bind(op.result, self[recipe.element])
