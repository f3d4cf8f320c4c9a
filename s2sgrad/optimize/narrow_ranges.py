"""Shortens a loop to the iterations in which its guard can hold.

    for i in range(m):                  for i in range(1, min(m, n)):
        if 0 < i < n: body      ->          body

The guard then folds away, and with it the bounds checks that it implies.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import has_effects
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, IF, carried, counter_of, inputs, is_affine_in
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.optimize.conditions import implied_by
from s2sgrad.primitives.arithmetic import is_index
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.logic import (
    Order,
    maximum,
    minimum,
)


def narrow_ranges(function: Function) -> Function:
    loops = [op for op in function.body.walk() if op.primitive is FOR]
    counters = set(map(counter_of, loops))
    limits = {op: found for op in loops if (found := _limits(op, counters))}
    return _Narrower(limits).run(function) if limits else function


def _limits(loop: Op, counters: set[Value]) -> list[Affine]:
    """Forms in the counter and outer values. An iteration does nothing if one is negative."""
    counter = counter_of(loop)
    return [
        form
        for form, comparison in _needed_to_act(loop.blocks[0], carried(loop))
        if abs(form.factor(counter)) == 1
        and is_affine_in(counter, form, loop)
        and _cannot_wrap(bound_on(form, counter), comparison, counters)
    ]


def bound_on(form: Affine, counter: Value) -> Affine:
    """The start or the stop of the range in which the form is not negative."""
    rest = form - affine(counter) * form.factor(counter)
    return -rest if form.factor(counter) > 0 else rest + 1


def _cannot_wrap(bound: Affine, comparison: Op, counters: set[Value]) -> bool:
    """Whether the bound fits in 64 bits. That of `i <= last` may not: it is `last + 1`."""
    is_one_value = [factor for _, factor in bound.terms] == [1]
    return _is_modest(bound, counters) or any(
        bound == side
        or (is_one_value and side.terms == bound.terms and bound.constant in _towards(side))
        for side in map(affine, comparison.operands)
    )


def _towards(form: Affine) -> range:
    return range(min(form.constant, 0), max(form.constant, 0) + 1)


def _is_modest(form: Affine, counters: set[Value]) -> bool:
    """Whether the form is made of sizes, counters and small numbers."""

    def is_modest_atom(atom: Value) -> bool:
        if atom.op is None:
            return atom in counters
        is_extreme = atom.op.primitive in (maximum, minimum)
        return atom.op.primitive is size or (
            is_extreme and all(_is_modest(affine(each), counters) for each in atom.op.operands)
        )

    numbers = [form.constant, *(factor for _, factor in form.terms)]
    return max(map(abs, numbers)) < 2**24 and all(is_modest_atom(x) for x, _ in form.terms)


def _needed_to_act(block: Block, idle: list[Value]) -> Iterator[tuple[Affine, Op]]:
    """Forms, each with its comparison. If one is negative, the block only yields `idle`."""
    changed = [last for last, old in zip(block.yields, idle, strict=True) if last is not old]
    makers = {each.op for each in changed}.union(filter(has_effects, block.ops))
    if len(makers) != 1 or (op := makers.pop()) not in block.ops or op is None or not op.blocks:
        return
    wanted = dict(zip(block.yields, idle, strict=True))
    if len(set(changed)) < len(changed) or not wanted.keys() >= set(op.results):
        return
    unchanged = [wanted[each] for each in op.results]
    if op.primitive is FOR and inputs(op) == unchanged:
        yield from _needed_to_act(op.blocks[0], carried(op))
    for k, arm in enumerate(op.blocks if op.primitive is IF else ()):
        if arm.yields == unchanged and not any(map(has_effects, arm.ops)):
            yield from _implied(op.operands[0], holds=k == 1)
            yield from _needed_to_act(op.blocks[1 - k], unchanged)


def _implied(condition: Value, *, holds: bool) -> Iterator[tuple[Affine, Op]]:
    for each, truth in implied_by(condition, holds=holds):
        if (op := each.op) is not None and isinstance(op.primitive, Order) and is_index(op):
            yield op.primitive.margin(op) if truth else -op.primitive.margin(op) - 1, op


class _Narrower(Rewriter):
    def __init__(self, limits: dict[Op, list[Affine]]) -> None:
        super().__init__()
        self.limits = limits

    def visit(self, op: Op) -> None:
        if op not in self.limits:
            return super().visit(op)
        counter, (starts, stops) = counter_of(op), ([self[x]] for x in op.operands[:2])
        for form in self.limits[op]:
            side = starts if form.factor(counter) > 0 else stops
            side.append(self.integer(bound_on(form, counter)))
        # `copy_region` maps old operands to new ones, so each new bound needs an old value.
        bounds = [Value(counter.dtype), Value(counter.dtype)]
        self.bind_all(bounds, [reduce(maximum, starts), reduce(minimum, stops)])
        self.copy_region(replace(op, operands=[*bounds, *inputs(op)]))
        return None
